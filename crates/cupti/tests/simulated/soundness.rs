//! Safe programs that try to reach a dead handle, a wild pointer, an overrun or a deadlock.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier, OnceLock, mpsc};
use std::thread;

use cupti::activity::{ExternalKind, Options, Record, Session, set_timestamp_source};
use cupti::counters::{Catalog, Collector};
use cupti::raw::sys::*;
use cupti::{CallbackId, Domain, DriverCallback, Error, ResourceCallback, StateCallback, Status};
use nvkit_sim::{Call, CuptiSim};
use nvkit_tests::child::alone;
use nvkit_tests::records::{WORK, collector, options};

use crate::activity::MILLISECOND;
use crate::loaded;

/// An id that says it is unrecognised, but has the numbers of `real`.
fn forged(real: impl Into<CallbackId>) -> CallbackId {
    let real = real.into();
    let mut id = CallbackId::new(Domain::from(999), real.number());
    if let CallbackId::Unrecognized { domain, .. } = &mut id {
        *domain = real.domain().into();
    }
    assert_ne!(id, real);
    id
}

fn fatal_error(sim: &CuptiSim) {
    sim.problem(StateCallback::FatalError, Status::OutOfMemory, None);
}

#[test]
fn a_forged_id_cannot_turn_off_the_watch_for_a_fatal_error() {
    let (sim, cupti) = loaded(130_501);
    let subscriber = cupti.subscribe(|_| {}).unwrap();
    let id = forged(StateCallback::FatalError);
    subscriber.disable_callback(id).unwrap();
    assert_eq!(subscriber.is_callback_enabled(id), Ok(false));
    fatal_error(&sim);
    let ended = subscriber.unsubscribe();
    assert!(matches!(ended, Err(Error::Finalized { .. })), "{ended:?}");
    assert_eq!(sim.breaches(), [""; 0]);
}

#[test]
fn a_forged_id_gets_no_wild_payload_from_the_simulator() {
    let (sim, cupti) = loaded(130_501);
    let (sender, events) = mpsc::channel();
    let subscriber = cupti.subscribe(move |event| sender.send(format!("{event:?}")).unwrap());
    let subscriber = subscriber.unwrap();
    subscriber.enable_all_domains().unwrap();

    sim.announce(forged(DriverCallback::cuLaunchKernel));
    let mut change = ResourceCallback::from(999);
    if let ResourceCallback::Unrecognized { 0: number, .. } = &mut change {
        *number = ResourceCallback::ModuleLoaded.into();
    }
    sim.resource(change);
    subscriber.unsubscribe().unwrap();
    let events = Vec::from_iter(events);
    assert_eq!(events[0], "Unrecognized(DriverApi(cuLaunchKernel))");
    assert!(events[1].contains("size: 4"), "{events:?}");
}

#[test]
fn a_fatal_error_while_a_dropped_subscriber_waits_for_its_handler_is_seen() {
    for version in [26, 130_501] {
        let (sim, cupti) = loaded(version);
        let gate = Arc::new(Barrier::new(2));
        let inner = gate.clone();
        let subscriber = cupti.subscribe(move |_| _ = (inner.wait(), inner.wait()));
        let subscriber = subscriber.unwrap();
        subscriber.enable_callback(DriverCallback::cuInit).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| sim.call(&Call::new(DriverCallback::cuInit)));
            gate.wait();
            drop(subscriber);
            fatal_error(&sim);
            gate.wait();
        });
        assert_eq!(sim.calls("cuptiUnsubscribe").unwrap(), 0);
        assert_eq!(sim.breaches(), [""; 0]);
    }
}

