//! Decoding each kind of event. The simulator leaves wild pointers wherever CUPTI may.

use cupti::{
    CallbackId, Domain, DriverCallback as Driver, Event, NvtxCallback, ResourceCallback,
    RuntimeCallback as Runtime, Site, StateCallback, Status, SynchronizeCallback,
};
use nvkit_sim::{Call, CuptiSim};
use nvkit_tests::callbacks;

/// What `describe` makes of each event of `run`, with every domain enabled.
fn watch<T: Send + 'static>(describe: fn(Event<'_>) -> T, run: impl FnOnce(&CuptiSim)) -> Vec<T> {
    let sim = CuptiSim::new().unwrap();
    let describe = move |event: Event<'_>| Some(describe(event));
    callbacks::watch(&sim.load(), Domain::KNOWN, describe, || run(&sim))
}

fn api(event: Event<'_>) -> cupti::ApiCall<'_> {
    let Event::Api(call) = event else {
        panic!("{event:?}")
    };
    call
}

#[test]
fn a_launch_is_decoded_at_both_sites() {
    let calls = watch(
        |event| {
            let call = api(event);
            let carried = call
                .correlation_data()
                .unwrap()
                .replace(call.correlation_id().into());
            assert_eq!(call.context().unwrap().as_ptr().addr(), CuptiSim::CONTEXT);
            format!(
                "{} {} {:?} {:?} {} {:?} {carried}",
                call.site(),
                call.function_name(),
                call.kernel_symbol(),
                call.context_id(),
                call.correlation_id(),
                call.return_status(),
            )
        },
        |sim| {
            sim.call(&Call::new(Driver::cuLaunchKernel).symbol(c"k\xff"));
            sim.call(&Call::new(Runtime::cudaLaunchKernel_v7000).status(98));
        },
    );
    assert_eq!(
        calls,
        [
            "enter cuLaunchKernel Some(\"k\u{fffd}\") Some(1) 1 None 0",
            "exit cuLaunchKernel Some(\"k\u{fffd}\") Some(1) 1 Some(0) 1",
            "enter cudaLaunchKernel None Some(1) 2 None 0",
            "exit cudaLaunchKernel None Some(1) 2 Some(98) 2",
        ]
    );
}

#[test]
fn of_all_functions_only_launches_have_their_symbol_read() {
    let every_function = |sim: &CuptiSim| {
        for domain in [Domain::DriverApi, Domain::RuntimeApi] {
            for number in 0..1000 {
                sim.call(&Call::new(CallbackId::new(domain, number)).symbol(c"k"));
            }
        }
    };
    let calls = watch(
        |event| (event.id(), api(event).kernel_symbol().is_some()),
        every_function,
    );
    assert!(calls.len() > 2600);
    let mut launches: Vec<_> = calls
        .iter()
        .filter(|call| call.1)
        .map(|call| call.0.to_string())
        .collect();
    launches.dedup();
    assert_eq!(launches.len(), 17);
    assert!(
        launches.iter().all(|name| name.contains("Launch")),
        "{launches:?}"
    );
}

#[test]
fn a_function_that_returns_no_status_has_none() {
    let describe = |event: Event<'_>| (api(event).site(), api(event).return_status());
    let calls = watch(describe, |sim| {
        sim.call(&Call::new(Runtime::cudaGetErrorString_v3020).status(7))
    });
    assert_eq!(calls, [(Site::Enter, None), (Site::Exit, None)]);
}

#[test]
fn nvtx_calls_have_a_message_only_where_it_is_a_narrow_string() {
    let describe = |event: Event<'_>| {
        let Event::Nvtx(call) = event else {
            panic!("{event:?}")
        };
        format!("{} {:?}", call.function_name(), call.message())
    };
    let calls = watch(describe, |sim| {
        sim.nvtx(NvtxCallback::nvtxRangePushA, c"step");
        sim.nvtx(NvtxCallback::nvtxRangePushW, c"");
    });
    assert_eq!(
        calls,
        ["nvtxRangePushA Some(\"step\")", "nvtxRangePushW None"]
    );
}

#[test]
fn resources_and_waits_have_only_the_handles_that_apply() {
    let (context, stream) = (Some(CuptiSim::CONTEXT), Some(CuptiSim::STREAM));
    let expected: [(CallbackId, _, _); 5] = [
        (ResourceCallback::CuInitFinished.into(), None, None),
        (ResourceCallback::ContextCreated.into(), context, None),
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
    ];
    let events = watch(callbacks::handles, |sim| {
        for (id, ..) in expected {
            match id {
                CallbackId::Resource(change) => sim.resource(change),
                CallbackId::Synchronize(wait) => sim.synchronize(wait),
                _ => unreachable!(),
            }
        }
    });
    assert_eq!(events, expected);
}

#[test]
fn a_state_has_its_status_and_perhaps_a_message() {
    let describe = |event: Event<'_>| {
        let Event::State(state) = event else {
            panic!("{event:?}")
        };
        (
            state.id(),
            u32::from(state.status()),
            state.message().map(String::from),
        )
    };
    let states = watch(describe, |sim| {
        sim.problem(StateCallback::Warning, Status::OutOfMemory, Some(c"low"));
        sim.problem(StateCallback::Error, Status::from(4242), None);
    });
    assert_eq!(
        states,
        [
            (StateCallback::Warning, 8, Some("low".into())),
            (StateCallback::Error, 4242, None)
        ]
    );
}

#[test]
fn unknown_domains_unknown_callbacks_and_missing_payloads_arrive_unread() {
    let ids = [
        (99, 1),
        (0, 0),
        (3, 999),
        (4, 999),
        (6, 999),
        (1, 307),
        (5, 1),
        (4, 1),
        (6, 3),
    ];
    let describe = |event: Event<'_>| {
        let Event::Unrecognized(id) = event else {
            panic!("{event:?}")
        };
        (u32::from(id.domain()), id.number())
    };
    let events = watch(describe, |sim| {
        ids.iter()
            .for_each(|&(domain, number)| sim.announce(CallbackId::new(domain.into(), number)));
    });
    assert_eq!(events, ids);
}
