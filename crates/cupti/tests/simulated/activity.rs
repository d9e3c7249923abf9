//! What a session's consumer gets: the recorded program, and scripted work.

use std::sync::mpsc;
use std::time::Duration;

use cupti::activity::record::MarkerFlags;
use cupti::activity::{ExternalKind, Field, Kind, Options, Record, Value};
use cupti::parameters::Parameters;
use cupti::{Domain, DriverCallback, Error, Event, ResourceCallback, Site};
use nvkit_sim::Call;
use nvkit_tests::records::{WORK, collector, options, tally, trace, work};
use nvkit_tests::{allocations, callbacks};

use crate::loaded;

pub(crate) const MILLISECOND: Option<Duration> = Some(Duration::from_millis(1));

#[test]
fn the_recorded_program_has_the_same_work_in_every_release() {
    for version in [18, 26, 130_001, 130_501] {
        let (sim, cupti) = loaded(version);
        let describe = |record: Record<'_>| {
            assert!(record.is_complete());
            match record {
                Record::Marker(it) if it.flags() == MarkerFlags::START => {
                    Some(it.name()?.to_owned())
                }
                Record::Device(it) => Some(it.name()[..8].to_owned()),
                _ => Some(work(record)?.split(" on ").next()?.to_owned()),
            }
        };
        let options = options(&WORK).enable(Kind::Marker).enable(Kind::Device);
        let seen = tally(trace(&cupti, &options, describe, |_| sim.play().unwrap()));
        let expected = [
            ("NVIDIA H", 1),
            ("_Z4tockv 1x1x1 1x1x1 0", 4),
            ("backward", 4),
            ("cold 264x1x1 256x1x1 0", 4),
            ("device to host 2048", 2),
            ("device to host 4096", 4),
            ("forward", 4),
            ("graph", 1),
            ("host to device 4194304", 4),
            ("hot 264x1x1 256x1x1 0", 4),
            ("nothing 4x5x6 64x1x1 0", 2),
            ("scale 2x1x1 128x1x1 0", 2),
            ("scale 65536x1x1 256x1x1 0", 4),
            ("set 1048576 to Some(0)", 4),
            ("set 4096 to None", 2),
            ("step", 4),
        ];
        assert_eq!(
            Vec::from_iter(seen.iter().map(|(it, count)| (&**it, *count))),
            expected
        );
        assert_eq!(sim.breaches(), [""; 0]);
    }
}

#[test]
fn the_recorded_launches_match_their_kernels() {
    let (sim, cupti) = loaded(130_001);
    let describe = |event: Event<'_>| match event {
        Event::Api(call) if call.site() == Site::Exit => match call.parameters()? {
            Parameters::Launch(it) => Some((
                call.correlation_id(),
                call.kernel_symbol()?.into_owned(),
                it.grid,
            )),
            _ => None,
        },
        _ => None,
    };
    let launches = callbacks::watch(&cupti, &[Domain::RuntimeApi], describe, || {
        sim.play().unwrap()
    });
    let describe = |record: Record<'_>| match record {
        Record::Kernel(it) if it.graph_id().is_none() => {
            Some((it.correlation_id(), it.name().to_owned(), it.grid()))
        }
        _ => None,
    };
    let mut kernels = trace(&cupti, &options(&WORK), describe, |_| sim.play().unwrap());
    kernels.sort_by_key(|kernel| kernel.0);
    // The last two launches were captured into the graph.
    assert_eq!(
        (kernels.len(), &kernels[..]),
        (16, &launches[..launches.len() - 2])
    );
}

