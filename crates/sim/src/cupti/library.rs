//! The state behind the simulated CUPTI.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::{CString, c_char, c_void};
use std::ops::Range;
use std::sync::Arc;

use cupti::CallbackId;
use cupti::raw::sys::*;
use parking_lot::ReentrantMutex;

use super::queue::{DEFAULT_STREAM, Queues};
use super::record::{DomainRecording, Recording};
use super::reply::Outcome;
use super::tracer::Tracer;
use crate::faults::Faults;
use crate::slots::{self, Slots};

pub(super) static LIBRARIES: Slots<Library> = Slots::new();

#[derive(Debug)]
pub(super) struct Library {
    pub(super) version: u32,
    recorded: Vec<DomainRecording>,
    /// Never changed, since callers hold pointers into it.
    domain_table: Vec<CUpti_CallbackDomain>,
    /// Never emptied, for the same reason.
    strings: HashSet<CString>,
    /// By the index in their handles.
    pub(super) subscribers: BTreeMap<usize, Subscriber>,
    pub(super) next_subscriber: usize,
    /// Whether anyone has subscribed with no options, which rules out sharing.
    pub(super) was_plain: bool,
    pub(super) next_correlation: u32,
    /// Whether anyone has subscribed since it was last finalised.
    pub(super) is_attached: bool,
    pub(super) latest_stream: u32,
    pub(super) queues: Queues,
    /// The addresses of the records of the work that has not ended, by its number in `queues`.
    pub(super) running: BTreeMap<u64, usize>,
    /// The id of each graph and node that lives, by the index in its handle.
    pub(super) graph_ids: BTreeMap<usize, u64>,
    /// How many such handles there have been, and how many graphs.
    pub(super) graph_handles: usize,
    pub(super) graphs: u32,
    pub(super) other_tool: Option<String>,
    /// By subscriber, or [`EXCLUSIVE`](super::tracer::EXCLUSIVE).
    pub(super) tracers: BTreeMap<usize, Tracer>,
    pub(super) writing: Arc<ReentrantMutex<()>>,
    /// The kinds of record whose size a test has set.
    pub(super) sizes: BTreeMap<u32, usize>,
    pub(super) clock: CUpti_TimestampCallbackFunc,
    pub(super) breaches: BTreeSet<&'static str>,
    pub(super) faults: Faults,
}

#[derive(Debug)]
pub(super) struct Subscriber {
    pub(super) target: Target,
    pub(super) name: String,
    pub(super) is_shared: bool,
    /// Whether it lets anyone in, as 13.5 does for one that sent the older struct.
    pub(super) is_loose: bool,
    /// Domains and numbers.
    pub(super) enabled: BTreeSet<(u32, u32)>,
    pub(super) is_in_use: bool,
}

/// Where a subscriber's callbacks go.
#[derive(Debug, Clone, Copy)]
pub(super) struct Target {
    pub(super) callback: CUpti_CallbackFunc,
    pub(super) userdata: *mut c_void,
}

// SAFETY: CUPTI passes a subscriber's userdata to its callback on any thread.
unsafe impl Send for Target {}

