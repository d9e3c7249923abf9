//! CUPTI's callbacks on a real GPU. `NVKIT_CUPTI_LIBRARY` picks the release.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};
use std::thread;

use cupti::parameters::Parameters;
use cupti::{
    CallbackId, Domain, DriverCallback, Error, Event, ResourceCallback, Site, StateCallback,
    Status, StreamAttribute, SubscribeOptions, Subscriber, SynchronizeCallback,
};
use nvkit_tests::callbacks::{enabled, handles, watch};
use nvkit_tests::program::{self, run, step, take_turn};
use nvkit_tests::workload::{KERNELS, Workload};

fn launch_from_every_thread(workload: &Workload, launches: impl Fn(usize) -> u32 + Sync) {
    thread::scope(|scope| {
        for n in 0..KERNELS {
            let launches = launches(n);
            scope.spawn(move || assert_eq!(workload.launch(n, launches).unwrap(), launches));
        }
    });
}

#[test]
#[ignore = "needs a GPU"]
fn eight_threads_launches_are_seen_exactly_and_again_after_resubscribing() {
    let (cupti, _turn) = take_turn();
    println!("{cupti:?}, version {}", cupti.api_version().unwrap());
    let workload = Workload::new().unwrap();
    let mut rounds = Vec::new();
    for round in 1..=3 {
        // Each thread has a kernel and a count of its own, so a mix-up cannot cancel out.
        let launches = move |kernel: usize| 5000 + 100 * kernel as u32 + round;
        let counts = Arc::new([const { [const { AtomicU32::new(0) }; 2] }; KERNELS]);
        let seen = counts.clone();
        let handler = move |event: Event<'_>| {
            let Event::Api(call) = event else {
                panic!("{event:?}")
            };
            let Some(symbol) = call.kernel_symbol() else {
                return assert!(!call.is_kernel_launch());
            };
            assert_eq!(call.function_name(), "cuLaunchKernel");
            assert!(call.context_id().is_some());
            let (slot, token) = (
                call.correlation_data().unwrap(),
                !u64::from(call.correlation_id()),
            );
            let is_exit = call.site() == Site::Exit;
            assert_eq!(call.return_status(), is_exit.then_some(0));
            assert!(slot.replace(token) == token || !is_exit);
            let kernel: usize = symbol.strip_prefix("tick_").unwrap().parse().unwrap();
            seen[kernel][usize::from(is_exit)].fetch_add(1, Relaxed);
        };
        let subscriber = cupti.subscribe(handler).unwrap();
        subscriber.enable_domain(Domain::DriverApi).unwrap();
        launch_from_every_thread(&workload, launches);
        subscriber.unsubscribe().unwrap();
        assert_eq!(Arc::strong_count(&counts), 1, "the handler is dropped");

        // Neither these launches nor later rounds may reach it.
        launch_from_every_thread(&workload, |_| 10);
        rounds.push((counts, launches));
    }
    for (counts, launches) in rounds {
        let seen = counts
            .each_ref()
            .map(|sites| sites.each_ref().map(|count| count.load(Relaxed)));
        assert_eq!(seen, std::array::from_fn(|kernel| [launches(kernel); 2]));
        println!("enters and exits for each kernel: {seen:?}");
    }
}

/// With a bare `cuptiUnsubscribe`, this crashes releases before 13.3.
#[test]
#[ignore = "needs a GPU"]
fn subscribers_come_and_go_while_threads_launch() {
    let (cupti, _turn) = take_turn();
    let workload = Workload::new().unwrap();
    let (done, mut counts) = (AtomicBool::new(false), Vec::new());
    let counts = thread::scope(|scope| {
        let launcher = scope.spawn(|| {
            while !done.load(Relaxed) {
                launch_from_every_thread(&workload, |_| 20_000);
            }
        });
        // Each way of ending, with the next subscription right behind it.
        let endings: [fn(Subscriber); 2] = [drop, |subscriber| subscriber.unsubscribe().unwrap()];
        let churn = scope.spawn(move || {
            for end in endings.iter().cycle().take(600) {
                let calls = Arc::new(AtomicU32::new(0));
                let counter = calls.clone();
                let subscriber = cupti
                    .subscribe(move |_| _ = counter.fetch_add(1, Relaxed))
                    .unwrap();
                subscriber.enable_domain(Domain::DriverApi).unwrap();
                while calls.load(Relaxed) == 0 && !launcher.is_finished() {
                    thread::yield_now();
                }
                end(subscriber);
                counts.push(calls);
            }
            counts
        });
        let counts = churn.join();
        done.store(true, Relaxed);
        counts.unwrap()
    });
    assert!(
        counts
            .iter()
            .all(|calls| Arc::strong_count(calls) == 1 && calls.load(Relaxed) > 0)
    );
}

