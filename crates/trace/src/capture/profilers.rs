//! Naming the other profilers that a process has. Most give CUPTI no name.

use std::fs;

use nix::unistd::Pid;

use super::procfs::Libraries;

const TORCH: &str = "torch.profiler";

/// Each with its own program, and the library that it injects.
const NSIGHT: [(&str, &str, &str); 2] = [
    ("Nsight Systems", "nsys", "/libToolsInjection64.so"),
    ("Nsight Compute", "ncu", "/libcuda-injection.so"),
];

/// Each with the library that holds it, which is there whether or not it is at work.
const BUILT_IN: [(&str, &str); 3] = [
    ("Triton's Proton", "/libproton.so"),
    (TORCH, "/libtorch_cpu.so"),
    ("JAX's profiler", "/xla_cuda_plugin.so"),
];

/// The one that this process is. Those start CUDA too, and so may stand by.
pub(super) fn own_name(pid: Pid) -> Option<&'static str> {
    let program = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    (NSIGHT.iter().find(|it| program.ends_with(it.1))).map(|it| it.0)
}

pub(super) fn injected(pid: Pid) -> Option<&'static str> {
    let libraries = Libraries::of(pid);
    NSIGHT.iter().find(|it| libraries.has(it.2)).map(|it| it.0)
}

/// Says who holds the process's subscription, and what to do. `name` is the one that CUPTI gave.
pub(super) fn describe_holder(pid: Pid, name: Option<&str>) -> String {
    const HOLDS: &str = "holds its CUPTI subscription";
    const ADVICE: &str = "end that first, or run without it";
    let libraries = Libraries::of(pid);
    let built_in = Vec::from_iter(
        BUILT_IN
            .iter()
            .filter(|it| libraries.has(it.1))
            .map(|it| it.0),
    );
    let likely = built_in.join(" or ");
    match name.or(injected(pid)) {
        Some(name) => format!("{name} {HOLDS}; {ADVICE}"),
        None if built_in.contains(&TORCH) => format!(
            "another profiler {HOLDS}, most likely {likely}. That of PyTorch keeps it after its \
             first use, unless TEARDOWN_CUPTI=1 is set"
        ),
        None if built_in.is_empty() => format!("another profiler or debugger {HOLDS}; {ADVICE}"),
        None => format!("another profiler {HOLDS}, most likely {likely}; {ADVICE}"),
    }
}
