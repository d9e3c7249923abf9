//! Streams, and what orders the work in them.

use cupti_sys::*;
use nvkit_core::open_enum;

use super::view::{id, named, nonzero, records};
use crate::Timestamp;

records! {
    /// A stream was made.
    pub struct Stream: CUpti_ActivityStream = CUPTI_ACTIVITY_KIND_STREAM {
        with context_id stream_id correlation_id;
        /// Its priority. A lower number goes first.
        fn priority() -> i32 = priority;
        /// How it relates to the null stream.
        fn stream_kind() -> StreamKind = flag => stream_kind;
    }

    /// A wait for an event, a stream or a context, or a query of one.
    pub struct Synchronization: CUpti_ActivitySynchronization2
        = CUPTI_ACTIVITY_KIND_SYNCHRONIZATION
    {
        with span context_id correlation_id;
        /// Who waited for what.
        fn wait() -> Wait = type_ => named;
        /// CUPTI's number for the stream, if there was one.
        fn stream_id() -> Option<u32> = streamId => id;
        /// CUPTI's number for the event, if there was one.
        fn event_id() -> Option<u32> = cudaEventId => id;
        /// The number of the [recording](CudaEvent::recording_id) of that event.
        fn recording_id() -> Option<u64> = cudaEventSyncId since "12.8" => recording;
        /// The call's `CUresult`, in which zero is success.
        fn return_status() -> Option<u32> = returnValue since "12.8" => Some;
    }

    /// A CUDA event was recorded in a stream.
    pub struct CudaEvent: CUpti_ActivityCudaEvent3 = CUPTI_ACTIVITY_KIND_CUDA_EVENT {
        with context_id stream_id correlation_id;
        /// CUPTI's number for the event.
        fn event_id() -> u32 = eventId;
        /// The number of this recording. An event can be recorded many times.
        fn recording_id() -> Option<u64> = cudaEventSyncId since "12.8" => recording;
        /// The device, as CUDA numbers them.
        fn device_id() -> Option<u32> = deviceId since "12.8" => Some;
        /// When the GPU reached it, with
        /// [`EVENT_TIMESTAMPS`](crate::activity::Attribute::EVENT_TIMESTAMPS).
        fn timestamp() -> Option<Timestamp> = deviceTimestamp since "12.8";
        /// The executable graph, if a node of one recorded it.
        fn graph_id() -> Option<u32> = graphId since "13.5" => nonzero;
        /// That node.
        fn graph_node_id() -> Option<u64> = graphNodeId since "13.5" => nonzero;
        /// The graph that the executable graph was made or last updated from.
        fn source_graph_id() -> Option<u32> = sourceGraphId since "13.5" => nonzero;
        /// The node in that graph.
        fn source_graph_node_id() -> Option<u64> = sourceGraphNodeId since "13.5" => nonzero;
    }

    /// A stream ran a function on the CPU.
    pub struct HostFunction: CUpti_ActivityHostLaunch = CUPTI_ACTIVITY_KIND_HOST_LAUNCH {
        with span device_id context_id stream_id correlation_id process_id thread_id;
    }
}

fn stream_kind(flags: u32) -> StreamKind {
    named(flags & CUPTI_ACTIVITY_STREAM_CREATE_MASK.0)
}

/// The header's marker for "none" is 32 bits wide, and the field 64.
fn recording(number: u64) -> Option<u64> {
    (![0, u32::MAX.into(), u64::MAX].contains(&number)).then_some(number)
}

open_enum! {
    /// How a stream relates to the null stream.
    pub enum StreamKind {
        Unknown = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_UNKNOWN "unknown",
        Blocking = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_DEFAULT "blocking",
        NonBlocking = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NON_BLOCKING "non-blocking",
        Null = CUPTI_ACTIVITY_STREAM_CREATE_FLAG_NULL "null",
    }
}

open_enum! {
    /// Who waited for what.
    pub enum Wait {
        Unknown = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_UNKNOWN "unknown",
        Event = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_EVENT_SYNCHRONIZE "a thread for an event",
        StreamForEvent = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_WAIT_EVENT
            "a stream for an event",
        Stream = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE "a thread for a stream",
        Context = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_CONTEXT_SYNCHRONIZE "a thread for a context",
    }
}
