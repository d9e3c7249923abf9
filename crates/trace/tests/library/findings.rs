//! What is found in modelled jobs that have one cause of slowness each.

use nvkit_tests::timeline::{Timeline, first_finding, steady};
use nvkit_tests::trace_file::SAMPLE;
use nvkit_trace::summary::Cause;
use nvkit_trace::summary::FindingKind::{self, *};
use nvkit_trace::{Event, Events, Summary};

use crate::{analyse, assert_consistent};

/// `step` is told whether to have the cause. Removing that must save about what was said.
#[track_caller]
fn check(kind: FindingKind, words: &str, step: impl Fn(&mut Timeline, bool)) {
    let [sick, fixed] =
        [true, false].map(|is_sick| Timeline::of_steps(20, |it, _| step(it, is_sick)).summary());
    let finding = first_finding(&sick, words);
    let [before, after] = [&sick, &fixed].map(|it| steady(it).step_ns.unwrap() as f64);
    let saved = 1.0 - after / before;
    assert_eq!((finding.kind, steady(&sick).steps), (kind, 20));
    assert!(
        (0.8..1.25).contains(&(finding.share / saved)),
        "{saved} {finding:?}"
    );
    assert!(
        fixed.findings.iter().all(|it| it.kind != kind),
        "{:?}",
        fixed.findings
    );
    assert_consistent(&sick);
}

#[test]
fn a_healthy_job_is_bound_by_its_gpu_whatever_its_start_up() {
    let job = Timeline::of_steps(20, |it, _| {
        it.away(100)
            .copy("HtoD (Pinned -> Device)", 1 << 20, 50)
            .kernel("ns::gemm<float>(float*)", 6000);
        it.copy("DtoD (Device -> Device)", 1 << 30, 1500)
            .kernel("relu", 2000)
            .item();
    });
    let summary = job.summary();
    let (finding, gpu) = (
        first_finding(&summary, "gemm<float> (62.1%) and relu"),
        &summary.traces[0].gpus[0],
    );
    assert_eq!((finding.kind, summary.findings.len()), (GpuBound, 1));
    assert!(finding.share > 0.97 && gpu.busy_ns < gpu.span_ns / 10);
}

#[test]
fn slow_launches_are_found_and_the_tracers_part_is_told() {
    let step = |it: &mut Timeline, is_sick| {
        match is_sick {
            true => (0..100).for_each(|_| _ = it.away(20).kernel("small", 3)),
            false => _ = it.graph(&["small"; 100].join(" "), 3),
        }
        it.kernel("last", 3);
    };
    check(
        LaunchBound,
        "101 a step, and the median kernel takes 3.00 µs",
        step,
    );
    let summary = Timeline::of_steps(20, |it, _| step(it, true)).summary();
    let finding = first_finding(&summary, "torch.profiler is about 20% of the time");
    assert!((finding.tracer_share.unwrap() - 0.2).abs() < 0.01);
}

#[test]
fn a_host_that_is_slow_at_every_launch_is_not_away() {
    let job = Timeline::of_steps(20, |it, _| {
        (0..20).for_each(|_| _ = it.away(150).kernel("small", 3));
        it.away(800).kernel("last", 3);
    });
    assert!(first_finding(&job.summary(), "Launches arrive").share > 0.9);
}

#[test]
fn a_wait_at_the_end_of_a_step_does_not_hide_slow_launches() {
    let job = Timeline::of_steps(20, |it, _| {
        (0..100).for_each(|_| _ = it.away(20).kernel("small", 3));
        it.kernel("loss", 3).item();
    });
    assert!(first_finding(&job.summary(), "Launches arrive").share > 0.8);
}

#[test]
fn reading_values_is_found() {
    check(
        Synchronization,
        "30 times a step, so the queue runs dry after each wait. Most follow a 4-byte",
        |it, is_sick| {
            it.kernel("first", 100);
            for _ in 0..30 {
                it.away(20).kernel("norm", 40);
                _ = is_sick.then(|| it.item());
            }
        },
    );
}

#[test]
fn a_wait_has_the_launches_that_it_makes_late() {
    check(Synchronization, "once a step", |it, is_sick| {
        (0..100).for_each(|_| _ = it.away(20).kernel("small", 3));
        it.kernel("large", 5000);
        _ = is_sick.then(|| it.wait());
    });
}

#[test]
fn a_wait_for_a_gpu_that_is_idle_already_costs_little() {
    let job = Timeline::of_steps(20, |it, _| {
        (0..30).for_each(|_| _ = it.away(30).kernel("small", 3).away(10).wait());
        it.kernel("last", 3);
    });
    assert!(first_finding(&job.summary(), "Launches arrive").share > 0.6);
}

