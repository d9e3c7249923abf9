//! The fields of nvidia-smi up to release 620, in its order.
//!
//! Those that the library's table of metrics names are only given their place here. The others say
//! what they are and how they are read.

mod clocks;
mod fabric;
mod identity;
mod memory;
mod modes;
mod power;
mod smoothing;

use nvml::snapshot::Metrics;

use super::field::Fields;
use super::value::{Absent, mebibytes, number};

/// Those of `--query-compute-apps`.
#[rustfmt::skip]
pub(super) fn of_processes() -> Fields {
    const NONE: Metrics = Metrics::empty();
    let mut f = Fields::default();
    f.row("timestamp", "The local time of the reading.", NONE, identity::timestamp);
    f.row("gpu_name", "The model of the process's GPU.", Metrics::NAME, identity::name);
    f.row("gpu_bus_id", "That GPU's PCI address.", Metrics::PCI_INFO, identity::bus_id);
    f.row("gpu_serial", "Its board's serial number.", Metrics::SERIAL, identity::serial);
    f.row("gpu_uuid", "Its UUID.", Metrics::UUID, identity::uuid);
    f.row("pid", "The process's id.", NONE, |row| number(row.process?.info.pid));
    f.row("process_name name", "Its program, with no arguments.", NONE, |row| {
        row.process?.name.clone()
    });
    f.row("used_gpu_memory used_memory [MiB]", "The GPU memory that it holds.", NONE, |row| {
        mebibytes(row.process?.info.used_memory.ok_or(Absent::UNSUPPORTED)?)
    });
    f
}

/// Those of `--query-gpu`.
pub(super) fn of_gpus() -> Fields {
    let mut fields = Fields::default();
    let subjects = [
        identity::product,
        identity::bus,
        modes::settings,
        modes::firmware,
        modes::recovery,
        modes::operation,
        clocks::throttling,
        modes::usage,
        memory::ecc,
        memory::repairs,
        power::temperatures,
        power::draw_and_limits,
        smoothing::state,
        smoothing::profiles,
        power::adjustments,
        clocks::frequencies,
        modes::partitions,
        memory::protected,
        fabric::membership,
        fabric::platform,
        identity::age,
        memory::banks,
    ];
    subjects.into_iter().for_each(|add| add(&mut fields));
    // Any that have no place above.
    fields.series("");
    fields
}
