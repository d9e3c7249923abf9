//! Subscribing, switching callbacks, and asking the library.

use std::thread;

use cupti::{
    CallbackId, Domain, DriverCallback, Error, NvtxCallback, OptionalExt, ResourceCallback,
    RuntimeCallback, StateCallback, Status, SubscribeOptions,
};
use nvkit_sim::CuptiSim;
use nvkit_tests::callbacks::enabled;

use crate::release;

/// CUPTI 12.1, 12.8, 13.0, 13.2 and 13.5.
const VERSIONS: [u32; 5] = [18, 26, 130_001, 130_202, 130_501];

#[test]
fn options_work_on_every_release_as_far_as_it_allows() {
    for version in VERSIONS {
        let cupti = release(version).load();
        let options = SubscribeOptions::new().name("ours").allow_multiple(true);
        let first = cupti.subscribe_with(&options, |_| {}).unwrap();
        let second = cupti.subscribe_with(&options, |_| {});
        assert_eq!(
            [first.allows_multiple(), second.is_ok()],
            [version >= 130_300; 2]
        );

        let error = cupti.subscribe(|_| {}).unwrap_err();
        let name = if version >= 130_000 {
            "ours"
        } else {
            "another profiler or debugger"
        };
        assert!(
            error.to_string().starts_with(&format!("{name} holds")),
            "{error}"
        );
        assert_eq!(
            error.status(),
            Some(Status::MultipleSubscribersNotSupported)
        );
    }
}

#[test]
fn the_holder_is_named_only_if_it_has_a_name() {
    let holder = |sim: &CuptiSim| match sim.load().subscribe(|_| {}) {
        Err(Error::SubscriptionHeld { holder, .. }) => holder,
        other => panic!("{other:?}"),
    };
    let sim = CuptiSim::new().unwrap();
    let nameless = sim.load().subscribe(|_| {}).unwrap();
    assert_eq!(holder(&sim), None);
    drop(nameless);
    sim.attach_other_tool("Nsight Systems");
    assert_eq!(holder(&sim).unwrap(), "Nsight Systems");
    sim.attach_other_tool(&"x".repeat(500));
    assert_eq!(holder(&sim).unwrap(), "x".repeat(63));
}

#[test]
fn a_nul_in_the_name_and_a_missing_symbol_are_errors_of_their_own() {
    let sim = release(26);
    let options = SubscribeOptions::new().name("a\0b");
    let error = sim.load().subscribe_with(&options, |_| {}).unwrap_err();
    assert!(matches!(error, Error::Nul(nul) if nul.position == 1));

    sim.remove_symbol("cuptiSubscribe").unwrap();
    let error = sim.load().subscribe(|_| {}).unwrap_err();
    assert!(matches!(error, Error::MissingSymbol(symbol) if symbol.function == "cuptiSubscribe"));
    assert_eq!((sim.load().api_version(), sim.subscribers()), (Ok(26), 0));
}

#[test]
fn unsubscribing_and_dropping_each_leave_once() {
    let sim = CuptiSim::new().unwrap();
    sim.load().subscribe(|_| {}).unwrap().unsubscribe().unwrap();
    drop(sim.load().subscribe(|_| {}).unwrap());
    assert_eq!(
        (sim.subscribers(), sim.calls("cuptiUnsubscribe").unwrap()),
        (0, 2)
    );
}

#[test]
fn callbacks_are_switched_and_listed_on_every_release() {
    for version in VERSIONS {
        let cupti = release(version).load();
        let domains = cupti.supported_domains().unwrap();
        assert_eq!(domains, Domain::KNOWN[..if version == 18 { 5 } else { 6 }]);
        let subscriber = cupti.subscribe(|_| {}).unwrap();
        let enabled = || enabled(&subscriber, &domains);
        assert_eq!(enabled(), []);

        // The same number in two domains.
        let [init, created]: [CallbackId; 2] = [
            DriverCallback::cuInit.into(),
            ResourceCallback::ContextCreated.into(),
        ];
        subscriber.enable_callback(init).unwrap();
        assert_eq!(
            [init, created].map(|id| subscriber.is_callback_enabled(id)),
            [Ok(true), Ok(false)]
        );
        subscriber.enable_callback(created).unwrap();
        subscriber.disable_callback(init).unwrap();
        assert_eq!(enabled(), [created]);

        subscriber.enable_domain(Domain::Synchronize).unwrap();
        subscriber.disable_domain(Domain::Resource).unwrap();
        assert_eq!(
            enabled(),
            [1, 2].map(|number| CallbackId::new(Domain::Synchronize, number))
        );

        subscriber.enable_all_domains().unwrap();
        let all = enabled();
        assert!(all.len() > 1300 && all.iter().all(|id| id.number() > 0));
        assert_eq!(
            all.contains(&StateCallback::FatalError.into()),
            version != 18
        );
        subscriber.disable_all_domains().unwrap();
        assert_eq!(enabled(), []);

        let unknown = subscriber.enabled_callbacks(Domain::from(99)).unwrap_err();
        assert_eq!(unknown.status(), Some(Status::InvalidParameter));
    }
}

