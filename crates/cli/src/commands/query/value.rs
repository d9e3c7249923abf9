//! One reading, as nvidia-smi spells it and as JSON. A quantity that no GPU could have is absent.

use std::fmt::Display;

use nvml::snapshot::{Missing, SeriesUnit, possible};
use nvml::{Megahertz, Milliwatts, Status};
use serde_json::Value as Json;

use crate::machine::word;

pub(super) type Cell = Result<Value, Absent>;

#[derive(Debug, Clone)]
pub(super) struct Value {
    /// Without its unit.
    pub(super) text: String,
    pub(super) json: Json,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Absent {
    Missing(Missing),
    Retired,
    /// Unsupported, in one of the fields where nvidia-smi leaves out the brackets.
    Bare,
}

impl From<Missing> for Absent {
    fn from(why: Missing) -> Self {
        Self::Missing(why)
    }
}

impl From<nvml::Error> for Absent {
    fn from(error: nvml::Error) -> Self {
        match error.status() {
            Some(Status::Deprecated) => Self::Retired,
            _ => Self::Missing(error.into()),
        }
    }
}

impl Absent {
    pub(super) const UNSUPPORTED: Self = Self::Missing(Missing::Unsupported);

    /// What scripts know from nvidia-smi. That has no word for a hung GPU, since it hangs too.
    pub(super) fn marker(self) -> String {
        let words = match self {
            Self::Bare => return "N/A".into(),
            Self::Retired => words(Status::Deprecated),
            Self::Missing(Missing::Unsupported | Missing::Impossible) => "N/A",
            Self::Missing(Missing::Denied) => words(Status::NoPermission),
            Self::Missing(Missing::Lost) => words(Status::GpuLost),
            Self::Missing(Missing::Hung) => "GPU is hung",
            Self::Missing(Missing::Failed { status, .. }) => words(status),
            Self::Missing(_) => words(Status::Unknown),
        };
        format!("[{words}]")
    }

    /// The reason in JSON.
    pub(super) fn reason(self) -> String {
        let why = match self {
            Self::Missing(why) => why,
            Self::Retired | Self::Bare => Missing::Unsupported,
        };
        match word(why) {
            "error" => format!("error: {why}"),
            word => word.into(),
        }
    }
}

/// What nvidia-smi calls a status.
pub(crate) fn words(status: Status) -> &'static str {
    match status {
        Status::InvalidArgument => "Invalid Argument",
        Status::NoPermission => "Insufficient Permissions",
        Status::NotFound => "Not Found",
        Status::InsufficientSize => "Insufficient Size",
        Status::DriverNotLoaded => "Driver Not Loaded",
        Status::Timeout => "Timeout",
        Status::CorruptedInforom => "Corrupted infoROM",
        Status::GpuLost => "GPU is lost",
        Status::ResetRequired => "GPU requires reset",
        Status::OperatingSystem => "GPU access blocked by the operating system",
        Status::LibRmVersionMismatch => "Driver/library version mismatch",
        Status::NoData => "No data",
        Status::Deprecated => "Requested functionality has been deprecated",
        Status::NotReady => "System is not in ready state",
        _ => "Unknown Error",
    }
}

pub(super) fn shown(json: impl Into<Json>, text: impl Display) -> Cell {
    let (text, json) = (text.to_string(), json.into());
    Ok(Value { text, json })
}

pub(super) fn text(text: impl Display) -> Cell {
    shown(text.to_string(), text)
}

/// A name or a version from the GPU's firmware.
pub(super) fn firmware_text(answer: impl AsRef<str> + Display) -> Cell {
    text(possible::only(answer, possible::text)?)
}

pub(super) fn number(number: impl Into<Json> + Display + Copy) -> Cell {
    shown(number, number)
}

pub(super) fn count(count: impl Into<u64>) -> Cell {
    number(possible::only(count.into(), possible::count)?)
}

pub(super) fn megahertz(clock: Megahertz) -> Cell {
    number(possible::only(clock, possible::clock)?.0)
}

pub(super) fn hex(number: impl Into<u64>, digits: usize) -> Cell {
    let number = number.into();
    shown(number, format_args!("0x{number:0digits$X}"))
}

