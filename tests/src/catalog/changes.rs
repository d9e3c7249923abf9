//! Every setter, with the object that it must reach and the arguments that it must send.

use nvml::enclosure::LedColor;
use nvml::mig::{GpuInstance, Placement};
use nvml::vgpu::SchedulerEngine::{Encoder0, Graphics};
use nvml::vgpu::{DeviceCapability, SchedulerPolicy, SchedulerSettings, VirtualizationMode};
use nvml::*;

use super::Context;

const ADDRESS: PciAddress = PciAddress {
    domain: 1,
    bus: 0,
    device: 6,
};
const PROFILES: &[PowerProfile] = &[PowerProfile::MaxQ, PowerProfile::Balanced];

fn scheduler() -> SchedulerSettings {
    let mut settings = SchedulerSettings::new(SchedulerPolicy::EqualShare);
    (settings.averaging_factor, settings.frequency) = (5, 1);
    settings
}

fn empty_instance(c: &Context) -> Result<GpuInstance> {
    c.gpu()?.control().create_gpu_instance(14, None)
}

fn at(start: u32, size: u32) -> Option<Placement> {
    Some(Placement { start, size })
}

super::rows! {
    Sends |c|
    nvmlDeviceSetHostname_v1: c.gpu()?.control().set_hostname("node")? => r#"gpu0 "node""#;
    nvmlDeviceSetComputeMode: c.gpu()?.control().set_compute_mode(ComputeMode::ExclusiveProcess)?
        => "gpu0 3";
    nvmlDeviceSetPersistenceMode: c.other()?.control().set_persistent(true)? => "gpu1 1";
    nvmlDeviceSetDriverModel: c.gpu()?.control().set_driver_model(DriverModel::Mcdm)?
        => "gpu0 2, 0";
    nvmlDeviceSetDriverModel: c.gpu()?.control().force_driver_model(DriverModel::Wddm)?
        => "gpu0 0, 1";
    nvmlDeviceSetGpuOperationMode:
        c.gpu()?.control().set_gpu_operation_mode(OperationMode::Compute)? => "gpu0 1";
    nvmlDeviceSetAPIRestriction:
        c.gpu()?.control().set_api_restricted(RestrictedApi::AutoBoostedClocks, false)?
        => "gpu0 1, 0";
    nvmlDeviceSetRusdSettings_v1:
        c.gpu()?.control().set_shared_data_polling(PolledGroups::POWER | PolledGroups::CLOCK)?
        => "gpu0 9";
    nvmlDeviceSetCpuAffinity: c.gpu()?.control().set_cpu_affinity()? => "gpu0";
    nvmlDeviceClearCpuAffinity: c.gpu()?.control().clear_cpu_affinity()? => "gpu0";
    nvmlDeviceSetAccountingMode: c.gpu()?.control().set_accounting(true)? => "gpu0 1";
    nvmlDeviceClearAccountingPids: c.gpu()?.control().clear_accounting_pids()? => "gpu0";
    nvmlGpmSetStreamingEnabled: c.gpu()?.control().set_gpm_streaming_enabled(true)? => "gpu0 1";
    nvmlDeviceClearFieldValues: c.gpu()?.control()
        .clear_field_values([FieldId::PCIE_REPLAY_COUNTER.scoped(2u32)])?.len() => "gpu0 [94,2]";
    nvmlUnitSetLedState: c.unit()?.control().set_led_color(LedColor::Amber)? => "unit0 1";

    nvmlDeviceSetDramEncryptionMode: c.gpu()?.control().set_dram_encryption(true)? => "gpu0 1";
    nvmlDeviceSetMemoryLimits_v1: c.gpu()?.control().set_memory_limits("/job", 5, None)?
        => r#"gpu0 "/job", 5, 18446744073709551615"#;
    nvmlDeviceSetEccMode: c.gpu()?.control().set_ecc(false)? => "gpu0 0";
    nvmlDeviceClearEccErrorCounts: c.gpu()?.control().clear_ecc_error_counts(EccCounter::Aggregate)?
        => "gpu0 1";

    nvmlDeviceSetPowerManagementLimit:
        c.gpu()?.control().set_power_management_limit(Milliwatts(300_000))? => "gpu0 300000";
    nvmlDeviceSetPowerManagementLimit_v2:
        c.gpu()?.control().set_scoped_power_limit(PowerScope::Module, Milliwatts(9))?
        => "gpu0 1, 9";
    nvmlDeviceSetPowerMizerMode_v1: c.gpu()?.control().set_power_mizer_mode(PowerMizerMode::Auto)?
        => "gpu0 2";
    nvmlDeviceSetAdaptiveTgpMode_v1: c.gpu()?.control().set_adaptive_tgp_mode(true)? => "gpu0 1";
    nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1:
        c.gpu()?.control().request_power_profiles(PROFILES)? => r#"gpu0 1, {"mask":[34]}"#;
    nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1:
        c.gpu()?.control().withdraw_power_profiles(PROFILES)? => r#"gpu0 0, {"mask":[34]}"#;
    nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1:
        c.gpu()?.control().replace_power_profiles(PROFILES)? => r#"gpu0 2, {"mask":[34]}"#;
    nvmlDeviceWorkloadPowerProfileSetRequestedProfiles
        without nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1:
        c.gpu()?.control().request_power_profiles(PROFILES)? => r#"gpu0 {"mask":[34]}"#;
    nvmlDeviceWorkloadPowerProfileClearRequestedProfiles
        without nvmlDeviceWorkloadPowerProfileUpdateProfiles_v1:
        c.gpu()?.control().withdraw_power_profiles(PROFILES)? => r#"gpu0 {"mask":[34]}"#;
    nvmlDevicePowerSmoothingSetState: c.gpu()?.control().set_power_smoothing(true)? => "gpu0 1";
    nvmlDevicePowerSmoothingActivatePresetProfile:
        c.gpu()?.control().activate_power_smoothing_preset(3)? => "gpu0 3, 0, 0.0";
    nvmlDevicePowerSmoothingUpdatePresetProfileParam:
        c.gpu()?.control().update_power_smoothing_preset(3, SmoothingParameter::RampDownRate, 1.5)?
        => "gpu0 3, 2, 1.5";

    nvmlDeviceSetTemperatureThreshold: c.gpu()?.control()
        .set_temperature_threshold(TemperatureThreshold::AcousticCurrent, Celsius(70))?
        => "gpu0 5, 70";
    nvmlDeviceSetFanSpeed_v2: c.gpu()?.control().set_fan_speed(1, Percent(60))? => "gpu0 1, 60";
    nvmlDeviceSetDefaultFanSpeed_v2: c.gpu()?.control().set_default_fan_speed(2)? => "gpu0 2";
    nvmlDeviceSetFanControlPolicy:
        c.gpu()?.control().set_fan_control_policy(2, FanControlPolicy::Manual)? => "gpu0 2, 1";

    nvmlDeviceSetGpuLockedClocks:
        c.gpu()?.control().set_gpu_locked_clocks(Megahertz(3)..=Megahertz(4))? => "gpu0 3, 4";
    nvmlDeviceSetGpuLockedClocks:
        c.gpu()?.control().set_gpu_clock_limits(ClockLimit::Tdp, ClockLimit::Unlimited)?
        => "gpu0 4294967041, 4294967042";
    nvmlDeviceResetGpuLockedClocks: c.gpu()?.control().reset_gpu_locked_clocks()? => "gpu0";
    nvmlDeviceSetMemoryLockedClocks:
        c.gpu()?.control().set_mem_locked_clocks(Megahertz(5)..=Megahertz(6))? => "gpu0 5, 6";
    nvmlDeviceResetMemoryLockedClocks: c.gpu()?.control().reset_mem_locked_clocks()? => "gpu0";
    nvmlDeviceSetApplicationsClocks:
        c.gpu()?.control().set_applications_clocks(Megahertz(7), Megahertz(8))? => "gpu0 7, 8";
    nvmlDeviceResetApplicationsClocks: c.gpu()?.control().reset_applications_clocks()? => "gpu0";
    nvmlDeviceSetAutoBoostedClocksEnabled: c.gpu()?.control().set_auto_boosted_clocks(true)?
        => "gpu0 1";
    nvmlDeviceSetDefaultAutoBoostedClocksEnabled:
        c.gpu()?.control().set_auto_boosted_clocks_default(true)? => "gpu0 1, 0";
    nvmlDeviceSetClockOffsets: c.gpu()?.control()
        .set_clock_offset(Clock::Memory, PerformanceState::P8, MegahertzOffset(-50))?
        => "gpu0 2, 8, -50";
    nvmlDeviceSetGpcClkVfOffset: c.gpu()?.control().set_gpc_clock_vf_offset(MegahertzOffset(-1))?
        => "gpu0 -1";
    nvmlDeviceSetMemClkVfOffset: c.gpu()?.control().set_mem_clock_vf_offset(MegahertzOffset(2))?
        => "gpu0 2";

    nvmlDeviceModifyDrainState: c.nvml.control().set_drain(ADDRESS, true)? => "system 1, 0, 6, 1";
    nvmlDeviceRemoveGpu_v2:
        c.nvml.control().remove_gpu(ADDRESS, DetachGpuState::Remove, PcieLinkState::Keep)?
        => "system 1, 0, 6, 1, 0";
    nvmlDeviceDiscoverGpus: c.nvml.control().discover_gpus(None)? => "system 0, 0, 0";

    nvmlDeviceResetNvLinkErrorCounters: c.gpu()?.nvlink(3).control().reset_error_counters()?
        => "gpu0 3";
    nvmlDeviceSetNvlinkBwMode: c.gpu()?.control().set_nvlink_bandwidth_mode(Some(4))?
        => "gpu0 0, 4";
    nvmlDeviceSetNvlinkBwModeAsync_v1: c.gpu()?.control().request_nvlink_bandwidth_mode(None)?
        => "gpu0 1, 0";
    nvmlSystemSetNvlinkBwMode: c.nvml.control().set_nvlink_bandwidth_mode(2)? => "system 2";
    nvmlDeviceSetNvLinkDeviceLowPowerThreshold:
        c.gpu()?.control().set_nvlink_low_power_threshold(None)? => "gpu0 4294967295";
    nvmlDeviceLockNvlinkRemapTable_v1: c.gpu()?.control().lock_nvlink_remap_table()? => "gpu0";
    nvmlDeviceSetNvlinkNvleReady_v1: c.gpu()?.control().set_nvlink_encryption_ready(true)?
        => "gpu0 1";
    nvmlDeviceSetupNvlinkNvleEncryptionKey_v1: c.gpu()?.control()
        .set_nvlink_encryption_key(b"0123456789abcdef0123456789abcdef", (1, b"a"), (2, b"bc"))?
        => "gpu0 \"0123456789abcdef0123456789abcdef\", 1, 2, {\"data\":\"a\",\"size\":1}, \
            {\"data\":\"bc\",\"size\":2}";
    nvmlDeviceReadWritePRM_v1: c.gpu()?.control().access_prm_register(&[1, 2, 3])?
        => "gpu0 3, [1,2,3]";

    nvmlSystemSetConfComputeGpusReadyState: c.nvml.control().set_confidential_gpus_ready(true)?
        => "system 1";
    nvmlSystemSetConfComputeKeyRotationThresholdInfo:
        c.nvml.control().set_key_rotation_threshold(55)?
        => "system 55";
    nvmlDeviceSetConfComputeUnprotectedMemSize:
        c.gpu()?.control().set_unprotected_memory_size(1 << 20)? => "gpu0 1024";

    nvmlDeviceSetMigMode: c.other()?.control().set_mig_mode(true)?? => "gpu1 1";
    nvmlDeviceCreateGpuInstance: empty_instance(c)?.id() => "gpu0 14";
    nvmlDeviceCreateGpuInstanceWithPlacement:
        c.gpu()?.control().create_gpu_instance(19, at(6, 1))?.id() => "gpu0 19, 6, 1";
    nvmlGpuInstanceDestroy: empty_instance(c)?.control().destroy()? => "gpu0/gi2";
    nvmlGpuInstanceCreateComputeInstance:
        empty_instance(c)?.control().create_compute_instance(1, None)?.id() => "gpu0/gi2 1";
    nvmlGpuInstanceCreateComputeInstanceWithPlacement:
        empty_instance(c)?.control().create_compute_instance(0, at(1, 1))?.id()
        => "gpu0/gi2 0, 1, 1";
    nvmlComputeInstanceDestroy: c.ci()?.control().destroy()? => "gpu0/gi1/ci0";

    nvmlDeviceSetVirtualizationMode:
        c.gpu()?.control().set_virtualization_mode(VirtualizationMode::HostVgpu)? => "gpu0 3";
    nvmlDeviceSetVgpuCapabilities:
        c.gpu()?.control().set_vgpu_capability(DeviceCapability::MiniQuarterGpu, true)?
        => "gpu0 6, 1";
    nvmlDeviceSetVgpuHeterogeneousMode: c.gpu()?.control().set_vgpu_heterogeneous(true)?
        => "gpu0 1";
    nvmlGpuInstanceSetVgpuHeterogeneousMode: c.gi()?.control().set_vgpu_heterogeneous(true)?
        => "gpu0/gi1 1";
    nvmlDeviceVgpuForceGspUnload: c.gpu()?.control().force_gsp_unload()? => "gpu0";
    nvmlSetVgpuVersion: c.nvml.control().set_vgpu_versions(3..=4)? => "system 3, 4";
    nvmlVgpuInstanceSetEncoderCapacity: c.vgpu().control().set_encoder_capacity(Percent(40))?
        => "system 9, 40";
    nvmlVgpuInstanceClearAccountingPids: c.vgpu().control().clear_accounting_pids()? => "system 9";
    nvmlDeviceSetVgpuSchedulerState_v2:
        c.gpu()?.control().set_vgpu_scheduler(Graphics, scheduler())?
        => "gpu0 1, 2, 5, 1";
    nvmlDeviceSetVgpuSchedulerState without nvmlDeviceSetVgpuSchedulerState_v2:
        c.gpu()?.control().set_vgpu_scheduler(Graphics, scheduler())? => "gpu0 2, 2, 4294967301";
    nvmlGpuInstanceSetVgpuSchedulerState_v2:
        c.gi()?.control().set_vgpu_scheduler(Encoder0, scheduler())? => "gpu0/gi1 3, 2, 5, 1";
    nvmlGpuInstanceSetVgpuSchedulerState without nvmlGpuInstanceSetVgpuSchedulerState_v2:
        c.gi()?.control().set_vgpu_scheduler(Encoder0, scheduler())?
        => "gpu0/gi1 3, 2, 2, 4294967301";
}
