//! CUPTI's session in one capture, from attaching to leaving.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use cupti::activity::{Attribute, Kind, Options, Session, Totals};
use cupti::{
    ApiCall, CallbackId, CudaVersion, Cupti, DriverCallback, Event, Site, State, StateCallback,
    SubscribeOptions,
};
use nvkit_core::time::now;
use parking_lot::Mutex;

use super::callers::Callers;
use super::driver;
use super::encode::Encoder;
use super::functions::{self, Functions};
use super::library::{Failure, Library};
use super::timer::CallTimer;
use crate::link::Link;
use crate::protocol::{Calls, Message};
use crate::python::Sampler;
use crate::timeline::{Timeline, TriggerWatch};

/// With the session's spares, at most 28 MiB of records are held, unless CUPTI itself keeps more.
const POOL_BYTES: usize = 12 << 20;

const WORK: [Kind; 4] = [Kind::Kernel, Kind::Memcpy, Kind::PeerMemcpy, Kind::Memset];

/// The runtime's functions call these.
const PROFILER_START: CallbackId = CallbackId::DriverApi(DriverCallback::cuProfilerStart);
const PROFILER_STOP: CallbackId = CallbackId::DriverApi(DriverCallback::cuProfilerStop);

/// When CUPTI is attached.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Moment {
    InsideCuInit,
    Later,
}

pub(crate) struct Plan {
    pub(crate) library: Library,
    pub(crate) link: Arc<Link>,
    pub(crate) calls: Calls,
    pub(crate) has_stacks: bool,
    /// It is there if `cudaProfilerStart` is the trigger.
    pub(crate) profiler: Option<Arc<TriggerWatch>>,
}

pub(crate) struct CudaTrace {
    library: Library,
    cupti: Cupti,
    link: Arc<Link>,
    session: Session,
    calls: Calls,
    functions: Arc<Functions>,
    /// Whether the key calls have records of CUPTI's, or else are timed by us.
    has_call_records: bool,
    callers: Option<Arc<Callers>>,
    sampler: Option<Sampler>,
    /// CUPTI's own errors, which it makes on threads that must not wait for the recorder.
    errors: Arc<Mutex<Vec<String>>>,
    /// The recorder has been told of this many.
    told_errors: usize,
    totals: Totals,
}

impl CudaTrace {
    /// Attaches CUPTI. If `is_due`, that records work at once, and not only from [`Self::record`].
    pub(crate) fn start(
        plan: &Plan,
        moment: Moment,
        is_due: bool,
        should_wait: impl FnMut(Duration) -> bool,
    ) -> Result<Self, Failure> {
        if moment == Moment::Later && matches!(plan.library, Library::Programs { .. }) {
            driver::await_start();
        }
        let cupti = plan.library.load()?;
        let started = Self::attach(plan, &cupti, moment, is_due, should_wait);
        plan.library.note_use();
        started.map_err(|error| Failure::of(&cupti, error))
    }

    fn attach(
        plan: &Plan,
        cupti: &Cupti,
        moment: Moment,
        is_due: bool,
        should_wait: impl FnMut(Duration) -> bool,
    ) -> cupti::Result<Self> {
        // All that takes time comes first, since work between attaching and starting has no record.
        let functions = Arc::new(Functions::new(cupti, plan.calls));
        plan.link.send(&mut functions.name_messages());
        let errors = Arc::<Mutex<Vec<String>>>::default();
        let is_given = matches!(plan.library, Library::Given(_));
        // A process that traces itself has its NVTX ranges from CUPTI, and on that one's clock.
        let has_call_records =
            is_given || plan.calls == Calls::All || (moment == Moment::InsideCuInit && is_due);
        let callers = plan.has_stacks.then(|| Callers::new(&plan.link));
        let (callers, stacks) = callers.flatten().unzip();
        let handler = handler(
            (!has_call_records).then(|| CallTimer::new(functions.clone())),
            callers.clone(),
            plan.profiler.clone(),
            errors.clone(),
        );
        let options = options(cupti.cuda_version()?, is_due);
        let mut encoder = Encoder::new(plan.link.clone(), functions.clone(), stacks);

        let named = SubscribeOptions::new().name("nvkit trace");
        let subscriber = cupti.subscribe_late(&named, should_wait, handler)?;
        let mut trace = Self {
            library: plan.library.clone(),
            cupti: cupti.clone(),
            link: plan.link.clone(),
            session: subscriber.trace(&options, move |batch| encoder.send(batch))?,
            calls: plan.calls,
            functions,
            has_call_records,
            callers,
            sampler: None,
            errors,
            told_errors: 0,
            totals: Totals::default(),
        };
        trace.compare_clocks();
        if is_due {
            trace.record_calls()?;
        }
        trace.enable_the_rest(moment, plan.profiler.is_some())?;
        Ok(trace)
    }