/// Rounded up.
pub(super) fn mebibytes(bytes: u64) -> Cell {
    number(possible::only(bytes, possible::bytes)?.div_ceil(1 << 20))
}

/// nvidia-smi divides in single precision, which decides the last digit of a value such as 122.485.
pub(super) fn watts(power: Milliwatts) -> Cell {
    let power = possible::only(power, possible::power)?;
    shown(
        power.watts(),
        format_args!("{:.2}", power.0 as f32 / 1000.0),
    )
}

pub(super) fn power_limit(limit: Milliwatts) -> Cell {
    watts(possible::only(limit, possible::power_limit)?)
}

pub(super) fn either(is_true: bool, [no, yes]: [&str; 2]) -> Cell {
    shown(is_true, if is_true { yes } else { no })
}

pub(super) fn enabled(is_enabled: bool) -> Cell {
    either(is_enabled, ["Disabled", "Enabled"])
}

pub(super) fn yes(is_true: bool) -> Cell {
    either(is_true, ["No", "Yes"])
}

/// With the two decimals that nvidia-smi gives any fraction.
pub(super) fn decimal(number: f64) -> Cell {
    shown(number, format_args!("{number:.2}"))
}

pub(super) fn whole(value: nvml::Value) -> Result<u64, Absent> {
    value.to_u64().ok_or(Absent::UNSUPPORTED)
}

pub(super) fn real(value: nvml::Value) -> Result<f64, Absent> {
    (value.to_f64().filter(|it| it.is_finite())).ok_or(Absent::UNSUPPORTED)
}

/// A value that counts or measures something, and so is never negative.
pub(super) fn amount(value: nvml::Value) -> Result<nvml::Value, Absent> {
    let is_possible = |&it: &f64| it >= 0.0 && possible::count(&(it as u64));
    possible::only(real(value)?, is_possible)?;
    Ok(value)
}

/// A number of any type, as it is.
pub(super) fn plain(value: nvml::Value) -> Cell {
    match value {
        nvml::Value::Signed(it) => number(it),
        nvml::Value::Float(_) => number(real(value)?),
        _ => number(whole(value)?),
    }
}

pub(super) fn milliwatts(value: nvml::Value) -> Result<Milliwatts, Absent> {
    Ok(Milliwatts(whole(value)?.try_into().unwrap_or(u32::MAX)))
}

/// nvidia-smi's unit for a series, and how it writes the number.
pub(super) fn spelling(unit: SeriesUnit) -> (&'static str, fn(nvml::Value) -> Cell) {
    match unit {
        SeriesUnit::Percent => ("%", plain),
        SeriesUnit::Megahertz => ("MHz", plain),
        SeriesUnit::Bytes => ("MiB", |it| mebibytes(whole(it)?)),
        SeriesUnit::Milliwatts => ("W", |it| watts(milliwatts(it)?)),
        SeriesUnit::Flag => ("", |it| yes(whole(it)? != 0)),
        SeriesUnit::Mask => ("", |it| hex(whole(it)?, 16)),
        _ => ("", plain),
    }
}

/// The name of a C enum's value, from names that are split by `|` and count from zero.
pub(super) fn named(value: impl Into<u32>, names: &str) -> Cell {
    match names.split('|').nth(value.into() as usize) {
        Some("N/A") => Err(Absent::Bare),
        name => text(name.unwrap_or("Unknown")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_rounded_as_nvidia_smi_580_rounds_them() {
        for (milliwatts, text) in [
            (5, "0.00"),
            (122_485, "122.49"),
            (122_494, "122.49"),
            (122_495, "122.50"),
            (1_234_565, "1234.56"),
            (2_000_999, "2001.00"),
        ] {
            assert_eq!(watts(Milliwatts(milliwatts)).unwrap().text, text);
        }
        for (bytes, text) in [(0, "0"), (1, "1"), (1 << 20, "1"), ((1 << 20) + 1, "2")] {
            assert_eq!(mebibytes(bytes).unwrap().text, text);
        }
    }
}
