//! The everyday queries of one GPU.

use nvml::*;

use super::{each, pid, uuids};

super::rows! {
    Python |c|
    nvmlDeviceGetIndex: c.other()?.index()? => "other";
    nvmlDeviceGetName: c.gpu()?.name()? => "d";
    nvmlDeviceGetBrand: c.gpu()?.brand()? => "d";
    nvmlDeviceGetArchitecture: c.gpu()?.architecture()? => "d";
    nvmlDeviceGetCudaComputeCapability: c.gpu()?.cuda_compute_capability()? => "d";
    nvmlDeviceGetNumGpuCores: c.gpu()?.num_cores()? => "d";
    nvmlDeviceGetCapabilities: c.gpu()?.capabilities()?
        => "= fill(f, c_nvmlDeviceCapabilities_v1_t, d)";
    nvmlDeviceGetUUID: c.gpu()?.uuid()? => "d";
    nvmlDeviceGetPdi: c.gpu()?.per_device_identifier()? => "d";
    nvmlDeviceGetSerial: c.gpu()?.serial()? => "d";
    nvmlDeviceGetBoardPartNumber: c.gpu()?.board_part_number()? => "d";
    nvmlDeviceGetBoardId: c.gpu()?.board_id()? => "d";
    nvmlDeviceGetMultiGpuBoard: c.gpu()?.is_multi_gpu_board()? => "d";
    nvmlDeviceGetModuleId: c.gpu()?.module_id()? => "d";
    nvmlDeviceGetPlatformInfo: c.gpu()?.platform_info()?
        => "= fill(f, c_nvmlPlatformInfo_v2_t, d) | [*bytes(x)[4:41]]";
    nvmlDeviceGetHostname_v1: c.gpu()?.hostname()? => "d";
    nvmlDeviceGetMinorNumber: c.gpu()?.minor_number()? => "d";
    nvmlDeviceGetIrqNum: c.gpu()?.irq_num()? => "d";

    nvmlDeviceGetVbiosVersion: c.gpu()?.vbios_version()? => "d";
    nvmlDeviceGetGspFirmwareVersion: c.gpu()?.gsp_firmware_version()? => "d";
    nvmlDeviceGetGspFirmwareMode: c.gpu()?.gsp_firmware_mode()? => "d";
    nvmlDeviceGetInforomImageVersion: c.gpu()?.info_rom_image_version()? => "d";
    nvmlDeviceGetInforomVersion: c.gpu()?.info_rom_version(InfoRomObject::Ecc)? => "d, 1";
    nvmlDeviceGetInforomConfigurationChecksum: c.gpu()?.config_checksum()? => "d";
    nvmlDeviceValidateInforom: c.gpu()?.validate_info_rom()? => "d";
    nvmlDeviceGetLastBBXFlushTime: c.gpu()?.last_black_box_flush()?
        => "d | next(x[0] * u for u in (s, ms, us, 1) if x[0] * u < 10**11 * s) // us * us, \
            x[1] * us";
    nvmlDeviceGetBBXTimeData_v1: c.gpu()?.lifetime_run_time()? => "d | timeRun * s";
    nvmlDeviceGetGpuUptime_v1: c.gpu()?.uptime()? => "d | uptime * s";

    nvmlDeviceGetComputeMode: c.gpu()?.compute_mode()? => "d";
    nvmlDeviceGetDisplayMode: c.gpu()?.is_display_connected()? => "d";
    nvmlDeviceGetDisplayActive: c.gpu()?.is_display_active()? => "d";
    nvmlDeviceGetPersistenceMode: c.gpu()?.is_in_persistent_mode()? => "d";
    nvmlDeviceGetDriverModel_v2: c.gpu()?.driver_model()? => "d";
    nvmlDeviceGetDriverModel without nvmlDeviceGetDriverModel_v2: c.gpu()?.driver_model()?
        => "= globals().get('nvmlDeviceGetDriverModel_v1', f)(d)";
    nvmlDeviceGetGpuOperationMode: c.gpu()?.gpu_operation_mode()? => "d";
    nvmlDeviceGetAPIRestriction: c.gpu()?.is_api_restricted(RestrictedApi::AutoBoostedClocks)?
        => "d, 1";

    nvmlDeviceGetMemoryInfo_v2: c.gpu()?.memory_info()?
        => "d, nvmlMemory_v2 | total, free, used, reserved";
    nvmlDeviceGetMemoryInfo without nvmlDeviceGetMemoryInfo_v2: c.gpu()?.memory_info()?
        => "d | total, free, used, None";
    nvmlDeviceGetBAR1MemoryInfo: c.gpu()?.bar1_memory_info()? => "d";
    nvmlDeviceGetMemoryBusWidth: c.gpu()?.memory_bus_width()? => "d";
    nvmlDeviceGetAddressingMode: c.gpu()?.addressing_mode()? => "d";
    nvmlDeviceGetDramEncryptionMode: c.gpu()?.is_dram_encrypted()? => "d";
    nvmlDeviceGetMemoryLimits_v1: c.gpu()?.memory_limits("/sys/fs/cgroup")?
        => "= fill(f, c_nvmlGetMemoryLimits_v1_t, d, nameSpace=b'/sys/fs/cgroup') \
            | softLimit, optional(hardLimit, 64), currentUsed";

    nvmlDeviceGetEccMode: c.gpu()?.is_ecc_enabled()? => "d";
    nvmlDeviceGetDefaultEccMode: c.gpu()?.is_ecc_enabled_by_default()? => "d";
    nvmlDeviceGetTotalEccErrors:
        c.gpu()?.total_ecc_errors(MemoryError::Corrected, EccCounter::Aggregate)? => "d, 0, 1";
    nvmlDeviceGetMemoryErrorCounter: c.gpu()?.memory_error_counter(
        MemoryError::Uncorrected, EccCounter::Volatile, MemoryLocation::Sram,
    )? => "d, 1, 0, 7";
    nvmlDeviceGetSramEccErrorStatus: c.gpu()?.sram_ecc_errors()?
        => "= fill(f, c_nvmlEccSramErrorStatus_v1_t, d)";
    nvmlDeviceGetSramUniqueUncorrectedEccErrorCounts: c.gpu()?.sram_error_sites()?
        => "= fill(f, c_nvmlEccSramUniqueUncorrectedErrorCounts_v1_t, d, entryCount=64, \
            entries=(c_nvmlEccSramUniqueUncorrectedErrorEntry_v1_t * 64)()) | entries[:entryCount]";
    nvmlDeviceGetRetiredPages_v2: c.gpu()?.retired_pages(RetirementCause::DoubleBitEccError)?
        => "d, 1";
    nvmlDeviceGetRetiredPagesPendingStatus: c.gpu()?.are_pages_pending_retired()? => "d";
    nvmlDeviceGetRemappedRows_v2: c.gpu()?.remapped_rows()?
        => "= fill(f, c_nvmlRemappedRowsInfo_v2_t, d) | corrActiveRemaps, uncActiveRemaps, \
            corrInactiveRemaps, uncInactiveRemaps, bPending, bfailureOccurred";
    nvmlDeviceGetRemappedRows without nvmlDeviceGetRemappedRows_v2: c.gpu()?.remapped_rows()?
        => "d | x[:2], None, None, x[2:]";
    nvmlDeviceGetRowRemapperHistogram: c.gpu()?.row_remapper_histogram()? => "d";
    nvmlDeviceGetBankRemapperStatus_v1: c.gpu()?.remapped_banks()?
        => "= fill(f, c_nvmlEccBankRemapperStatus_v1_t, d)";
    nvmlDeviceGetRepairStatus: c.gpu()?.repair_status()? => "d";
    // The binding's struct has a version that the header's lacks, so it always reads zero.
    nvmlDeviceGetUnrepairableMemoryFlag_v1: c.gpu()?.has_unrepairable_memory()? => "-";

    nvmlDeviceGetUtilizationRates: c.other()?.utilization_rates()? => "other";
    nvmlDeviceGetEncoderUtilization: c.gpu()?.encoder_utilization()? => "d | x[0], x[1] * us";
    nvmlDeviceGetDecoderUtilization: c.gpu()?.decoder_utilization()? => "d | x[0], x[1] * us";
    nvmlDeviceGetJpgUtilization: c.gpu()?.jpeg_utilization()? => "d | x[0], x[1] * us";
    nvmlDeviceGetOfaUtilization: c.gpu()?.optical_flow_utilization()? => "d | x[0], x[1] * us";
    nvmlDeviceGetDynamicPstatesInfo: c.gpu()?.domain_utilization()?
        => "d | [(n, u.percentage, u.incThreshold, u.decThreshold) \
            for n, u in enumerate(utilization) if any(bytes(u)[:4])]";
    nvmlDeviceGetProcessesUtilizationInfo:
        each(c.gpu()?.process_utilization_stats(None)?, |p| (p.pid, p.engines))
        => "d, 0 |* pid, smUtil, memUtil, encUtil, decUtil, jpgUtil, ofaUtil";
    nvmlDeviceGetProcessUtilization without nvmlDeviceGetProcessesUtilizationInfo:
        each(c.gpu()?.process_utilization_stats(None)?, |p| (p.pid, p.engines))
        => "d, 0 |* pid, smUtil, memUtil, encUtil, decUtil, None, None";
    nvmlDeviceGetSamples: each(c.gpu()?.samples(Sampling::GpuUtilization, None)?, |s| s.value)
        => "d, 1, 0 | [each.sampleValue.uiVal for each in x[1]]";
    nvmlDeviceGetFieldValues: each(
        c.gpu()?.field_values_for([FieldId::POWER_MIN_LIMIT, FieldId::POWER_MAX_LIMIT])?,
        |field| field.unwrap().value,
    ) => "d, [187, 188] |* value.uiVal";

    nvmlDeviceGetPowerUsage: c.gpu()?.power_usage()? => "d";
    nvmlDeviceGetTotalEnergyConsumption: c.gpu()?.total_energy_consumption()? => "~d";
    nvmlDeviceGetPowerManagementMode: c.gpu()?.is_power_management_enabled()? => "d";
    nvmlDeviceGetPowerManagementLimit: c.gpu()?.power_management_limit()? => "d";
    nvmlDeviceGetPowerManagementDefaultLimit: c.gpu()?.power_management_limit_default()? => "d";
    nvmlDeviceGetPowerManagementLimitConstraints: c.gpu()?.power_management_limit_constraints()?
        => "d";
    nvmlDeviceGetEnforcedPowerLimit: c.gpu()?.enforced_power_limit()? => "d";
    nvmlDeviceGetPowerSource: c.gpu()?.power_source()? => "d";
    nvmlDeviceGetPowerMizerMode_v1: c.gpu()?.power_mizer_mode()?
        => "= fill(f, c_nvmlDevicePowerMizerModes_v1_t, d) \
            | currentMode, bits([supportedPowerMizerModes], 32)";
    nvmlDeviceGetAdaptiveTgpModeInfo_v1: c.gpu()?.adaptive_tgp_mode()?
        => "= fill(f, c_nvmlAdaptiveTgpModeInfo_v1_t, d) | inBandEnableRequest, \
            featureAllowedByAdmin, adminOverrideEnabled, \
            adjustedLimitMw if enablementStatus else None";
    nvmlDeviceWorkloadPowerProfileGetProfilesInfo: c.gpu()?.power_profiles()?
        => "= fill(f, c_nvmlWorkloadPowerProfileProfilesInfo_v1_t, d) \
            | [(p.profileId, p.priority, bits(p.conflictingmask.mask, 32)) \
            for p in [perfProfile[n] for n in bits(perfProfilesMask.mask, 32)]]";
    nvmlDeviceWorkloadPowerProfileGetCurrentProfiles: c.gpu()?.current_power_profiles()?
        => "= fill(f, c_nvmlWorkloadPowerProfileCurrentProfiles_v1_t, d) | [bits(m.mask, 32) \
            for m in (perfProfilesMask, requestedProfilesMask, enforcedProfilesMask)]";
    nvmlDevicePerfMetricsGetSamples_v1: each(c.gpu()?.power_model_samples()?, |each| each.len())
        => "= fill(f, c_nvmlPerfMetricsSamples_v1_t, d) \
            | [min(each.numControllerData, 4) for each in samples[:numSamples]]";

    nvmlDeviceGetTemperatureV: c.gpu()?.temperature(TemperatureSensor::Gpu)? => "d, 0";
    nvmlDeviceGetTemperature without nvmlDeviceGetTemperatureV:
        c.gpu()?.temperature(TemperatureSensor::Gpu)? => "d, 0";
    nvmlDeviceGetTemperatureThreshold:
        c.gpu()?.temperature_threshold(TemperatureThreshold::Slowdown)? => "d, 1";
    nvmlDeviceGetMarginTemperature: c.gpu()?.temperature_margin()? => "d";
    nvmlDeviceGetThermalSettings: c.gpu()?.thermal_sensors()?
        => "= fill(f, c_nvmlGpuThermalSettings_t, d, 15) | [(e.controller % 2**32, \
            e.target % 2**32, e.currentTemp, e.defaultMinTemp, e.defaultMaxTemp) \
            for e in sensor[:count]]";
    nvmlDeviceGetNumFans: c.gpu()?.num_fans()? => "d";
    nvmlDeviceGetFanSpeed_v2: c.gpu()?.fan_speed(1)? => "d, 1";
    nvmlDeviceGetFanSpeed without nvmlDeviceGetFanSpeed_v2: c.gpu()?.fan_speed(0)? => "d";
    nvmlDeviceGetFanSpeedRPM: c.gpu()?.fan_speed_rpm(0)? => "d";
    nvmlDeviceGetTargetFanSpeed: c.gpu()?.target_fan_speed(1)? => "d, 1";
    nvmlDeviceGetMinMaxFanSpeed: c.gpu()?.min_max_fan_speed()? => "d";
    nvmlDeviceGetFanControlPolicy_v2: c.gpu()?.fan_control_policy(1)? => "d, 1";
    nvmlDeviceGetCoolerInfo: c.gpu()?.cooler_info(0)? => "d";

    nvmlDeviceGetClockInfo: c.gpu()?.clock_info(Clock::Memory)? => "d, 2";
    nvmlDeviceGetMaxClockInfo: c.gpu()?.max_clock_info(Clock::Video)? => "d, 3";
    nvmlDeviceGetClock: c.gpu()?.clock(Clock::Memory, ClockId::Current)? => "d, 2, 0";
    nvmlDeviceGetApplicationsClock: c.gpu()?.applications_clock(Clock::Sm)? => "d, 1";
    nvmlDeviceGetClock without nvmlDeviceGetApplicationsClock:
        c.gpu()?.applications_clock(Clock::Memory)? => "d, 2, 1";
    nvmlDeviceGetDefaultApplicationsClock: c.gpu()?.default_applications_clock(Clock::Sm)?
        => "d, 1";
    nvmlDeviceGetClock without nvmlDeviceGetDefaultApplicationsClock:
        c.gpu()?.default_applications_clock(Clock::Graphics)? => "d, 0, 2";
    nvmlDeviceGetMaxCustomerBoostClock: c.gpu()?.max_customer_boost_clock(Clock::Sm)? => "d, 1";
    nvmlDeviceGetSupportedMemoryClocks: c.gpu()?.supported_memory_clocks()? => "d";
    nvmlDeviceGetSupportedGraphicsClocks:
        c.gpu()?.supported_graphics_clocks(c.gpu()?.max_clock_info(Clock::Memory)?)?
        => "d, nvmlDeviceGetMaxClockInfo(d, 2)";
    nvmlDeviceGetCurrentClockFreqs: c.gpu()?.current_clock_freqs()? => "d | settings(x)";
    nvmlDeviceGetPerformanceModes: c.gpu()?.performance_modes()?
        => "d | [settings(level) for level in x.split(';')]";
    nvmlDeviceGetAutoBoostedClocksEnabled: c.gpu()?.auto_boosted_clocks_enabled()? => "d";
    nvmlDeviceGetAdaptiveClockInfoStatus: c.gpu()?.is_adaptive_clocking_enabled()? => "d";
    nvmlDeviceGetClkMonStatus: c.gpu()?.clock_monitor_status()?
        => "d | bGlobalStatus, clkMonList[:clkMonListSize]";
    nvmlDeviceGetCurrentClocksEventReasons: c.gpu()?.current_throttle_reasons()? => "d";
    nvmlDeviceGetCurrentClocksThrottleReasons without nvmlDeviceGetCurrentClocksEventReasons:
        c.gpu()?.current_throttle_reasons()? => "d";
    nvmlDeviceGetSupportedClocksEventReasons: c.gpu()?.supported_throttle_reasons()? => "d";
    nvmlDeviceGetSupportedClocksThrottleReasons without nvmlDeviceGetSupportedClocksEventReasons:
        c.gpu()?.supported_throttle_reasons()? => "d";
    nvmlDeviceGetPerformanceState: c.gpu()?.performance_state()? => "d";
    nvmlDeviceGetSupportedPerformanceStates: c.gpu()?.supported_performance_states()? => "d";
    nvmlDeviceGetMinMaxClockOfPState:
        c.gpu()?.min_max_clock_of_pstate(Clock::Sm, PerformanceState::P0)? => "d, 1, 0";
    nvmlDeviceGetClockOffsets: c.gpu()?.clock_offset(Clock::Memory, PerformanceState::P0)?
        => "= fill(f, c_nvmlClockOffset_t, d, version=nvmlClockOffset_v1, type=2, pstate=0) \
            | clockOffsetMHz, minClockOffsetMHz, maxClockOffsetMHz";
    nvmlDeviceGetGpcClkVfOffset: c.gpu()?.gpc_clock_vf_offset()? => "d";
    nvmlDeviceGetGpcClkMinMaxVfOffset: c.gpu()?.gpc_clock_vf_offset_range()? => "d";
    nvmlDeviceGetMemClkVfOffset: c.gpu()?.mem_clock_vf_offset()? => "d";
    nvmlDeviceGetMemClkMinMaxVfOffset: c.gpu()?.mem_clock_vf_offset_range()? => "d";

    nvmlDeviceGetPciInfoExt: c.gpu()?.pci_info()?
        => "= fill(f, nvmlPciInfoExt_v1_t, d, version=nvmlPciInfoExt_v1) \
            | busId, domain, bus, device, pciDeviceId, pciSubSystemId, baseClass, subClass";
    nvmlDeviceGetPciInfo_v3 without nvmlDeviceGetPciInfoExt: c.gpu()?.pci_info()?
        => "d | busId, domain, bus, device, pciDeviceId, pciSubSystemId, None, None";
    nvmlDeviceGetBusType: c.gpu()?.bus_type()? => "d";
    nvmlDeviceGetPcieThroughput: c.gpu()?.pcie_throughput(PcieUtilCounter::Receive)? => "~d, 1";
    nvmlDeviceGetPcieReplayCounter: c.gpu()?.pcie_replay_counter()? => "d";
    nvmlDeviceGetCurrPcieLinkGeneration: c.gpu()?.current_pcie_link_gen()? => "d";
    nvmlDeviceGetCurrPcieLinkWidth: c.gpu()?.current_pcie_link_width()? => "d";
    nvmlDeviceGetPcieSpeed: c.gpu()?.pcie_link_speed()? => "d";
    nvmlDeviceGetMaxPcieLinkGeneration: c.gpu()?.max_pcie_link_gen()? => "d";
    nvmlDeviceGetGpuMaxPcieLinkGeneration: c.gpu()?.gpu_max_pcie_link_gen()? => "d";
    nvmlDeviceGetMaxPcieLinkWidth: c.gpu()?.max_pcie_link_width()? => "d";
    nvmlDeviceGetPcieLinkMaxSpeed: c.gpu()?.max_pcie_link_speed()? => "d";
    nvmlDeviceGetBridgeChipInfo: c.gpu()?.bridge_chip_info()?
        => "d | [(e.type, e.fwVersion or None) for e in bridgeChipInfo[:bridgeCount % 256]]";

    nvmlDeviceGetNumaNodeId: c.gpu()?.numa_node_id()? => "d";
    nvmlDeviceGetCpuAffinity: c.gpu()?.cpu_affinity()? => "d, 16 | bits(x, 64)";
    nvmlDeviceGetCpuAffinityWithinScope: c.gpu()?.cpu_affinity_within_scope(AffinityScope::Socket)?
        => "d, 16, 1 | bits(x, 64)";
    nvmlDeviceGetMemoryAffinity: c.gpu()?.memory_affinity(AffinityScope::Node)?
        => "d, 16, 0 | bits(x, 64)";
    nvmlDeviceGetTopologyCommonAncestor: c.gpu()?.topology_common_ancestor(&c.other()?)?
        => "d, other";
    // The binding asks again for a list of none, which the driver refuses.
    nvmlDeviceGetTopologyNearestGpus: uuids(c.gpu()?.topology_nearest_gpus(TopologyLevel::System)?)?
        => "= [*map(uuid, f(d, 50))] if nvmlDeviceGetCount() > 1 else NotImplemented";
    nvmlDeviceGetP2PStatus: c.gpu()?.p2p_status(&c.other()?, P2pCapability::Atomics)?
        => "d, other, 3";
    nvmlDeviceOnSameBoard: c.gpu()?.is_on_same_board_as(&c.other()?)? => "d, other";
    nvmlDeviceGetC2cModeInfoV: c.gpu()?.is_c2c_enabled()? => "d";

    nvmlDeviceGetComputeRunningProcesses_v2: c.gpu()?.running_compute_processes()?
        => "d |* pid, usedGpuMemory, optional(gpuInstanceId), optional(computeInstanceId), None";
    nvmlDeviceGetComputeRunningProcesses_v3 without nvmlDeviceGetComputeRunningProcesses_v2:
        c.gpu()?.running_compute_processes()?
        => "d |* pid, usedGpuMemory, optional(gpuInstanceId), optional(computeInstanceId), None";
    nvmlDeviceGetComputeRunningProcesses
        without nvmlDeviceGetComputeRunningProcesses_v2 nvmlDeviceGetComputeRunningProcesses_v3:
        c.gpu()?.running_compute_processes()? => "d |* pid, usedGpuMemory, None, None, None";
    nvmlDeviceGetGraphicsRunningProcesses_v2: c.gpu()?.running_graphics_processes()?
        => "d |* pid, usedGpuMemory, optional(gpuInstanceId), optional(computeInstanceId), None";
    nvmlDeviceGetGraphicsRunningProcesses_v3 without nvmlDeviceGetGraphicsRunningProcesses_v2:
        c.gpu()?.running_graphics_processes()?
        => "d |* pid, usedGpuMemory, optional(gpuInstanceId), optional(computeInstanceId), None";
    nvmlDeviceGetGraphicsRunningProcesses
        without nvmlDeviceGetGraphicsRunningProcesses_v2 nvmlDeviceGetGraphicsRunningProcesses_v3:
        c.gpu()?.running_graphics_processes()? => "d |* pid, usedGpuMemory, None, None, None";
    nvmlDeviceGetMPSComputeRunningProcesses_v2: c.gpu()?.running_mps_processes()?
        => "d |* pid, usedGpuMemory, optional(gpuInstanceId), optional(computeInstanceId), None";
    nvmlDeviceGetMPSComputeRunningProcesses_v3 without nvmlDeviceGetMPSComputeRunningProcesses_v2:
        c.gpu()?.running_mps_processes()?
        => "d |* pid, usedGpuMemory, optional(gpuInstanceId), optional(computeInstanceId), None";
    nvmlDeviceGetMPSComputeRunningProcesses without
        nvmlDeviceGetMPSComputeRunningProcesses_v2 nvmlDeviceGetMPSComputeRunningProcesses_v3:
        c.gpu()?.running_mps_processes()? => "d |* pid, usedGpuMemory, None, None, None";
    nvmlDeviceGetRunningProcessDetailList: c.gpu()?.running_process_details(ProcessMode::Compute)?
        => "d, nvmlProcessDetailList_v1, 0 |* pid, usedGpuMemory, optional(gpuInstanceId), \
            optional(computeInstanceId), usedGpuCcProtectedMemory";

    nvmlDeviceGetAccountingMode: c.gpu()?.is_accounting_enabled()? => "d";
    nvmlDeviceGetAccountingBufferSize: c.gpu()?.accounting_buffer_size()? => "d";
    nvmlDeviceGetAccountingPids: c.gpu()?.accounting_pids()? => "d";
    nvmlDeviceGetAccountingStats_v2: c.gpu()?.accounting_stats_for(pid())?
        => "d, pid | gpuUtilization, memoryUtilization, maxMemoryUsage, startTime * us, \
            None if isRunning else time * ms, sampleCount, sumGpuUtil, sumFbUtil";
    nvmlDeviceGetAccountingStats without nvmlDeviceGetAccountingStats_v2:
        c.gpu()?.accounting_stats_for(pid())?
        => "d, pid | gpuUtilization, memoryUtilization, maxMemoryUsage, startTime * us, \
            None if isRunning else time * ms, None";

    nvmlDeviceGetEncoderCapacity: c.gpu()?.encoder_capacity(EncoderType::Hevc)? => "d, 1";
    nvmlDeviceGetEncoderStats: c.gpu()?.encoder_stats()? => "d | x[:2], x[2] * us";
    nvmlDeviceGetEncoderSessions: c.gpu()?.encoder_sessions()?
        => "d |* sessionId, pid, vgpuInstance or None, codecType, hResolution, vResolution, \
            averageFps, encodeLatency * us";
    nvmlDeviceGetFBCStats: c.gpu()?.fbc_stats()?
        => "d | sessionsCount, averageFPS, averageLatency * us";
    nvmlDeviceGetFBCSessions: c.gpu()?.fbc_sessions()?
        => "d |* sessionId, pid, vgpuInstance or None, displayOrdinal, sessionType, sessionFlags, \
            hMaxResolution, vMaxResolution, hResolution, vResolution, averageFPS, \
            averageLatency * us";
}
