//! The simulator's recorded machine.

use nvkit_sim::NvmlSim;
use nvml::Device;

/// The recorded machine, and its GPU.
pub fn machine() -> (NvmlSim, Device) {
    let sim = NvmlSim::new().unwrap();
    let gpu = sim.init().unwrap().device_by_index(0).unwrap();
    (sim, gpu)
}

/// Scripts an answer of the first GPU.
pub fn set(sim: &NvmlSim, query: &str, answer: serde_json::Value) {
    sim.gpu(0).unwrap().set(query, answer).unwrap();
}
