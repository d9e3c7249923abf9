//! What a resource callback says of a context, a stream, a module or a graph.

use std::ffi::c_void;
use std::fmt;

use cupti_sys::*;
use nvkit_core::open_enum;

use crate::ResourceCallback::{self, *};
use crate::cuda::ids;
use crate::cuda::memory::AccessPolicyWindow;
use crate::{Context, Cubin, Cupti, Graph, GraphExec, GraphNode, Stream};

/// A CUDA object was made, was changed, or is about to go.
///
/// The ids are CUPTI's numbers, which activity records have too.
#[derive(Clone, Copy)]
pub struct Resource<'a> {
    cupti: &'a Cupti,
    id: ResourceCallback,
    data: Option<&'a CUpti_ResourceData>,
}

impl<'a> Resource<'a> {
    /// # Safety
    ///
    /// `data` must be what `cupti` passed for this callback, and `'a` must end within it.
    pub(crate) unsafe fn new(cupti: &'a Cupti, id: ResourceCallback, data: *const c_void) -> Self {
        // The header does not say where these have their payloads.
        let is_plain = !matches!(id, LogicalEndpointCreated | LogicalEndpointDestroyed);
        // SAFETY: the caller's promise.
        let data = is_plain
            .then(|| unsafe { data.cast::<CUpti_ResourceData>().as_ref() })
            .flatten();
        Self { cupti, id, data }
    }

    /// What happened.
    pub fn id(&self) -> ResourceCallback {
        self.id
    }

    /// The context itself, or the one that the stream or module belongs to.
    pub fn context(&self) -> Option<Context> {
        Context::new(self.data?.context)
    }

    /// That context's id.
    pub fn context_id(&self) -> Option<u32> {
        // SAFETY: the context lives through its callback.
        unsafe { ids::context_id(self.cupti, self.context()?.as_ptr()) }.ok()
    }

    /// That context's device.
    pub fn device_id(&self) -> Option<u32> {
        // SAFETY: the context lives through its callback.
        unsafe { ids::device_id(self.cupti, self.context()?.as_ptr()) }.ok()
    }

    /// The stream that was created, was changed, or is about to be destroyed.
    pub fn stream(&self) -> Option<Stream> {
        match self.id {
            StreamCreated | StreamDestroyStarting => {
                // SAFETY: these two callbacks set that member.
                Stream::new(unsafe { self.data?.resourceHandle.stream })
            }
            _ => Stream::new(self.attribute_data()?.stream),
        }
    }

    /// That stream's id.
    pub fn stream_id(&self) -> Option<u32> {
        // SAFETY: the stream lives through its callback.
        unsafe { ids::stream_id(self.cupti, self.stream()?.as_ptr()) }.ok()
    }

    /// The stream's attribute that [changed](ResourceCallback::StreamAttributeChanged).
    pub fn stream_attribute(&self) -> Option<StreamAttribute> {
        let data = self.attribute_data()?;
        let value = Some(data.value).filter(|value| !value.is_null())?;
        Some(match data.attr {
            // SAFETY: the attribute selects the member.
            CU_LAUNCH_ATTRIBUTE_PRIORITY => StreamAttribute::Priority(unsafe { (*value).priority }),
            CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW => {
                // SAFETY: as above.
                let window = unsafe { (*value).accessPolicyWindow };
                StreamAttribute::AccessPolicyWindow(AccessPolicyWindow::new(window))
            }
            other => StreamAttribute::Unrecognized(other.0),
        })
    }