#[test]
fn launches_that_wait_for_their_kernels_are_found() {
    check(Synchronization, "CUDA_LAUNCH_BLOCKING", |it, is_sick| {
        let launch = if is_sick {
            Timeline::blocking_kernel
        } else {
            Timeline::kernel
        };
        (0..200).for_each(|_| _ = launch(it.away(15), "small", 40));
        launch(it, "last", 40);
    });
}

#[test]
fn a_wait_with_no_call_is_found_as_jax_makes_them() {
    check(Synchronization, "once a step", |it, is_sick| {
        it.graph("forward backward", 200)
            .call("cuLaunchHostFunc", 5)
            .away(60);
        if is_sick {
            it.now = it.end() + 200;
            it.copy("DtoH (Device -> Pinned)", 4, 2).away(600);
        }
    });
    check(Synchronization, "once a step", |it, is_sick| {
        it.graph("forward backward", 200)
            .call("cuLaunchHostFunc", 5)
            .away(60);
        it.now = if is_sick { it.end() + 400 } else { it.now };
    });
}

#[test]
fn pageable_copies_are_named_and_overlapped_ones_cost_nothing() {
    check(
        Copy,
        "(pageable)\": 16.8 MB a step, at 8.39 GB/s. Pageable memory",
        |it, is_sick| {
            it.stream = if is_sick { 7 } else { 8 };
            let kind = if is_sick {
                "HtoD (Pageable -> Device)"
            } else {
                "HtoD (Pinned -> Device)"
            };
            it.copy(kind, 1 << 24, 2000).stream = 7;
            it.kernels("a b", 1500).wait();
        },
    );
}

#[test]
fn many_small_copies_are_found_whether_or_not_each_is_waited_for() {
    for waits in [true, false] {
        check(Copy, "100 a step, of 4.10 kB each", |it, is_sick| {
            for _ in 0..if is_sick { 100 } else { 1 } {
                it.copy("HtoD (Pinned -> Device)", 4096, 2);
                _ = waits.then(|| it.wait());
            }
            it.kernel("a", 300).wait();
        });
    }
}

#[test]
fn a_pool_that_gives_its_memory_back_in_a_wait_is_found() {
    check(Allocation, "2 times a step", |it, is_sick| {
        it.call("cudaMallocAsync", if is_sick { 300 } else { 2 });
        it.kernels("a b", 500).call("cudaFreeAsync", 2);
        it.call("cudaStreamSynchronize", if is_sick { 1500 } else { 1000 });
    });
}

#[test]
fn allocations_that_cost_the_loop_nothing_are_not_blamed() {
    let kinds = |job: Timeline| Vec::from_iter(job.summary().findings.iter().map(|it| it.kind));
    let launch_slowly = |it: &mut Timeline| {
        (0..20).for_each(|_| _ = it.away(20).kernel("small", 3));
        it.kernel("last", 3);
    };
    // One is before any work.
    let mut job = Timeline::default();
    job.call("cudaMalloc", 100_000);
    (0..20).for_each(|_| launch_slowly(&mut job));
    assert_eq!(kinds(job), [LaunchBound]);
    // The other is hidden by a kernel, which the host then waits for anyway.
    let job = Timeline::of_steps(20, |it, _| {
        it.kernel("large", 2000).call("cudaMalloc", 1000).wait();
        launch_slowly(it);
    });
    assert_eq!(kinds(job), [Synchronization]);
}

#[test]
fn a_graph_that_is_built_anew_for_each_step_is_found() {
    check(HostWork, "builds graphs", |it, is_sick| {
        if is_sick {
            it.call("cudaStreamBeginCapture", 2);
            (0..100).for_each(|_| _ = it.away(2).call("cudaLaunchKernel", 2));
            it.call("cudaStreamEndCapture", 2)
                .call("cudaGraphInstantiate", 100);
        }
        it.graph("a b", 300).wait();
    });
}

#[test]
fn allocating_is_found() {
    check(Allocation, "2 times a step", |it, is_sick| {
        _ = is_sick.then(|| it.call("cudaMalloc", 600));
        it.kernels("a b", 1000);
        _ = is_sick.then(|| it.wait_in("cudaFree").away(100));
    });
}

#[test]
fn a_host_that_is_away_is_found_with_a_wait_and_without() {
    for waits in [true, false] {
        check(HostWork, "away from CUDA once a step", |it, is_sick| {
            it.away(if is_sick { 5000 } else { 0 }).kernels("a b", 1500);
            _ = waits.then(|| it.item());
        });
    }
}