#[test]
fn modules_graphs_and_attributes_have_only_the_parts_of_their_callbacks() {
    use ResourceCallback::*;
    let (sim, cupti) = loaded(130_001);
    let describe = |event: Event<'_>| {
        let Event::Resource(it) = event else {
            panic!("{event:?}")
        };
        let parts = it.graph().map(|it| {
            let parts = [
                it.node().is_some(),
                it.node_kind().is_some(),
                it.dependency().is_some(),
                it.executable().is_some(),
            ];
            String::from_iter(parts.map(|is_there| if is_there { 'x' } else { '-' }))
        });
        Some(format!(
            "{:?} {:?} {parts:?}",
            it.module().map(|it| it.bytes()[1]),
            it.stream_attribute()
        ))
    };
    let changes = [
        ContextCreated,
        ModuleLoaded,
        StreamAttributeChanged,
        GraphNodeCreateStarting,
        GraphNodeDependencyCreated,
        GraphExecCreated,
    ];
    let seen = callbacks::watch(&cupti, &[Domain::Resource], describe, || {
        changes.into_iter().for_each(|change| sim.resource(change));
    });
    let expected = [
        "None None None",
        "Some(69) None None",
        "None Some(Priority(-1)) None",
        "None None Some(\"-x--\")",
        "None None Some(\"x-x-\")",
        "None None Some(\"---x\")",
    ];
    assert_eq!(seen, expected);
}

#[test]
fn unfinished_work_is_marked_and_a_new_kind_keeps_its_number() {
    let (sim, cupti) = loaded(130_001);
    let future = [&77_u32.to_ne_bytes()[..], &[9; 12]].concat();
    // SAFETY: it has no pointer.
    let emit = || unsafe { sim.emit(&future) };
    emit();
    let describe = |record: Record<'_>| {
        let time = record.span().map(|span| span.duration());
        let detail = match record {
            Record::Kernel(it) => it.name().to_owned(),
            Record::Unrecognized(it) => format!("{} bytes", it.bytes().len()),
            _ => panic!("{record:?}"),
        };
        Some(format!(
            "{} {detail} {} {time:?}",
            record.kind(),
            record.is_complete()
        ))
    };
    let seen = trace(
        &cupti,
        &options(&[Kind::Kernel, 77.into()]),
        describe,
        |_| {
            sim.launch(c"done", MILLISECOND);
            emit();
            sim.launch(c"not \xff done", None);
        },
    );
    let expected = [
        "kernel done true Some(1ms)",
        "unrecognized (77) 16 bytes true None",
        "kernel not \u{fffd} done false None",
    ];
    assert_eq!(seen, expected);
}

#[test]
fn reading_records_allocates_nothing() {
    let (sim, cupti) = loaded(130_001);
    let (sender, counts) = mpsc::channel();
    let session = cupti.trace(&options(&WORK), move |batch| {
        let mut letters = 0;
        let made = allocations::during(|| {
            for record in batch {
                letters += if let Record::Kernel(it) = record {
                    it.name().len()
                } else {
                    0
                };
            }
        });
        sender.send((made, letters)).unwrap();
    });
    (0..100).for_each(|_| sim.launch(c"saxpy", MILLISECOND));
    drop(session);
    assert_eq!(Vec::from_iter(counts), [(0, 500)]);
}

#[test]
fn single_functions_and_external_ids_are_recorded() {
    let (sim, cupti) = loaded(130_501);
    let describe = |record: Record<'_>| match record {
        Record::Call(it) => Some(format!("{} {}", it.function()?, it.return_status())),
        Record::ExternalCorrelation(it) => {
            Some(format!("{} {}", it.external_kind(), it.external_id()))
        }
        _ => None,
    };
    let call = |function| sim.call(&Call::new(function).status(2));
    let options = options(&[Kind::ExternalCorrelation]).enable_call(DriverCallback::cuInit);
    let seen = trace(&cupti, &options, describe, |session| {
        let outer = session.correlate(ExternalKind::Custom0, 1).unwrap();
        let inner = session.correlate(ExternalKind::Custom0, 2).unwrap();
        call(DriverCallback::cuInit);
        drop(inner);
        call(DriverCallback::cuDeviceGet);
        call(DriverCallback::cuInit);
        drop(outer);
        call(DriverCallback::cuInit);
        session.disable_call(DriverCallback::cuInit).unwrap();
        call(DriverCallback::cuInit);
        assert!(
            session
                .enable_call(ResourceCallback::StreamCreated)
                .is_err()
        );
        assert!(session.enable_call(DriverCallback::from(60_000)).is_err());
    });
    assert_eq!(
        seen,
        [
            "custom 0 2",
            "cuInit 2",
            "custom 0 1",
            "cuInit 2",
            "cuInit 2"
        ]
    );
}

