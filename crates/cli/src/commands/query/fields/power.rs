//! Heat and power.

use nvml::snapshot::possible;
use nvml::{Device, FieldId, PowerScope, Status, TemperatureSensor};

use crate::commands::query::field::Fields;
use crate::commands::query::value::*;

#[rustfmt::skip]
pub(super) fn temperatures(f: &mut Fields) {
    f.series("temperature.gpu");
    f.gpu("temperature.gpu.tlimit", "The degrees Celsius left before heat slows the GPU.", |gpu| {
        number(possible::only(gpu.temperature_margin()?, possible::temperature_margin)?.0)
    });
    f.series("temperature.");
    f.gpu("temperature.gpu_max", "The chip's hottest spot, in degrees Celsius.", |gpu| {
        match gpu.temperature(TemperatureSensor::GpuMax) {
            // To an older driver, a newer sensor is an invalid argument.
            Err(error) if error.status() == Some(Status::InvalidArgument) => {
                Err(Absent::UNSUPPORTED)
            }
            temperature => number(possible::only(temperature?, possible::temperature)?.0),
        }
    });
}

#[rustfmt::skip]
pub(super) fn draw_and_limits(f: &mut Fields) {
    const AVERAGE: (FieldId, &str) = (FieldId::POWER_AVERAGE, "mean draw over the last second");
    const INSTANT: (FieldId, &str) = (FieldId::POWER_INSTANT, "draw at this moment");
    const REQUESTED: (FieldId, &str) = (FieldId::POWER_REQUESTED_LIMIT, "limit as it was set");
    const CURRENT: (FieldId, &str) = (FieldId::POWER_CURRENT_LIMIT, "limit in force");
    const DEFAULT: (FieldId, &str) = (FieldId::POWER_DEFAULT_LIMIT, "limit as shipped");
    const MIN: (FieldId, &str) = (FieldId::POWER_MIN_LIMIT, "lowest possible limit");
    const MAX: (FieldId, &str) = (FieldId::POWER_MAX_LIMIT, "highest possible limit");
    fn scoped(f: &mut Fields, scope: PowerScope, rows: &[(&str, (FieldId, &str))]) {
        for &(names, (id, what)) in rows {
            let can_be_zero = [AVERAGE.0, INSTANT.0, MIN.0].contains(&id);
            let cell = if can_be_zero { watts } else { power_limit };
            let read = move |gpu: &Device| {
                cell(milliwatts(amount(gpu.field_value(id.scoped(scope))?.value)?)?)
            };
            f.gpu(format!("{names} [W]"), format!("The {what}, for the {scope}."), read);
        }
    }

    f.gpu("power.management", "Whether the driver keeps to a power limit.", |gpu| {
        enabled(gpu.is_power_management_enabled()?)
    });
    f.series("power.draw");
    f.series("power.");
    f.series("enforced.");
    f.gpu("power.default_limit gpu.power.default_limit [W]", "The limit as shipped.", |gpu| {
        power_limit(gpu.power_management_limit_default()?)
    });
    f.gpu("power.min_limit gpu.power.min_limit [W]", "The lowest possible limit.", |gpu| {
        watts(*gpu.power_management_limit_constraints()?.start())
    });
    f.gpu("power.max_limit gpu.power.max_limit [W]", "The highest possible limit.", |gpu| {
        power_limit(*gpu.power_management_limit_constraints()?.end())
    });
    scoped(f, PowerScope::Module, &[
        ("module.power.draw.average", AVERAGE),
        ("module.power.draw.instant", INSTANT),
        ("module.power.limit module.power.requested_limit", REQUESTED),
        ("module.enforced.power.limit module.power.current_limit", CURRENT),
        ("module.power.default_limit", DEFAULT),
        ("module.power.min_limit", MIN),
        ("module.power.max_limit", MAX),
    ]);
    scoped(f, PowerScope::GpuBase, &[
        ("gpu.base.current", CURRENT),
        ("gpu.base.requested", REQUESTED),
        ("gpu.base.default", DEFAULT),
        ("gpu.base.min", MIN),
        ("gpu.base.max", MAX),
    ]);
}

#[rustfmt::skip]
pub(super) fn adjustments(f: &mut Fields) {
    f.gpu("edpp_multiplier [%]", "How the limit on brief peaks of power is scaled.", |gpu| {
        decimal(real(amount(gpu.field_value(FieldId::EDPP_MULTIPLIER)?.value)?)?)
    });
    f.gpu("adaptive_tgp_adjusted_power [W]", "The GPU's share of an adaptive budget.", |gpu| {
        watts(gpu.adaptive_tgp_mode()?.limit.ok_or(Absent::UNSUPPORTED)?)
    });
}