#[test]
fn short_work_between_steps_of_few_launches_is_not_slow_launching() {
    check(HostWork, "away from CUDA once a step", |it, is_sick| {
        it.away(if is_sick { 300 } else { 0 }).kernels("a b", 50);
    });
    check(HostWork, "away from CUDA once a step", |it, is_sick| {
        it.away(if is_sick { 400 } else { 0 })
            .graph("a b", 100)
            .wait();
    });
}

#[test]
fn staging_is_suggested_only_beside_large_copies() {
    let text = |copy_time| {
        let job = Timeline::of_steps(20, |it, _| {
            it.away(10_000)
                .copy("HtoD (Pinned -> Device)", 1 << 20, copy_time);
            it.kernel("a", 1000);
        });
        first_finding(&job.summary(), "away from CUDA").text.clone()
    };
    assert!(text(1500).contains("staging") && !text(20).contains("staging"));
}

#[test]
fn a_thread_that_launches_nothing_explains_nothing() {
    let job = Timeline::of_steps(20, |it, _| {
        it.kernels("a b", 1000).wait().thread = 101;
        it.call("cudaEventSynchronize", 3000).thread = 100;
    });
    first_finding(&job.summary(), "away from CUDA");
}

#[test]
fn threads_that_take_turns_are_not_away() {
    let job = Timeline::of_steps(20, |it, _| {
        for (thread, name) in [(100, "forward"), (101, "backward")] {
            it.thread = thread;
            (0..100).for_each(|_| _ = it.away(20).kernel(name, 3));
        }
    });
    assert_eq!(
        Vec::from_iter(job.summary().findings.iter().map(|it| it.kind)),
        [LaunchBound]
    );
}

#[test]
fn a_stall_at_the_end_of_a_window_is_no_shut_down() {
    let mut job = Timeline::default();
    (0..20).for_each(|_| _ = job.kernels("a b", 5000).wait());
    let window = |after: u64| {
        let mut events = job.events();
        events.insert(events.len() - 1, Event::Stop(1000 * (job.now + after)));
        analyse(&events)
    };
    assert!((first_finding(&window(600_000), "away from CUDA").share - 0.75).abs() < 0.01);
    first_finding(&window(9000), "GPU-bound");
}

#[test]
fn with_no_calls_no_cause_is_made_up() {
    let mut events =
        Timeline::of_steps(20, |it, _| _ = it.away(5000).kernels("a b", 1000)).events();
    events.retain(|it| !matches!(it, Event::Call(_)));
    let summary = analyse(&events);
    assert_eq!(
        (steady(&summary).steps, steady(&summary).parts.idle[0].cause),
        (20, Cause::Unknown)
    );
    assert_eq!(summary.findings, []);
}

/// Two seconds of steps of 10 ms, and then 200 more whose kernels take `later`, with `clock`.
fn throttled(later: u64, clock: f64) -> Summary {
    let job = Timeline::of_steps(400, |it, number| {
        it.kernels("a b", if number <= 200 { 5000 } else { later })
            .wait();
    });
    let (mut events, mut sample) = (
        job.events(),
        Events::new(SAMPLE, "").unwrap().map(Result::unwrap),
    );
    events.extend(sample.find(|it| matches!(it, Event::Gpu(_))));
    let (Some(Event::Reading(mut reading)), Event::Start(start)) = (
        sample.find(|it| matches!(it, Event::Reading(_))),
        events[0].clone(),
    ) else {
        panic!("the sample has readings");
    };
    for tenth in 0..100 {
        let is_on = tenth > 50;
        let clock = if is_on { clock } else { 2000.0 };
        for (name, value) in [
            ("SM clock", clock),
            ("throttled", is_on.into()),
            ("throttled by heat", is_on.into()),
        ] {
            (reading.name, reading.value, reading.time) =
                (name.into(), value, start.time + tenth * 100_000_000);
            events.push(Event::Reading(reading.clone()));
        }
    }
    analyse(&events)
}

#[test]
fn throttling_is_found_only_where_it_changes_the_steps() {
    let summary = throttled(10_000, 1000.0);
    let finding = first_finding(&summary, "for heat");
    assert!(
        finding.kind == Throttling && finding.text.contains("from 2000 to 10"),
        "{finding:?}"
    );
    assert!((finding.share - 1.0 / 3.0).abs() < 0.02);
    // The steps are as fast, or are slower by more than the clocks explain.
    for summary in [throttled(5000, 1000.0), throttled(10_000, 1980.0)] {
        assert_eq!(
            Vec::from_iter(summary.findings.iter().map(|it| it.kind)),
            [GpuBound]
        );
    }
}
