//! Field values, and the ids that drivers have moved.

use nvml::{Error, FieldId, Status, Value};
use serde_json::json;

use crate::{machine, set};

fn script(sim: &nvkit_sim::NvmlSim, id: u32, scope: u32, value: u64) {
    let query = format!("nvmlDeviceGetFieldValues({id}, {scope})");
    set(sim, &query, json!({ "valueType": 3, "value": value }));
}

#[test]
fn each_field_has_its_own_scope_and_its_own_result() {
    let (sim, gpu) = machine();
    let sent = FieldId::NVLINK_THROUGHPUT_DATA_TX;
    script(&sim, 138, 3, 30);
    script(&sim, 138, u32::MAX, 99);
    let fields = [sent.scoped(3u32), sent.scoped(4u32), sent.all_links()];
    let [link, absent, all] = &gpu.field_values_for(fields).unwrap()[..] else {
        panic!()
    };

    let link = link.clone().unwrap();
    assert_eq!((link.field, link.value), (fields[0], Value::Unsigned(30)));
    assert!(link.timestamp.elapsed().unwrap().as_secs() < 3600);
    assert_eq!(
        absent.clone().unwrap_err().status(),
        Some(Status::NotSupported)
    );
    assert_eq!(all.clone().unwrap().value.to_u64(), Some(99));
    assert_eq!(gpu.nvlink(3).field_value(sent).unwrap().value, link.value);
    assert_eq!(gpu.field_values_for([sent; 0]), Ok(vec![]));
}

#[test]
fn a_moved_id_is_translated_for_the_driver_that_moved_it() {
    let ids = [
        FieldId::IS_MIG_MODE_INDEPENDENT_MIG_QUERY_CAPABLE,
        FieldId::NVLINK_GET_POWER_THRESHOLD_MAX,
        FieldId::NVLINK_COUNT_FEC_HISTORY_15,
        FieldId::PWR_SMOOTHING_ENABLED,
        FieldId::PWR_SMOOTHING_ADMIN_OVERRIDE_RAMP_DOWN_HYST_VAL,
        FieldId::CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN,
        FieldId::POWER_SYNC_BALANCING_AF,
        FieldId::EDPP_MULTIPLIER,
    ];
    // The numbers in each driver's own header. Zero is a refusal.
    let current = [199, 200, 250, 251, 268, 269, 273, 274];
    let rotated = [199, 200, 250, 256, 273, 251, 255, 274];
    for (driver, expected) in [
        ("550.54.15", current),
        ("560.35.03", [200, 199, 250, 251, 268, 269, 273, 274]),
        ("565.57.01", [0, 0, 250, 251, 268, 269, 273, 274]),
        ("570.86.15", current),
        ("575.51.03", rotated),
        ("580.65.06", rotated),
        ("580.82.07", current),
        ("580.178.04", current),
        ("610.43", current),
    ] {
        let (sim, gpu) = machine();
        sim.set("nvmlSystemGetDriverVersion", driver).unwrap();
        (199..=274).for_each(|id| script(&sim, id, 0, id.into()));
        let read = |id| {
            gpu.field_value(id)
                .map_or(0, |field| field.value.to_u64().unwrap())
        };
        assert_eq!(ids.map(read), expected, "{driver}");
        assert_eq!(gpu.field_value(ids[3]).unwrap().field.id, ids[3]);
        assert_eq!(sim.calls("nvmlSystemGetDriverVersion").unwrap(), 1);
    }
}

#[test]
fn with_no_driver_version_only_the_moved_ids_fail() {
    let (sim, gpu) = machine();
    sim.set("nvmlSystemGetDriverVersion", "beta").unwrap();
    assert!(gpu.field_value(FieldId::MEMORY_TEMP).is_ok());
    let moved = gpu.field_value(FieldId::PWR_SMOOTHING_ENABLED);
    assert!(matches!(moved, Err(Error::BadAnswer { .. })));
}

#[test]
fn a_field_that_is_newer_than_the_driver_is_unsupported() {
    let (sim, gpu) = machine();
    set(
        &sim,
        "nvmlDeviceGetFieldValues(9999, 2)",
        json!({"error": 2}),
    );
    let unknown = gpu.field_value(FieldId(9999).scoped(2u32)).unwrap_err();
    assert_eq!(
        (unknown.is_unsupported(), &*unknown.to_string()),
        (
            true,
            "this driver has no field unrecognized (9999) with scope 2"
        )
    );
    assert_eq!(
        gpu.field_values_for([FieldId(9999).scoped(2u32)]),
        Ok(vec![Err(unknown)])
    );

    sim.fail("nvmlDeviceGetFieldValues", Status::InvalidArgument)
        .unwrap();
    assert!(gpu.memory_temperature().unwrap_err().is_unsupported());
    assert!(gpu.recovery_action().unwrap_err().is_unsupported());
    assert_eq!(gpu.nvlinks(), Ok(vec![]));
}

#[test]
fn an_id_has_a_name() {
    assert_eq!(FieldId(82).to_string(), "MEMORY_TEMP");
    assert_eq!(FieldId::from_name("memory_temp"), Some(FieldId(82)));
    assert_eq!(FieldId(9999).to_string(), "unrecognized (9999)");
}

#[test]
fn clearing_has_a_result_for_each_field() {
    let (sim, gpu) = machine();
    script(&sim, 94, 0, 5);
    let results = gpu
        .control()
        .clear_field_values([FieldId(94), FieldId(9999)])
        .unwrap();
    assert_eq!(results[0], Ok(()));
    assert!(matches!(&results[1], Err(Error::Call(e)) if e.function.contains("Clear")));
    assert_eq!(
        gpu.field_value(FieldId(94)).unwrap().value,
        Value::Unsigned(0)
    );
}
