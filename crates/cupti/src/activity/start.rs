//! Starting a session.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::attribute::Setting;
use super::calls::Calls;
use super::pipeline::Pipeline;
use super::session::RunningSession;
use super::{Batch, Kind, Options, Session, SharedSession, hooks};
use crate::callback::dispatch;
use crate::ffi::fork;
use crate::ffi::slot::Slot;
use crate::ffi::thread::spawn;
use crate::release::SHARING;
use crate::{Cupti, Error, Result, SubscribeOptions, Subscriber};

impl Cupti {
    /// Subscribes, and starts a trace whose records go to `consumer`.
    ///
    /// The consumer runs on a thread of the session's, one batch at a time. If it falls behind,
    /// records are [counted and discarded](Options::buffers); the program is never held up. If it
    /// panics it is not called again, and [`Session::stop`] returns the panic's message.
    ///
    /// To get callbacks too, or to name the subscriber, use [`Subscriber::trace`].
    #[doc(
        alias = "cuptiActivityRegisterCallbacks",
        alias = "cuptiActivityGetNextRecord"
    )]
    pub fn trace(
        &self,
        options: &Options,
        consumer: impl FnMut(Batch<'_>) + Send + 'static,
    ) -> Result<Session> {
        fork::check()?;
        self.subscribe_with(&SubscribeOptions::plain(), |_| {})?
            .trace(options, consumer)
    }

    /// As [`trace`](Self::trace), but beside other tools that also share. It needs CUPTI 13.3.
    ///
    /// CUPTI can flush only all of them at once, so when one of them stops, the others' work that
    /// has not ended gets incomplete records.
    #[doc(alias = "cuptiActivityRegisterCallbacks_v2")]
    #[doc(alias = "cuptiActivityGetNextRecord_v2")]
    pub fn trace_shared(
        &self,
        options: &Options,
        consumer: impl FnMut(Batch<'_>) + Send + 'static,
    ) -> Result<SharedSession> {
        fork::check()?;
        self.subscribe_with(&SubscribeOptions::new().allow_multiple(true), |_| {})?
            .trace_shared(options, consumer)
    }
}

impl Subscriber {
    /// As [`Cupti::trace`], with this subscription, which must not allow others. Its callbacks go
    /// on, and [`Session::subscriber`] gives it back. If the start fails, it is ended.
    pub fn trace(
        self,
        options: &Options,
        consumer: impl FnMut(Batch<'_>) + Send + 'static,
    ) -> Result<Session> {
        if self.allows_multiple() {
            let problem = "a subscriber that allows others must trace with `trace_shared`";
            return Err(Error::BadArgument { problem });
        }
        start(self, options, Box::new(consumer))
    }

    /// As [`Cupti::trace_shared`], with this subscription, which must
    /// [allow others](SubscribeOptions::allow_multiple).
    pub fn trace_shared(
        self,
        options: &Options,
        consumer: impl FnMut(Batch<'_>) + Send + 'static,
    ) -> Result<SharedSession> {
        let version = self.cupti().api_version()?;
        Error::require("a shared session", SHARING, version)?;
        if !self.allows_multiple() {
            let problem = "a shared session needs a subscriber that allows others";
            return Err(Error::BadArgument { problem });
        }
        start(self, options, Box::new(consumer))
    }
}

fn start<M>(
    mut subscriber: Subscriber,
    options: &Options,
    consumer: Box<dyn FnMut(Batch<'_>) + Send>,
) -> Result<Session<M>> {
    fork::check()?;
    if dispatch::is_inside_handler() {
        return Err(Error::InsideHandler);
    }
    let (cupti, is_shared) = (subscriber.cupti().clone(), subscriber.allows_multiple());
    options.check(is_shared)?;
    fork::watch();
    // SAFETY: the session owns the subscriber, asks after its health before each call, and closes
    // the pipeline before it unsubscribes.
    let calls = unsafe { Calls::new(cupti.clone(), is_shared.then(|| subscriber.handle())) }?;
    // Each sharing subscriber has hooks of its own, so that no buffer reaches another's session.
    let kept = match is_shared {
        true => subscriber.slot.take(),
        false => cupti.state().slots.lock().pop(),
    };
    let is_again = kept.is_some();
    let slot = kept.map_or_else(Slot::claim, Ok)?;
    let pipeline = Arc::new(Pipeline::new(&calls, options));
    let theirs = pipeline.clone();

    // From here on, a failure drops the session, which undoes what has been done.
    let mut session = Session::new(RunningSession {
        consumer: spawn("cupti-consumer", move || theirs.run(consumer))?,
        subscriber,
        calls,
        slot,
        pipeline,
        selections: options.selections.clone(),
        settings: Vec::new(),
        has_flush_period: options.flush_period.is_some(),
        enabled: Mutex::default(),
        has_switched_work_off: false.into(),
        has_every_kernel: options.kinds.contains(&Kind::Kernel).into(),
    });
    configure(session.live_mut(), options, is_again)?;
    let selected = options.selections.iter().map(|(kind, _)| kind);
    for &kind in options.kinds.iter().chain(selected) {
        session.enable(kind)?;
    }
    for &function in &options.calls {
        session.enable_call(function)?;
    }
    Ok(session)
}

fn configure(live: &mut RunningSession, options: &Options, is_again: bool) -> Result<()> {
    let calls = live.calls()?.clone();
    // A call that was under way when the last session stopped can have left a record. A flush
    // hands its buffer to whoever lent it. It fails if nobody ever has.
    if !calls.is_shared() {
        let _ = calls.flush(true);
        calls.take_dropped()?;
    } else if is_again {
        // Not forced, which would cut short the records of other tools.
        let _ = calls.flush(false);
    }
    calls.register_clock()?;
    let selects = (!options.selections.is_empty()).then_some((Setting::SELECTED_FIELDS, 1));
    let ours = [(Setting::ZEROED_BUFFERS, 1)].into_iter().chain(selects);
    for (setting, new) in ours.chain(options.settings.iter().copied()) {
        // CUPTI refuses to read one that nobody has set yet.
        let old = if setting.is_lasting() {
            0
        } else {
            live.setting(setting)?
        };
        if !(setting.is_kept() && old == new) {
            calls.set(setting, new)?;
        }
        live.settings.push((setting, old, new));
    }
    let has_kernels = calls.cupti.generation().has_unwanted_kernels.load(Relaxed);
    live.pipeline.pause_kernels(has_kernels);
    hooks::connect(&live.slot, Arc::downgrade(&live.pipeline));
    hooks::register(&live.slot, &calls)?;
    if has_kernels {
        // Those have gone on taking buffers, in which this session's records would be lost.
        calls.flush(true)?;
    }
    if live.has_flush_period {
        calls.set_flush_period(options.flush_period)?;
    }
    Ok(())
}
