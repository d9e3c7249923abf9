//! Taking CUPTI out of the process.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use nvkit_core::call;
use parking_lot::RwLock;

use crate::callback::dispatch;
use crate::ffi::fork;
use crate::library::driver::Driver;
use crate::{CallbackId, Cupti, Domain, Error, Event, Result, Site, Subscriber};

impl Cupti {
    /// Finalises CUPTI: it frees its memory, and stops slowing CUDA's calls. Any later use of it
    /// attaches it again, but counters that have been used do not come back. To end a session and
    /// detach, use [`Session::stop_and_detach`]. Nothing else in this crate ever finalises.
    ///
    /// Other threads may go on using CUDA, but CUPTI holds their launches up until the running
    /// kernels have ended. So do not detach while a kernel waits for a later launch, as NCCL's do.
    ///
    /// It fails, and does nothing, while there is a subscriber, a session, or anything from
    /// [`counters`](crate::counters). From CUPTI 13.0 it also fails, with
    /// [`Error::DetachWouldBreakGraphs`], after a session that traced a graph was stopped.
    ///
    /// # Safety
    ///
    /// No other thread may call CUPTI meanwhile, through this crate or otherwise. No other code in
    /// the process, such as a framework's profiler, may be keeping any of CUPTI's handles.
    ///
    /// [`Session::stop_and_detach`]: crate::activity::Session::stop_and_detach
    #[doc(alias = "cuptiFinalize")]
    pub unsafe fn detach(&self) -> Result<()> {
        self.check_detachable()?;
        // SAFETY: the caller's promise.
        unsafe { self.finalize(self.subscribe(|_| {})?) }
    }

    pub(crate) fn check_detachable(&self) -> Result<()> {
        fork::check()?;
        if dispatch::is_inside_handler() {
            return Err(Error::InsideHandler);
        }
        if let Some(claim) = self.state().claims.lock().first() {
            return Err(Error::InUse { by: claim.user });
        }
        match self.generation().has_untraced_graph.load(Relaxed) {
            true => Err(Error::DetachWouldBreakGraphs),
            false => Ok(()),
        }
    }

    /// As NVIDIA prescribes, this finalises from the exit callback of a driver call, and every
    /// thread that leaves one meanwhile joins in.
    ///
    /// # Safety
    ///
    /// As for [`detach`](Self::detach), and `subscriber` must be the only one.
    pub(crate) unsafe fn finalize(&self, subscriber: Subscriber) -> Result<()> {
        let (is_armed, outcome) = (Arc::new(RwLock::new(false)), Arc::new(OnceLock::new()));
        subscriber.replace_handler(Box::new({
            let (cupti, is_armed, outcome) = (self.clone(), is_armed.clone(), outcome.clone());
            move |event| {
                if let Event::Api(call) = event
                    && matches!(call.id(), CallbackId::DriverApi(_))
                    && call.site() == Site::Exit
                    && let is_armed = is_armed.read_recursive()
                    && *is_armed
                {
                    // SAFETY: this is an exit callback, and the caller promises the rest.
                    let _ = outcome.set(unsafe { call!(cupti.api(), cuptiFinalize()) });
                }
            }
        }));
        subscriber.enable_for_replacement(Domain::DriverApi)?;
        *is_armed.write() = true;
        // If this fails, CUDA has not started, and there has been no callback.
        let _ = Driver::get().and_then(Driver::call_for_callbacks);
        // This waits for every thread that has joined in.
        *is_armed.write() = false;

        let result = match outcome.get() {
            Some(Ok(())) => {
                subscriber.abandon();
                Ok(())
            }
            Some(failure) => subscriber.unsubscribe().and(failure.clone()),
            None => subscriber.unsubscribe().and_then(|()| {
                // SAFETY: no thread is using CUDA, and the caller promises the rest.
                unsafe { call!(self.api(), cuptiFinalize()) }
            }),
        };
        result.inspect(|()| self.begin_new_generation())
    }

    /// Whether any tool in the process has CUPTI attached. It needs CUPTI 13.3, and a driver as
    /// new.
    #[doc(alias = "cuptiIsTracingSessionRunning")]
    pub fn is_attached(&self) -> Result<bool> {
        // SAFETY: the function writes one byte.
        crate::ffi::shape::get(|to| unsafe { call!(self.api(), cuptiIsTracingSessionRunning(to)) })
            .map(|is_running| is_running != 0)
    }
}
