//! The readings that drivers and boards keep in different places.

use crate::device::fields::FUNCTION;
use crate::prelude::*;
use crate::snapshot::possible;
use crate::snapshot::reading::{Missing, Reading};
use crate::{Field, FieldId, MemoryInfo, OptionalExt, PowerScope, RemappedRows, RetirementCause};

/// Some GeForce cards have no function for it, and yet keep samples.
pub(in crate::snapshot) fn power(gpu: &Device) -> Result<Milliwatts> {
    let first = match gpu.power_usage() {
        Err(error) if error.is_unsupported() => error,
        power => return power,
    };
    let field = |id: FieldId| power_field(gpu, id.into()).ok();
    let samples = || gpu.average_power_usage(Duration::from_secs(1)).ok()?;
    let found = field(FieldId::POWER_AVERAGE).or_else(|| field(FieldId::POWER_INSTANT));
    found.or_else(samples).ok_or(first)
}

pub(in crate::snapshot) fn module_power(gpu: &Device) -> Result<Milliwatts> {
    let field = |id: FieldId| power_field(gpu, id.scoped(u32::from(PowerScope::Module)));
    field(FieldId::POWER_AVERAGE).or_try(|| field(FieldId::POWER_INSTANT))
}

pub(in crate::snapshot) fn power_field(gpu: &Device, field: Field) -> Result<Milliwatts> {
    let value = gpu.field_value(field)?.value.to_f64();
    // The cast saturates, so too large a value stays impossible.
    let power = value.filter(|it| *it >= 0.0).map(|it| it as u32);
    power
        .map(Milliwatts)
        .ok_or(Error::NotAvailable { function: FUNCTION })
}

/// NVML lacks the figures where the GPU has no memory of its own, and for a GPU that is split.
pub(in crate::snapshot) fn is_memory_unified(
    gpu: &Device,
    memory: Reading<MemoryInfo>,
) -> Reading<bool> {
    match memory {
        Err(Missing::Unsupported) => Ok(!is_split(gpu)),
        memory => memory.map(|_| false),
    }
}

pub(super) fn is_split(gpu: &Device) -> bool {
    gpu.is_mig_enabled().is_ok_and(|mode| mode.current)
}

/// The fans up to the first that gives no speed, since a board may count more than it has.
pub(in crate::snapshot) fn fan_speeds(gpu: &Device) -> Reading<Vec<Percent>> {
    // A driver that cannot count fans knows of one, and asking for the first of none gives
    // "unsupported", which is remembered.
    let count = gpu.num_fans().optional()?.unwrap_or(1);
    let speed = |fan| possible::only(gpu.fan_speed(fan)?, possible::fan_speed);
    let first = speed(0)?;
    let others = (1..count.min(64)).map_while(|fan| speed(fan).ok());
    Ok([first].into_iter().chain(others).collect())
}

/// Junk in a count that only newer drivers have must not hide a row that waits for a reset.
pub(in crate::snapshot) fn remapped_rows(gpu: &Device) -> Result<RemappedRows> {
    gpu.remapped_rows().map(|rows| RemappedRows {
        inactive_correctable: rows.inactive_correctable.filter(possible::replacements),
        inactive_uncorrectable: rows.inactive_uncorrectable.filter(possible::replacements),
        ..rows
    })
}

pub(in crate::snapshot) fn retired_pages(gpu: &Device) -> Result<u32> {
    let count = |&cause| gpu.retired_pages(cause).map(|pages| pages.len() as u32);
    RetirementCause::KNOWN.iter().map(count).sum()
}

pub(in crate::snapshot) fn is_info_rom_intact(gpu: &Device) -> Result<bool> {
    match gpu.validate_info_rom() {
        Err(error) if error.is(Status::CorruptedInforom) => Ok(false),
        checked => checked.map(|()| true),
    }
}

/// There is none while the window holds no sample.
pub(in crate::snapshot) fn mean<T>(mean: Result<Option<T>>) -> Reading<T> {
    mean?.ok_or(Missing::Pending)
}