impl Library {
    pub(super) fn new(recording: Recording, functions: &[&'static str]) -> Self {
        let numbers = recording.domains.iter().map(|domain| domain.number);
        Self {
            version: recording.api_version,
            domain_table: numbers.map(CUpti_CallbackDomain).collect(),
            recorded: recording.domains,
            strings: HashSet::new(),
            subscribers: BTreeMap::new(),
            next_subscriber: 0,
            was_plain: false,
            next_correlation: 0,
            is_attached: false,
            latest_stream: DEFAULT_STREAM,
            queues: Queues::default(),
            running: BTreeMap::new(),
            graph_ids: BTreeMap::new(),
            graph_handles: 0,
            graphs: 0,
            other_tool: None,
            tracers: BTreeMap::new(),
            writing: Arc::default(),
            sizes: BTreeMap::new(),
            clock: None,
            breaches: BTreeSet::new(),
            faults: Faults::new(functions.iter().copied()),
        }
    }

    pub(super) fn domains(&self) -> &[CUpti_CallbackDomain] {
        // The state domain came with 12.2.
        let has = |domain: &&_| **domain != CUPTI_CB_DOMAIN_STATE || self.version >= 20;
        &self.domain_table[..self.domain_table.iter().take_while(has).count()]
    }

    /// The numbers of the callbacks in `domain`.
    pub(super) fn numbers(&self, domain: CUpti_CallbackDomain) -> Outcome<Range<u32>> {
        Ok(0..self.domain(domain)?.callbacks)
    }

    pub(super) fn callback_name(
        &mut self,
        domain: CUpti_CallbackDomain,
        number: u32,
    ) -> Outcome<*const c_char> {
        let name = self.domain(domain)?.names.get(number as usize).cloned();
        Ok(self.intern(&name.ok_or(CUPTI_ERROR_INVALID_PARAMETER)?))
    }

    /// A C string that lives as long as the library.
    pub(super) fn intern(&mut self, text: &str) -> *const c_char {
        self.intern_c(CString::new(text).unwrap_or_default())
    }

    pub(super) fn intern_c(&mut self, text: CString) -> *const c_char {
        if !self.strings.contains(&text) {
            self.strings.insert(text.clone());
        }
        self.strings
            .get(&text)
            .map_or(std::ptr::null(), |text| text.as_ptr())
    }

    pub(super) fn subscriber(&mut self, index: usize) -> Outcome<&mut Subscriber> {
        let subscriber = self.subscribers.get_mut(&index);
        (self.breaches).extend(subscriber.is_none().then_some("a dead subscriber"));
        subscriber.ok_or(CUPTI_ERROR_INVALID_PARAMETER)
    }

    pub(super) fn graph_id(&mut self, index: usize) -> Outcome<u64> {
        let id = self.graph_ids.get(&index).copied();
        (self.breaches).extend(id.is_none().then_some("a dead graph"));
        id.ok_or(CUPTI_ERROR_INVALID_PARAMETER)
    }

    pub(super) fn tracer(&mut self, client: usize) -> &mut Tracer {
        self.tracers.entry(client).or_default()
    }

    pub(super) fn record_size(&self, kind: u32) -> Option<usize> {
        let known = || RecordHistory::of(CUpti_ActivityKind(kind))?.size_in(self.version);
        self.sizes.get(&kind).copied().or_else(known)
    }

    pub(super) fn now(&self) -> u64 {
        // SAFETY: the client registered it to be called at any time.
        self.clock
            .map_or_else(nvkit_core::time::now, |clock| unsafe { clock() })
    }

    /// Forgets every client.
    pub(super) fn finalize(&mut self) {
        self.subscribers.clear();
        self.tracers.clear();
        self.running.clear();
        self.queues.change_clock();
        (self.clock, self.was_plain, self.is_attached) = (None, false, false);
    }

    /// The index and target of each subscriber that has `id` enabled.
    pub(super) fn listeners(&self, id: CallbackId) -> Vec<(usize, Target)> {
        let id = (id.domain().into(), id.number());
        let listeners = self
            .subscribers
            .iter()
            .filter(|(_, s)| s.enabled.contains(&id));
        listeners
            .map(|(&index, subscriber)| (index, subscriber.target))
            .collect()
    }

    fn domain(&self, domain: CUpti_CallbackDomain) -> Outcome<&DomainRecording> {
        let index = self.domains().iter().position(|&known| known == domain);
        Ok(&self.recorded[index.ok_or(CUPTI_ERROR_INVALID_PARAMETER)?])
    }
}

/// Runs the body of `function`, unless it is scripted to fail.
pub(super) fn enter(
    slot: usize,
    function: &str,
    body: impl FnOnce(&mut Library) -> Outcome,
) -> CUptiResult {
    let Some(library) = LIBRARIES.get(slot) else {
        return CUPTI_ERROR_INVALID_PARAMETER;
    };
    let mut library = library.lock();
    match library.faults.enter(function) {
        Some(status) => CUptiResult(status),
        None => body(&mut library).err().unwrap_or(CUPTI_SUCCESS),
    }
}

/// As [`enter`], for a function that one subscriber may not have running on two threads.
pub(super) fn with_subscriber(
    handle: CUpti_SubscriberHandle,
    function: &str,
    body: impl FnOnce(&mut Library, usize) -> Outcome,
) -> CUptiResult {
    let (slot, index) = slots::unpack(handle);
    let mark = |is_in_use| {
        let library = LIBRARIES.get(slot)?;
        let mut library = library.lock();
        let was = std::mem::replace(
            &mut library.subscribers.get_mut(&index)?.is_in_use,
            is_in_use,
        );
        (library.breaches).extend((was && is_in_use).then_some("a subscriber on two threads"));
        Some(())
    };
    // The lock is free between the three steps, so that an overlapping call is seen.
    mark(true);
    let status = enter(slot, function, |library| body(library, index));
    mark(false);
    status
}
