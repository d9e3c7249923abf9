//! Ways of ending a session that would harm the program on some release.

use cupti::Error;
use cupti::activity::{Kind, Record};
use nvkit_sim::CuptiSim;
use nvkit_tests::records::{WORK, options, trace};

use crate::activity::MILLISECOND;
use crate::loaded;

fn disables(sim: &CuptiSim) -> u64 {
    sim.calls("cuptiActivityDisable").unwrap()
}

fn describe(record: Record<'_>) -> Option<String> {
    Some(match record {
        Record::Kernel(it) => it.name().into(),
        _ => record.kind().to_string(),
    })
}

#[test]
fn kernels_are_left_out_and_not_disabled_where_that_would_block_launches() {
    for (version, expected) in [(22, 3), (23, 0), (26, 0), (28, 0), (130_001, 3)] {
        let (sim, cupti) = loaded(version);
        let seen = trace(&cupti, &options(&[Kind::Kernel]), describe, |session| {
            sim.launch(c"first", MILLISECOND);
            session.disable(Kind::Kernel).unwrap();
            sim.launch(c"paused", MILLISECOND);
            session.enable(Kind::Kernel).unwrap();
            sim.launch(c"second", MILLISECOND);
        });
        assert_eq!(seen, ["first", "second"]);
        sim.launch(c"between", MILLISECOND);
        let seen = trace(&cupti, &options(&[Kind::Kernel]), describe, |_| {
            sim.launch(c"third", MILLISECOND)
        });
        assert_eq!((seen, disables(&sim)), (vec!["third".into()], expected));

        let seen = trace(&cupti, &options(&[Kind::DriverCall]), describe, |_| {
            (0..2).for_each(|_| sim.launch(c"unwanted", MILLISECOND))
        });
        assert_eq!(seen, ["driver call"; 2]);
        assert!(sim.breaches().is_empty());
    }
}

#[test]
fn detaching_is_refused_once_it_would_break_a_graph() {
    for (version, has_graphs, is_refused) in [
        (26, true, false),
        (130_001, false, false),
        (130_001, true, true),
        (130_501, true, true),
    ] {
        let (sim, cupti) = loaded(version);
        trace(&cupti, &options(&WORK), describe, |_| match has_graphs {
            true => sim.play_now().unwrap(),
            false => sim.launch(c"plain", MILLISECOND),
        });
        // SAFETY: the simulator has no other user.
        let detached = unsafe { cupti.detach() };
        let finalized = sim.calls("cuptiFinalize").unwrap();
        assert_eq!(
            (detached.is_err(), finalized),
            (is_refused, (!is_refused).into())
        );
    }
}

#[test]
fn stopping_and_detaching_at_once_disables_nothing_and_keeps_every_record() {
    let (sim, cupti) = loaded(130_001);
    let start = || {
        let session = cupti.trace(&options(&[Kind::Kernel]), |_| {}).unwrap();
        sim.play_now().unwrap();
        session
    };
    for times in 1..=2 {
        // SAFETY: the simulator has no other user.
        let totals = unsafe { start().stop_and_detach() }.unwrap();
        let finalized = sim.calls("cuptiFinalize").unwrap();
        assert_eq!(
            (totals.delivered, disables(&sim), finalized),
            (20, 0, times)
        );
    }

    let session = start();
    session.disable(Kind::Kernel).unwrap();
    // SAFETY: as above.
    let refused = unsafe { session.stop_and_detach() };
    assert_eq!(refused, Err(Error::DetachWouldBreakGraphs));
    assert_eq!(
        (sim.calls("cuptiFinalize").unwrap(), sim.subscribers()),
        (2, 0)
    );
    assert!(sim.breaches().is_empty());
}

#[test]
fn only_the_last_shared_session_can_detach() {
    let (sim, cupti) = loaded(130_501);
    let sessions = [(); 2].map(|()| cupti.trace_shared(&options(&WORK), |_| {}).unwrap());
    // SAFETY: the simulator has no other user.
    let [first, last] = sessions.map(|session| unsafe { session.stop_and_detach() });
    assert!(matches!(first, Err(Error::InUse { .. })) && last.is_ok());
    assert_eq!(
        (sim.calls("cuptiFinalize").unwrap(), sim.breaches().len()),
        (1, 0)
    );
}