    /// The module that was loaded, was profiled, or is about to be unloaded.
    pub fn module(&self) -> Option<Module<'a>> {
        let is_module = matches!(
            self.id,
            ModuleLoaded | ModuleUnloadStarting | ModuleProfiled
        );
        // SAFETY: those callbacks have this descriptor.
        let data: &CUpti_ModuleResourceData = unsafe { self.descriptor(is_module) }?;
        (!data.pCubin.is_null()).then(|| Module {
            cupti: self.cupti,
            id: data.moduleId,
            // SAFETY: the cubin has that size, and is valid during the callback.
            cubin: unsafe { crate::ffi::shape::array(data.pCubin.cast(), data.cubinSize) },
        })
    }

    /// The graph or node that the callback is about.
    pub fn graph(&self) -> Option<GraphChange<'a>> {
        let is_graph = self.id.c_name().is_some_and(|name| name.contains("_GRAPH"));
        // SAFETY: those callbacks have this descriptor.
        let data = unsafe { self.descriptor(is_graph) }?;
        Some(GraphChange {
            cupti: self.cupti,
            id: self.id,
            data,
        })
    }

    fn attribute_data(&self) -> Option<&'a CUpti_StreamAttrData> {
        // SAFETY: that callback has this descriptor.
        unsafe { self.descriptor(self.id == StreamAttributeChanged) }
    }

    /// # Safety
    ///
    /// If `is_there`, the callback's descriptor must be a `T`.
    unsafe fn descriptor<T>(&self, is_there: bool) -> Option<&'a T> {
        // SAFETY: the caller's promise.
        unsafe {
            self.data
                .filter(|_| is_there)?
                .resourceDescriptor
                .cast::<T>()
                .as_ref()
        }
    }
}

impl fmt::Debug for Resource<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resource")
            .field("id", &self.id)
            .field("context", &self.context())
            .field("stream", &self.stream())
            .field("stream_attribute", &self.stream_attribute())
            .field("module", &self.module())
            .field("graph", &self.graph())
            .finish()
    }
}

/// An attribute of a stream, with its new value.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum StreamAttribute {
    /// The memory that the L2 cache is to treat specially.
    AccessPolicyWindow(AccessPolicyWindow),
    /// Its priority. A lower number goes first.
    Priority(i32),
    /// Any other, by its `CUstreamAttrID`.
    #[non_exhaustive]
    Unrecognized(u32),
}

/// A module of GPU code.
#[derive(Clone, Copy)]
pub struct Module<'a> {
    cupti: &'a Cupti,
    id: u32,
    cubin: &'a [u8],
}

impl<'a> Module<'a> {
    /// Its id.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// Its machine code, as an ELF file.
    pub fn bytes(&self) -> &'a [u8] {
        self.cubin
    }

    /// A copy of that, for finding the source lines of samples later.
    pub fn to_cubin(&self) -> Cubin {
        // SAFETY: the driver has loaded it.
        unsafe { Cubin::from_bytes(self.cupti, self.cubin) }
    }
}

impl fmt::Debug for Module<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Module")
            .field("id", &self.id)
            .field("size", &self.cubin.len())
            .finish()
    }
}

/// What happened to a graph. Each callback has only the parts that concern it.
#[derive(Clone, Copy)]
pub struct GraphChange<'a> {
    cupti: &'a Cupti,
    id: ResourceCallback,
    data: &'a CUpti_GraphData,
}