#[test]
fn calls_on_one_subscriber_take_turns() {
    let sim = CuptiSim::new().unwrap();
    let subscriber = sim.load().subscribe(|_| {}).unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for _ in 0..2000 {
                    subscriber.enable_domain(Domain::Resource).unwrap();
                    subscriber
                        .is_callback_enabled(DriverCallback::cuInit)
                        .unwrap();
                }
            });
        }
    });
    assert_eq!(sim.breaches(), [""; 0]);
}

#[test]
fn any_callback_has_a_name() {
    let cupti = CuptiSim::new().unwrap().load();
    let name = |id: CallbackId| cupti.callback_name(id).unwrap();
    assert_eq!(
        name(DriverCallback::cuLaunchKernel.into()),
        "cuLaunchKernel"
    );
    assert_eq!(
        name(RuntimeCallback::cudaMalloc_v3020.into()),
        "cudaMalloc_v3020"
    );
    assert_eq!(name(NvtxCallback::nvtxRangePop.into()), "nvtxRangePop");
    assert_eq!(
        name(StateCallback::Warning.into()),
        "CUPTI_CBID_STATE_WARNING"
    );
    // Only the library knows the first, and only the crate the second.
    assert_eq!(
        (
            DriverCallback::from(30).name(),
            &*name(DriverCallback::from(30).into())
        ),
        (None, "cu64MemAlloc")
    );
    assert_eq!(
        name(DriverCallback::cuLaunchHostFunc_v2.into()),
        "cuLaunchHostFunc_v2"
    );

    let error = cupti
        .callback_name(DriverCallback::from(99_999))
        .unwrap_err();
    assert_eq!(error.status(), Some(Status::InvalidParameter));
}

#[test]
fn statuses_have_our_words_and_the_librarys() {
    let sim = CuptiSim::new().unwrap();
    let cupti = sim.load();
    assert_eq!(
        cupti.result_string(Status::NotReady).unwrap(),
        "CUPTI_ERROR_NOT_READY"
    );
    assert_eq!(
        cupti.error_message(Status::NotReady).unwrap(),
        Status::NotReady.to_string()
    );
    assert_eq!(
        release(18)
            .load()
            .error_message(Status::NotReady)
            .optional(),
        Ok(None)
    );

    sim.fail("cuptiSubscribe_v2", Status::from(4242)).unwrap();
    let error = cupti.subscribe(|_| {}).unwrap_err();
    assert_eq!(error.status().map(u32::from), Some(4242));
    assert_eq!(
        sim.calls("cuptiGetErrorMessage").unwrap(),
        1,
        "an error makes no call of its own"
    );
}

#[test]
fn an_exclusive_subscriber_is_alone_even_where_the_library_would_let_another_in() {
    let sim = release(130_501);
    let (cupti, plain) = (sim.load(), SubscribeOptions::new());
    let options = [
        plain.clone(),
        plain.clone().name("named"),
        plain.allow_multiple(true),
    ];
    let joins = options.each_ref().map(|first| {
        let _first = cupti.subscribe_with(first, |_| {}).unwrap();
        options
            .each_ref()
            .map(|second| cupti.subscribe_with(second, |_| {}).is_ok())
    });
    assert_eq!(joins, [[false; 3], [false; 3], [false, false, true]]);
    assert_eq!((sim.subscribers(), sim.breaches().len()), (0, 0));
}
