//! The clocks, and what holds them down.

use nvml::snapshot::Metrics;
use nvml::{Clock, FieldId, ThrottleReasons as Reasons};

use crate::commands::query::field::{Fields, Row};
use crate::commands::query::value::*;

#[rustfmt::skip]
pub(super) fn throttling(f: &mut Fields) {
    /// Only very old drivers have it, and today's header has no name for it.
    const UNKNOWN: Reasons = Reasons::from_bits_retain(1 << 63);
    let names = |name| format!("clocks_event_reasons.{name} clocks_throttle_reasons.{name}");
    f.series("clocks_event_reasons.supported");
    f.series("clocks_event_reasons.");
    for (names, reason, cause) in [
        (names("gpu_idle"), Reasons::GPU_IDLE, "a lack of work"),
        (names("applications_clocks_setting"), Reasons::APPLICATIONS_CLOCKS_SETTING, "a setting"),
        (names("sw_power_cap"), Reasons::SW_POWER_CAP, "the power limit"),
        (names("hw_slowdown"), Reasons::HW_SLOWDOWN, "the hardware, for heat or power,"),
        (names("hw_thermal_slowdown"), Reasons::HW_THERMAL_SLOWDOWN, "the hardware, for heat,"),
        (names("hw_power_brake_slowdown"), Reasons::HW_POWER_BRAKE_SLOWDOWN, "the power supply"),
        (names("sw_thermal_slowdown"), Reasons::SW_THERMAL_SLOWDOWN, "the driver, for heat,"),
        (names("sync_boost"), Reasons::SYNC_BOOST, "a slower GPU of its group"),
        (names("board_limit"), Reasons::BOARD_LIMIT, "the board's own limit"),
        (names("reliability"), Reasons::RELIABILITY, "care for the chip's life"),
        ("clocks_throttle_reasons.unknown".into(), UNKNOWN, "a cause with no name"),
    ] {
        let help = format!("Whether {cause} holds the clocks down.");
        let metrics = Metrics::SUPPORTED_THROTTLE_REASONS | Metrics::THROTTLE_REASONS;
        f.row(names, help, metrics, move |Row { gpu, .. }| {
            match gpu.supported_throttle_reasons?.contains(reason) {
                true => either(gpu.throttle_reasons?.contains(reason), ["Not Active", "Active"]),
                false => Err(Absent::UNSUPPORTED),
            }
        });
    }
    for (name, id) in [
        ("sw_power_cap", FieldId::CLOCKS_EVENT_REASON_SW_POWER_CAP),
        ("sync_boost", FieldId::CLOCKS_EVENT_REASON_SYNC_BOOST),
        ("sw_thermal_slowdown", FieldId::CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN),
        ("hw_thermal_slowdown", FieldId::CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN),
        ("hw_power_brake_slowdown", FieldId::CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN),
    ] {
        let help = format!("How long clocks_event_reasons.{name} has been active in all.");
        f.gpu(format!("clocks_event_reasons_counters.{name} [us]"), help, move |gpu| {
            number(whole(amount(gpu.field_value(id)?.value)?)? / 1000)
        });
    }
}

#[rustfmt::skip]
pub(super) fn frequencies(f: &mut Fields) {
    f.series("clocks.");
    for (names, clock) in [
        ("graphics clocks.default_applications.gr", Clock::Graphics),
        ("memory clocks.default_applications.mem", Clock::Memory),
    ] {
        let help = format!("The {clock} clock that programs get unless another is set.");
        f.gpu(format!("clocks.default_applications.{names} [MHz]"), help, move |gpu| {
            megahertz(gpu.default_applications_clock(clock)?)
        });
    }
    for (names, clock) in [
        ("graphics clocks.max.gr", Clock::Graphics),
        ("sm", Clock::Sm),
        ("memory clocks.max.mem", Clock::Memory),
    ] {
        let help = format!("The fastest that the {clock} clock can run.");
        f.gpu(format!("clocks.max.{names} [MHz]"), help, move |gpu| {
            megahertz(gpu.max_clock_info(clock)?)
        });
    }
}