#[test]
#[ignore = "needs a GPU"]
fn a_handler_may_end_its_subscription_or_panic() {
    let (cupti, _turn) = take_turn();
    let workload = Workload::new().unwrap();
    let own = Arc::new(Mutex::new(None::<Subscriber>));
    let inside = own.clone();
    let handler = move |_: Event<'_>| {
        inside
            .lock()
            .unwrap()
            .take()
            .unwrap()
            .unsubscribe()
            .unwrap()
    };
    let subscriber = cupti.subscribe(handler).unwrap();
    subscriber
        .enable_callback(DriverCallback::cuLaunchKernel)
        .unwrap();
    *own.lock().unwrap() = Some(subscriber);
    assert_eq!(workload.launch(0, 3).unwrap(), 3);
    assert!(Arc::strong_count(&own) == 1 && !own.is_poisoned());

    let subscriber = cupti.subscribe(|_| panic!("on purpose")).unwrap();
    subscriber.enable_all_domains().unwrap();
    assert_eq!(workload.launch(0, 3).unwrap(), 3);
    let error = subscriber.unsubscribe().unwrap_err();
    assert!(matches!(error, Error::HandlerPanicked { message, .. } if message == "on purpose"));
}

#[test]
#[ignore = "needs a GPU"]
fn streams_and_waits_carry_their_handles() {
    let (cupti, _turn) = take_turn();
    let context = Workload::new().unwrap().context;
    let describe = |event: Event<'_>| Some(handles(event));
    // cudarc waits for the context when it makes its first stream.
    drop(context.new_stream().unwrap());
    let mut stream = None;
    let events = watch(
        &cupti,
        &[Domain::Resource, Domain::Synchronize],
        describe,
        || {
            let new = context.new_stream().unwrap();
            stream = Some(new.cu_stream().addr());
            new.synchronize().unwrap();
            context.synchronize().unwrap();
        },
    );
    let context = Some(context.cu_ctx().addr());
    for expected in [
        (ResourceCallback::StreamCreated.into(), context, stream),
        (
            SynchronizeCallback::StreamSynchronized.into(),
            context,
            stream,
        ),
        (
            SynchronizeCallback::ContextSynchronized.into(),
            context,
            None,
        ),
        (
            ResourceCallback::StreamDestroyStarting.into(),
            context,
            stream,
        ),
    ] {
        assert!(
            events.contains(&expected),
            "{expected:?} is not in {events:?}"
        );
    }
}