#[test]
fn a_fatal_error_ends_the_counters_objects_too() {
    static USES: AtomicU32 = AtomicU32::new(0);
    extern "C" fn succeed<T>(_: *mut T) -> CUptiResult {
        CUPTI_SUCCESS
    }
    extern "C" fn count<T>(_: *mut T) -> CUptiResult {
        USES.fetch_add(1, SeqCst);
        CUPTI_SUCCESS
    }
    unsafe extern "C" fn chips(
        to: *mut CUpti_Profiler_Host_GetSupportedChips_Params,
    ) -> CUptiResult {
        const NAMES: &[*const std::ffi::c_char] = &[c"GH100".as_ptr()];
        // SAFETY: the function's contract.
        unsafe { ((*to).numChips, (*to).ppChipNames) = (1, NAMES.as_ptr()) };
        CUPTI_SUCCESS
    }
    let (sim, cupti) = loaded(130_501);
    let mut api = cupti::raw::api(&cupti).clone();
    api.cuptiProfilerHostGetSupportedChips = Some(chips);
    api.cuptiProfilerHostInitialize = Some(succeed);
    api.cuptiProfilerHostGetBaseMetrics = Some(count);
    api.cuptiProfilerHostDeinitialize = Some(count);
    // SAFETY: the simulator's functions live as long as it does, and the others give no metrics.
    let cupti = unsafe { cupti::raw::load(api, sim.clone()) };
    let open = || Catalog::new(&cupti, "GH100", Collector::RangeProfiler).unwrap();
    let metrics = |catalog: &Catalog| catalog.metrics(cupti::counters::MetricKind::Counter);

    let (_subscriber, catalog) = (cupti.subscribe(|_| {}).unwrap(), open());
    fatal_error(&sim);
    assert!(matches!(metrics(&catalog), Err(Error::Finalized { .. })));
    drop(catalog);
    assert_eq!(USES.load(SeqCst), 0);
    assert_eq!(metrics(&open()), Ok(vec![]));
    assert_eq!(USES.load(SeqCst), 2);
}

#[test]
fn a_timestamp_source_cannot_reenter_cupti_and_outlasts_a_fatal_error() {
    alone(|| {
        static SESSION: OnceLock<Session> = OnceLock::new();
        let source = || match SESSION.get().map(|it| (it.flush(), it.timestamp())) {
            Some((Err(Error::InsideHandler), Err(Error::InsideHandler))) => 42,
            _ => 1,
        };
        set_timestamp_source(source).unwrap();
        let (sim, cupti) = loaded(130_001);
        let first = cupti.trace(&Options::new(), |_| {}).unwrap();
        fatal_error(&sim);
        drop(first);

        let session = SESSION.get_or_init(|| cupti.trace(&Options::new(), |_| {}).unwrap());
        assert_eq!(session.timestamp().unwrap().0, 42);
    });
}

#[test]
fn a_late_record_of_one_shared_session_never_reaches_another() {
    let (sim, cupti) = loaded(130_501);
    let first = cupti.trace_shared(&options(&WORK), |_| {}).unwrap();
    let (_, subscriber) = first.stop_keeping_subscriber().unwrap();
    // It goes on getting records, as it does of a launch that was under way.
    let enable = cupti::raw::api(&cupti).cuptiActivityEnable_v2.unwrap();
    let (handle, kind) = (
        cupti::raw::handle(&subscriber),
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    );
    // SAFETY: the handle is live, and the configuration is optional.
    let status = unsafe { enable(handle, kind, std::ptr::null_mut()) };
    assert_eq!(status, CUPTI_SUCCESS);

    let (consumer, names) = collector(|record| match record {
        Record::Kernel(kernel) => Some(kernel.name().to_owned()),
        other => Some(format!("{other:?}")),
    });
    let second = cupti.trace_shared(&options(&WORK), consumer).unwrap();
    sim.launch(c"own", MILLISECOND);
    second.stop().unwrap();
    subscriber.unsubscribe().unwrap();
    assert_eq!(Vec::from_iter(names), ["own"]);
}

#[test]
fn a_number_that_c_could_take_for_a_negative_index_is_refused() {
    let (_sim, cupti) = loaded(130_501);
    let (session, huge) = (cupti.trace(&Options::new(), |_| {}).unwrap(), 1 << 31);
    for result in [
        session.enable(huge.into()),
        session.enable_unified_memory(&[huge.into()]),
        session.correlate(ExternalKind::from(huge), 1).map(drop),
        cupti.record_size(huge.into()).map(drop),
        cupti.counter_support(0, huge.into()).map(drop),
    ] {
        assert!(
            matches!(result, Err(Error::BadArgument { .. })),
            "{result:?}"
        );
    }
}
