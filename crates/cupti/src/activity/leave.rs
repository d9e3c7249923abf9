//! Ending a session in a program that goes on, at a moment when that does it no harm.
//!
//! Finalising waits for the GPU, and blocks every launch meanwhile. So launches are first held up
//! by us, who can give up, until the GPU is idle.

use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use super::session::RunningSession;
use super::stop::Kinds;
use super::{Session, Totals};
use crate::callback::finalizer::Finalizer;
use crate::ffi::fork;
use crate::library::backlog::Backlog;
use crate::library::graphs;
use crate::library::search::has_counter_libraries;
use crate::library::wait::Wait;
use crate::{Error, Result};

/// For how long launches are held up at the first try, beyond what the GPU's queue needs.
const HOLD: Duration = Duration::from_millis(50);

/// Each time, CUPTI leaks about 0.6 MiB of the GPU's memory, and half as much of the host's.
const MOST_FINALIZINGS: u32 = 256;

/// How a session has [left](Session::leave).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Departure {
    /// What became of its records.
    pub totals: Totals,
    /// Whether CUPTI was detached, or why it is only switched off.
    pub detached: Result<()>,
}

impl<M> Session<M> {
    /// Waits until the work that has been launched so far has ended, so that its records have their
    /// times. It holds no launch up, and is safe while a stream is being captured.
    ///
    /// `should_wait` is asked again and again, with the time so far. If it says no, this fails with
    /// [`Error::GpuBusy`].
    pub fn wait_for_work(&self, mut should_wait: impl FnMut(Duration) -> bool) -> Result<()> {
        let mut has_ended = self.live().mark_work()?;
        let ended = Wait::new(&mut should_wait).until(Duration::MAX, &mut has_ended)?;
        ended.then_some(()).ok_or(Error::GpuBusy)
    }

    /// Stops, and detaches CUPTI if that is safe, so that the program has its full speed again.
    /// [`Cupti::subscribe_late`] has an example.
    ///
    /// It holds launches up until the GPU is idle. If a kernel waits for a later launch, it lets
    /// them go, and tries again for as long as `should_wait` says, which is given the time so far.
    /// The subscriber's handler gets no more callbacks meanwhile.
    ///
    /// It only [stops](Self::stop), and [says why](Departure::detached), if:
    ///
    /// - the subscriber is not from `subscribe_late`, or CUPTI was attached before that;
    /// - anything in the process has used counters;
    /// - the GPU does not become idle;
    /// - CUPTI has been detached 256 times, since it leaks memory each time;
    /// - the program makes graphs, so that only records show when the GPU is idle, and the session
    ///   has not had [`Kind::Kernel`](super::Kind::Kernel) from its start, has forced a flush or has
    ///   dropped records;
    /// - [`stop_and_detach`](Self::stop_and_detach) would be refused.
    ///
    /// # Safety
    ///
    /// No other thread may call CUPTI meanwhile, not even the consumer's. No other code may be
    /// keeping any of CUPTI's handles. The conditions above make that likely, but cannot prove it.
    ///
    /// [`Cupti::subscribe_late`]: crate::Cupti::subscribe_late
    pub unsafe fn leave(
        mut self,
        mut should_wait: impl FnMut(Duration) -> bool,
    ) -> Result<Departure> {
        fork::check()?;
        let held = (self.check_detachable())
            .and_then(|()| self.live().hold_launches(&mut Wait::new(&mut should_wait)));
        let (totals, detached) = match held {
            Err(why) => (self.stop()?, Err(why)),
            Ok(finalizer) => {
                let live = self.live.take().expect("only ending takes it");
                // SAFETY: the caller's promise, and this crate has no other subscriber.
                live.stop(Kinds::LeaveForFinalizing, |it| unsafe {
                    finalizer.finalize(it)
                })?
            }
        };
        Ok(Departure { totals, detached })
    }
}

