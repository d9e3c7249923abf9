//! Following the values of nodes from a graph to its clones and its executable graphs.
//!
//! Instantiating clones each node, and a record has the id of the clone. An update has no callbacks
//! for its nodes, and leaves their ids as they are.

use std::mem;
use std::sync::Arc;
use std::thread::{self, ThreadId};

use cupti_sys::*;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::launches::Nodes;
use crate::ResourceCallback::{self, *};
use crate::parameters::Parameters;
use crate::{ApiCall, CallbackId, DriverCallback as Driver, GraphExec, Resource, Site};

pub(super) const RESOURCE_CALLBACKS: [ResourceCallback; 5] = [
    GraphNodeCreated,
    GraphNodeCloned,
    GraphDestroyStarting,
    GraphExecCreated,
    GraphExecDestroyStarting,
];

pub(super) struct Graphs<T> {
    /// By the node's id.
    values: FxHashMap<u64, T>,
    /// By the graph's id, in the order that they were made in.
    nodes: FxHashMap<u32, Vec<u64>>,
    /// What each thread has cloned in the instantiation that it is in.
    instantiations: FxHashMap<ThreadId, Vec<ClonedNode>>,
    executables: FxHashMap<GraphExec, Executable<T>>,
    /// The id of each graph that has nodes.
    ids: FxHashMap<usize, u32>,
}

struct ClonedNode {
    /// The handle and the id of the graph that it is in.
    handle: usize,
    graph: u32,
    original: u64,
    id: u64,
}

struct Executable<T> {
    /// Its own nodes, without those of graphs inside it, in the order of their originals.
    nodes: Vec<u64>,
    values: Arc<FxHashMap<u64, T>>,
    is_launched: bool,
}

impl<T> Default for Graphs<T> {
    fn default() -> Self {
        Self {
            values: FxHashMap::default(),
            nodes: FxHashMap::default(),
            instantiations: FxHashMap::default(),
            executables: FxHashMap::default(),
            ids: FxHashMap::default(),
        }
    }
}

/// Whether the function makes or updates an executable graph.
#[inline]
pub(super) fn is_change(id: CallbackId) -> bool {
    matches!(
        id,
        CallbackId::DriverApi(
            Driver::cuGraphInstantiate
                | Driver::cuGraphInstantiate_v2
                | Driver::cuGraphInstantiateWithFlags
                | Driver::cuGraphInstantiateWithParams
                | Driver::cuGraphInstantiateWithParams_ptsz
                | Driver::cuGraphExecUpdate
                | Driver::cuGraphExecUpdate_v2
                | Driver::cuGraphExecChildGraphNodeSetParams
        )
    )
}

/// The graph that the call launches, if it does.
#[inline]
pub(super) fn launched(call: &ApiCall<'_>) -> Option<GraphExec> {
    let CallbackId::DriverApi(Driver::cuGraphLaunch | Driver::cuGraphLaunch_ptsz) = call.id()
    else {
        return None;
    };
    match call.parameters()? {
        Parameters::GraphLaunch(it) => it.graph,
        _ => None,
    }
}

/// The executable graph that the call updates, and the graph that it takes all its nodes from.
fn update(call: &ApiCall<'_>) -> Option<(CUgraphExec, Option<CUgraph>)> {
    let (CallbackId::DriverApi(function), raw) = (call.id(), call.raw_parameters()) else {
        return None;
    };
    // SAFETY: each is the struct of its function, whose call is running.
    unsafe {
        match function {
            Driver::cuGraphExecUpdate => (raw.cast::<cuGraphExecUpdate_params>().as_ref())
                .map(|it| (it.hGraphExec, Some(it.hGraph))),
            Driver::cuGraphExecUpdate_v2 => (raw.cast::<cuGraphExecUpdate_v2_params>().as_ref())
                .map(|it| (it.hGraphExec, Some(it.hGraph))),
            Driver::cuGraphExecChildGraphNodeSetParams => raw
                .cast::<cuGraphExecChildGraphNodeSetParams_params>()
                .as_ref()
                .map(|it| (it.hGraphExec, None)),
            _ => None,
        }
    }
}

impl<T: Clone> Graphs<T> {
    /// Takes either end of a call that [is a change](is_change).
    #[cold]
    pub(super) fn change(graphs: &Mutex<Self>, call: &ApiCall<'_>) {
        let (graphs, thread) = (&mut *graphs.lock(), thread::current().id());
        match (update(call), call.site()) {
            (None, Site::Enter) => {
                graphs.instantiations.insert(thread, Vec::new());
            }
            (None, _) => graphs.end_instantiation(thread),
            (Some((executable, graph)), _) if call.return_status() == Some(0) => {
                graphs.update(executable, graph);
            }
            (Some(_), _) => {}
        }
    }

