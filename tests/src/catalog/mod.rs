//! One row for each C function that the safe NVML crate calls: how to reach it, and what is right.
//!
//! The same rows drive the simulator's sweeps, and the comparisons with nvidia-ml-py on the drop-in
//! library and on a real GPU. Inputs are spelt as numbers on the other side, so that a wrong
//! enumerator on ours shows.

mod changes;
mod device;
mod events;
mod links;
mod partitions;
mod system;

use nvkit_sim::NvmlSim;
use nvml::enclosure::Unit;
use nvml::mig::{ComputeInstance, GpuInstance};
use nvml::vgpu::{VgpuInstance, VgpuType};
use nvml::{Device, Nvml};

/// One way to reach one C function.
#[derive(Debug)]
pub struct Row {
    /// The function.
    pub function: &'static str,
    /// The functions that the driver must lack for the wrapper to fall back on this one.
    pub without: &'static [&'static str],
    /// Calls the wrapper, and gives its result as JSON.
    pub run: fn(&Context) -> Result<String, Failure>,
    /// What is right.
    pub expectation: Expectation,
}

/// What a row must do.
#[derive(Debug, Clone, Copy)]
pub enum Expectation {
    /// It is a query, which agrees with this recipe for `reference.py`. "-" is no recipe.
    Python(&'static str),
    /// It is a change, and the function receives these arguments.
    Sends(&'static str),
}

/// Why a row gave no value.
#[derive(Debug, PartialEq)]
pub enum Failure {
    /// The wrapper failed.
    Nvml(nvml::Error),
    /// The machine has nothing of the kind to ask.
    NoObject,
}

impl From<nvml::Error> for Failure {
    fn from(error: nvml::Error) -> Self {
        Self::Nvml(error)
    }
}

/// What the rows ask. Each object is looked up afresh, so that a fault on the way shows.
#[derive(Debug)]
pub struct Context {
    /// The session.
    pub nvml: Nvml,
    /// Its simulator, if it has one, to raise events with.
    pub sim: Option<NvmlSim>,
}

impl Context {
    fn gpu(&self) -> nvml::Result<Device> {
        self.nvml.device_by_index(0)
    }

    /// The last GPU, which is the first if there is only one.
    fn other(&self) -> nvml::Result<Device> {
        self.nvml.device_by_index(self.nvml.device_count()? - 1)
    }

    /// A MIG device, or else the whole GPU, to see it refuse.
    fn mig(&self) -> nvml::Result<Device> {
        match self.sim {
            Some(_) => self.gpu()?.mig_device_by_index(0),
            None => self.gpu()?.mig_device_by_index(0).or_else(|_| self.gpu()),
        }
    }

    fn gi(&self) -> Result<GpuInstance, Failure> {
        self.object(self.gpu()?.gpu_instance_by_id(1))
    }

    fn ci(&self) -> Result<ComputeInstance, Failure> {
        self.object(self.gi()?.compute_instance_by_id(0))
    }

    fn unit(&self) -> Result<Unit, Failure> {
        self.object(self.nvml.unit_by_index(0))
    }

    fn vgpu_type(&self) -> VgpuType {
        self.nvml.vgpu_type_by_id(7)
    }

    fn vgpu(&self) -> VgpuInstance {
        self.nvml.vgpu_instance_by_id(9)
    }

    fn object<T>(&self, found: nvml::Result<T>) -> Result<T, Failure> {
        found.map_err(|error| {
            self.sim
                .as_ref()
                .map_or(Failure::NoObject, |_| error.into())
        })
    }
}

/// Every row that only reads.
pub fn queries() -> impl Iterator<Item = &'static Row> {
    [
        system::ROWS,
        device::ROWS,
        links::ROWS,
        partitions::ROWS,
        events::ROWS,
    ]
    .into_iter()
    .flatten()
}

/// Every row that changes something. They are for the simulator only.
pub fn changes() -> impl Iterator<Item = &'static Row> {
    changes::ROWS.iter()
}

/// A machine on which every row succeeds: two GPUs, the first split by MIG, and made-up answers.
pub fn everything(seed: u64) -> NvmlSim {
    let sim = NvmlSim::with_gpus(2).unwrap();
    sim.gpu(0).unwrap().split(&["3g.40gb"]).unwrap();
    sim.set("nvmlSystemGetCPER_v1(0)", "a record").unwrap();
    sim.invent_answers(seed);
    sim
}

fn pid() -> u32 {
    std::process::id()
}

fn each<T, U>(list: Vec<T>, show: impl Fn(T) -> U) -> Vec<U> {
    list.into_iter().map(show).collect()
}

fn uuids(devices: Vec<Device>) -> nvml::Result<Vec<String>> {
    devices.iter().map(Device::uuid).collect()
}

/// A row is `FUNCTION [without FUNCTION..]: VALUE => EXPECTATION;`.
macro_rules! rows {
    ($kind:ident |$context:ident| $(
        $function:ident $(without $($hidden:ident)+)?: $value:expr => $expected:literal;
    )+) => {
        pub(super) const ROWS: &[super::Row] = &[$(super::Row {
            function: stringify!($function),
            without: &[$($(stringify!($hidden)),+)?],
            run: |$context| Ok(serde_json::to_string(&$value).unwrap()),
            expectation: super::Expectation::$kind($expected),
        }),+];
    };
}
use rows;
