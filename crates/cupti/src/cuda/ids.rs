//! The numbers that records have for CUDA's handles.

use std::ffi::c_void;
use std::ptr::null_mut;

use nvkit_core::call;

use crate::ffi::shape::get;
use crate::{Cupti, Result};

macro_rules! ids {
    ($(
        $(#[$meta:meta])*
        fn $name:ident($handle:ident) -> $id:ty = |$to:ident| $function:ident($($argument:expr),+);
    )+) => {$(
        $(#[$meta])*
        ///
        /// # Safety
        ///
        /// The handle must be a live one of the CUDA that `cupti` watches.
        pub unsafe fn $name(cupti: &Cupti, $handle: *mut c_void) -> Result<$id> {
            // SAFETY: the caller's promise, and the function writes one integer.
            get(|$to| unsafe { call!(cupti.api(), $function($($argument),+)) })
        }
    )+};
}

ids! {
    /// The number that records have for a `CUcontext`.
    fn context_id(context) -> u32 = |to| cuptiGetContextId(context.cast(), to);
    /// The number that records have for the device of a `CUcontext`.
    fn device_id(context) -> u32 = |to| cuptiGetDeviceId(context.cast(), to);
    /// The number that records have for a `CUstream`. Null is the current context's null stream.
    fn stream_id(stream) -> u32 = |to| cuptiGetStreamIdEx(null_mut(), stream.cast(), 0, to);
    /// The number that records have for a `CUevent`. It needs CUPTI 13.4.
    fn event_id(event) -> u32 = |to| cuptiGetCudaEventId(event.cast(), to);
    /// The number that records have for a `CUgraph`.
    fn graph_id(graph) -> u32 = |to| cuptiGetGraphId(graph.cast(), to);
    /// The number that records have for a `CUgraphExec`. It needs CUPTI 12.3.
    fn graph_exec_id(graph) -> u32 = |to| cuptiGetGraphExecId(graph.cast(), to);
    /// The number that records have for a `CUgraphNode`.
    fn graph_node_id(node) -> u64 = |to| cuptiGetGraphNodeId(node.cast(), to);
}
