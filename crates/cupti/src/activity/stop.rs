//! Ending a session.

use std::mem::{self, ManuallyDrop};
use std::sync::Weak;
use std::sync::atomic::Ordering::Relaxed;

use super::calls::Calls;
use super::session::RunningSession;
use super::{Session, Totals, hooks};
use crate::callback::dispatch;
use crate::callback::teardown;
use crate::ffi::fork;
use crate::ffi::thread::spawn;
use crate::{Error, Result, Subscriber};

/// What becomes of the kinds that a session has enabled.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kinds {
    SwitchOff,
    LeaveForFinalizing,
}

impl<M> Session<M> {
    /// Stops recording, [forces a flush](Self::force_flush), waits for the consumer to finish,
    /// drops it, and unsubscribes. It neither waits for the GPU nor holds up a launch. CUPTI stays
    /// attached: see [`stop_and_detach`](Self::stop_and_detach).
    ///
    /// It carries on past a step that fails, and returns the first error. From inside the consumer
    /// or a callback handler it fails with [`Error::InsideHandler`], and another thread stops the
    /// session.
    pub fn stop(self) -> Result<Totals> {
        let (totals, subscriber) = self.stop_keeping_subscriber()?;
        subscriber.unsubscribe().map(|()| totals)
    }

    /// As [`stop`](Self::stop), but keeps the subscription, for [another trace](Subscriber::trace).
    ///
    /// No other tool can come between the two. And a program that traces many times saves the
    /// 74 KiB that CUPTI 13.5 leaks of every subscription but those of
    /// [`Cupti::trace`](crate::Cupti::trace).
    pub fn stop_keeping_subscriber(mut self) -> Result<(Totals, Subscriber)> {
        Ok(self.end(Kinds::SwitchOff)?.expect("only ending takes it"))
    }

    /// [Stops](Self::stop) and [detaches](crate::Cupti::detach) in one step, which is the only way
    /// to detach CUPTI 13 from a program that launches graphs. End every session of such a program
    /// so, and do not [`disable`](Self::disable) its kernels, copies or sets.
    ///
    /// Where `detach` would be refused, this only stops, and returns that error. In a program that
    /// is not your own, use [`leave`](Self::leave).
    ///
    /// # Safety
    ///
    /// As for [`Cupti::detach`](crate::Cupti::detach).
    pub unsafe fn stop_and_detach(mut self) -> Result<Totals> {
        self.check_detachable()?;
        self.check()?;
        let cupti = self.live().calls.cupti.clone();
        let ended = self.end(Kinds::LeaveForFinalizing)?;
        let (totals, subscriber) = ended.expect("only ending takes it");
        // SAFETY: the caller's promise, and this crate has no other subscriber.
        unsafe { cupti.finalize(subscriber) }.map(|()| totals)
    }

    pub(super) fn check_detachable(&self) -> Result<()> {
        fork::check()?;
        let live = self.live();
        if live.has_switched_work_off.load(Relaxed) {
            self.force_flush()?;
            live.note_graphs();
        }
        live.calls()?.cupti.check_detachable()?;
        if live.calls.cupti.subscriptions() > 1 {
            let by = "another subscriber";
            return Err(Error::InUse { by });
        }
        teardown::await_deferred();
        Ok(())
    }

    fn end(&mut self, kinds: Kinds) -> Result<Option<(Totals, Subscriber)>> {
        let Some(live) = self.live.take() else {
            return Ok(None);
        };
        // Dropping it would unsubscribe, and take locks.
        let live = ManuallyDrop::new(live);
        fork::check()?;
        let is_inside = dispatch::is_inside_handler() || live.is_in_consumer();
        let stop = move |kinds| ManuallyDrop::into_inner(live).stop(kinds, |it| it);
        if is_inside {
            spawn("cupti-stop", move || _ = stop(Kinds::SwitchOff))?;
            return Err(Error::InsideHandler);
        }
        stop(kinds).map(Some)
    }
}

impl RunningSession {
    /// `then` gets the subscriber as soon as CUPTI is left alone, however slow the consumer is.
    pub(super) fn stop<T>(
        mut self,
        kinds: Kinds,
        then: impl FnOnce(Subscriber) -> T,
    ) -> Result<(Totals, T)> {
        let mut outcome = Ok(());
        let mut step = |run: &dyn Fn(&Calls) -> Result<()>| {
            let result = self.calls().and_then(run);
            outcome = mem::replace(&mut outcome, Ok(())).and(result);
        };
        if kinds == Kinds::SwitchOff {
            for source in self.enabled.lock().iter().rev() {
                step(&|calls| self.switch_off(calls, source));
            }
        }
        step(&|calls| calls.flush(true));
        hooks::connect(&self.slot, Weak::new());
        // Kinds that are still on have taken more of the pool's buffers.
        if self.pipeline.has_lent() {
            step(&|calls| calls.flush(true));
        }
        step(&|calls| {
            calls
                .take_dropped()
                .map(|count| self.pipeline.add_dropped(count))
        });
        self.pipeline.close();
        self.note_graphs();
        if self.has_flush_period {
            step(&|calls| calls.set_flush_period(None));
        }
        for &(setting, old, _) in self.settings.iter().rev() {
            if !setting.is_lasting() && !setting.is_kept() {
                step(&|calls| calls.set(setting, old));
            }
        }

        if self.calls.is_shared() {
            self.subscriber.slot = Some(self.slot);
        } else {
            self.calls.cupti.state().slots.lock().push(self.slot);
        }
        let rest = then(self.subscriber);
        // It contains the consumer's panics, so it has none of its own.
        let _ = self.consumer.join();
        outcome.and(self.pipeline.check())?;
        Ok((self.pipeline.totals(), rest))
    }
}

impl<M> Drop for Session<M> {
    fn drop(&mut self) {
        // `stop` is there for those who want the error.
        let _ = self.end(Kinds::SwitchOff);
    }
}