    /// Neither CUPTI nor `value` is called under the lock.
    #[cold]
    pub(super) fn follow(
        graphs: &Mutex<Self>,
        resource: &Resource<'_>,
        value: impl FnOnce() -> Option<T>,
    ) {
        let follow = || {
            let change = resource.graph()?;
            match resource.id() {
                GraphNodeCreated => {
                    let (handle, graph) = (change.graph()?, change.graph_id()?);
                    let (node, value) = (change.node_id()?, value());
                    let graphs = &mut *graphs.lock();
                    graphs.ids.insert(handle.as_ptr().addr(), graph);
                    graphs.nodes.entry(graph).or_default().push(node);
                    graphs.values.extend(value.map(|value| (node, value)));
                }
                GraphNodeCloned => {
                    let clone = ClonedNode {
                        handle: change.graph()?.as_ptr().addr(),
                        graph: change.graph_id()?,
                        original: change.original_node_id()?,
                        id: change.node_id()?,
                    };
                    graphs.lock().add_clone(clone);
                }
                GraphDestroyStarting => graphs.lock().remove(change.graph()?.as_ptr().addr())?,
                GraphExecCreated => graphs.lock().instantiate(change.executable()?)?,
                GraphExecDestroyStarting => {
                    graphs.lock().executables.remove(&change.executable()?);
                }
                _ => {}
            }
            Some(())
        };
        follow();
    }

    pub(super) fn launch(&mut self, executable: GraphExec) -> Option<Nodes<T>> {
        let executable = self.executables.get_mut(&executable)?;
        Some(Nodes {
            values: executable.values.clone(),
            are_new: !mem::replace(&mut executable.is_launched, true),
        })
    }

    /// It has just been created, and was given the value of that moment.
    fn add_clone(&mut self, clone: ClonedNode) {
        match self.values.get(&clone.original) {
            Some(value) => self.values.insert(clone.id, value.clone()),
            None => self.values.remove(&clone.id),
        };
        if let Some(clones) = self.instantiations.get_mut(&thread::current().id()) {
            clones.push(clone);
        }
    }

    fn remove(&mut self, handle: usize) -> Option<()> {
        for node in self.nodes.remove(&self.ids.remove(&handle)?)? {
            self.values.remove(&node);
        }
        Some(())
    }

    fn instantiate(&mut self, handle: GraphExec) -> Option<()> {
        self.executables.remove(&handle);
        let clones = self.instantiations.get_mut(&thread::current().id())?;
        // A graph inside another is cloned before the node that holds it.
        let own = clones.last()?.graph;
        clones.sort_by_key(|it| it.original);
        let with_value = |it: &ClonedNode| Some((it.id, self.values.get(&it.id)?.clone()));
        let executable = Executable {
            values: Arc::new(clones.iter().filter_map(with_value).collect()),
            nodes: (clones.iter().filter(|it| it.graph == own).map(|it| it.id)).collect(),
            is_launched: false,
        };
        self.executables.insert(handle, executable);
        Some(())
    }

    /// The graphs that it has cloned are the driver's own, and their ends need not be told.
    fn end_instantiation(&mut self, thread: ThreadId) {
        for clone in self.instantiations.remove(&thread).unwrap_or_default() {
            if self.ids.get(&clone.handle) == Some(&clone.graph) {
                self.remove(clone.handle);
            }
        }
    }

    /// Its own nodes get the values of `graph`'s, or keep theirs. Those inside them lose theirs.
    fn update(&mut self, executable: CUgraphExec, graph: Option<CUgraph>) -> Option<()> {
        let executable = self.executables.get_mut(&GraphExec::new(executable)?)?;
        let (sources, values) = match graph {
            Some(graph) => {
                let nodes = (self.ids.get(&graph.addr())).and_then(|id| self.nodes.get(id));
                (nodes, &self.values)
            }
            None => (Some(&executable.nodes), &*executable.values),
        };
        let sources = sources.filter(|it| it.len() == executable.nodes.len());
        let pairs = executable.nodes.iter().zip(sources.into_iter().flatten());
        let values = pairs.filter_map(|(&node, source)| Some((node, values.get(source)?.clone())));
        (executable.values, executable.is_launched) = (Arc::new(values.collect()), false);
        Some(())
    }
}
