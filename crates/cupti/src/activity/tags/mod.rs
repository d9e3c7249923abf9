//! Carrying a value of the user's from a launch, or from a graph's node, to its record.

mod graphs;
mod launches;

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use self::graphs::Graphs;
use self::launches::{Launch, Launches};
use super::Record;
use crate::ffi::fork;
use crate::{ApiCall, Domain, Event, Result, Site, Subscriber};

/// Attaches values to launches and to the nodes of graphs, from inside your callback handler.
/// Its [`Tags`] give them back with the records.
///
/// ```
/// use cupti::activity::{Kind, Options, Record, Tagger};
/// use std::cell::Cell;
///
/// thread_local!(static LAYER: Cell<Option<u32>> = const { Cell::new(None) });
///
/// # let sim = nvkit_sim::CuptiSim::new()?;
/// # let cupti = sim.load();
/// let (tagger, mut tags) = Tagger::new();
/// let subscriber = cupti.subscribe(move |event| tagger.observe(&event, || LAYER.get()))?;
/// subscriber.enable_tagging()?;
/// let (sender, layers) = std::sync::mpsc::channel();
/// let session = subscriber.trace(&Options::new().enable(Kind::Kernel), move |batch| {
///     for record in batch {
///         let tagged = tags.of(&record);
///         sender.send(tagged.node.or(tagged.launch)).unwrap();
///     }
/// })?;
///
/// LAYER.set(Some(7));
/// // Launch a kernel, and wait for it.
/// # sim.launch(c"saxpy", Some(std::time::Duration::ZERO));
/// session.stop()?;
/// assert_eq!(layers.recv()?, Some(7));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A node has the value from when it was captured or added. It keeps that when its graph is cloned
/// or instantiated, and when its parameters are set. `cudaGraphExecUpdate` gives it the value of
/// the node that was made in the same place of the new graph.
///
/// The nodes of a child graph lose their values, since the driver renumbers them without a word.
/// The values of the latest 250,000 launches are kept. Use one tagger for each subscription.
pub struct Tagger<T> {
    unread: Arc<Mutex<Launches<T>>>,
    graphs: Mutex<Graphs<T>>,
}

/// The values that a [`Tagger`] has attached. It belongs to the consumer of the records.
pub struct Tags<T> {
    unread: Arc<Mutex<Launches<T>>>,
    /// Empty. It takes the place of the unread ones, so that their lock is held only for a swap.
    spare: Launches<T>,
    read: Launches<T>,
}

/// The values of one record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tagged<T> {
    /// That of its call. For a node of a graph, this is the call that launched the graph.
    pub launch: Option<T>,
    /// That of its node, if it is one, and if the tagger saw it being made.
    pub node: Option<T>,
}

impl<T: Clone> Tagger<T> {
    /// The first is for a handler, and the second for a session's consumer.
    pub fn new() -> (Self, Tags<T>) {
        fork::watch();
        let tagger = Self {
            unread: Arc::default(),
            graphs: Mutex::default(),
        };
        let tags = Tags {
            unread: tagger.unread.clone(),
            spare: Launches::default(),
            read: Launches::default(),
        };
        (tagger, tags)
    }

    /// Give it every event. It calls `value` as a call is entered, and as a node is made.
    #[inline]
    pub fn observe(&self, event: &Event<'_>, value: impl FnOnce() -> Option<T>) {
        match event {
            // A thread that is gone may hold a lock, and CUDA does no work there.
            _ if fork::is_child() => {}
            Event::Api(call) => {
                if graphs::is_change(call.id()) {
                    Graphs::change(&self.graphs, call);
                }
                if call.site() == Site::Enter {
                    self.add_launch(call, value());
                }
            }
            Event::Resource(resource) => Graphs::follow(&self.graphs, resource, value),
            _ => {}
        }
    }

    #[inline]
    fn add_launch(&self, call: &ApiCall<'_>, value: Option<T>) {
        let nodes = graphs::launched(call).and_then(|it| self.graphs.lock().launch(it));
        if value.is_some() || nodes.is_some() {
            self.unread.lock().add(Launch {
                correlation: call.correlation_id(),
                value,
                nodes,
            });
        }
    }
}

impl<T: Clone> Tags<T> {
    /// The values of a kernel, a copy, a set or a call. Any other record has none.
    pub fn of(&mut self, record: &Record<'_>) -> Tagged<T> {
        let (correlation, node) = match record {
            Record::Kernel(it) => (Some(it.correlation_id()), it.graph_node_id()),
            Record::Memcpy(it) => (Some(it.correlation_id()), it.graph_node_id()),
            Record::PeerMemcpy(it) => (Some(it.correlation_id()), it.graph_node_id()),
            Record::Memset(it) => (Some(it.correlation_id()), it.graph_node_id()),
            Record::Call(it) => (Some(it.correlation_id()), None),
            _ => (None, None),
        };
        let launch = correlation.and_then(|it| self.find(it));
        Tagged {
            launch: launch.and_then(|it| it.value.clone()),
            node: launch.and_then(|it| it.nodes.as_ref()?.values.get(&node?).cloned()),
        }
    }

    fn find(&mut self, correlation: u32) -> Option<&Launch<T>> {
        let place = self.read.place_of(correlation).or_else(|| {
            std::mem::swap(&mut *self.unread.lock(), &mut self.spare);
            self.read.append(&mut self.spare);
            self.read.place_of(correlation)
        });
        self.read.get(place?)
    }
}

impl Subscriber {
    /// Enables the callbacks that a [`Tagger`] needs: the driver's launches, copies and sets, and
    /// the changes to graphs. The runtime's functions call those. To tag other calls, enable their
    /// callbacks too.
    pub fn enable_tagging(&self) -> Result<()> {
        let starts_work = |name: &str| {
            ["cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset"]
                .iter()
                .any(|it| name.starts_with(it))
        };
        let functions = self.cupti().named_functions(Domain::DriverApi);
        for (id, _) in functions.filter(|(id, name)| starts_work(name) || graphs::is_change(*id)) {
            // A release refuses some of the functions that it has retired.
            let _ = self.enable_callback(id);
        }
        (graphs::RESOURCE_CALLBACKS.into_iter()).try_for_each(|id| self.enable_callback(id))
    }
}

impl<T> fmt::Debug for Tagger<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tagger").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Tags<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tags").finish_non_exhaustive()
    }
}
