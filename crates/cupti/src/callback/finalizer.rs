//! Finalising beside threads that use CUDA.
//!
//! As NVIDIA prescribes, that is done from the exit callback of a driver call, and every thread
//! that leaves one meanwhile joins in. A thread that is in an enter callback at that moment
//! crashes, so launches are held up only as they leave.

use std::cell::Cell;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nvkit_core::call;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::callback::subscription::Target;
use crate::library::driver::Driver;
use crate::{
    CallbackId, Cupti, Domain, DriverCallback, Error, Event, Result, Site, Status, Subscriber,
};

/// What [`Driver::make_rare_call`] calls.
pub(crate) const RARE_CALL: CallbackId = CallbackId::DriverApi(DriverCallback::cuDriverGetVersion);

/// The words in the names of the driver's functions that give the GPU something to do.
const STARTS_WORK: [&str; 5] = ["Launch", "Memcpy", "Memset", "WaitValue", "BatchMemOp"];

/// It has taken the place of a subscriber's handler. Dropping it lets the launches go.
pub(crate) struct Finalizer {
    shared: Arc<Shared>,
    own_call: fn(&Driver) -> Result<()>,
}

struct Shared {
    cupti: Cupti,
    launch_functions: Vec<CallbackId>,
    state: Mutex<State>,
    changed: Condvar,
    outcome: OnceLock<Result<()>>,
}

#[derive(Default)]
struct State {
    phase: Phase,
    /// The launches that have been entered, and those of them that have not been left.
    launches: u64,
    running: usize,
    /// The threads that are held up or are finalising.
    inside: usize,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Phase {
    #[default]
    Free,
    /// The threads let go by themselves, in case CUPTI has us wait for one of them.
    HoldingUntil(Instant),
    Finalizing,
}

impl Finalizer {
    pub(crate) fn at_any_call(subscriber: &Subscriber) -> Result<Self> {
        let finalizer = Self::new(subscriber, Vec::new(), Driver::call_for_callbacks);
        subscriber.enable_for_replacement(Target::Domain(Domain::DriverApi))?;
        Ok(finalizer)
    }

    /// One that can [hold](Self::hold) launches up.
    pub(crate) fn at_launches(subscriber: &Subscriber) -> Result<Self> {
        let functions = subscriber.cupti().named_functions(Domain::DriverApi);
        let (launches, others): (Vec<_>, _) = functions.partition(|(_, name)| {
            STARTS_WORK.iter().any(|word| name.contains(word)) && !name.contains("Node")
        });
        let launches = Vec::from_iter(launches.into_iter().map(|(id, _)| id));
        let finalizer = Self::new(subscriber, launches, Driver::make_rare_call);
        // A launch's callback is never off, even for a moment: its exit would go uncounted.
        for domain in subscriber.cupti().supported_domains()? {
            if domain != Domain::DriverApi {
                subscriber.disable_domain(domain)?;
            }
        }
        let launches = finalizer.shared.launch_functions.iter();
        let on = launches.map(|&id| subscriber.enable_for_replacement(Target::Callback(id)));
        let off = others
            .iter()
            .map(|&(id, _)| subscriber.disable_callback(id));
        // A release that is newer than the driver names functions which that lacks.
        let is_failure = |error: &Error| error.status() != Some(Status::InvalidParameter);
        if let Some(error) = on.chain(off).filter_map(Result::err).find(is_failure) {
            return Err(error);
        }
        subscriber.enable_for_replacement(Target::Callback(RARE_CALL))?;
        Ok(finalizer)
    }

    fn new(
        subscriber: &Subscriber,
        launch_functions: Vec<CallbackId>,
        own_call: fn(&Driver) -> Result<()>,
    ) -> Self {
        let shared = Arc::new(Shared {
            cupti: subscriber.cupti().clone(),
            launch_functions,
            state: Mutex::default(),
            changed: Condvar::new(),
            outcome: OnceLock::new(),
        });
        let theirs = shared.clone();
        subscriber.replace_handler(Box::new(move |event| theirs.handle(event)));
        Self { shared, own_call }
    }

    pub(crate) fn hold(&self, longest: Duration) {
        self.shared
            .enter(Phase::HoldingUntil(Instant::now() + longest));
    }

    pub(crate) fn release(&self) {
        self.shared.enter(Phase::Free);
    }

    /// A count that changes with each launch.
    pub(crate) fn launches_if_none_is_running(&self) -> Option<u64> {
        let state = self.shared.state.lock();
        (state.running == 0).then_some(state.launches)
    }

    /// # Safety
    ///
    /// As for [`Cupti::detach`], and `subscriber` must be the only one.
    pub(crate) unsafe fn finalize(self, subscriber: Subscriber) -> Result<()> {
        let Shared {
            cupti,
            state,
            changed,
            outcome,
            ..
        } = &*self.shared;
        subscriber.check_library()?;
        self.shared.enter(Phase::Finalizing);
        // If this fails, CUDA has not started, and there has been no callback.
        let _ = Driver::get().and_then(self.own_call);
        let mut state = state.lock();
        changed.wait_while(&mut state, |state| state.inside > 0);
        state.phase = Phase::Free;
        drop(state);

        let result = match outcome.get() {
            Some(Ok(())) => {
                subscriber.abandon();
                Ok(())
            }
            Some(failure) => subscriber.unsubscribe().and(failure.clone()),
            None => subscriber.unsubscribe().and_then(|()| {
                // SAFETY: no thread is using CUDA, and the caller promises the rest.
                unsafe { call!(cupti.api(), cuptiFinalize()) }
            }),
        };
        result.inspect(|()| cupti.begin_new_generation())
    }
}

impl Drop for Finalizer {
    fn drop(&mut self) {
        self.release();
    }
}

impl Shared {
    fn enter(&self, phase: Phase) {
        self.state.lock().phase = phase;
        self.changed.notify_all();
    }

    fn handle(&self, event: Event<'_>) {
        // The finalizer whose count has this thread's launch. An earlier one's exit may never come.
        thread_local!(static COUNTED_BY: Cell<(usize, u32)> = const { Cell::new((0, 0)) });
        let Event::Api(call) = event else { return };
        let own = (std::ptr::from_ref(self).addr(), call.correlation_id());
        let is_launch = self.launch_functions.contains(&call.id());
        if call.site() == Site::Enter && is_launch && COUNTED_BY.replace(own) != own {
            let mut state = self.state.lock();
            state.launches += 1;
            state.running += 1;
        }
        if call.site() != Site::Exit || !matches!(call.id(), CallbackId::DriverApi(_)) {
            return;
        }
        let mut state = self.state.lock();
        if is_launch && COUNTED_BY.take() == own {
            state.running -= 1;
        }
        state.inside += 1;
        while let (true, Phase::HoldingUntil(deadline)) = (is_launch, state.phase)
            && !self.changed.wait_until(&mut state, deadline).timed_out()
        {}
        if state.phase == Phase::Finalizing {
            // SAFETY: this is an exit callback, and the caller of `finalize` promises the rest.
            let finalize = || unsafe { call!(self.cupti.api(), cuptiFinalize()) };
            let _ = self.outcome.set(MutexGuard::unlocked(&mut state, finalize));
        }
        state.inside -= 1;
        self.changed.notify_all();
    }
}
