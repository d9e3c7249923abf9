//! Finding the steps of modelled jobs.

use nvkit_tests::timeline::{Timeline, first_finding, steady};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::config;

const LAYER: &str = "norm qkv attention out add norm up gelu down add";

fn forward(it: &mut Timeline, layers: usize) -> &mut Timeline {
    it.kernel("embed", 20);
    (0..layers).for_each(|_| _ = it.kernels(LAYER, 20));
    it.kernels("norm head", 20)
}

fn backward(it: &mut Timeline, layers: usize) -> &mut Timeline {
    it.thread = 101;
    (0..layers).for_each(|_| _ = it.kernels("d_down d_gelu d_up add d_attention d_qkv", 30));
    it.thread = 100;
    it
}

fn train(it: &mut Timeline) -> &mut Timeline {
    backward(forward(it, 4), 4).kernel("multi_tensor_apply_kernel<Adam>", 40)
}

#[track_caller]
fn assert_steps(count: u64, step: impl FnMut(&mut Timeline, u64)) {
    assert_eq!(
        steady(&Timeline::of_steps(count, step).summary()).steps,
        count
    );
}

#[test]
fn start_up_warm_up_and_shut_down_are_set_apart() {
    let job = Timeline::of_steps(40, |it, number| {
        it.kernel("a", 1000)
            .away(if number == 1 { 900_000 } else { 0 })
            .kernel("b", 3000)
            .wait();
        // As compiling does, after some steps have run.
        it.away(if number == 3 { 5_000_000 } else { 0 });
    });
    let summary = job.summary();
    let steady = steady(&summary);
    assert_eq!(
        (steady.steps, steady.busy_ns, steady.step_ns),
        (37, 37 * 4_000_000, Some(4_011_702))
    );
    assert!(
        (8_900_000_000..9_000_000_000).contains(&steady.offset_ns) && steady.slow_steps.is_none()
    );
    assert_eq!(
        Vec::from_iter(steady.kernels.iter().map(|it| it.count)),
        [37, 37]
    );
}

#[test]
fn a_layer_is_not_a_step() {
    assert_steps(12, |it, _| _ = train(it));
    assert_steps(4, |it, _| _ = forward(it, 32));
    // Nothing but a wait parts these steps.
    assert_steps(20, |it, _| {
        (0..12).for_each(|_| _ = it.kernels(LAYER, 20));
        it.wait();
    });
    assert_steps(20, |it, _| {
        (0..12).for_each(|_| _ = it.kernels(LAYER, 20).item());
        it.kernel("head", 20);
    });
}

#[test]
fn steps_are_found_where_no_kernel_comes_only_once() {
    assert_steps(20, |it, _| {
        _ = it.kernels("a a b b a b", 100).kernels("a b", 100).wait()
    });
    assert_steps(20, |it, _| _ = it.away(9000).kernels("a a a a a", 100));
}

#[test]
fn what_comes_once_in_many_steps_is_not_the_step() {
    assert_steps(65, |it, number| {
        train(it);
        _ = (number % 10 == 0).then(|| it.kernels("gradient_norm sum", 10).item());
    });
    assert_steps(65, |it, number| {
        train(it).item();
        for _ in 0..if number % 20 == 0 { 3 } else { 0 } {
            it.kernels("embed norm qkv argmax", 20).item();
        }
    });
    assert_steps(205, |it, number| {
        it.graph("a b c", 50);
        _ = (number % 10 == 0).then(|| it.wait());
    });
}

#[test]
fn a_graph_is_a_step_even_if_built_anew_but_not_if_it_is_a_layers() {
    assert_steps(20, |it, number| {
        it.graph = number as u32;
        it.graph("a b c", 50).kernel("sample", 9).item();
    });
    assert_steps(20, |it, _| {
        for layer in 1..=8 {
            it.graph = layer;
            it.graph("norm qkv", 100).kernel("attention", 50);
        }
    });
}

#[test]
fn a_token_is_a_step_and_a_request_is_not() {
    assert_steps(90, |it, number| {
        _ = (number % 30 == 1)
            .then(|| it.copy("HtoD (Pinned -> Device)", 800, 2).kernel("mask", 9));
        forward(it, 4).item();
    });
}

#[test]
fn batches_whose_gradients_are_added_up_are_one_step() {
    assert_steps(10, |it, _| {
        (0..4).for_each(|_| _ = backward(forward(it, 4), 4));
        it.kernel("multi_tensor_apply_kernel<Adam>", 40);
    });
}

#[test]
fn the_two_updates_of_a_gan_are_one_step() {
    assert_steps(20, |it, _| {
        it.kernel("noise", 10);
        for layers in [4, 6] {
            backward(forward(it, layers), layers).kernel("multi_tensor_apply_kernel<Adam>", 40);
        }
    });
}

#[test]
fn a_growing_cache_does_not_join_steps() {
    // Its length decides which kernel is taken.
    let job = Timeline::of_steps(60, |it, number| {
        forward(it, 2)
            .kernel(["even", "odd"][number as usize % 2], 400)
            .item();
    });
    assert!(steady(&job.summary()).steps.abs_diff(60) <= 1);
    assert_steps(80, |it, number| {
        _ = (number % 8 == 0).then(|| it.call("cudaMalloc", 50));
        it.kernels("project append attend", 100);
    });
}

