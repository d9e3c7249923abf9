//! What becomes of whatever is at the trace's path.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use nvkit_tests::trace_file::SAMPLE;
use nvkit_tests::traced::{Run, count, nvkit, text};
use nvkit_trace::Summary;

use crate::{Job, scripted};

fn make_pipe(run: &Run) {
    let path = CString::new(run.file().as_os_str().as_bytes()).unwrap();
    // SAFETY: it reads a C string.
    assert_eq!(unsafe { libc::mkfifo(path.as_ptr(), 0o600) }, 0);
}

#[test]
fn a_file_that_is_no_trace_is_refused_before_the_program_starts() {
    let run = Run::default();
    for contents in ["print('train')\n", "\n\n"] {
        run.put("run.pftrace", contents);
        let output = scripted(&run, "", "say ran").output().unwrap();
        let [stdout, stderr] = text(&output);
        assert_eq!((output.status.code(), &*stdout), (Some(1), ""));
        assert!(stderr.contains("is no trace of nvkit's"), "{stderr}");
        assert_eq!(fs::read_to_string(run.file()).unwrap(), contents);
    }
}

#[test]
fn each_earlier_trace_is_kept_under_the_next_number_and_an_empty_file_is_not() {
    let run = Run::default();
    run.put("run.pftrace", SAMPLE);
    for (script, backup) in [("init, launch k 3", ".~1~\n"), ("exit 1", ".~2~\n")] {
        let [_, stderr] = text(&scripted(&run, "", script).output().unwrap());
        assert!(
            stderr.contains("is kept as") && stderr.contains(backup),
            "{stderr}"
        );
    }
    assert_eq!(fs::read(run.path("run.pftrace.~1~")).unwrap(), SAMPLE);
    let second = Summary::read(run.path("run.pftrace.~2~")).unwrap();
    assert_eq!(
        [&second, &run.summary()].map(|it| count(&it.kernels)),
        [3, 0]
    );

    run.put("run.pftrace", "");
    scripted(&run, "", "init, launch k 4").output().unwrap();
    assert!(count(&run.summary().kernels) == 4 && !run.path("run.pftrace.~3~").exists());
}

#[test]
fn standard_output_is_refused() {
    let run = Run::default();
    let mut command = nvkit();
    command
        .current_dir(run.path(""))
        .args(["trace", "-o", "-", "echo", "ran"]);
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(2), &b""[..]));
    assert!(text(&output)[1].contains("is the program's") && !run.path("-").exists());
}

#[test]
fn a_pipe_gets_the_whole_trace() {
    let run = Run::default();
    make_pipe(&run);
    let launcher = scripted(&run, "", "init, play")
        .stderr(Stdio::null())
        .spawn();
    let summary = run.summary();
    assert!(launcher.unwrap().wait().unwrap().success());
    assert!(count(&summary.kernels) == 20 && !summary.traces[0].is_truncated);
}

#[test]
fn ctrl_c_ends_a_trace_whose_output_is_stalled() {
    let run = Run::default();
    make_pipe(&run);
    // Opened both ways, so that this does not wait for the launcher. It is never read.
    let mut pipe = File::options()
        .read(true)
        .write(true)
        .open(run.file())
        .unwrap();
    // SAFETY: it takes integers.
    unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, 4096) };
    let script = "init, launch k 3000, await cuptiActivityFlushAll 2, say ready, read";
    let mut job = Job::start(&mut scripted(&run, "", script));
    let _input = job.0.stdin.take();
    job.signal_group(libc::SIGINT);
    let output = job.finish();
    assert_eq!(output.status.signal(), Some(libc::SIGINT));
    assert!(
        text(&output)[1].contains("the output was stalled"),
        "{output:?}"
    );
    assert_ne!(pipe.read(&mut [0]).unwrap(), 0);
}
