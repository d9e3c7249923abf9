//! The crate against the simulator.

mod activity;
mod counters;
mod decoding;
mod events;
mod handlers;
mod leaving;
mod parameters;
mod scopes;
mod sessions;
mod soundness;
mod stopping;
mod subscription;
mod tags;

use nvkit_sim::CuptiSim;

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