#[test]
fn shared_sessions_each_get_their_own_form_of_a_record() {
    let (sim, cupti) = loaded(130_501);
    let (typed, whole) = collector(work);
    let (selected, parts) = collector(|record| {
        let Record::Selected(it) = record else {
            panic!("{record:?}")
        };
        assert_eq!(
            (it.get(Field::KERNEL_END), it.get(Field::KERNEL_GRID_X)),
            (None, Some(Value::Signed(1)))
        );
        Some(format!("{it:?}"))
    });
    let fields = [
        Field::KERNEL_GRID_X,
        Field::KERNEL_NAME,
        Field::KERNEL_STREAM_ID,
    ];
    let first = cupti.trace_shared(&options(&WORK), typed).unwrap();
    let second = cupti
        .trace_shared(&Options::new().select(Kind::Kernel, &fields), selected)
        .unwrap();
    assert!(matches!(
        cupti.trace(&Options::new(), |_| {}),
        Err(Error::SubscriptionHeld { .. })
    ));
    assert!(matches!(
        second.enable(Kind::Memcpy),
        Err(Error::BadArgument { .. })
    ));
    sim.launch(c"both", MILLISECOND);
    first.stop().unwrap();
    sim.launch(c"late", MILLISECOND);
    second.stop().unwrap();

    assert_eq!(Vec::from_iter(whole), ["both 1x1x1 1x1x1 0 on 7"]);
    let expected = ["both", "late"].map(|name| {
        let name = format!("KERNEL_NAME: Text({name:?})");
        format!("Kernel {{KERNEL_GRID_X: Signed(1), {name}, KERNEL_STREAM_ID: Unsigned(7)}}")
    });
    assert_eq!(
        (Vec::from_iter(parts), sim.breaches().len()),
        (expected.to_vec(), 0)
    );
}

#[test]
fn a_record_is_serialised_with_the_names_of_its_methods() {
    let (sim, cupti) = loaded(130_501);
    let json = |record: Record<'_>| Some(serde_json::to_value(record).unwrap());
    let ((typed, whole), (selected, parts)) = (collector(json), collector(json));
    let selection = Options::new().select(Kind::Kernel, &[Field::KERNEL_NAME]);
    let sessions = [
        cupti.trace_shared(&options(&WORK), typed).unwrap(),
        cupti.trace_shared(&selection, selected).unwrap(),
    ];
    sim.launch(c"saxpy", MILLISECOND);
    drop(sessions);

    let kernel = &whole.recv().unwrap()["Kernel"];
    let time = |end: &str| kernel["span"][end].as_u64().unwrap();
    assert_eq!(time("end") - time("start"), 1_000_000);
    assert_eq!(
        serde_json::json!([kernel["name"], kernel["grid"], kernel["graph_id"]]),
        serde_json::json!(["saxpy", {"x": 1, "y": 1, "z": 1}, null])
    );
    assert_eq!(
        parts.recv().unwrap(),
        serde_json::json!({"Selected": {"KERNEL_NAME": {"Text": "saxpy"}}})
    );
}

#[test]
fn work_is_billed_to_the_latest_live_guard_in_any_order_of_drops() {
    let (sim, cupti) = crate::loaded(130_001);
    let id = |record: Record<'_>| match record {
        Record::ExternalCorrelation(it) => Some(it.external_id()),
        _ => None,
    };
    let options = options(&[Kind::DriverCall, Kind::ExternalCorrelation]);
    let billed = trace(&cupti, &options, id, |session| {
        let guard = |id| session.correlate(ExternalKind::Custom0, id).unwrap();
        let [first, second, third, fourth] = [1, 2, 3, 4].map(guard);
        for guard in [first, third, fourth, second] {
            drop(guard);
            sim.launch(c"work", MILLISECOND);
        }
    });
    assert_eq!(billed, [4, 4, 2]);
}
