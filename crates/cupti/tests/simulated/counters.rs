//! What the counters say before they reach a GPU. The simulator has none.

use std::ptr::{dangling_mut, null_mut};

use cupti::counters::*;
use cupti::raw::{self, sys::*};
use cupti::{Error, LiveContext, Status};

use crate::loaded;

fn context(cupti: &cupti::Cupti) -> LiveContext {
    // SAFETY: each of these libraries fails before it would look at the context.
    unsafe { LiveContext::from_raw(cupti, dangling_mut(), ()) }.unwrap()
}

#[test]
fn denied_counters_say_how_an_administrator_allows_them() {
    extern "C" fn deny(_: *mut CUpti_Profiler_Initialize_Params) -> CUptiResult {
        CUPTI_ERROR_INSUFFICIENT_PRIVILEGES
    }
    let (sim, cupti) = loaded(130_001);
    let mut api = raw::api(&cupti).clone();
    api.cuptiProfilerInitialize = Some(deny);
    // SAFETY: the simulator's functions live as long as it does.
    let context = context(&unsafe { raw::load(api, sim) });
    // The second shows that a failure keeps no claim on the context.
    for _ in 0..2 {
        let errors = [
            context
                .measure(&["dram__bytes.sum"], || panic!("it must not run"))
                .unwrap_err(),
            context
                .sample_instructions(|| panic!("it must not run"))
                .unwrap_err(),
        ];
        for error in errors {
            assert!(
                error.status() == Some(Status::InsufficientPrivileges) && !error.is_unsupported()
            );
            assert!(
                error
                    .to_string()
                    .contains("`options nvidia NVreg_RestrictProfilingToAdminUsers=0`")
            );
        }
    }
}

#[test]
fn an_old_release_or_a_senseless_option_is_named() {
    let (_sim, cupti) = loaded(20);
    let context = context(&cupti);
    let none: [&str; 0] = [];
    let errors = [
        context.measure(&["any"], || {}).unwrap_err(),
        PmSampler::new(&cupti, 0, &["any"], &PmOptions::new(Interval::Cycles(9))).unwrap_err(),
        RangeProfiler::named(&context, &["any"], &RangeOptions::new().depth(0)).unwrap_err(),
        PcSampler::new(&context, &PcOptions::new().period(100)).unwrap_err(),
        context.count_instructions(&none, || {}).unwrap_err(),
        Checkpoint::save(&context, &CheckpointOptions::new()).unwrap_err(),
    ];
    let starts = [
        "the range profiler needs CUPTI 12.6, and the loaded one is 12.2",
        "PM sampling needs CUPTI 12.6",
        "a range profiler needs room for at least one range and one level",
        "the period of PC sampling must be a power of two, from 32",
        "name at least one metric",
        "the loaded library has no cuptiCheckpointSave",
    ];
    for (error, start) in errors.iter().zip(starts) {
        assert!(error.to_string().starts_with(start), "{error}");
    }
    // SAFETY: null is allowed.
    let null = unsafe { LiveContext::from_raw(&cupti, null_mut(), ()) };
    assert!(matches!(null, Err(Error::BadArgument { .. })));
}
