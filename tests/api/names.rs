//! Enums, ids and masks in serde: read by name where people write them, and written as ever.

use std::collections::{BTreeMap, HashMap};
use std::fmt::{Debug, Display};

use cupti::activity::Kind;
use nvml::events::EventTypes;
use nvml::gpm::GpmMetric;
use nvml::nvlink::NvLinkVersion;
use nvml::{
    Brand, Clock, ComputeMode, FieldId, HealthAction, PerformanceState, PowerProfile,
    ThrottleReasons,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, from_value, json};

fn read<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    from_value(value).map_err(|error| error.to_string())
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Config {
    mode: ComputeMode,
    events: EventTypes,
    field: FieldId,
    offsets: HashMap<PerformanceState, i32>,
}

fn config() -> Config {
    Config {
        mode: ComputeMode::ExclusiveProcess,
        events: EventTypes::CRITICAL_XID_ERROR | EventTypes::CLOCK_CHANGE,
        field: FieldId::MEMORY_TEMP,
        offsets: [(PerformanceState::P2, -50)].into(),
    }
}

#[test]
fn an_enum_is_read_as_people_type_it() {
    for typed in [
        json!("ExclusiveProcess"),
        json!("exclusive_process"),
        json!("exclusive-process"),
        json!("EXCLUSIVE_PROCESS"),
        json!(" Exclusive process "),
        json!("NVML_COMPUTEMODE_EXCLUSIVE_PROCESS"),
        json!(3),
        json!("3"),
        json!("0x3"),
    ] {
        assert_eq!(read(typed), Ok(ComputeMode::ExclusiveProcess));
    }
    assert_eq!(read(json!("sm_util")), Ok(GpmMetric::SM_UTIL));
    assert_eq!(read(json!("NVML_FI_DEV_MEMORY_TEMP")), Ok(config().field));
    for &action in HealthAction::ALL {
        assert_eq!(read(json!(action.name())), Ok(action));
        assert_eq!(read(json!(action)), Ok(action));
    }
}

#[test]
fn each_way_that_a_value_is_shown_reads_back() {
    fn check<T: DeserializeOwned + Copy + Debug + Display + PartialEq>(known: &[T]) {
        for &value in known {
            assert_eq!(read(json!(format!("{value:?}"))), Ok(value));
            assert_eq!(read(json!(value.to_string())), Ok(value));
        }
    }
    check(Brand::KNOWN);
    check(FieldId::KNOWN);
    check(GpmMetric::KNOWN);
    check(Kind::KNOWN);
    check(NvLinkVersion::KNOWN);
    check(PerformanceState::KNOWN);
    check(PowerProfile::KNOWN);
    check(nvml::Status::KNOWN);
}

#[test]
fn a_mask_is_read_from_a_number_a_name_or_several() {
    for typed in [
        json!(0x24),
        json!("SW_POWER_CAP | SW_THERMAL_SLOWDOWN"),
        json!("sw-power-cap, sw thermal slowdown,"),
        json!("nvmlClocksEventReasonSwPowerCap|0x20"),
        json!(["SwPowerCap", 32]),
    ] {
        let expected = ThrottleReasons::SW_POWER_CAP | ThrottleReasons::SW_THERMAL_SLOWDOWN;
        assert_eq!(read(typed), Ok(expected));
    }
    for typed in [json!(0), json!(""), json!([])] {
        assert_eq!(read(typed), Ok(ThrottleReasons::empty()));
    }
}

#[test]
fn names_and_numbers_are_read_from_files_as_values_and_as_keys() {
    let json = r#"{"mode": "exclusive_process", "events": "critical_xid_error | clock_change",
                   "field": "memory_temp", "offsets": {"p2": -50}}"#;
    assert_eq!(serde_json::from_str::<Config>(json).unwrap(), config());
    for offset in ["P2 = -50", "2 = -50"] {
        let text = format!(
            "mode = 3\nevents = ['critical-xid-error', 'clock-change']\nfield = 'MEMORY_TEMP'\n\
             [offsets]\n{offset}"
        );
        assert_eq!(toml::from_str::<Config>(&text).unwrap(), config());
    }
    let ids: BTreeMap<FieldId, u8> = serde_json::from_str(r#"{"memory_temp": 1, "9": 2}"#).unwrap();
    assert_eq!(ids, [(FieldId::MEMORY_TEMP, 1), (FieldId(9), 2)].into());
}

#[test]
fn a_mistake_is_answered_with_the_choices() {
    let choices = "expected a number, or one of Graphics, Sm, Memory, Video";
    for (typed, start) in [
        (json!("grafics"), r#""grafics" is no Clock: "#),
        (json!(""), r#""" is no Clock: "#),
        (json!("sm|video"), r#""sm|video" is no Clock: "#),
        (json!(-1), "-1 is no Clock: "),
        (json!(1u64 << 32), "4294967296 is no Clock: "),
        (json!(true), "invalid type: boolean `true`, "),
        (json!(["sm"]), "invalid type: sequence, "),
    ] {
        assert_eq!(read::<Clock>(typed), Err(format!("{start}{choices}")));
    }
    let mask = read::<ThrottleReasons>(json!("gpu_idle | hot")).unwrap_err();
    let start = r#""hot" is no ThrottleReasons: expected a number, or any of GPU_IDLE, "#;
    assert!(mask.starts_with(start), "{mask}");
    let id = read::<FieldId>(json!("watts")).unwrap_err();
    assert!(id.ends_with(" more constants of FieldId"), "{id}");
}

#[test]
fn what_is_written_is_numbers_and_a_newer_drivers_survive() {
    let text = r#"{"mode":3,"events":24,"field":82,"offsets":{"2":-50}}"#;
    assert_eq!(serde_json::to_string(&config()).unwrap(), text);
    assert_eq!(serde_json::from_str::<Config>(text).unwrap(), config());

    let bytes = [3, 24, 82, 1, 2, 99];
    assert_eq!(postcard::to_slice(&config(), &mut [0; 16]).unwrap(), bytes);
    assert_eq!(postcard::from_bytes(&bytes), Ok(config()));

    assert_eq!(read(json!(99)), Ok(PerformanceState::from(99)));
    assert_eq!(read(json!(u64::MAX)), Ok(EventTypes::all()));
}
