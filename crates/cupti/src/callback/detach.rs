//! Taking CUPTI out of the process.

use std::sync::atomic::Ordering::Relaxed;

use nvkit_core::call;

use crate::callback::dispatch;
use crate::callback::finalizer::Finalizer;
use crate::ffi::fork;
use crate::{Cupti, Error, Result, Subscriber};

impl Cupti {
    /// Finalises CUPTI: it frees its memory, and stops slowing CUDA's calls. Any later use of it
    /// attaches it again, but counters that have been used do not come back. To end a session and
    /// detach, use [`Session::stop_and_detach`]. Nothing else in this crate ever finalises.
    ///
    /// Other threads may go on using CUDA, but CUPTI holds their launches up until the running
    /// kernels have ended. So do not detach while a kernel waits for a later launch, as NCCL's do.
    /// [`Session::leave`] waits for a safe moment.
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
    /// [`Session::leave`]: crate::activity::Session::leave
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

    /// # Safety
    ///
    /// As for [`detach`](Self::detach), and `subscriber` must be the only one.
    pub(crate) unsafe fn finalize(&self, subscriber: Subscriber) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { Finalizer::at_any_call(&subscriber)?.finalize(subscriber) }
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
