//! A running trace: choosing its records, flushing, and stopping.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};

use cupti_sys::*;
use parking_lot::Mutex;

use super::attribute::Setting;
use super::calls::Calls;
use super::pipeline::Pipeline;
use super::record::UnifiedMemoryKind;
use super::{Attribute, AttributeValue, Field, Kind, Totals};
use crate::ffi::fork;
use crate::ffi::slot::Slot;
use crate::{CallbackId, Error, LiveContext, Result, Subscriber, Timestamp};

/// A running trace, from [`Cupti::trace`](crate::Cupti::trace).
///
/// It holds the process's subscription, which keeps other tools from taking its buffers. Dropping
/// it [stops](Self::stop) it. In a forked child its methods fail with [`Error::Forked`], and
/// dropping it does nothing.
#[must_use = "dropping a session stops it"]
pub struct Session<M = Exclusive> {
    /// It is `None` only while the session is ending.
    pub(super) live: Option<Box<RunningSession>>,
    mode: PhantomData<M>,
}

/// A trace that can run beside other tools' and [select fields](super::Options::select), from
/// [`Cupti::trace_shared`](crate::Cupti::trace_shared).
pub type SharedSession = Session<Shared>;

/// Marks a [`Session`] that has CUPTI's activity API to itself. It works on every release.
#[derive(Debug)]
pub enum Exclusive {}

/// Marks a [`SharedSession`].
#[derive(Debug)]
pub enum Shared {}

pub(super) struct RunningSession {
    pub(super) subscriber: Subscriber,
    pub(super) calls: Calls,
    pub(super) slot: Slot,
    pub(super) pipeline: Arc<Pipeline>,
    pub(super) consumer: JoinHandle<()>,
    pub(super) selections: Vec<(Kind, Vec<Field>)>,
    /// Each setting that was changed, with its old value and its new one.
    pub(super) settings: Vec<(Setting, u64, u64)>,
    pub(super) has_flush_period: bool,
    /// What stopping has to disable.
    pub(super) enabled: Mutex<Vec<Source>>,
    pub(super) has_switched_work_off: AtomicBool,
    /// Whether each kernel that is running since its start has a record that CUPTI still holds.
    pub(super) has_every_kernel: AtomicBool,
}

/// Something that gives records.
#[derive(PartialEq)]
pub(super) enum Source {
    Kind(Kind),
    KindIn(LiveContext, Kind),
    Call(CallbackId),
    /// A kind of call, less all the functions that were not asked for.
    Filtered(Kind),
}

impl Source {
    pub(super) fn kind(&self) -> Option<Kind> {
        match *self {
            Self::Kind(kind) | Self::KindIn(_, kind) | Self::Filtered(kind) => Some(kind),
            Self::Call(_) => None,
        }
    }

    pub(super) fn is_of_calls(&self) -> bool {
        matches!(
            self.kind(),
            None | Some(Kind::DriverCall | Kind::RuntimeCall)
        )
    }
}

impl<M> Session<M> {
    /// Starts recording `kind`.
    #[doc(alias = "cuptiActivityEnable")]
    #[doc(alias = "cuptiActivityEnable_v2")]
    pub fn enable(&self, kind: Kind) -> Result<()> {
        self.live().enable(kind, false)
    }

    /// As [`enable`](Self::enable), and also gives a record of each device, context, stream or
    /// link that is there already.
    #[doc(alias = "cuptiActivityEnableAndDump")]
    #[doc(alias = "cuptiActivityEnableAndDump_v2")]
    pub fn enable_with_existing(&self, kind: Kind) -> Result<()> {
        self.live().enable(kind, true)
    }

    /// Starts recording only these kinds of [`Kind::UnifiedMemory`]. Call it after `cuInit`.
    #[doc(alias = "cuptiActivityConfigureUnifiedMemoryCounter")]
    pub fn enable_unified_memory(&self, kinds: &[UnifiedMemoryKind]) -> Result<()> {
        let live = self.live();
        live.configure_unified_memory(kinds)?;
        live.enable_as_configured(Kind::UnifiedMemory, false)
    }

