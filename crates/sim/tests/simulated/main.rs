//! Scripts, faults and captures.

mod captures;
mod hardware;
mod install;
mod readings;
mod scripts;
mod versions;

use nvkit_sim::NvmlSim;
use nvkit_tests::recorded::{machine, set};

/// The machine as its capture has it. Loading that checks each answer against its C type.
fn reloaded(sim: &NvmlSim) -> NvmlSim {
    NvmlSim::from_json(&sim.to_json().unwrap()).unwrap()
}

fn field(gpu: &nvml::Device, field: impl Into<nvml::Field>) -> u64 {
    gpu.field_value(field).unwrap().value.to_u64().unwrap()
}