impl GraphChange<'_> {
    /// The graph.
    pub fn graph(&self) -> Option<Graph> {
        Graph::new(self.data.graph)
    }

    /// Its id.
    pub fn graph_id(&self) -> Option<u32> {
        // SAFETY: the graph lives through its callback.
        unsafe { ids::graph_id(self.cupti, self.graph()?.as_ptr()) }.ok()
    }

    /// The graph that it is a clone of.
    pub fn original_graph(&self) -> Option<Graph> {
        Graph::new(self.data.originalGraph).filter(|_| self.is_clone())
    }

    /// The node, once it exists.
    pub fn node(&self) -> Option<GraphNode> {
        let is_there = self.is_of_node() && self.id != GraphNodeCreateStarting;
        GraphNode::new(self.data.node).filter(|_| is_there)
    }

    /// Its id.
    pub fn node_id(&self) -> Option<u64> {
        // SAFETY: the node lives through its callback.
        unsafe { ids::graph_node_id(self.cupti, self.node()?.as_ptr()) }.ok()
    }

    /// What the node will do. CUPTI says so only when one is
    /// [about to be created](ResourceCallback::GraphNodeCreateStarting).
    pub fn node_kind(&self) -> Option<NodeKind> {
        (self.id == GraphNodeCreateStarting).then(|| self.data.nodeType.0.into())
    }

    /// The node that it is a clone of.
    pub fn original_node(&self) -> Option<GraphNode> {
        GraphNode::new(self.data.originalNode).filter(|_| self.id == GraphNodeCloned)
    }

    /// That node's id.
    pub fn original_node_id(&self) -> Option<u64> {
        // SAFETY: the node lives through its clone's callback.
        unsafe { ids::graph_node_id(self.cupti, self.original_node()?.as_ptr()) }.ok()
    }

    /// The node at the other end of a dependency.
    pub fn dependency(&self) -> Option<GraphNode> {
        let is_edge = matches!(
            self.id,
            GraphNodeDependencyCreated | GraphNodeDependencyDestroyStarting
        );
        GraphNode::new(self.data.dependency).filter(|_| is_edge)
    }

    /// The executable graph, once it exists.
    pub fn executable(&self) -> Option<GraphExec> {
        let is_there = matches!(self.id, GraphExecCreated | GraphExecDestroyStarting);
        GraphExec::new(self.data.graphExec).filter(|_| is_there)
    }

    /// Its id. From CUPTI 12.3.
    pub fn executable_id(&self) -> Option<u32> {
        // SAFETY: the executable graph lives through its callback.
        unsafe { ids::graph_exec_id(self.cupti, self.executable()?.as_ptr()) }.ok()
    }

    fn is_clone(&self) -> bool {
        matches!(self.id, GraphCloned | GraphNodeCloned)
    }

    fn is_of_node(&self) -> bool {
        self.id.c_name().is_some_and(|name| name.contains("NODE"))
    }
}

impl fmt::Debug for GraphChange<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphChange")
            .field("graph", &self.graph())
            .field("original_graph", &self.original_graph())
            .field("node", &self.node())
            .field("node_kind", &self.node_kind())
            .field("original_node", &self.original_node())
            .field("dependency", &self.dependency())
            .field("executable", &self.executable())
            .finish()
    }
}

open_enum! {
    /// What a node of a graph does.
    pub enum NodeKind {
        Kernel = CU_GRAPH_NODE_TYPE_KERNEL "kernel",
        Memcpy = CU_GRAPH_NODE_TYPE_MEMCPY "copy",
        Memset = CU_GRAPH_NODE_TYPE_MEMSET "set",
        HostFunction = CU_GRAPH_NODE_TYPE_HOST "host function",
        Graph = CU_GRAPH_NODE_TYPE_GRAPH "child graph",
        Empty = CU_GRAPH_NODE_TYPE_EMPTY "empty",
        WaitEvent = CU_GRAPH_NODE_TYPE_WAIT_EVENT "wait for an event",
        RecordEvent = CU_GRAPH_NODE_TYPE_EVENT_RECORD "record an event",
        SignalSemaphores = CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL "signal semaphores",
        WaitSemaphores = CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT "wait for semaphores",
        Allocate = CU_GRAPH_NODE_TYPE_MEM_ALLOC "allocation",
        Free = CU_GRAPH_NODE_TYPE_MEM_FREE "free",
        MemoryOperations = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP "batch of memory operations",
        Conditional = CU_GRAPH_NODE_TYPE_CONDITIONAL "conditional",
        MemcpyBatch = CU_GRAPH_NODE_TYPE_MEMCPY_BATCH "batch of copies",
        ExternalEngine = CU_GRAPH_NODE_TYPE_EXTERNAL_ENGINE "external engine",
        FabricCopyBatch = CU_GRAPH_NODE_TYPE_FABRIC_CPY_BATCH "batch of fabric copies",
    }
}
