//! Values that a setter must refuse before the driver sees them.

use std::ops::RangeInclusive;

use nvkit_sim::NvmlSim;
use nvkit_tests::read_only::is_query;
use nvml::vgpu::{SchedulerEngine, SchedulerPolicy, SchedulerSettings};
use nvml::*;
use serde_json::json;

use crate::{machine, set};

const BACKWARDS: RangeInclusive<Megahertz> = RangeInclusive::new(Megahertz(900), Megahertz(300));
const OFFSET: MegahertzOffset = MegahertzOffset(0);

fn stray<T: From<u32>>() -> T {
    9999.into()
}

fn address(bus: u32, device: u32) -> PciAddress {
    let domain = 0;
    PciAddress {
        domain,
        bus,
        device,
    }
}

fn setters_called(sim: &NvmlSim) -> Vec<&'static str> {
    let setters = NvmlSim::functions().filter(|name| !is_query(name));
    Vec::from_iter(setters.filter(|name| sim.calls(name).unwrap() > 0))
}

#[test]
#[rustfmt::skip]
fn no_setter_passes_on_a_value_that_is_out_of_range() {
    use SmoothingParameter::{Floor, RampUpRate, TargetWindow};

    let (sim, device) = machine();
    sim.gpu(0).unwrap().split(&["3g.40gb"]).unwrap();
    let (nvml, instance) = (device.nvml(), device.gpu_instances().unwrap().remove(0));
    sim.invent_answers(1);
    let (unit, vgpu) = (nvml.unit_by_index(0).unwrap(), nvml.vgpu_instance_by_id(1));
    // Invented answers could offer any value.
    for getter in [
        "nvmlDeviceGetSupportedPerformanceStates", "nvmlDeviceGetFanControlPolicy_v2",
        "nvmlDeviceGetComputeMode", "nvmlDeviceGetDriverModel_v2", "nvmlDeviceGetGpuOperationMode",
        "nvmlDeviceGetPowerMizerMode_v1", "nvmlDeviceWorkloadPowerProfileGetCurrentProfiles",
        "nvmlUnitGetLedState", "nvmlDeviceGetVirtualizationMode",
        "nvmlDeviceGetVgpuSchedulerCapabilities",
    ] {
        sim.fail(getter, Status::NoPermission).unwrap();
    }
    let (gpu, system, instance) = (device.control(), nvml.control(), instance.control());
    let (fine, graphics) = (address(0xff, 0x1f), SchedulerEngine::Graphics);
    let policies = [SchedulerPolicy::EqualShare, SchedulerPolicy::Unknown, stray()];
    let [fair, unknown, newer] = policies.map(SchedulerSettings::new);
    let profiles = [PowerProfile::MaxQ, stray()];

    let cases = [
        (gpu.set_clock_offset(Clock::Sm, 99.into(), OFFSET), "P-state is 99"),
        (gpu.set_clock_offset(Clock::Sm, PerformanceState::Unknown, OFFSET), "P-state is Unknown"),
        (gpu.set_clock_offset(stray(), PerformanceState::P0, OFFSET), "clock is 9999"),
        (gpu.set_gpu_locked_clocks(BACKWARDS), "range of clocks starts at 900 MHz"),
        (gpu.set_mem_locked_clocks(BACKWARDS), "range of clocks starts at 900 MHz"),
        (gpu.set_gpu_clock_limits(stray(), ClockLimit::Tdp), "lower limit is 9999"),
        (gpu.set_gpu_clock_limits(ClockLimit::Tdp, stray()), "upper limit is 9999"),
        (gpu.clear_ecc_error_counts(stray()), "ECC counter is 9999"),
        (gpu.set_fan_speed(0, Percent(101)), "fan speed is 101%"),
        (gpu.set_fan_control_policy(0, stray()), "fan policy is 9999"),
        (gpu.set_memory_limits("/job", 6, Some(5)), "soft limit is 6"),
        (gpu.set_compute_mode(stray()), "compute mode is 9999"),
        (gpu.set_driver_model(stray()), "driver model is 9999"),
        (gpu.force_driver_model(stray()), "driver model is 9999"),
        (gpu.set_gpu_operation_mode(stray()), "operation mode is 9999"),
        (gpu.set_api_restricted(stray(), true), "restricted API is 9999"),
        (gpu.set_shared_data_polling(PolledGroups::from_bits_retain(0x1001)),
            "set of polled groups has the bits 0x1000"),
        (gpu.set_scoped_power_limit(256.into(), Milliwatts(1)), "power scope is 256"),
        (gpu.set_power_mizer_mode(stray()), "PowerMizer mode is 9999"),
        (gpu.request_power_profiles(&profiles), "power profile is 9999"),
        (gpu.withdraw_power_profiles(&profiles), "power profile is 9999"),
        (gpu.replace_power_profiles(&profiles), "power profile is 9999"),
        (gpu.update_power_smoothing_preset(0, stray(), 1.0), "smoothing parameter is 9999"),
        (gpu.update_power_smoothing_preset(0, Floor, 100.5), "smoothing value is 100.5"),
        (gpu.update_power_smoothing_preset(0, TargetWindow, 256.0), "smoothing value is 256"),
        (gpu.update_power_smoothing_preset(0, RampUpRate, -1.0), "smoothing value is -1"),
        (gpu.update_power_smoothing_preset(0, RampUpRate, f64::NAN), "smoothing value is NaN"),
        (gpu.set_temperature_threshold(stray(), Celsius(70)), "temperature threshold is 9999"),
        (gpu.set_virtualization_mode(stray()), "virtualisation mode is 9999"),
        (gpu.set_vgpu_capability(stray(), true), "vGPU capability is 9999"),
        (gpu.set_vgpu_scheduler(stray(), fair), "scheduler's engine is 9999"),
        (gpu.set_vgpu_scheduler(graphics, unknown), "scheduler's policy is Unknown"),
        (instance.set_vgpu_scheduler(stray(), fair), "scheduler's engine is 9999"),
        (instance.set_vgpu_scheduler(graphics, newer), "scheduler's policy is 9999"),
        (vgpu.control().set_encoder_capacity(Percent(101)), "encoder capacity is 101%"),
        (unit.control().set_led_color(stray()), "colour is 9999"),
        (system.set_drain(address(0x100, 0), true), "PCI bus is 256"),
        (system.discover_gpus(Some(address(0, 0x20))), "PCI device is 32"),
        (system.remove_gpu(address(0x100, 0), DetachGpuState::Keep, PcieLinkState::Keep),
            "PCI bus is 256"),
        (system.remove_gpu(fine, stray(), PcieLinkState::Keep), "state of the GPU is 9999"),
        (system.remove_gpu(fine, DetachGpuState::Keep, stray()), "state of the link is 9999"),
        (system.set_key_rotation_threshold(49), "key rotation threshold is 49"),
        (system.set_key_rotation_threshold(66), "key rotation threshold is 66"),
        (system.set_vgpu_versions(RangeInclusive::new(4, 3)), "range of versions starts at 4"),
    ];
    for (result, start) in cases {
        let error = result.expect_err(start);
        assert!(matches!(error, Error::OutOfRange { .. }), "{start}: {error:?}");
        assert!(error.to_string().starts_with(&format!("the {start}, ")), "{error}");
    }
    assert_eq!(setters_called(&sim), [""; 0]);
}

