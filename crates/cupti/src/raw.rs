//! The escape hatch, for a function that has no safe method.

use std::ffi::c_void;
use std::fmt;

pub use cupti_sys as sys;

use crate::activity::calls::Calls;
use crate::activity::contents::Contents;
use crate::activity::decode::Reader;
use crate::activity::{Batch, Record};
// rustdoc 1.95 drops the aliases of a function that is re-exported, so they are here.
#[doc(alias = "cuptiGetContextId")]
pub use crate::cuda::ids::context_id;
#[doc(alias = "cuptiGetDeviceId")]
pub use crate::cuda::ids::device_id;
#[doc(alias = "cuptiGetCudaEventId")]
pub use crate::cuda::ids::event_id;
#[doc(alias = "cuptiGetGraphExecId")]
pub use crate::cuda::ids::graph_exec_id;
#[doc(alias = "cuptiGetGraphId")]
pub use crate::cuda::ids::graph_id;
#[doc(alias = "cuptiGetGraphNodeId")]
pub use crate::cuda::ids::graph_node_id;
#[doc(alias = "cuptiGetStreamIdEx")]
pub use crate::cuda::ids::stream_id;
pub use crate::error::check;
use crate::{ApiCall, Cupti, Result, Subscriber};

/// The library's function table.
///
/// Use [`Cupti::detach`] in place of `cuptiFinalize`, which would leave handles dangling.
pub fn api(cupti: &Cupti) -> &sys::Api {
    cupti.api()
}

/// The subscriber's C handle.
///
/// CUPTI forbids two threads to enable or query a subscriber's callbacks at once, and calls made
/// with this handle do not take the lock that the safe methods do.
pub fn handle(subscriber: &Subscriber) -> sys::CUpti_SubscriberHandle {
    subscriber.handle()
}

/// Wraps a function table of your own.
///
/// `keep_alive` is dropped after the last clone and the last subscriber.
///
/// # Safety
///
/// Each entry must keep the contract of its CUPTI function, on any thread, for as long as
/// `keep_alive` lives.
pub unsafe fn load(api: sys::Api, keep_alive: impl Send + Sync + 'static) -> Cupti {
    // SAFETY: the caller's promise.
    unsafe { Cupti::new(api, None, false, Ok(()), Box::new(keep_alive)) }
}

/// As [`load`], for a simulator's functions.
///
/// # Safety
///
/// As for [`load`].
pub unsafe fn load_simulated(api: sys::Api, keep_alive: impl Send + Sync + 'static) -> Cupti {
    // SAFETY: the caller's promise.
    unsafe { Cupti::new(api, None, true, Ok(()), Box::new(keep_alive)) }
}

/// Has every later [`Cupti::load`] in this process ask `find`, and load no library.
///
/// While that gives none, a load fails with [`Error::NoSimulator`](crate::Error::NoSimulator).
/// There is no way back, so that a thread which outlives its test cannot reach a real GPU.
pub fn redirect(find: fn() -> Option<Cupti>) {
    *crate::library::loaded::FINDER.lock() = Some(find);
}

/// The `_params` struct of a call, which [`sys`] has for the functions that
/// [`ApiCall::parameters`] knows. It is valid during the callback.
pub fn parameters(call: &ApiCall<'_>) -> *const c_void {
    call.raw_parameters()
}

/// The string that a record pointed to from `offset`, which must be one of the
/// [`strings`](sys::RecordHistory::strings) of its kind for the answer to mean anything.
pub fn text_at<'a>(record: &Record<'a>, offset: usize) -> Option<&'a str> {
    record.text_at(offset)
}

/// Reads activity buffers that you got from CUPTI yourself.
pub struct Decoder {
    reader: Reader,
    contents: Contents,
}

impl Decoder {
    /// A decoder for the buffers of `cuptiActivityRegisterCallbacks`.
    pub fn new(cupti: &Cupti) -> Result<Self> {
        // SAFETY: there is no handle.
        let calls = unsafe { Calls::new(cupti.clone(), None) }?;
        Ok(Self {
            reader: Reader::new(calls, &[]),
            contents: Contents::default(),
        })
    }

    /// The records in the valid part of a buffer. This overwrites the pointers in them, and frees
    /// what CUPTI leaves to its client, so it can be done to a buffer once.
    ///
    /// # Safety
    ///
    /// `bytes` must be aligned to 8, and hold this library's records. What they point to must be
    /// valid, as it is while CUPTI is handing the buffer back.
    pub unsafe fn decode<'a>(&'a mut self, bytes: &'a mut [u8]) -> Batch<'a> {
        // SAFETY: the caller's promise.
        unsafe { self.reader.read(bytes, None, &mut self.contents) };
        Batch::new(bytes, &self.contents, 0)
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").finish_non_exhaustive()
    }
}