    /// Stops recording `kind`. What has been recorded still arrives.
    ///
    /// CUPTI 12.5 to 12.9 go on recording [`Kind::Kernel`], since they would otherwise block every
    /// launch until the running kernels end. The session leaves those records out. While the GPU is
    /// busy, that is exact only with [`Attribute::PER_THREAD_BUFFERS`].
    #[doc(alias = "cuptiActivityDisable")]
    #[doc(alias = "cuptiActivityDisable_v2")]
    pub fn disable(&self, kind: Kind) -> Result<()> {
        let live = self.live();
        kind.check(live.calls.version)?;
        let sources = [Source::Kind(kind), Source::Filtered(kind)];
        live.withdraw(&sources, |calls| live.pause(calls, kind))
    }

    /// The kinds that this session has enabled for all contexts.
    #[doc(alias = "cuptiActivityGetEnabledKinds")]
    pub fn enabled_kinds(&self) -> Result<Vec<Kind>> {
        fork::check()?;
        let kind = |source: &Source| match source {
            Source::Kind(kind) => Some(*kind),
            _ => None,
        };
        Ok(self.live().enabled.lock().iter().filter_map(kind).collect())
    }

    /// The value of an attribute.
    #[doc(alias = "cuptiActivityGetAttribute")]
    #[doc(alias = "cuptiActivityGetAttribute_v2")]
    pub fn attribute<T: AttributeValue>(&self, attribute: Attribute<T>) -> Result<T> {
        self.live().setting(attribute.0).map(T::from_bits)
    }

    /// The time now, on the clock of this session's records.
    #[doc(alias = "cuptiGetTimestamp")]
    #[doc(alias = "cuptiGetTimestamp_v2")]
    pub fn timestamp(&self) -> Result<Timestamp> {
        self.live().calls()?.timestamp()
    }

    /// Hands over every buffer whose records are all complete, and waits until the consumer is
    /// done with them. It does not wait for the GPU, so synchronise first to get everything.
    ///
    /// From inside the consumer it does not wait. From inside a callback handler it fails.
    #[doc(alias = "cuptiActivityFlushAll")]
    pub fn flush(&self) -> Result<()> {
        self.live().flush(false)
    }

    /// As [`flush`](Self::flush), but hands over every buffer. Work that has not ended yet gets
    /// an [incomplete](super::Record::is_complete) record, and no other.
    pub fn force_flush(&self) -> Result<()> {
        self.live().flush(true)
    }

    /// Whether CUPTI holds a buffer of this session's, so that a flush may bring records. Asking
    /// makes no call into CUPTI.
    pub fn has_unflushed_records(&self) -> bool {
        !fork::is_child() && self.live().pipeline.has_lent()
    }

    /// What has become of the records so far.
    #[doc(alias = "cuptiActivityGetNumDroppedRecords")]
    #[doc(alias = "cuptiActivityGetNumDroppedRecords_v2")]
    pub fn totals(&self) -> Result<Totals> {
        let live = self.live();
        live.pipeline.add_dropped(live.calls()?.take_dropped()?);
        Ok(live.pipeline.totals())
    }

    /// Fails if records have stopped, because the consumer panicked or CUPTI shut itself down.
    pub fn check(&self) -> Result<()> {
        self.live().calls()?;
        self.live().pipeline.check()
    }

    /// The subscription that the session holds, for choosing its callbacks.
    pub fn subscriber(&self) -> &Subscriber {
        &self.live().subscriber
    }

    pub(super) fn new(live: RunningSession) -> Self {
        Self {
            live: Some(Box::new(live)),
            mode: PhantomData,
        }
    }

    pub(super) fn live(&self) -> &RunningSession {
        self.live.as_ref().expect("only ending takes it")
    }

    pub(super) fn live_mut(&mut self) -> &mut RunningSession {
        self.live.as_mut().expect("only ending takes it")
    }
}

impl Session<Exclusive> {
    /// Starts recording `kind` in one context, whatever holds for the others.
    #[doc(alias = "cuptiActivityEnableContext")]
    pub fn enable_in(&self, context: &LiveContext, kind: Kind) -> Result<()> {
        let live = self.live();
        kind.check(live.calls.version)?;
        live.switch_on(Source::KindIn(context.clone(), kind), |calls| {
            calls.switch_in(context, kind, true)
        })
    }

