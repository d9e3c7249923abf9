//! The crate on the simulator and on files. The workspace's `tests/trace` runs it in the command.
#![cfg(target_os = "linux")]

mod agents;
mod events;
mod files;

use nvkit_sim::NvmlSim;
use nvkit_trace::Options;

/// The default options, on the recorded machine.
fn options() -> Options {
    Options::new().nvml(NvmlSim::new().unwrap().init().unwrap())
}