    fn enable_the_rest(&self, moment: Moment, watches_profiler: bool) -> cupti::Result<()> {
        let (session, subscriber) = (&self.session, self.session.subscriber());
        for severity in [StateCallback::FatalError, StateCallback::Error] {
            // Before 12.2 there are none.
            let _ = subscriber.enable_callback(severity);
        }
        if watches_profiler {
            subscriber.enable_callback(PROFILER_START)?;
            subscriber.enable_callback(PROFILER_STOP)?;
        }
        [Kind::Marker, Kind::Name]
            .into_iter()
            .try_for_each(|kind| session.enable(kind))?;
        // If CUDA has not started, the devices' records come when it does.
        match moment == Moment::Later && session.enable_with_existing(Kind::Device).is_ok() {
            true => Ok(()),
            false => session.enable(Kind::Device),
        }
    }

    /// Starts recording, in a session that was not due at its start.
    pub(crate) fn record(&mut self) -> Result<(), Failure> {
        let work = WORK
            .into_iter()
            .try_for_each(|kind| self.session.enable(kind));
        let recorded = work.and_then(|()| self.record_calls());
        self.explain(recorded)
    }

    fn record_calls(&mut self) -> cupti::Result<()> {
        let session = &self.session;
        if let Some(callers) = &self.callers {
            self.sampler = callers.start(session.subscriber(), &self.functions)?;
        }
        match self.calls {
            Calls::None => return Ok(()),
            Calls::Key if !self.has_call_records => {
                self.functions.enable_callbacks(session.subscriber());
                return Ok(());
            }
            Calls::Key => self.functions.enable_records(session)?,
            Calls::All => functions::KINDS
                .into_iter()
                .try_for_each(|kind| session.enable(kind))?,
        }
        Timeline::get().follow_clock(session.timestamp()?.0);
        // For the sizes of allocations.
        session.enable(Kind::Memory)
    }

    /// Sends what CUPTI will part with.
    pub(crate) fn flush(&mut self) -> Result<(), Failure> {
        self.send_errors();
        self.compare_clocks();
        let totals = self.explain(self.session.flush().and_then(|()| self.session.totals()))?;
        if totals.dropped > mem::replace(&mut self.totals, totals).dropped {
            // Every buffer is stuck behind work that does not end. Its times are the lesser loss.
            self.force_flush()?;
        }
        Ok(())
    }

    /// Sends all that there is, with no times for the work that is running.
    pub(crate) fn force_flush(&mut self) -> Result<(), Failure> {
        self.totals = self.explain(
            self.session
                .force_flush()
                .and_then(|()| self.session.totals()),
        )?;
        self.send_errors();
        Ok(())
    }

    pub(crate) fn has_unflushed_records(&self) -> bool {
        self.session.has_unflushed_records()
    }

    pub(crate) fn totals(&self) -> Totals {
        self.totals
    }

    /// Returns whether the work that has been launched has ended.
    pub(crate) fn wait_for_work(&self, mut should_wait: impl FnMut(Duration) -> bool) -> bool {
        // These keep a graph's records for as long as more are launched. Leaving gets them.
        let hoards = self
            .cupti
            .cuda_version()
            .is_ok_and(|it| it < CudaVersion::new(12, 5));
        let limit = if hoards {
            Duration::from_secs(1)
        } else {
            Duration::MAX
        };
        (self
            .session
            .wait_for_work(|waited| waited < limit && should_wait(waited)))
        .is_ok()
    }

