//! A scope, and which one each thread is in.

use std::cell::Cell;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::thread::{self, ThreadId};

use super::accounts::{Account, Accounts, ScopeId};
use super::flusher::{Action, Message};
use super::usage::Usage;
use crate::activity::Totals;
use crate::callback::dispatch;
use crate::ffi::fork;
use crate::{Error, Result};

thread_local! {
    pub(super) static CURRENT: Cell<Option<ScopeId>> = const { Cell::new(None) };
}

/// What a session shares with its scopes.
pub(super) struct Link<T> {
    pub(super) accounts: Arc<Accounts<T>>,
    pub(super) flusher: Sender<Message>,
    /// The consumer's and the flusher's.
    pub(super) threads: [ThreadId; 2],
}

impl<T> Link<T> {
    /// Fails on a thread that the flusher may be waiting for.
    pub(super) fn check_waiting(&self) -> Result<()> {
        match dispatch::is_inside_handler() || self.threads.contains(&thread::current().id()) {
            true => Err(Error::InsideHandler),
            false => Ok(()),
        }
    }
}

/// One request, or whatever else you want the GPU time of, from
/// [`ScopedSession::scope`](super::ScopedSession::scope).
///
/// It gets the work that is launched inside its [`run`](Self::run) and
/// [`run_async`](Self::run_async), on any thread and any stream. If scopes nest, only the innermost
/// gets it. A graph's work goes to the scope that launches the graph.
///
/// It borrows nothing, and a clone is the same scope. A task or a thread that you spawn is in no
/// scope, so give it a clone.
pub struct Scope<T>(Arc<Owner<T>>);

/// Its end is that of the last clone.
struct Owner<T> {
    account: Arc<Account<T>>,
    link: Arc<Link<T>>,
}

impl<T> Scope<T> {
    pub(super) fn new(account: Arc<Account<T>>, link: Arc<Link<T>>) -> Self {
        Self(Arc::new(Owner { account, link }))
    }

    /// The value that it was made with.
    pub fn value(&self) -> &T {
        &self.0.account.value
    }

    /// Calls `work` inside this scope. That takes no lock, and no call into CUPTI.
    ///
    /// All that this thread launches meanwhile counts. So if `work` lets a pool run other jobs on
    /// this thread, as rayon's `join` does, give each of those a scope too.
    pub fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore(Option<ScopeId>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0);
            }
        }
        let _outer = Restore(CURRENT.replace(Some(self.0.account.id)));
        work()
    }

    /// Has `future` run inside this scope, whichever thread polls or cancels it. What a thread does
    /// between two polls does not count.
    pub fn run_async<F: IntoFuture>(
        &self,
        future: F,
    ) -> impl Future<Output = F::Output> + use<T, F> {
        /// A destructor can launch work too.
        struct Running<'a, T, F>(Scope<T>, Pin<&'a mut Option<F>>);
        impl<T, F> Drop for Running<'_, T, F> {
            fn drop(&mut self) {
                self.0.run(|| self.1.set(None));
            }
        }
        let (scope, future) = (self.clone(), future.into_future());
        async move {
            let future = pin!(Some(future));
            let Running(scope, future) = &mut Running(scope, future);
            poll_fn(|context| {
                let future = future
                    .as_mut()
                    .as_pin_mut()
                    .expect("only its drop takes it");
                scope.run(|| future.poll(context))
            })
            .await
        }
    }

    /// Waits for the work that has been launched before this call, and gives this scope's totals.
    /// It needs no runtime, and you need not synchronise first.
    ///
    /// The work of other scopes from the same time has to end too, since the records share buffers.
    /// So a server should send its reply first. CUPTI gives each thread's records in order, so
    /// launch a kernel that runs for good from a thread that launches nothing else.
    ///
    /// It fails with [`Error::RecordsLost`] rather than give too low a figure. Once the session has
    /// stopped, it gives what was launched until then.
    pub fn usage(&self) -> impl Future<Output = Result<Usage>> + use<T> {
        let (scope, answer) = (self.clone(), self.ask());
        async move { scope.usage_after(answer?.await.ok()) }
    }

    /// As [`usage`](Self::usage), but it blocks. In the consumer it fails.
    pub fn wait_for_usage(&self) -> Result<Usage> {
        self.0.link.check_waiting()?;
        self.usage_after(self.ask()?.recv().ok())
    }

    fn ask(&self) -> Result<oneshot::Receiver<Totals>> {
        fork::check()?;
        let (sender, answer) = oneshot::channel();
        self.0.after_records(Action::Answer(sender));
        Ok(answer)
    }

    /// There is no answer from a flusher that has ended.
    fn usage_after(&self, answer: Option<Totals>) -> Result<Usage> {
        let totals = answer.map_or_else(|| self.0.link.accounts.outcome(), Ok)?;
        self.0.account.usage(totals)
    }
}

impl<T> Owner<T> {
    /// Returns whether the flusher is still there.
    fn after_records(&self, action: Action) -> bool {
        let message = Message::AfterRecords(self.account.opened.epoch, action);
        self.link.flusher.send(message).is_ok()
    }
}

impl<T> Drop for Owner<T> {
    fn drop(&mut self) {
        let id = self.account.id;
        if !fork::is_child() && !self.after_records(Action::Close(id)) {
            self.link.accounts.close(id);
        }
    }
}

impl<T> Clone for Scope<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for Scope<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Scope").field(self.value()).finish()
    }
}
