//! That PC sampling collects where CUPTI's header requires it, whoever has subscribed.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cupti::counters::{PcOptions, PcSampler};
use cupti::raw::sys::{CUpti_PCSamplingGetDataParams, CUptiResult};
use cupti::{Cupti, DriverCallback, Error, LiveContext};
use nvkit_tests::child::alone;
use nvkit_tests::program::{prepare, run, take_turn};
use nvkit_tests::workload::Workload;

static COLLECTIONS: AtomicU32 = AtomicU32::new(0);

/// Runs `test` on the real library, with its calls of `cuptiPCSamplingGetData` counted.
fn counted(test: impl FnOnce(&Cupti, &LiveContext)) {
    type Function = unsafe extern "C" fn(*mut CUpti_PCSamplingGetDataParams) -> CUptiResult;
    static REAL: OnceLock<Function> = OnceLock::new();
    unsafe extern "C" fn get_data(params: *mut CUpti_PCSamplingGetDataParams) -> CUptiResult {
        COLLECTIONS.fetch_add(1, Relaxed);
        // SAFETY: the caller keeps the function's contract.
        unsafe { REAL.get().unwrap()(params) }
    }
    alone(|| {
        let (real, _turn) = take_turn();
        // This loads the libraries beside it, of which a table knows nothing.
        drop(PcSampler::new(&prepare(&real).0, &PcOptions::new()).unwrap());
        let mut api = cupti::raw::api(&real).clone();
        REAL.set(api.cuptiPCSamplingGetData.replace(get_data).unwrap())
            .unwrap();
        // SAFETY: the table is CUPTI's, which is never unloaded.
        let cupti = unsafe { cupti::raw::load(api, ()) };
        test(&cupti, &prepare(&cupti).0);
    });
}

#[track_caller]
fn assert_collects(work: impl FnOnce()) {
    let before = COLLECTIONS.load(Relaxed);
    work();
    assert!(COLLECTIONS.load(Relaxed) > before);
}

#[test]
#[ignore = "needs a GPU"]
fn each_serialised_kernel_is_collected_before_during_and_after_a_subscriber_who_sees_none_of_it() {
    counted(|cupti, context| {
        let options = PcOptions::new().serialize(true);
        let sampler = PcSampler::new(context, &options).unwrap().start().unwrap();
        let launch = || assert_collects(|| run("start_spin", 5_000_000, 0));
        launch();

        let heard = Arc::new(AtomicU32::new(0));
        let theirs = heard.clone();
        let subscriber = cupti
            .subscribe(move |_| _ = theirs.fetch_add(1, Relaxed))
            .unwrap();
        launch();
        assert_eq!(
            subscriber.is_callback_enabled(DriverCallback::cuLaunchKernel),
            Ok(false)
        );
        assert_eq!(heard.load(Relaxed), 0);
        subscriber
            .enable_callback(DriverCallback::cuLaunchKernel)
            .unwrap();
        launch();
        subscriber.disable_all_domains().unwrap();
        launch();
        assert_eq!(heard.load(Relaxed), 2);
        subscriber.unsubscribe().unwrap();
        launch();

        let samples = sampler.stop().unwrap().read().unwrap();
        let launches = BTreeSet::from_iter(samples.instructions.iter().map(|it| it.correlation_id));
        assert_eq!(
            launches.len(),
            if cupti.api_version().unwrap() >= 22 {
                5
            } else {
                1
            }
        );
    });
}

#[test]
#[ignore = "needs a GPU"]
fn after_an_earlier_subscriber_ends_a_kernel_is_sampled_or_the_read_says_why_not() {
    counted(|cupti, context| {
        let subscriber = cupti.subscribe(|_| {}).unwrap();
        let options = PcOptions::new().serialize(true);
        let sampler = PcSampler::new(context, &options).unwrap().start().unwrap();
        run("start_spin", 5_000_000, 0);
        subscriber.unsubscribe().unwrap();
        run("stream_memory", 1, 0);
        let mut sampler = sampler.stop().unwrap();
        let (expected, samples) = match sampler.read() {
            Err(Error::SamplingEnded) => (1, sampler.read()),
            samples => (2, samples),
        };
        assert_eq!(samples.unwrap().by_function().len(), expected);
    });
}

#[test]
#[ignore = "needs a GPU"]
fn unloading_a_module_and_stopping_collect_and_lose_nothing() {
    counted(|_, context| {
        let mut sampler = PcSampler::new(context, &PcOptions::new()).unwrap();
        for work in ["start_spin", "hot_and_cold"] {
            let running = sampler.start().unwrap();
            let module = Workload::new().unwrap();
            assert_eq!(module.launch(0, 3).unwrap(), 3);
            run(work, 20_000_000, 0);
            assert_collects(|| drop(module));
            sampler = running.stop().unwrap();
        }
        let functions = sampler.read().unwrap().by_function();
        let has = |name| functions.iter().any(|it| &*it.0 == name);
        assert!(has("spin") && has("hot") && has("cold"), "{functions:?}");
    });
}
