//! Tying CUDA's calls to the program's own operations.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use cupti_sys::*;

use super::record::ExternalKind;
use super::session::{RunningSession, Source};
use super::{Kind, Session};
use crate::{Error, Result};

/// While this lives, its thread's traced calls are tied to an id. See [`Session::correlate`].
///
/// It stays on that thread:
///
/// ```compile_fail,E0277
/// fn send(correlation: cupti::activity::Correlation<'_>) -> impl Send { correlation }
/// ```
#[derive(Debug)]
#[must_use = "the correlation ends when this is dropped"]
pub struct Correlation<'a> {
    live: &'a RunningSession,
    pushed: Pushed,
    thread: PhantomData<*const ()>,
}

/// An id on one of CUPTI's stacks, from which only the top one can be taken.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Pushed {
    /// The session's address, and the kind.
    stack: (usize, CUpti_ExternalCorrelationKind),
    id: u64,
    /// Tells guards of one id apart.
    serial: usize,
}

thread_local! {
    /// Those of this thread's guards, the latest last.
    static PUSHED: RefCell<Vec<Pushed>> = const { RefCell::new(Vec::new()) };
}

impl<M> Session<M> {
    /// Ties each traced call that this thread makes to `id`, until the guard is dropped.
    ///
    /// Each such call brings a record that pairs `id` with the call's correlation id, which its
    /// kernels and copies have too. Of the live guards of one kind the latest counts, in whatever
    /// order others were dropped.
    ///
    /// It fails with [`Error::NotRecorded`] unless the session records
    /// [`Kind::ExternalCorrelation`] and some calls. For async code, or to have the records joined
    /// for you, use [`Cupti::trace_scopes`](crate::Cupti::trace_scopes).
    #[doc(alias = "cuptiActivityPushExternalCorrelationId")]
    #[doc(alias = "cuptiActivityPopExternalCorrelationId")]
    #[doc(alias = "cuptiActivityPushExternalCorrelationId_v2")]
    #[doc(alias = "cuptiActivityPopExternalCorrelationId_v2")]
    pub fn correlate(&self, kind: ExternalKind, id: u64) -> Result<Correlation<'_>> {
        Error::check_enum(kind.into())?;
        let (live, kind) = (self.live(), CUpti_ExternalCorrelationKind(kind.into()));
        let calls = live.calls()?;
        check_sources(&live.enabled.lock())?;
        calls.push_correlation(kind, id)?;
        static SERIALS: AtomicUsize = AtomicUsize::new(0);
        let pushed = Pushed {
            stack: (ptr::from_ref(live).addr(), kind),
            id,
            serial: SERIALS.fetch_add(1, Relaxed),
        };
        // While the thread ends there is no list, and guards are taken to nest.
        let _ = PUSHED.try_with(|all| all.borrow_mut().push(pushed));
        Ok(Correlation {
            live,
            pushed,
            thread: PhantomData,
        })
    }
}

fn check_sources(enabled: &[Source]) -> Result<()> {
    let needs = if !(enabled.iter()).any(|it| it.kind() == Some(Kind::ExternalCorrelation)) {
        "`Kind::ExternalCorrelation`"
    } else if !enabled.iter().any(Source::is_of_calls) {
        "calls, with `Kind::DriverCall`, `Kind::RuntimeCall` or `enable_call`"
    } else {
        return Ok(());
    };
    let subject = "`correlate`";
    Err(Error::NotRecorded { subject, needs })
}

impl Drop for Correlation<'_> {
    fn drop(&mut self) {
        let Pushed { stack, .. } = self.pushed;
        let later = PUSHED.try_with(|all| {
            let mut all = all.borrow_mut();
            let own = all.iter().rposition(|it| *it == self.pushed)?;
            all.remove(own);
            let later = all[own..].iter().filter(|it| it.stack == stack);
            Some(Vec::from_iter(later.map(|it| it.id)))
        });
        let later = later.ok().flatten().unwrap_or_default();
        // It fails only where CUPTI, and its stack, are gone.
        let _ = self.live.calls().and_then(|calls| {
            (0..=later.len()).try_for_each(|_| calls.pop_correlation(stack.1))?;
            (later.iter()).try_for_each(|&id| calls.push_correlation(stack.1, id))
        });
    }
}