impl RunningSession {
    /// Returns a function that tells whether the work so far has ended. CUPTI keeps a buffer for as
    /// long as work in it is running.
    fn mark_work(&self) -> Result<impl FnMut() -> Result<bool>> {
        self.calls()?.flush(false)?;
        let (backlog, epoch) = (self.backlog(), self.pipeline.end_epoch());
        Ok(move || {
            self.calls()?.flush(false)?;
            Ok(self.pipeline.has_returned(0..epoch)
                && backlog.as_ref().is_none_or(Backlog::has_ended))
        })
    }

    fn backlog(&self) -> Option<Backlog> {
        self.calls.cupti.started_driver().and_then(Backlog::mark)
    }

    fn check_leaving(&self) -> Result<()> {
        let knows_work = self.has_every_kernel.load(Relaxed) && self.pipeline.totals().dropped == 0;
        let reason = if self.is_in_consumer() {
            return Err(Error::InsideHandler);
        } else if self.calls.cupti.state().finalizings.load(Relaxed) >= MOST_FINALIZINGS {
            "it leaks memory each time that it is detached, and has reached the limit for that"
        } else if self.subscriber.attached.is_none() {
            "it was attached already, and other code may be using it"
        } else if has_counter_libraries() {
            "other code has used its counters"
        } else if !knows_work
            && self.calls.cupti.started_driver().is_some()
            && self.backlog().is_none()
        {
            "the program uses graphs, and a kernel with no record may be running"
        } else {
            return Ok(());
        };
        Err(Error::DetachUnsafe { reason })
    }

    /// Returns once the GPU is idle, with the launches still held up.
    fn hold_launches(&self, wait: &mut Wait<'_>) -> Result<Finalizer> {
        self.check_leaving()?;
        // Fewer threads are then inside CUPTI when it goes.
        for source in self.enabled.lock().extract_if(.., |it| it.is_of_calls()) {
            self.switch_off(self.calls()?, &source)?;
        }
        let finalizer = Finalizer::at_launches(&self.subscriber)?;
        let mut tries = 0;
        loop {
            let factor = 2_u32.saturating_pow(tries);
            let (margin, timeout) = (factor.min(8) * HOLD, factor * Duration::from_secs(1));
            // This measures the queue. Some releases return no buffer while graphs are launched, so
            // it is worth a short try even if that does not end.
            let began = Instant::now();
            let has_ended = wait.until(timeout, self.mark_work()?)?;
            let hold = if has_ended {
                2 * began.elapsed() + margin
            } else {
                HOLD
            };
            finalizer.hold(hold + HOLD);
            if self.await_idle(&finalizer, Instant::now() + hold)? {
                if let Some(time) = self
                    .subscriber
                    .attached
                    .filter(|_| self.pipeline.has_graph())
                {
                    graphs::note_launch_after(time);
                }
                return self.check_leaving().map(|()| finalizer);
            }
            finalizer.release();
            if !wait.may_go_on() {
                return Err(Error::GpuBusy);
            }
            // The program has more time to get on after each.
            tries += 1;
            wait.until(tries * hold, || Ok(false))?;
        }
    }

    fn await_idle(&self, finalizer: &Finalizer, deadline: Instant) -> Result<bool> {
        let mut marked = None;
        while Instant::now() < deadline {
            // A thread is held only after its launch, and each may make one more.
            let launches = finalizer.launches_if_none_is_running();
            match &mut marked {
                Some((then, has_ended)) if Some(*then) == launches => {
                    let has_ended: &mut dyn FnMut() -> Result<bool> = has_ended;
                    if has_ended()? && finalizer.launches_if_none_is_running() == launches {
                        return Ok(true);
                    }
                }
                _ => {
                    marked = launches
                        .map(|it| self.mark_work().map(|mark| (it, mark)))
                        .transpose()?
                }
            }
            thread::sleep(Duration::from_micros(300));
        }
        Ok(false)
    }
}
