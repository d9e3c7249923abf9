//! `nvkit trace --pid` on real jobs. It needs nvcc, nsys, ncu, and python3 with PyTorch and JAX.

use std::ffi::OsStr;
use std::time::Duration;
use std::{env, fs, thread};

use nvkit_tests::job::Job;
use nvkit_tests::program::{nsys, service};
use nvkit_tests::traced::{Run, count, nvkit, text, total};
use nvkit_tests::usage::{descriptors_and_threads, memory};
use nvkit_tests::wait::until;
use nvkit_trace::{Event, Events, Summary};

/// A job that stands by, and takes its steps from the test.
struct Service {
    run: Run,
    job: Job,
}

impl Service {
    /// `words` come between `nvkit run` and the program.
    fn start(words: &str, program: impl AsRef<OsStr>, script: &str) -> Self {
        let (run, mut command) = (Run::default(), nvkit());
        run.put("frameworks.py", include_str!("../workloads/frameworks.py"));
        run.put("service.py", include_str!("../workloads/service.py"));
        command.current_dir(run.path("")).args(["run", "--dir=."]);
        command.env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
        let mut job = Job::spawn(command.args(words.split_whitespace()).arg(program));
        job.take(script);
        Self { run, job }
    }

    fn cpp(script: &str) -> Self {
        Self::start("", service(), script)
    }

    fn python(script: &str) -> Self {
        Self::start("python3", "service.py", script)
    }

    fn request(&self, flags: &str) -> Job {
        let _ = fs::remove_file(self.run.file());
        Job::spawn(
            &mut self
                .run
                .command(&format!("--pid {} {flags}", self.job.pid())),
        )
    }

    fn capture(&self, flags: &str) -> Job {
        let mut capture = self.request(flags);
        capture.await_notice("recording");
        capture
    }

    /// That of a capture which has gone well, and after which CUPTI was detached.
    #[track_caller]
    fn summary(&self) -> Summary {
        let summary = self.run.summary();
        let is_clean = |it: &nvkit_trace::summary::Trace| {
            let stays = it.notes.iter().any(|note| note.contains("stays attached"));
            it.problems.is_empty() && !it.is_truncated && !stays
        };
        assert!(summary.traces.iter().all(is_clean), "{:?}", summary.traces);
        assert_eq!(summary.lost.total(), 0, "{:?}", summary.lost);
        summary
    }

    #[track_caller]
    fn capture_for(&self, time: &str) -> Summary {
        self.request(&format!("--duration {time}")).succeed();
        self.summary()
    }

    #[track_caller]
    fn refusal(&self) -> String {
        let output = self.request("--duration 100ms").finish();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        print!("{}", text(&output)[1]);
        text(&output)[1].clone()
    }

    #[track_caller]
    fn finish(mut self) {
        assert_eq!(self.job.take("check"), "right");
        self.job.succeed();
    }
}