#[test]
fn a_refusal_says_what_would_do_and_is_an_invalid_argument() {
    let (_sim, device) = machine();
    let gpu = device.control();
    let mode = serde_json::from_str("7").unwrap();
    let errors = [
        gpu.set_compute_mode(mode),
        gpu.set_fan_speed(0, Percent(150)),
        gpu.set_gpu_locked_clocks(BACKWARDS),
    ]
    .map(Result::unwrap_err);
    assert_eq!(
        errors.each_ref().map(ToString::to_string),
        [
            "the compute mode is 7, and must be one of Default, ExclusiveThread, Prohibited, \
             ExclusiveProcess",
            "the fan speed is 150%, and must be from 0% to 100%",
            "the range of clocks starts at 900 MHz, which is above its end, 300 MHz",
        ]
    );
    for error in errors {
        assert_eq!(error.status(), Some(Status::InvalidArgument));
        assert!(!error.is_unsupported());
    }
}

#[test]
fn the_edges_of_a_range_are_passed_on() -> Result<()> {
    let (sim, device) = machine();
    sim.gpu(0).unwrap().add_fan(Percent(40));
    let gpu = device.control();
    gpu.set_fan_speed(0, Percent(100))?;
    gpu.set_gpu_locked_clocks(Megahertz(900)..=Megahertz(900))?;
    gpu.set_memory_limits("/job", 5, Some(5))?;
    gpu.update_power_smoothing_preset(0, SmoothingParameter::Floor, 100.0)?;
    gpu.set_shared_data_polling(PolledGroups::empty())?;
    gpu.set_shared_data_polling(PolledGroups::all())?;
    gpu.set_shared_data_polling(!PolledGroups::FAN)?;
    device.nvml().control().set_key_rotation_threshold(50)?;
    device.nvml().control().set_key_rotation_threshold(65)?;
    assert_eq!(sim.changes().len(), 9);
    Ok(())
}

#[test]
fn a_newer_drivers_own_value_can_be_put_back() -> Result<()> {
    let ((sim, gpu), (_other_sim, other)) = (machine(), machine());
    set(&sim, "nvmlDeviceGetComputeMode", json!(4242));
    let before = gpu.compute_mode()?;
    gpu.control().set_compute_mode(ComputeMode::Prohibited)?;
    assert_eq!(gpu.compute_mode()?, ComputeMode::Prohibited);
    gpu.control().set_compute_mode(before)?;
    assert_eq!(u32::from(gpu.compute_mode()?), 4242);

    sim.gpu(0).unwrap().add_fan(Percent(40));
    set(&sim, "nvmlDeviceGetFanControlPolicy_v2(0)", json!(4244));
    let policy = gpu.fan_control_policy(0)?;
    gpu.control().set_fan_speed(0, Percent(90))?;
    gpu.control().set_fan_control_policy(0, policy)?;
    assert_eq!(u32::from(gpu.fan_control_policy(0)?), 4244);

    // It vouches for no other number, enum or driver.
    let refusals = [
        gpu.control().set_compute_mode(4243.into()),
        gpu.control().set_virtualization_mode(4242.into()),
        other.control().set_compute_mode(before),
    ];
    for refusal in refusals {
        assert!(matches!(refusal, Err(Error::OutOfRange { .. })));
    }
    Ok(())
}

#[test]
fn a_value_that_a_newer_driver_offers_can_be_set() -> Result<()> {
    let (sim, gpu) = machine();
    let offered = json!({"perfProfilesMask": {"mask": [0, 2]}});
    set(
        &sim,
        "nvmlDeviceWorkloadPowerProfileGetCurrentProfiles",
        offered,
    );
    let profiles = gpu.current_power_profiles()?.supported;
    gpu.control().replace_power_profiles(&profiles)?;
    let sent = r#"gpu0: nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1(2, {"mask":[0,2]})"#;
    assert_eq!(sim.changes(), [sent]);
    Ok(())
}
