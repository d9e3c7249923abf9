//! Power smoothing, which keeps a GPU's draw from changing faster than the grid can follow.

use nvml::snapshot::possible;
use nvml::{Field, FieldId as Id, Milliwatts, Percent, Value};

use crate::commands::query::field::Fields;
use crate::commands::query::value::{
    Absent, Cell, amount, decimal, enabled, number, plain, real, whole, yes,
};

/// A unit in brackets, if there is one, and how the driver's number is written in it.
type Spelling = (&'static str, fn(Value) -> Cell);

const COUNT: Spelling = ("", plain);
const YES: Spelling = ("", |it| yes(whole(it)? != 0));
const ENABLED: Spelling = ("", |it| enabled(whole(it)? != 0));
const WATTS: Spelling = (" [W]", |it| {
    let is_possible = |watts: &f64| possible::power(&Milliwatts((watts * 1e3) as u32));
    decimal(possible::only(real(it)?, is_possible)?)
});
const PERCENT: Spelling = (" [%]", |it| {
    let is_possible = |&share: &f64| possible::share(&Percent(share as u32));
    decimal(possible::only(real(it)?, is_possible)?)
});
const MILLISECONDS: Spelling = (" [ms]", plain);
/// From milliwatts a second.
const RATE: Spelling = (" [W/s]", |it| decimal(real(it)? / 1000.0));
/// From nanoseconds.
const MICROSECONDS: Spelling = (" [us]", |it| number(whole(it)? / 1000));

fn add(f: &mut Fields, names: &str, (unit, cell): Spelling, field: Field, help: &str) {
    let names = Vec::from_iter(names.split(' ').map(|it| format!("power_smoothing.{it}")));
    f.gpu(names.join(" ") + unit, help, move |gpu| {
        match gpu.field_value(field)?.value {
            // An override that nobody has set.
            value if value.to_f64() == Some(u32::MAX.into()) => Err(Absent::UNSUPPORTED),
            value => cell(amount(value)?),
        }
    });
}

#[rustfmt::skip]
pub(super) fn state(f: &mut Fields) {
    for (names, spelling, id, help) in [
        ("tmp_floor", WATTS, Id::PWR_SMOOTHING_APPLIED_TMP_FLOOR,
            "The least that smoothing lets the module draw."),
        ("tmp_ceil", WATTS, Id::PWR_SMOOTHING_APPLIED_TMP_CEIL,
            "The most that it lets the module draw."),
        ("hw_lifetime_remaining_percent", PERCENT,
            Id::PWR_SMOOTHING_HW_CIRCUITRY_PERCENT_LIFETIME_REMAINING,
            "How much life its circuits have left."),
        ("limited_time", MICROSECONDS, Id::PWR_SMOOTHING_LIMITED_TIME,
            "How long it has held the GPU back in all."),
        ("enabled", YES, Id::PWR_SMOOTHING_ENABLED, "Whether it is on."),
        ("delayed_power_smoothing_supported", YES,
            Id::PWR_SMOOTHING_DELAYED_PWR_SMOOTHING_SUPPORTED, "Whether it can set in late."),
        ("soc_power_smoothing_enabled energy_storage_power_smoothing_enabled", ENABLED,
            Id::PWR_SMOOTHING_SOC_POWER_SMOOTHING_ENABLED, "Whether it draws on stored energy."),
        ("priv_level", COUNT, Id::PWR_SMOOTHING_PRIV_LVL,
            "How much of it software on this machine may control."),
        ("imm_ramp_down", ENABLED, Id::PWR_SMOOTHING_IMM_RAMP_DOWN_ENABLED,
            "Whether the draw starts to fall with no wait."),
        ("max_percent_tmp_floor", PERCENT, Id::PWR_SMOOTHING_MAX_PERCENT_TMP_FLOOR_SETTING,
            "The highest possible floor, as a share of the ceiling."),
        ("min_percent_tmp_floor", PERCENT, Id::PWR_SMOOTHING_MIN_PERCENT_TMP_FLOOR_SETTING,
            "The lowest possible floor, as a share of the ceiling."),
        ("primary_power_floor", WATTS, Id::PWR_SMOOTHING_PRIMARY_POWER_FLOOR,
            "The main floor."),
        ("secondary_power_floor", WATTS, Id::PWR_SMOOTHING_SECONDARY_POWER_FLOOR,
            "The floor that holds until the main one sets in."),
        ("min_primary_floor_activation_offset", WATTS,
            Id::PWR_SMOOTHING_MIN_PRIMARY_FLOOR_ACT_OFFSET,
            "The smallest possible rise at which the main floor sets in."),
        ("min_primary_floor_activation_point", WATTS,
            Id::PWR_SMOOTHING_MIN_PRIMARY_FLOOR_ACT_POINT,
            "The lowest possible draw at which it sets in."),
        ("window_multiplier", MILLISECONDS, Id::PWR_SMOOTHING_WINDOW_MULTIPLIER,
            "The step in which a profile's windows are counted."),
        ("num_preset_profiles", COUNT, Id::PWR_SMOOTHING_MAX_NUM_PRESET_PROFILES,
            "How many profiles there are."),
    ] {
        add(f, names, spelling, id.into(), help);
    }
}

#[rustfmt::skip]
pub(super) fn profiles(f: &mut Fields) {
    /// The scope that stands for whichever profile is active.
    const ACTIVE: u32 = 5;
    let settings = [
        ("percent_tmp_floor", PERCENT, "The floor as a share of the ceiling",
            Id::PWR_SMOOTHING_PROFILE_PERCENT_TMP_FLOOR,
            Id::PWR_SMOOTHING_ADMIN_OVERRIDE_PERCENT_TMP_FLOOR),
        ("ramp_up_rate", RATE, "How fast the draw may rise",
            Id::PWR_SMOOTHING_PROFILE_RAMP_UP_RATE,
            Id::PWR_SMOOTHING_ADMIN_OVERRIDE_RAMP_UP_RATE),
        ("ramp_down_rate", RATE, "How fast the draw may fall",
            Id::PWR_SMOOTHING_PROFILE_RAMP_DOWN_RATE,
            Id::PWR_SMOOTHING_ADMIN_OVERRIDE_RAMP_DOWN_RATE),
        ("ramp_down_hysteresis", MILLISECONDS, "The wait before the draw falls",
            Id::PWR_SMOOTHING_PROFILE_RAMP_DOWN_HYST_VAL,
            Id::PWR_SMOOTHING_ADMIN_OVERRIDE_RAMP_DOWN_HYST_VAL),
        ("secondary_power_floor", WATTS, "The floor until the main one sets in",
            Id::PWR_SMOOTHING_PROFILE_SECONDARY_POWER_FLOOR,
            Id::PWR_SMOOTHING_ADMIN_OVERRIDE_SECONDARY_POWER_FLOOR),
        ("primary_floor_act_window_multiplier", COUNT, "The window that starts the main floor",
            Id::PWR_SMOOTHING_PROFILE_PRIMARY_FLOOR_ACT_WIN_MULT,
            Id::PWR_SMOOTHING_ADMIN_OVERRIDE_PRIMARY_FLOOR_ACT_WIN_MULT),
        ("primary_floor_tar_window_multiplier", COUNT, "The window that sets its target",
            Id::PWR_SMOOTHING_PROFILE_PRIMARY_FLOOR_TAR_WIN_MULT,
            Id::PWR_SMOOTHING_ADMIN_OVERRIDE_PRIMARY_FLOOR_TAR_WIN_MULT),
        ("primary_floor_act_offset", WATTS, "The rise at which it sets in",
            Id::PWR_SMOOTHING_PROFILE_PRIMARY_FLOOR_ACT_OFFSET,
            Id::PWR_SMOOTHING_ADMIN_OVERRIDE_PRIMARY_FLOOR_ACT_OFFSET),
    ];
    for (name, spelling, what, id, _) in settings {
        let help = format!("{what}, in the active profile.");
        add(f, &format!("curr_profile.{name}"), spelling, id.scoped(ACTIVE), &help);
    }
    let id = Id::PWR_SMOOTHING_ACTIVE_PRESET_PROFILE;
    add(f, "active_profile", COUNT, id.into(), "Which profile is active.");
    for (name, spelling, what, _, id) in settings {
        let help = format!("{what}, if an administrator has overruled the profile.");
        add(f, &format!("admin_override.{name}"), spelling, id.into(), &help);
    }
}