    /// Stops recording `kind` in one context, whatever holds for the others.
    ///
    /// For [`Kind::Kernel`], CUPTI 12.5 to 12.9 wait here until the running kernels end, and block
    /// every launch meanwhile. [`stop`](Self::stop) never does.
    #[doc(alias = "cuptiActivityDisableContext")]
    pub fn disable_in(&self, context: &LiveContext, kind: Kind) -> Result<()> {
        let live = self.live();
        kind.check(live.calls.version)?;
        live.withdraw(&[Source::KindIn(context.clone(), kind)], |calls| {
            live.note_switch_off(kind);
            calls.switch_in(context, kind, false)
        })
    }
}

impl RunningSession {
    /// The way to CUPTI, unless that is gone.
    #[inline]
    pub(super) fn calls(&self) -> Result<&Calls> {
        fork::check()?;
        super::clock::check()?;
        self.subscriber.check_library().map(|()| &self.calls)
    }

    pub(super) fn setting(&self, setting: Setting) -> Result<u64> {
        let ours = self
            .settings
            .iter()
            .find(|(other, ..)| other.id == setting.id);
        let default = setting.switch.is_some_and(|switch| switch.default);
        let assumed = ours.map_or(default.into(), |&(_, _, new)| new);
        Ok(self.calls()?.get(setting)?.unwrap_or(assumed))
    }

    fn enable(&self, kind: Kind, dump: bool) -> Result<()> {
        if kind == Kind::UnifiedMemory {
            let is_real = |kind: &UnifiedMemoryKind| *kind != UnifiedMemoryKind::Unknown;
            let kinds = Vec::from_iter(UnifiedMemoryKind::KNOWN.iter().copied().filter(is_real));
            self.configure_unified_memory(&kinds)?;
        }
        self.enable_as_configured(kind, dump)
    }

    fn enable_as_configured(&self, kind: Kind, dump: bool) -> Result<()> {
        kind.check(self.calls.version)?;
        let fields = self.selections.iter().find(|(other, _)| *other == kind);
        if fields.is_none() && !self.selections.is_empty() {
            let problem = "this session selects fields, and its options have none for that kind";
            return Err(Error::BadArgument { problem });
        }
        self.switch_on(Source::Kind(kind), |calls| {
            calls.enable(kind, fields.map(|(_, fields)| &fields[..]), dump)
        })
    }

    fn configure_unified_memory(&self, kinds: &[UnifiedMemoryKind]) -> Result<()> {
        for &kind in kinds {
            Error::check_enum(kind.into())?;
        }
        let counter = |&kind: &UnifiedMemoryKind| CUpti_ActivityUnifiedMemoryCounterConfig {
            scope: CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES,
            kind: CUpti_ActivityUnifiedMemoryCounterKind(kind.into()),
            deviceId: 0,
            enable: 1,
        };
        self.calls()?
            .configure_unified_memory(&mut Vec::from_iter(kinds.iter().map(counter)))
    }

    pub(super) fn note(&self, source: Source) {
        let mut enabled = self.enabled.lock();
        if !enabled.contains(&source) {
            enabled.push(source);
        }
    }

    /// Takes `sources` off the list, and only then disables them. As enabling goes the other way
    /// round, a race of the two never leaves one on that stopping would not know of.
    pub(super) fn withdraw(
        &self,
        sources: &[Source],
        disable: impl FnOnce(&Calls) -> Result<()>,
    ) -> Result<()> {
        let calls = self.calls()?;
        let taken = Vec::from_iter((self.enabled.lock()).extract_if(.., |it| sources.contains(it)));
        disable(calls).inspect_err(|_| taken.into_iter().for_each(|source| self.note(source)))
    }

    pub(super) fn is_in_consumer(&self) -> bool {
        self.consumer.thread().id() == thread::current().id()
    }

    fn flush(&self, is_forced: bool) -> Result<()> {
        self.has_every_kernel.fetch_and(!is_forced, Relaxed);
        self.calls()?.flush(is_forced)?;
        if !self.is_in_consumer() {
            self.pipeline.drain();
        }
        self.pipeline.check()
    }
}

impl<M> fmt::Debug for Session<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session")
            .field("enabled_kinds", &self.enabled_kinds())
            .field("health", &self.check())
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for RunningSession {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
