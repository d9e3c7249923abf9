//! Answers that take more than a copy: older struct versions, masks, unions and blobs.

use std::time::{Duration, SystemTime};

use nvml::nvlink::{AccessCapacity, FabricState, Misconfiguration};
use nvml::power_model::PowerModel;
use nvml::vgpu::{HostMetadata, PlacementMode, SchedulerEngine};
use nvml::{Error, Milliwatts, OptionalExt, Status};
use serde_json::json;

use crate::{machine, set};

#[test]
fn a_struct_version_that_the_driver_refuses_is_stepped_down() {
    let (sim, gpu) = machine();
    let kind = gpu.nvml().vgpu_type_by_id(7);
    for (newer, older, answer) in [
        (
            "PlatformInfo(2)",
            "PlatformInfo(1)",
            json!({ "computeSlotIndex": 4, "nodeIndex": 5 }),
        ),
        (
            "GpuFabricInfoV(3)",
            "GpuFabricInfoV(2)",
            json!({ "cliqueId": 6 }),
        ),
        ("NvLinkInfo(2)", "NvLinkInfo(1)", json!(1)),
        (
            "VgpuTypeSupportedPlacements(7, 0, 2)",
            "VgpuTypeSupportedPlacements(7, 1)",
            json!({ "placementSize": 2, "placementIds": [0, 2] }),
        ),
    ] {
        set(
            &sim,
            &format!("nvmlDeviceGet{newer}"),
            json!({ "error": 25 }),
        );
        set(&sim, &format!("nvmlDeviceGet{older}"), answer);
    }
    let platform = gpu.platform_info().unwrap();
    assert_eq!((platform.tray_index, platform.host_id), (4, 5));
    let fabric = gpu.fabric_info().unwrap();
    assert_eq!((fabric.cliques[0].id, fabric.health_summary), (6, None));
    let links = gpu.nvlink_info().unwrap();
    assert_eq!((links.is_encrypted, links.firmware), (true, None));
    let placements = |mode| {
        gpu.supported_vgpu_placements(&kind, mode)
            .optional()
            .unwrap()
    };
    assert_eq!(
        placements(PlacementMode::Heterogeneous).unwrap().ids,
        [0, 2]
    );
    assert_eq!(
        placements(PlacementMode::Homogeneous),
        None,
        "the older one has no mode"
    );
    assert_eq!(sim.breaches(), [""; 0]);
}

#[test]
fn an_older_scheduler_does_not_answer_for_another_engine() {
    let (sim, gpu) = machine();
    let state = json!({ "arrMode": 1, "schedulerParams": { "vgpuSchedData": { "timeslice": 9 } } });
    set(&sim, "nvmlDeviceGetVgpuSchedulerState", state);
    let state = gpu.vgpu_scheduler_state(SchedulerEngine::Graphics).unwrap();
    assert_eq!(
        (state.averaging_factor, state.timeslice),
        (None, Duration::from_nanos(9))
    );
    assert_eq!(
        gpu.vgpu_scheduler_state(SchedulerEngine::Encoder0)
            .optional(),
        Ok(None)
    );
}

#[test]
fn the_fabric_health_mask_is_taken_apart() {
    let (sim, gpu) = machine();
    let mask = 1 | 2 << 2 | 1 << 6 | 4 << 8 | 2 << 12 | 1 << 14 | 3 << 18;
    let mut answer = json!({ "state": 3, "status": 10, "healthMask": mask, "fabricCaps": 4 });
    answer["cliques"] = json!([{ "type": 1, "id": 7 }, { "id": 8 }]);
    answer["numCliques"] = 1.into();
    set(&sim, "nvmlDeviceGetGpuFabricInfo_v5", answer);

    let info = gpu.fabric_info().unwrap();
    assert_eq!(
        (info.state, info.status),
        (FabricState::Completed, Some(Status::Timeout))
    );
    assert_eq!(
        (info.cliques.len(), info.capabilities.unwrap().bits()),
        (1, 4)
    );
    let h = info.health.unwrap();
    assert_eq!(
        [
            h.is_bandwidth_degraded,
            h.is_recovering_routes,
            h.is_route_unhealthy
        ],
        [Some(true), Some(false), None]
    );
    assert_eq!(
        [
            h.is_recovering_from_timeout,
            h.has_partition,
            h.is_manager_connected
        ],
        [Some(true), Some(false), Some(true)]
    );
    assert_eq!(h.misconfiguration, Misconfiguration::NoPartition);
    assert_eq!(h.access_capacity, AccessCapacity::LinksDisabled);
}

#[test]
fn a_link_leads_to_its_peer() {
    let (sim, gpu) = machine();
    assert_eq!(gpu.nvlinks(), Ok(vec![]));
    sim.add_gpu().unwrap();
    let peer = gpu.nvml().device_by_index(1).unwrap();
    let far_end = json!({ "busId": peer.pci_info().unwrap().bus_id });
    set(
        &sim,
        "nvmlDeviceGetFieldValues(91, 0)",
        json!({ "valueType": 1, "value": 2 }),
    );
    set(&sim, "nvmlDeviceGetNvLinkRemoteDeviceType(0)", json!(0));
    set(&sim, "nvmlDeviceGetNvLinkRemotePciInfo_v2(0)", far_end);
    set(&sim, "nvmlDeviceGetNvLinkRemoteDeviceType(1)", json!(2));
    let ends = gpu
        .nvlinks()
        .unwrap()
        .into_iter()
        .map(|link| link.remote_device().unwrap());
    assert_eq!(Vec::from_iter(ends), [Some(peer), None]);
}

