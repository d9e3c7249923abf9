//! Graphs.

use cupti_sys::*;

use super::view::{index, named, records};

records! {
    /// One run of a whole graph.
    pub struct Graph: CUpti_ActivityGraphTrace2 = CUPTI_ACTIVITY_KIND_GRAPH_TRACE {
        with span stream_id correlation_id;
        /// CUPTI's number for the executable graph.
        fn graph_id() -> u32 = graphId;
        /// The device of its first node, unless that ran on the CPU.
        fn device_id() -> Option<u32> = deviceId => on_gpu;
        /// The context of its first node, likewise.
        fn context_id() -> Option<u32> = contextId => on_gpu;
        /// The device of its last node, likewise.
        fn end_device_id() -> Option<u32> = endDeviceId since "12.3" => on_gpu;
        /// The context of its last node, likewise.
        fn end_context_id() -> Option<u32> = endContextId since "12.3" => on_gpu;
    }

    /// One run of a graph that the GPU launched.
    pub struct DeviceGraph: CUpti_ActivityDeviceGraphTrace
        = CUPTI_ACTIVITY_KIND_DEVICE_GRAPH_TRACE
    {
        with span device_id context_id;
        /// CUPTI's number for the executable graph.
        fn graph_id() -> u32 = graphId;
        /// The graph that launched it.
        fn launcher_graph_id() -> u32 = launcherGraphId;
        /// How it was launched.
        fn launch_mode() -> DeviceLaunchMode = deviceLaunchMode => named;
        /// The stream.
        fn stream_id() -> u64 = streamId;
    }

    /// A node of a graph ran on the CPU.
    pub struct GraphHostNode: CUpti_ActivityGraphHostNode = CUPTI_ACTIVITY_KIND_GRAPH_HOST_NODE {
        with span device_id context_id stream_id correlation_id graph_id graph_node_id
            process_id thread_id;
    }
}

fn on_gpu(number: u32) -> Option<u32> {
    index(number).filter(|&number| number != i32::MAX as u32)
}

nvkit_core::open_enum! {
    /// How the GPU launched a graph.
    pub enum DeviceLaunchMode {
        Unknown = CUPTI_DEVICE_GRAPH_LAUNCH_MODE_INVALID "unknown",
        FireAndForget = CUPTI_DEVICE_GRAPH_LAUNCH_MODE_FIRE_AND_FORGET "fire and forget",
        Tail = CUPTI_DEVICE_GRAPH_LAUNCH_MODE_TAIL "tail",
        Sibling = CUPTI_DEVICE_GRAPH_LAUNCH_MODE_FIRE_AND_FORGET_AS_SIBLING "sibling",
    }
}
