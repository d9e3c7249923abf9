//! The scripted CUDA program's graphs, with the callbacks and the ids that a real driver gives.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;
use std::time::Duration;

use cupti::DriverCallback;
use cupti::ResourceCallback::*;
use cupti::raw::sys::*;

use super::{Call, CuptiSim, SimStream};
use crate::slots;

/// A graph of kernels, from [`CuptiSim::graph`]. Cloning and dropping it do that to the graph.
#[derive(Debug)]
pub struct SimGraph {
    sim: CuptiSim,
    handle: usize,
    id: u64,
    nodes: Vec<Node>,
}

/// An executable graph, from [`SimGraph::instantiate`].
#[derive(Debug)]
pub struct SimExecutable(SimGraph);

#[derive(Debug)]
struct Node {
    handle: usize,
    kernel: CString,
    duration: Duration,
}

impl CuptiSim {
    /// Creates an empty graph.
    ///
    /// ```
    /// let sim = nvkit_sim::CuptiSim::new()?;
    /// let mut graph = sim.graph();
    /// graph.capture(c"saxpy", std::time::Duration::from_micros(5));
    /// graph.instantiate().launch();
    /// # Ok::<(), nvkit_sim::Error>(())
    /// ```
    pub fn graph(&self) -> SimGraph {
        let id = {
            let mut library = self.state.lock();
            library.graphs += 1;
            library.graphs.into()
        };
        let graph = SimGraph {
            sim: self.clone(),
            handle: self.new_graph_handle(id),
            id,
            nodes: Vec::new(),
        };
        self.change_graph(GraphCreated, graph.data());
        graph
    }

    fn new_graph_handle(&self, id: u64) -> usize {
        let library = &mut *self.state.lock();
        library.graph_handles += 1;
        library.graph_ids.insert(library.graph_handles, id);
        library.graph_handles
    }
}

impl SimGraph {
    /// Adds a kernel that runs for `duration`, as `cuLaunchKernel` does in a stream capture.
    pub fn capture(&mut self, kernel: &CStr, duration: Duration) {
        let call = Call::new(DriverCallback::cuLaunchKernel).symbol(kernel);
        (self.sim.clone()).make_call(&call, |_| _ = self.add(kernel, duration));
    }

    /// Makes an executable graph, whose nodes are clones with ids of their own.
    pub fn instantiate(&self) -> SimExecutable {
        let (call, mut made) = (Call::new(DriverCallback::cuGraphInstantiateWithFlags), None);
        self.sim.make_call(&call, |_| {
            let own = made.insert(SimExecutable(self.copy()));
            let data = CUpti_GraphData {
                graphExec: own.handle(),
                ..self.data()
            };
            self.sim.change_graph(GraphExecCreated, data);
        });
        made.expect("a call runs its body")
    }

    fn add(&mut self, kernel: &CStr, duration: Duration) -> CUpti_GraphData {
        let handle = self.sim.new_graph_handle(self.node_id(self.nodes.len()));
        self.nodes.push(Node {
            handle,
            kernel: kernel.into(),
            duration,
        });
        let data = CUpti_GraphData {
            node: slots::handle(self.sim.slot, handle),
            ..self.data()
        };
        self.sim.change_graph(GraphNodeCreated, data);
        data
    }

    fn copy(&self) -> Self {
        let mut copy = self.sim.graph();
        for node in &self.nodes {
            let data = CUpti_GraphData {
                originalGraph: self.data().graph,
                originalNode: slots::handle(self.sim.slot, node.handle),
                ..copy.add(&node.kernel, node.duration)
            };
            self.sim.change_graph(GraphNodeCloned, data);
        }
        copy
    }

    fn node_id(&self, index: usize) -> u64 {
        self.id << 32 | index as u64
    }

    fn data(&self) -> CUpti_GraphData {
        CUpti_GraphData {
            graph: slots::handle(self.sim.slot, self.handle),
            ..Default::default()
        }
    }
}

impl Clone for SimGraph {
    fn clone(&self) -> Self {
        let clone = self.copy();
        let data = CUpti_GraphData {
            originalGraph: self.data().graph,
            ..clone.data()
        };
        self.sim.change_graph(GraphCloned, data);
        clone
    }
}

impl Drop for SimGraph {
    fn drop(&mut self) {
        self.sim.change_graph(GraphDestroyStarting, self.data());
        let ids = &mut self.sim.state.lock().graph_ids;
        for handle in self.nodes.iter().map(|it| it.handle).chain([self.handle]) {
            ids.remove(&handle);
        }
    }
}

impl SimExecutable {
    /// Runs its kernels one after another on the default stream, with `cuGraphLaunch`.
    pub fn launch(&self) {
        self.launch_on(&self.0.sim.default_stream());
    }

    /// Runs them on `stream`, and returns the correlation id that they all have.
    pub fn launch_on(&self, stream: &SimStream) -> u32 {
        let parameters = cuGraphLaunch_params {
            hGraph: self.handle(),
            hStream: stream.handle(),
        };
        // SAFETY: they are the function's, and outlive the call.
        let call = unsafe { Call::new(DriverCallback::cuGraphLaunch).parameters(&parameters) };
        self.0.sim.make_call(&call, |correlation| {
            for (index, node) in self.0.nodes.iter().enumerate() {
                let id = self.0.node_id(index);
                stream.run_node(&node.kernel, node.duration, correlation, id);
            }
        })
    }

    /// Takes the kernels of `graph`, with `cuGraphExecUpdate`. That fails, and this returns false,
    /// unless there are as many.
    pub fn update(&mut self, graph: &SimGraph) -> bool {
        const UPDATE_FAILURE: u32 = 910;
        let parameters = cuGraphExecUpdate_v2_params {
            hGraphExec: self.handle(),
            hGraph: graph.data().graph,
            resultInfo: null_mut(),
        };
        let fits = graph.nodes.len() == self.0.nodes.len();
        let call = Call::new(DriverCallback::cuGraphExecUpdate_v2);
        // SAFETY: they are the function's, and outlive the call.
        let call = unsafe { call.parameters(&parameters) };
        (self.0.sim).call(&call.status(if fits { 0 } else { UPDATE_FAILURE }));
        for (own, new) in self.0.nodes.iter_mut().zip(&graph.nodes).filter(|_| fits) {
            (own.kernel, own.duration) = (new.kernel.clone(), new.duration);
        }
        fits
    }

    fn handle(&self) -> CUgraphExec {
        self.0.data().graph.cast()
    }
}

impl Drop for SimExecutable {
    fn drop(&mut self) {
        let data = CUpti_GraphData {
            graphExec: self.handle(),
            ..Default::default()
        };
        self.0.sim.change_graph(GraphExecDestroyStarting, data);
    }
}
