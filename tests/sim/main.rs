//! The safe crates against the simulator.

mod captures;
mod cupti_activity;
mod cupti_counters;
mod cupti_decoding;
mod cupti_events;
mod cupti_handlers;
mod cupti_parameters;
mod cupti_sessions;
mod cupti_stopping;
mod cupti_subscription;
mod enums;
mod nvml_decoding;
mod nvml_events;
mod nvml_fields;
mod nvml_lists;
mod nvml_mig;
mod nvml_ordinal;
mod nvml_rates;
mod nvml_readings;
mod nvml_samples;
mod nvml_session;
mod nvml_snapshot;
mod nvml_sweep;
mod simulator;
mod soundness;
mod traits;

use nvkit_sim::{CuptiSim, NvmlSim};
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

/// A simulated CUPTI of this version.
fn release(version: u32) -> CuptiSim {
    CuptiSim::with_version(version).unwrap()
}

/// The same, and its library.
fn loaded(version: u32) -> (CuptiSim, cupti::Cupti) {
    let sim = release(version);
    let cupti = sim.load();
    (sim, cupti)
}