/// Does `each` with all at once.
fn side_by_side<T: Sync, R: Send>(all: &[T], each: impl Fn(&T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(all.iter().map(|it| scope.spawn(|| each(it))));
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// There are fewer under a CUPTI that is not the machine's own.
fn capture_in_a_row(scripts: [&str; 4], start: fn(&str) -> Service) {
    let captures = env::var_os("NVKIT_CUPTI_LIBRARY").map_or(100, |_| 20);
    let services = side_by_side(&scripts, |script| start(script));
    let gpu = nvkit_tests::read_only::nvml().unwrap().device_by_index(0);
    let usage_after = |captures| {
        let usages = side_by_side(&services, |service| {
            for _ in 0..captures {
                assert!(count(&service.capture_for("100ms").kernels) > 0);
            }
            // The agent's last thread ends just after the command has.
            thread::sleep(Duration::from_millis(300));
            let pid = service.job.pid();
            (memory(pid), descriptors_and_threads(pid))
        });
        (
            usages,
            gpu.as_ref().unwrap().memory_info().unwrap().used >> 20,
        )
    };
    let ((early, early_gpu), (late, late_gpu)) = (usage_after(10), usage_after(captures - 10));
    for ((script, early), late) in scripts.iter().zip(&early).zip(&late) {
        println!("{script}: {early:.1?} after 10 captures, {late:.1?} after {captures}");
    }
    println!("the GPU's memory went from {early_gpu} to {late_gpu} MiB");
    // CUPTI itself leaks a little whenever it is detached.
    let allowed = |each: f64| 16.0 + each * f64::from(captures - 10);
    assert!((early.iter().zip(late)).all(|(a, b)| b.0 < a.0 + allowed(0.35) && a.1 == b.1));
    assert!((late_gpu as f64) < early_gpu as f64 + 4.0 * allowed(0.6));
    services.into_iter().for_each(Service::finish);
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_captures_in_a_row_leave_only_what_cupti_leaks() {
    let threads = ["loop eager"; 4].join(",");
    let scripts = ["loop eager", "loop replay", "loop recapture", &threads];
    capture_in_a_row(scripts, Service::cpp);
}

#[test]
#[ignore = "needs a GPU"]
fn pytorch_captures_in_a_row_leave_only_what_cupti_leaks() {
    let threads = "loop train, loop count, loop count, loop count";
    let scripts = ["loop train", "loop replay", "loop recapture", threads];
    capture_in_a_row(scripts, Service::python);
}

#[test]
#[ignore = "needs a GPU"]
fn memory_stops_growing_once_cupti_has_been_detached_as_often_as_it_may() {
    let service = Service::cpp("loop eager, loop replay");
    let gpu = nvkit_tests::read_only::nvml()
        .unwrap()
        .device_by_index(0)
        .unwrap();
    let usage_after = |captures: usize, meets_limit| {
        let series = service.capture("--duration 1ms --every 2ms");
        until("the windows", || {
            Summary::read(service.run.file()).is_ok_and(|it| it.traces.len() > captures)
        });
        let said = series.interrupt();
        assert_eq!(said.contains("stays attached"), meets_limit, "{said}");
        (
            memory(service.job.pid()),
            gpu.memory_info().unwrap().used >> 20,
        )
    };
    let usages = [(10, false), (260, true), (100, true)].map(|it| usage_after(it.0, it.1));
    println!("the memory went through {usages:.1?} MiB, on the host and on the GPU");
    assert!(usages[2].0 < usages[1].0 + 8.0 && usages[2].1 <= usages[1].1 + 4);
    assert!(count(&service.run.summary().kernels) > 0);
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_a_capture_has_exactly_its_work_and_its_names() {
    let mut service = Service::cpp("push epoch, tick 9, push step");
    let has_cupti = |job: &Job| {
        (fs::read_to_string(format!("/proc/{}/maps", job.pid())).unwrap()).contains("libcupti")
    };
    assert!(!has_cupti(&service.job));
    let capture = service.capture("");
    service
        .job
        .take("tick 2, tick_with_config, pop, push step, spin 2, tick 4, wait, pop");
    print!("{}", capture.interrupt());
    let summary = service.summary();
    service.run.keep("window");
    assert_eq!(count(&summary.kernels), 8);
    let mut launches = ["cuLaunchKernel"; 8];
    launches[7] = "cuLaunchKernelEx";
    assert_eq!(service.run.launches(), launches);
    let [whole, cut] = [&summary.ranges, &summary.cut_ranges].map(|it| total(it, "step"));
    assert!(whole.time_ns > 2_000_000 && cut.time_ns < 100_000);
    assert_eq!((whole.count, cut.count), (1, 1));
    assert!(summary.traces[0].gpus[0].uuid.is_some() && has_cupti(&service.job));
    let mut events = Events::open(service.run.file())
        .unwrap()
        .map(Result::unwrap);
    assert!(events.any(|it| matches!(it, Event::StreamName(it) if it.name == "second")));
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_a_gpu_that_is_full_at_either_edge_reads_as_full() {
    let mut service = Service::cpp(&["spin 50"; 30].join(","));
    let capture = service.request("--duration 500ms");
    service.job.take(&["wait, spin 50, spin 50"; 25].join(","));
    capture.succeed();
    let gpu = service.summary().traces.remove(0).gpus.remove(0);
    assert!(gpu.busy_ns > gpu.span_ns / 10 * 9, "{gpu:?}");

    let capture = service.capture("--duration 500ms");
    service.job.take("sleep 100, spin 2500");
    capture.succeed();
    let summary = service.summary();
    let gpu = &summary.traces[0].gpus[0];
    assert!(summary.kernels[0].time_ns > 2_400_000_000 && gpu.busy_ns == gpu.span_ns);
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_a_kernel_that_waits_for_a_later_launch_is_not_deadlocked_at_either_edge() {
    let scripts = [("tick 1", 0), ("begin_capture, end_capture", 10_000)];
    side_by_side(&scripts, |&(script, second_pause)| {
        let mut service = Service::cpp(&format!("{script}, loop eager, loop eager"));
        // The driver has other ways to wait once CUPTI has been attached.
        for pause in [0, second_pause] {
            service.job.take(&format!("sleep {pause}, waiter"));
            let mut capture = service.request("");
            capture.await_notice("the work from before");
            assert_eq!(service.job.take("release"), "released");
            capture.await_notice("recording");
            service.job.take("relaunch, waiter");
            capture.signal_group(libc::SIGINT);
            capture.await_notice("the window's work");
            assert_eq!(service.job.take("release"), "released");
            capture.succeed();
            assert!(service.summary().kernels[0].name.starts_with("waiter"));
        }
        service.finish();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_a_program_that_waits_for_its_whole_device_all_the_time_is_unharmed() {
    let service = Service::cpp("loop synchronize");
    (0..30).for_each(|_| _ = service.capture_for("1ms"));
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_either_edge_can_fall_inside_a_stream_capture() {
    let mut service = Service::cpp("begin_capture");
    let capture = service.capture("");
    service.job.take("end_capture, wait, begin_capture");
    capture.interrupt();
    assert_eq!(count(&service.summary().kernels), 1);
    service.job.take("end_capture, wait");
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_a_trigger_has_exactly_its_work() {
    let mut service = Service::cpp("tick 1");
    for (trigger, inside) in [
        ("cudaProfilerStart", "profiler_start, tick 5, profiler_stop"),
        ("step", "push step, tick 5, pop"),
    ] {
        let mut capture = service.request(&format!("--start-on {trigger}"));
        capture.await_notice("waiting for");
        service.job.take(&format!("tick 2, {inside}, tick 3"));
        capture.succeed();
        assert_eq!(count(&service.summary().kernels), 5);
    }
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_windows_repeat_and_a_killed_command_leaves_the_job_ready_for_the_next() {
    let service = Service::cpp("loop replay, loop eager");
    let killed = service.capture("");
    killed.signal_group(libc::SIGKILL);
    killed.finish();
    // For as long as the agent may need to leave.
    thread::sleep(Duration::from_secs(1));
    let flags = "--duration 1ms --every 400ms --max-size 20kB";
    print!("{}", service.request(flags).succeed());
    assert!(service.summary().traces.len() > 1);
    service.run.keep("windows");
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn cpp_a_job_that_stays_attached_is_captured_while_a_kernel_waits() {
    let mut service = Service::start("--stay-attached", service(), "waiter");
    let capture = service.capture("");
    assert_eq!(service.job.take("tick 4, release"), "released");
    capture.interrupt();
    assert_eq!(count(&service.summary().kernels), 5);
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn torch_profiler_works_after_a_capture_and_is_named_and_unharmed_while_it_is_active() {
    // The second has used graphs, and is waited for in another way.
    side_by_side(&["loop count", "loop replay"], |script| {
        let mut service = Service::python(script);
        assert!(count(&service.capture_for("100ms").kernels) > 0);
        service.job.take("start_profiler");
        assert!(service.refusal().contains("torch.profiler"));
        assert_eq!(service.job.take("check, stop_profiler"), "right 5");
        service.finish();
    });
}

#[test]
#[ignore = "needs a GPU"]
fn torch_profiler_can_be_started_during_a_capture_and_stopped_after_it() {
    let mut service = Service::python("loop count");
    let capture = service.capture("");
    service.job.take("start_profiler");
    print!("{}", capture.interrupt());
    assert!(count(&service.run.summary().kernels) > 0);
    assert_eq!(service.job.take("check, stop_profiler"), "right 0");
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn a_jax_job_is_captured_and_torch_profiler_works_in_it_afterwards() {
    let mut service = Service::python("loop jax_function");
    (0..3).for_each(|_| assert!(count(&service.capture_for("100ms").kernels) > 0));
    let profile = "check, start_profiler, stop_profiler";
    assert_eq!(service.job.take(profile), "right 5");
    service.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn both_ranks_of_a_job_are_captured_and_torch_profiler_works_in_them_afterwards() {
    let torchrun = "torchrun --nproc-per-node=2 --master-addr=127.0.0.1 --master-port=29518";
    let mut service = Service::start(torchrun, "service.py", "loop train");
    let processes = service.capture_for("300ms").traces.remove(0).processes;
    let mut ranks = Vec::from_iter(
        processes
            .iter()
            .filter(|it| it.kernels > 0)
            .map(|it| it.rank),
    );
    ranks.sort();
    assert_eq!(ranks, [Some(0), Some(1)]);
    let printed = service.job.take("check, start_profiler, stop_profiler");
    assert_eq!(printed.replace(' ', ""), "rightright55");
    service.job.succeed();
}

#[test]
#[ignore = "needs a GPU"]
fn nsight_works_under_nvkit_run_and_is_named() {
    let systems = format!(
        "{} profile -t cuda --sample=none --cpuctxsw=none",
        nsys().display()
    );
    let mut service = Service::start(&systems, service(), "tick 3");
    assert!(service.refusal().contains("Nsight Systems"));
    assert_eq!(service.job.take("check"), "right");
    service.job.finish();

    // Left to itself, it would lock the GPU's clocks.
    let compute = "ncu --clock-control none --cache-control none --metrics gpu__time_duration.sum";
    let service = Service::start(compute, self::service(), "tick 3");
    assert!(service.refusal().contains("Nsight Compute"));
    assert!(text(&service.job.finish())[0].contains("gpu__time_duration.sum"));
}
