//! The crate against the simulator.

mod decoding;
mod events;
mod fields;
mod lists;
mod mig;
mod monitor;
mod ordinal;
mod rates;
mod readings;
mod samples;
mod series;
mod session;
mod snapshot;
mod sweep;

use nvkit_sim::NvmlSim;
use nvml::Device;

/// The recorded machine, and its GPU.
fn machine() -> (NvmlSim, Device) {
    let sim = NvmlSim::new().unwrap();
    let gpu = sim.init().unwrap().device_by_index(0).unwrap();
    (sim, gpu)
}

/// Scripts an answer of the first GPU.
fn set(sim: &NvmlSim, query: &str, answer: serde_json::Value) {
    sim.gpu(0).unwrap().set(query, answer).unwrap();
}