#[test]
fn a_count_past_the_end_of_its_array_is_clamped() {
    let (sim, gpu) = machine();
    let table = json!({
        "alid": 3, "flaRemapTabAddr": [4], "gpaRemapTabAddr": [5], "remapTabSize": u32::MAX,
    });
    set(&sim, "nvmlDeviceGetNvlinkRemapTableInfo_v1", table);
    set(
        &sim,
        "nvmlDeviceGetNvlinkNvlePrivateInfo_v1",
        json!({ "data": "abc", "size": 2 }),
    );
    let table = gpu.nvlink_remap_table().unwrap();
    assert_eq!(
        (table.alid, table.fabric_linear[0], table.physical[0]),
        (3, 4, 5)
    );
    assert_eq!(table.physical.len(), 4096);
    assert_eq!(gpu.nvlink_encryption_info().unwrap(), b"ab");

    set(&sim, "nvmlDeviceGetMaxMigDeviceCount", json!(u32::MAX));
    assert!(matches!(gpu.mig_devices(), Err(Error::BadAnswer { .. })));
}

#[test]
fn each_power_controller_is_read_from_its_own_member() {
    let (sim, gpu) = machine();
    let power = |mw: u32, valid: u8| json!({ "bValid": valid, "tgpPwrTuple": { "pwrmW": mw } });
    let mut observed = power(1, 1);
    let estimates = [power(2, 0), power(3, 1), power(4, 1)];
    observed["initialDramclkEst"] =
        json!([{ "estimatedMetrics": estimates, "numEstimatedMetrics": 2 }]);
    let curve = json!({
        "bValid": 1, "numVfPoints": 1, "estimatedMetrics": [{ "estTgpPwrmW": 5 }],
        "fmaxAtVmaxPoint": { "freqkHz": 6 }, "tgpHeadroommW": 7,
    });
    let controllers = json!([
        { "controllerType": 0, "data": { "dlppc2x": { "observedMetrics": observed } } },
        { "controllerType": 1, "data": { "pfpp1x": { "estimatedMetrics": curve } } },
        { "controllerType": 9 },
    ]);
    let sample = json!({ "numControllerData": 3, "controllerData": controllers });
    set(
        &sim,
        "nvmlDevicePerfMetricsGetSamples_v1",
        json!({ "numSamples": 1, "samples": [sample] }),
    );

    let samples = gpu.power_model_samples().unwrap();
    let [
        PowerModel::Dlppc {
            observed: Some(observed),
            estimates,
            ..
        },
        PowerModel::Pfpp(Some(curve)),
        PowerModel::Unrecognized { 0: 9, .. },
    ] = &samples[0][..]
    else {
        panic!("{samples:?}")
    };
    let valid = Vec::from_iter(estimates[0].iter().map(|each| each.power.0));
    assert_eq!((observed.power.0, valid), (1, vec![3]));
    assert_eq!(
        (
            curve.points[0].power,
            curve.fastest.kilohertz,
            curve.headroom.0
        ),
        (Milliwatts(5), 6, 7)
    );
}

#[test]
fn metadata_is_read_whole_and_survives_storing() {
    let (sim, gpu) = machine();
    for opaque in [0, 5, 100_000] {
        let answer = json!({ "hostDriverVersion": "580", "opaqueDataSize": opaque });
        set(&sim, "nvmlDeviceGetVgpuMetadata", answer);
        let bytes = gpu.vgpu_host_metadata().unwrap().to_bytes();
        assert_eq!(bytes.len(), 124 + opaque);
        // SAFETY: the bytes are unchanged, or are refused for their length.
        unsafe {
            assert_eq!(
                HostMetadata::from_bytes(&bytes)
                    .unwrap()
                    .host_driver_version(),
                "580"
            );
            assert!(HostMetadata::from_bytes(&bytes[..bytes.len() - 1]).is_err());
        }
    }
}

#[test]
fn utilisation_of_processes_has_times_and_is_empty_when_nothing_is_new() {
    let (_sim, gpu) = machine();
    let [only] = &gpu.process_utilization_stats(None).unwrap()[..] else {
        panic!()
    };
    assert!(only.timestamp.elapsed().unwrap() < Duration::from_secs(60));
    let future = SystemTime::now() + Duration::from_secs(3600);
    assert_eq!(gpu.process_utilization_stats(future), Ok(vec![]));
}

#[test]
fn clock_settings_are_read_by_name() {
    let (_sim, gpu) = machine();
    assert_eq!(gpu.current_clock_freqs().unwrap()["nvclockmax"], 1980);
    let levels = gpu.performance_modes().unwrap();
    assert_eq!(
        Vec::from_iter(levels.iter().map(|level| level["memclock"])),
        [1593, 2619]
    );
}