#[test]
fn a_further_wait_does_not_join_steps() {
    assert_steps(50, |it, number| {
        (0..12).for_each(|_| _ = it.kernels(LAYER, 20));
        it.wait();
        _ = (number % 10 == 3).then(|| it.wait());
    });
}

#[test]
fn hiccups_do_not_join_steps_that_have_pauses_of_their_own() {
    for every in 2..6 {
        assert_steps(24, |it, number| {
            it.away(if number % every == 1 { 8000 } else { 0 });
            it.kernel("a", 200).away(60_000).kernel("b", 100);
        });
    }
}

#[test]
fn streams_that_drift_apart_have_the_steps_of_the_slower() {
    assert_steps(100, |it, _| {
        it.stream = 8;
        it.kernels("scale shift clamp fill", 20).stream = 7;
        it.kernels("gemm sum", 150);
    });
}

#[test]
fn a_checkpoint_is_named_with_its_interval() {
    let job = Timeline::of_steps(220, |it, number| {
        it.kernels("a b c", 1000).wait();
        if number % 50 == 0 {
            (0..9).for_each(|_| _ = it.copy("DtoH (Device -> Pageable)", 1 << 20, 200));
            it.away(100_000 + number);
        }
    });
    let summary = job.summary();
    let slow = steady(&summary).slow_steps.as_ref().unwrap();
    assert_eq!(
        (steady(&summary).steps, slow.count, slow.every),
        (220, 4, Some(50))
    );
    assert_eq!(
        Vec::from_iter(slow.slowest.iter().map(|it| it.number)),
        [200, 150, 100, 50]
    );
    first_finding(&summary, "once in 50 steps, for 102 ms at a time");
}

#[test]
fn a_job_that_slows_down_for_good_is_judged_to_its_end() {
    assert_steps(60, |it, number| {
        _ = it.kernels("a b", 1000).wait().away(number / 40 * 20_000)
    });
}

#[test]
fn a_loop_in_start_up_is_not_the_job() {
    assert_steps(50, |it, number| {
        for _ in 0..if number == 1 { 6 } else { 0 } {
            it.kernels("flush candidate", 100).wait().away(400_000);
        }
        it.graph("a b c d", 300);
    });
}

#[test]
fn autotuning_is_not_the_job_however_long_it_takes() {
    assert_steps(25, |it, number| {
        for _ in 0..if number == 1 { 200 } else { 0 } {
            it.kernels("candidate RedzoneAllocatorKernelImpl compare", 2000)
                .wait();
        }
        it.graph("a b c d", 300);
    });
}

#[test]
fn work_that_start_up_has_too_does_not_draw_it_into_the_loop() {
    assert_steps(100, |it, number| {
        if number == 1 {
            (0..4).for_each(|_| _ = it.copy("HtoD (Pinned -> Device)", 8, 2).kernel("seed", 9));
            (0..40).for_each(|_| _ = it.kernels("flush fill candidate compare check", 50).wait());
        }
        it.copy("HtoD (Pinned -> Device)", 1 << 24, 400)
            .graph("a b c d", 3000);
    });
}

#[test]
fn a_short_loop_after_a_long_loading_is_the_job() {
    assert_steps(5, |it, _| _ = it.kernels("a b", 100).wait());
}

#[test]
fn ranges_mark_the_steps_if_they_are_of_the_loop() {
    // Nothing else tells these steps apart.
    let marked = |name: &'static str| {
        let job = Timeline::of_steps(7, |it, number| {
            it.range(&format!("{name}#{number}"), |it| {
                _ = it.kernels("a a a", 100)
            });
        });
        let summary = job.summary();
        (steady(&summary).steps, steady(&summary).step_range.clone())
    };
    for name in ["ProfilerStep", "train_step", "Iteration"] {
        assert_eq!(marked(name), (7, Some(name.into())));
    }
    assert_eq!(marked("frame"), (7, None));

    assert_steps(50, |it, number| {
        _ = (number == 1).then(|| it.range("tuning_step", |it| _ = it.kernel("tune", 100)));
        it.range("load_batch", |it| _ = it.away(10))
            .kernels("a b", 20_000)
            .wait();
    });
}

proptest! {
    #![proptest_config(config(12))]

    #[test]
    fn work_that_does_not_repeat_is_judged_whole(kernels in vec(0..6_u8, 300..900)) {
        let job = Timeline::of_steps(1, |it, _| {
            kernels.iter().for_each(|name| _ = it.kernel(&name.to_string(), 100));
        });
        let summary = job.summary();
        let (gpu, steady) = (&summary.traces[0].gpus[0], steady(&summary));
        prop_assert_eq!((steady.steps, steady.step_ns, steady.duration_ns), (0, None, gpu.span_ns));
    }

    #[test]
    fn any_body_that_ends_in_a_wait_is_a_step(body in vec((0..4_u8, 5..300_u64), 1..40)) {
        let job = Timeline::of_steps(20, |it, _| {
            body.iter().for_each(|(name, time)| _ = it.kernel(&name.to_string(), *time));
            it.wait();
        });
        prop_assert_eq!(steady(&job.summary()).steps, 20);
    }
}