#[test]
#[ignore = "needs a GPU and nvcc"]
fn runtime_and_nvtx_calls_are_decoded() {
    let (cupti, _turn) = take_turn();
    program::use_nvtx(&cupti);
    let describe = |event: Event<'_>| match event {
        Event::Api(call)
            if call.site() == Site::Exit && call.id().domain() == Domain::RuntimeApi =>
        {
            Some(format!(
                "{} {:?} {:?}",
                call.function_name(),
                call.kernel_symbol(),
                call.return_status()
            ))
        }
        Event::Nvtx(call) => Some(format!("{} {:?}", call.function_name(), call.message())),
        _ => None,
    };
    let domains = cupti.supported_domains().unwrap();
    let calls = watch(&cupti, &domains, describe, || run("runtime_calls", 0, 0));
    println!("{calls:#?}");
    for expected in [
        r#"nvtxRangePushA Some("step")"#,
        r#"cudaLaunchKernel Some("_Z4tockv") Some(0)"#,
        r#"cudaLaunchKernelExC Some("_Z4tockv") Some(0)"#,
        "cudaSetDevice None Some(101)",
        "cudaGetErrorString None None",
        "nvtxRangePop None",
    ] {
        assert!(calls.iter().any(|call| call == expected), "no {expected}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn callbacks_are_switched_listed_and_named() {
    let (cupti, _turn) = take_turn();
    let subscriber = cupti.subscribe(|_| {}).unwrap();
    let domains = cupti.supported_domains().unwrap();
    assert_eq!(domains[..5], Domain::KNOWN[..5]);
    let enabled = || enabled(&subscriber, &domains);
    assert_eq!(enabled(), []);

    let chosen: [CallbackId; 2] = [
        DriverCallback::cuInit.into(),
        ResourceCallback::ModuleLoaded.into(),
    ];
    chosen
        .iter()
        .for_each(|&id| subscriber.enable_callback(id).unwrap());
    assert_eq!(enabled(), chosen);
    subscriber.disable_callback(chosen[0]).unwrap();
    assert_eq!(
        chosen.map(|id| subscriber.is_callback_enabled(id).unwrap()),
        [false, true]
    );

    subscriber.enable_all_domains().unwrap();
    let all = enabled();
    assert!(all.len() > 1200, "{}", all.len());
    assert_eq!(
        all.contains(&StateCallback::FatalError.into()),
        domains.contains(&Domain::State)
    );
    assert!(
        all.iter()
            .all(|&id| !cupti.callback_name(id).unwrap().is_empty())
    );
    subscriber.disable_domain(Domain::DriverApi).unwrap();
    assert_eq!(subscriber.enabled_callbacks(Domain::DriverApi).unwrap(), []);
    subscriber.disable_all_domains().unwrap();
    assert_eq!(enabled(), []);

    let error = subscriber
        .enable_callback(DriverCallback::from(u32::MAX))
        .unwrap_err();
    assert_eq!(error.status(), Some(Status::InvalidParameter));
    assert!(subscriber.enabled_callbacks(Domain::from(99)).is_err());
}

#[test]
#[ignore = "needs a GPU"]
fn a_second_subscriber_is_told_who_holds_the_subscription_or_joins_it() {
    let (cupti, _turn) = take_turn();
    let version = cupti.api_version().unwrap();
    let first = cupti
        .subscribe_with(&SubscribeOptions::new().name("first"), |_| {})
        .unwrap();
    let Err(Error::SubscriptionHeld { holder, .. }) = cupti.subscribe(|_| {}) else {
        panic!("the subscription is exclusive");
    };
    assert_eq!(holder.as_deref(), (version >= 130_000).then_some("first"));
    assert!(
        cupti
            .subscribe_with(&SubscribeOptions::new().allow_multiple(true), |_| {})
            .is_err()
    );
    drop(first);

    let workload = Workload::new().unwrap();
    let calls = Arc::new(AtomicU32::new(0));
    let join = || {
        let (calls, options) = (calls.clone(), SubscribeOptions::new().allow_multiple(true));
        let subscriber =
            cupti.subscribe_with(&options, move |_| _ = calls.fetch_add(1, Relaxed))?;
        subscriber
            .enable_callback(DriverCallback::cuLaunchKernel)
            .map(|()| subscriber)
    };
    let (first, second) = (join().unwrap(), join());
    assert_eq!(
        [first.allows_multiple(), second.is_ok()],
        [version >= 130_300; 2]
    );
    assert!(matches!(
        cupti.subscribe(|_| {}),
        Err(Error::SubscriptionHeld { .. })
    ));
    workload.launch(0, 5).unwrap();
    assert_eq!(calls.load(Relaxed), if second.is_ok() { 20 } else { 10 });
}

#[test]
#[ignore = "needs a GPU"]
fn the_runtime_and_the_driver_give_the_same_known_parameters() {
    let (cupti, _turn) = take_turn();
    program::prepare(&cupti);
    let (stream, mut block) = (step("new_stream", 0, 0), 0);
    let describe = |event: Event<'_>| match event {
        Event::Api(call) if call.site() == Site::Exit => {
            Some((call.id().domain(), call.parameters()?))
        }
        _ => None,
    };
    let calls = watch(
        &cupti,
        &[Domain::RuntimeApi, Domain::DriverApi],
        describe,
        || {
            block = step("calls_with_parameters", stream, 0);
        },
    );
    let on = |it: Option<cupti::Stream>| it.map(|it| it.as_ptr().addr() as u64 == stream);
    let text = |parameters: &Parameters| match *parameters {
        Parameters::Allocate(it) => format!(
            "{} {} {}",
            it.memory_kind,
            it.bytes,
            it.address == Some(block)
        ),
        Parameters::Memset(it) => format!(
            "set {} {} {} {:?}",
            it.address == block,
            it.value,
            it.bytes,
            on(it.stream)
        ),
        Parameters::Memcpy(it) => {
            let ends = [it.source, it.destination].map(|end| end == Some(block));
            format!(
                "{} {} {ends:?} {:?}",
                it.direction.unwrap(),
                it.bytes,
                on(it.stream)
            )
        }
        Parameters::Launch(it) => format!(
            "{} {} {} {:?}",
            it.grid,
            it.block,
            it.shared_memory,
            on(it.stream)
        ),
        Parameters::Free(it) => format!("free {}", it.address == block),
        other => panic!("{other:?}"),
    };
    for domain in [Domain::RuntimeApi, Domain::DriverApi] {
        let seen = calls
            .iter()
            .filter(|call| call.0 == domain)
            .map(|call| text(&call.1));
        let expected = [
            "device 4096 true",
            "set true 9 100 Some(true)",
            "host to device 200 [false, true] None",
            "device to host 300 [true, false] Some(true)",
            "2x3x4 5x6x7 48 Some(true)",
            "8x9x1 10x1x1 32 Some(true)",
            "free true",
        ];
        assert_eq!(Vec::from_iter(seen), expected, "{domain}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn modules_graphs_and_stream_attributes_are_decoded() {
    let (cupti, _turn) = take_turn();
    program::use_nvtx(&cupti);
    let (context, _) = program::prepare(&cupti);
    let (context_id, stream) = (context.id().unwrap(), step("new_stream", 0, 0));
    let describe = move |event: Event<'_>| {
        let Event::Resource(resource) = event else {
            panic!("{event:?}")
        };
        let graph = resource.graph();
        // No callback may crash in giving its ids.
        let ids = graph.map(|it| {
            (
                it.graph_id(),
                it.node_id(),
                it.original_node_id(),
                it.executable_id(),
            )
        });
        Some(match resource.id() {
            ResourceCallback::ModuleLoaded => {
                assert_eq!(resource.context_id(), Some(context_id));
                assert_eq!(resource.device_id(), Some(0));
                let module = resource.module().unwrap();
                assert_ne!(module.to_cubin().crc().unwrap(), 0);
                format!("module {}", String::from_utf8_lossy(&module.bytes()[1..4]))
            }
            ResourceCallback::GraphNodeCreateStarting => format!("{} node", graph?.node_kind()?),
            ResourceCallback::GraphNodeCreated => format!("node {}", ids?.1.is_some()),
            ResourceCallback::GraphCreated => format!("graph {}", ids?.0.is_some()),
            ResourceCallback::GraphExecCreated => {
                format!("executable {}", graph?.executable().is_some())
            }
            ResourceCallback::StreamCreated => format!("stream {}", resource.stream_id().is_some()),
            ResourceCallback::StreamAttributeChanged => match resource.stream_attribute()? {
                StreamAttribute::AccessPolicyWindow(it) => {
                    format!("window {} {}", it.bytes, it.hit)
                }
                _ => return None,
            },
            _ => return None,
        })
    };
    let seen = watch(&cupti, &[Domain::Resource], describe, || {
        Workload::new().unwrap().launch(0, 1).unwrap();
        run("graph", stream, 1);
        run("assortment", 0, 0);
    });
    let has_attributes = cupti.api_version().unwrap() >= 20;
    let expected = [
        "module ELF",
        "graph true",
        "kernel node",
        "set node",
        "copy node",
        "node true",
        "executable true",
        "stream true",
    ];
    for expected in expected
        .into_iter()
        .chain(has_attributes.then_some("window 8192 persisting"))
    {
        assert!(seen.iter().any(|it| it == expected), "{expected}: {seen:?}");
    }
}