    /// Ends the session. It returns why CUPTI stays attached, where the user would expect it to go.
    pub(crate) fn leave(
        mut self,
        should_wait: impl FnMut(Duration) -> bool,
    ) -> (Totals, Option<String>) {
        self.sampler = None;
        self.send_errors();
        let Self {
            session, totals, ..
        } = self;
        if matches!(self.library, Library::Given(_)) || Library::is_to_stay_attached() {
            return (session.stop().unwrap_or(totals), None);
        }
        // SAFETY: the agent has no other thread in CUPTI, and `leave` does not detach one that it
        // finds other code to have used.
        match unsafe { session.leave(should_wait) } {
            Ok(left) => (left.totals, left.detached.err().map(reason_to_stay)),
            Err(cupti::Error::Finalized { .. }) => (totals, None),
            Err(error) => (totals, Some(error.to_string())),
        }
    }

    /// CUPTI's clock is not always ours, as under WSL. With no reading it is taken to be.
    fn compare_clocks(&self) {
        let read = |_| {
            let (before, cupti, after) = (now(), self.session.timestamp(), now());
            Some((
                after.abs_diff(before),
                cupti.ok()?.0,
                before.midpoint(after),
            ))
        };
        // The quickest of a few, since a thread can be put aside between two readings.
        if let Some((_, cupti, system)) = (0..3).filter_map(read).min() {
            self.link.send_all(&[Message::Clock { cupti, system }]);
        }
    }

    fn send_errors(&mut self) {
        let unsent = self.errors.lock()[self.told_errors..].to_vec();
        self.told_errors += unsent.len();
        (unsent.iter()).for_each(|text| self.link.send_all(&[Message::Problem(text)]));
    }

    fn explain<T>(&self, result: cupti::Result<T>) -> Result<T, Failure> {
        result.map_err(|error| Failure::of(&self.cupti, error))
    }
}

fn options(version: CudaVersion, is_due: bool) -> Options {
    let options = Options::new().attribute(Attribute::SYSTEM_THREAD_IDS, true);
    // Each full buffer costs its thread some 40 µs, so a thread's own is large. A flush never takes
    // a shared one while the GPU is busy, so that has to fill quickly.
    let (options, size) = match version >= CudaVersion::new(12, 3) {
        true => (
            options.attribute(Attribute::PER_THREAD_BUFFERS, true),
            768 << 10,
        ),
        false => (options, 8 << 10),
    };
    let work = WORK.into_iter().filter(|_| is_due);
    work.fold(
        options.buffer_size(size).buffers(POOL_BYTES / size),
        Options::enable,
    )
}

fn handler(
    timer: Option<CallTimer>,
    callers: Option<Arc<Callers>>,
    profiler: Option<Arc<TriggerWatch>>,
    errors: Arc<Mutex<Vec<String>>>,
) -> impl Fn(Event<'_>) + Send + Sync + 'static {
    // Small enough to be inlined, so that a call's event is never copied.
    move |event| match event {
        Event::Api(call) => match call.id() {
            PROFILER_START | PROFILER_STOP => tell_trigger(profiler.as_deref(), call),
            _ => {
                let stack = callers.as_ref().and_then(|it| it.observe(&event));
                if let Some(timer) = &timer {
                    timer.handle(call, stack);
                }
            }
        },
        Event::Resource(_) => {
            if let Some(callers) = &callers {
                callers.observe(&event);
            }
        }
        Event::State(state) => keep_error(&errors, state),
        _ => {}
    }
}

#[cold]
fn tell_trigger(watch: Option<&TriggerWatch>, call: ApiCall<'_>) {
    match (watch, call.id(), call.site()) {
        (Some(watch), PROFILER_START, Site::Exit) => _ = watch.start(),
        (Some(watch), PROFILER_STOP, Site::Enter) => watch.end(),
        _ => {}
    }
}

#[cold]
fn keep_error(errors: &Mutex<Vec<String>>, state: State<'_>) {
    let words = state
        .message()
        .map_or_else(String::new, |it| format!(" ({it})"));
    let text = format!("CUPTI reports: {}{words}", state.status());
    let mut errors = errors.lock();
    if errors.len() < 16 && !errors.contains(&text) {
        errors.push(text);
    }
}

fn reason_to_stay(error: cupti::Error) -> String {
    match error {
        cupti::Error::DetachUnsafe { reason, .. } => reason.into(),
        cupti::Error::GpuBusy => "the GPU did not become idle".into(),
        cupti::Error::DetachWouldBreakGraphs => {
            "detaching it would break the program's graphs".into()
        }
        error => error.to_string(),
    }
}
