//! One script of a reading reaches every call that tells of it, on every kind of machine.

use std::time::Duration;

use nvkit_sim::{NvmlSim, Preset, Process, Reading, RowRemapping};
use nvml::snapshot::{Metrics, Missing, Sampler, Snapshot};
use nvml::*;

use crate::{field, machine, reloaded};

const GIB: u64 = 1 << 30;

fn poll(sim: &NvmlSim, metrics: Metrics) -> Snapshot {
    let builder = Sampler::builder(metrics).deadline(None);
    builder.gpus(&sim.init().unwrap(), [0]).poll().remove(0)
}

fn machines() -> impl Iterator<Item = NvmlSim> {
    let presets = Preset::ALL.iter().map(|&it| NvmlSim::preset(it));
    presets.chain([NvmlSim::new()]).map(Result::unwrap)
}

#[test]
fn a_snapshot_has_what_was_scripted_on_every_machine_and_in_its_capture() {
    for sim in machines() {
        let gpu = sim.gpu(0).unwrap();
        gpu.set_name("NVIDIA Test");
        gpu.set_temperature(Celsius(88));
        gpu.set_memory_temperature(Celsius(93));
        gpu.set_power(Milliwatts(45_000));
        gpu.set_power_limit(Milliwatts(55_000));
        gpu.set_utilization(Percent(37), Percent(12));
        gpu.set_video_utilization(Percent(5), Percent(6));
        gpu.set_memory_total(24 * GIB);
        gpu.set_processes(&[Process::new(7, "train").memory(GIB)]);
        gpu.set_memory_used(3 * GIB);
        gpu.set_clock(Clock::Sm, Megahertz(1200));
        gpu.set_performance_state(PerformanceState::from(8));
        gpu.set_pcie_link(3, 8);
        gpu.add_ecc_errors(MemoryError::Corrected, 5);
        gpu.set_remapped_rows(1, 2, RowRemapping::Pending);
        gpu.set_recovery_action(RecoveryAction::DrainAndReset);

        for sim in [reloaded(&sim), sim] {
            let (it, label) = (poll(&sim, Metrics::all()), sim.label());
            assert_eq!(it.name.as_deref(), Ok("NVIDIA Test"), "{label:?}");
            let temperatures = [it.temperature, it.memory_temperature];
            assert_eq!(
                temperatures,
                [88, 93].map(|it| Ok(Celsius(it))),
                "{label:?}"
            );
            let power = [it.power, it.instant_power, it.one_second_power];
            assert_eq!(power, [Ok(Milliwatts(45_000)); 3], "{label:?}");
            let limits = [it.enforced_power_limit, it.power_management_limit];
            assert_eq!(limits, [Ok(Milliwatts(55_000)); 2], "{label:?}");
            let rates = it.utilization.unwrap();
            let video = [it.encoder_utilization, it.decoder_utilization];
            let [encoder, decoder] = video.map(|it| it.unwrap().utilization);
            let shares = [rates.gpu, rates.memory, encoder, decoder];
            assert_eq!(shares, [37, 12, 5, 6].map(Percent), "{label:?}");
            let memory = it.memory.unwrap();
            let rest = memory.free + memory.reserved.unwrap_or(0);
            let sizes = [memory.total, memory.used, rest];
            assert_eq!(sizes, [24, 3, 21].map(|it| it * GIB), "{label:?}");
            assert_eq!(it.sm_clock, Ok(Megahertz(1200)), "{label:?}");
            assert_eq!(it.performance_state.map(u32::from), Ok(8), "{label:?}");
            assert_eq!([it.pcie_link_gen, it.pcie_link_width], [Ok(3), Ok(8)]);
            assert_eq!(it.corrected_ecc_errors, Ok(5), "{label:?}");
            let rows = it.remapped_rows.unwrap();
            let rows = (rows.correctable, rows.uncorrectable, rows.is_pending);
            assert_eq!(rows, (1, 2, true), "{label:?}");
            assert_eq!(it.recovery_action, Ok(RecoveryAction::DrainAndReset));
            let processes = it.compute_processes.unwrap();
            assert_eq!((processes[0].pid, processes[0].used_memory), (7, Some(GIB)));
        }
    }
}

#[test]
fn the_fields_samples_and_older_functions_agree() {
    let sim = NvmlSim::new().unwrap();
    for newer in ["TemperatureV", "MemoryInfo_v2", "RemappedRows_v2"] {
        (sim.remove_symbol(&format!("nvmlDeviceGet{newer}"))).unwrap();
    }
    let (script, gpu) = (sim.gpu(0).unwrap(), sim.init().unwrap().device_by_index(0));
    let (gpu, window) = (gpu.unwrap(), Duration::from_secs(60));
    script.set_temperature(Celsius(80));
    assert_eq!(gpu.temperature(TemperatureSensor::Gpu), Ok(Celsius(80)));
    assert_eq!(gpu.thermal_sensors().unwrap()[0].temperature, Celsius(80));
    assert_eq!(gpu.temperature_margin(), Ok(Celsius(7)));

    script.set_power(Milliwatts(9000));
    assert_eq!(gpu.average_power_usage(window), Ok(Some(Milliwatts(9000))));
    script.set_power_limit(Milliwatts(250_000));
    assert_eq!(field(&gpu, FieldId::POWER_CURRENT_LIMIT), 250_000);
    script.set_utilization(Percent(37), Percent(12));
    assert_eq!(gpu.average_gpu_utilization(window), Ok(Some(Percent(37))));
    script.set_clock(Clock::Memory, Megahertz(1593));
    assert_eq!(gpu.clock(Clock::Memory, 0.into()), Ok(Megahertz(1593)));

    script.set_memory_used(GIB);
    let memory = gpu.memory_info().unwrap();
    assert_eq!(memory.used, GIB + (480 << 20), "it counts what is reserved");
    assert_eq!(memory.used + memory.free, memory.total);

    script.add_ecc_errors(MemoryError::Uncorrected, 2);
    script.add_ecc_errors(MemoryError::Uncorrected, 3);
    let in_dram = gpu.memory_error_counter(MemoryError::Uncorrected, 1.into(), 2.into());
    let ids = [FieldId::ECC_DBE_VOL_TOTAL, FieldId::ECC_DBE_AGG_TOTAL];
    assert_eq!((in_dram, ids.map(|id| field(&gpu, id))), (Ok(5), [5, 5]));
    assert_eq!(field(&gpu, FieldId::ECC_SBE_VOL_TOTAL), 0);
    script.set_remapped_rows(0, 4, RowRemapping::Failed);
    assert!(gpu.remapped_rows().unwrap().has_failed);
    assert_eq!(field(&gpu, FieldId::REMAPPED_UNC), 4);
    script.set_recovery_action(RecoveryAction::GpuReset);
    assert_eq!(field(&gpu, FieldId::RESET_STATUS), 1);
}

#[test]
fn a_script_leaves_a_machine_its_character() {
    let sim = NvmlSim::preset(Preset::Wsl).unwrap();
    sim.gpu(0).unwrap().set_memory_used(GIB);
    assert_eq!(poll(&sim, Metrics::MEMORY).memory.unwrap().reserved, None);

    let sim = NvmlSim::preset(Preset::OldDriver).unwrap();
    let gpu = sim.init().unwrap().device_by_index(0).unwrap();
    sim.gpu(0).unwrap().set_temperature(Celsius(70));
    let rate = KilobytesPerSecond(10);
    sim.gpu(0).unwrap().set_pcie_throughput(rate, rate);
    for id in [FieldId::GPU_TEMP, FieldId::PCIE_COUNT_TX_BYTES] {
        assert!(gpu.field_value(id).is_err(), "{id:?}");
    }
}

#[test]
fn counters_go_on_from_where_they_are_when_their_rate_changes() {
    let (sim, gpu) = machine();
    let script = sim.gpu(0).unwrap();
    let first = gpu.total_energy_consumption().unwrap();
    nvkit_tests::wait::until("a refresh", || gpu.total_energy_consumption() != Ok(first));
    let stop = || {
        script.set_power(Milliwatts(0));
        script.set_pcie_throughput(KilobytesPerSecond(0), KilobytesPerSecond(0));
        let sent = field(&gpu, FieldId::PCIE_COUNT_TX_BYTES);
        (gpu.total_energy_consumption().unwrap(), sent)
    };
    let stopped = stop();
    assert!(stopped.0 > first);
    script.set_pcie_throughput(KilobytesPerSecond(1), KilobytesPerSecond(2));
    assert_eq!(gpu.pcie_throughput(1.into()), Ok(KilobytesPerSecond(2)));
    let later = stop();
    assert_eq!(later.0, stopped.0);
    assert!((later.1 as u32).wrapping_sub(stopped.1 as u32) < 1 << 20);
}

#[test]
fn a_process_is_in_every_list_of_its_kind_with_its_name_and_memory() {
    let (sim, gpu) = machine();
    let (script, before) = (sim.gpu(0).unwrap(), gpu.memory_info().unwrap());
    let pids =
        |list: Result<Vec<ProcessInfo>>| Vec::from_iter(list.unwrap().iter().map(|it| it.pid));
    script.add_process(Process::new(7, "old").memory(9 * GIB));
    script.add_process(
        Process::new(7, "train")
            .memory(GIB)
            .utilization(Percent(40)),
    );
    script.add_process(Process::new(8, "Xorg").graphics());
    script.add_process(Process::new(9, "client").mps().memory(GIB));

    assert_eq!(pids(gpu.running_compute_processes()), [625, 7]);
    assert_eq!(
        pids(gpu.running_process_details(ProcessMode::Compute)),
        [625, 7]
    );
    assert_eq!(pids(gpu.running_mps_processes()), [9]);
    assert_eq!(
        gpu.running_graphics_processes().unwrap()[0].used_memory,
        None
    );
    assert_eq!(gpu.memory_info().unwrap().used, before.used + 2 * GIB);
    let named = poll(&sim, Metrics::PROCESSES).processes.unwrap();
    let own = named.iter().find(|it| it.info.pid == 7).unwrap();
    assert_eq!(own.name.as_deref(), Some("train"));
    let busy = gpu.process_utilization_stats(None).unwrap();
    let own = busy.iter().find(|it| it.pid == 7).unwrap();
    assert_eq!(own.engines.sm, Percent(40));

    (7..=9).for_each(|pid| script.remove_process(pid).unwrap());
    assert_eq!(gpu.memory_info(), Ok(before));
    assert_eq!(gpu.process_utilization_stats(None).unwrap().len(), 1);
    let error = script.remove_process(7).unwrap_err().to_string();
    assert_eq!(error, "cannot script process 7: gpu0 has no such process");
}

#[test]
fn a_process_on_a_mig_device_is_in_its_gpus_list_and_can_be_ended_from_there() {
    let (sim, gpu) = machine();
    let script = sim.gpu(0).unwrap();
    script.split(&["3g.40gb", "1g.10gb"]).unwrap();
    let second = script.mig_device(1).unwrap();
    second.add_process(Process::new(7, "train").memory(GIB));
    let device = gpu.mig_device_by_index(1).unwrap();
    let listed = gpu.running_compute_processes().unwrap()[1];
    assert_eq!((listed.pid, listed.gpu_instance_id), (7, Some(2)));
    assert_eq!(device.running_compute_processes(), Ok(vec![listed]));
    assert_eq!(device.memory_info().unwrap().used, GIB);

    script.remove_process(7).unwrap();
    assert_eq!(device.running_compute_processes(), Ok(vec![]));
    assert_eq!(device.memory_info().unwrap().used, 0);
    second.lose();
    assert_eq!(device.name().unwrap_err().status(), Some(Status::GpuLost));
}

#[test]
fn a_failed_reading_has_no_fallback_on_its_gpu_until_it_is_ended() {
    type Read = fn(Snapshot) -> Option<Missing>;
    let cases: [(_, _, Read); 10] = [
        (Reading::Temperature, Metrics::TEMPERATURE, |it| {
            it.temperature.err()
        }),
        (Reading::Power, Metrics::POWER, |it| it.power.err()),
        (Reading::PowerLimit, Metrics::ENFORCED_POWER_LIMIT, |it| {
            it.enforced_power_limit.err()
        }),
        (Reading::Utilization, Metrics::UTILIZATION, |it| {
            it.utilization.err()
        }),
        (Reading::Memory, Metrics::MEMORY, |it| it.memory.err()),
        (Reading::Clocks, Metrics::SM_CLOCK, |it| it.sm_clock.err()),
        (Reading::Processes, Metrics::COMPUTE_PROCESSES, |it| {
            it.compute_processes.err()
        }),
        (Reading::Fans, Metrics::FAN_SPEEDS, |it| it.fan_speeds.err()),
        (Reading::EccErrors, Metrics::CORRECTED_ECC_ERRORS, |it| {
            it.corrected_ecc_errors.err()
        }),
        (Reading::NvLinks, Metrics::NVLINK_TRAFFIC, |it| {
            it.nvlink_traffic.err()
        }),
    ];
    let sim = NvmlSim::with_gpus(2).unwrap();
    let script = sim.gpu(0).unwrap();
    script.add_fan(Percent(40));
    script.link_to_switch(1).unwrap();
    for (reading, metric, read) in cases {
        sim.gpu(1).unwrap().fail(reading, Status::NoPermission);
        script.fail(reading, Status::NotSupported);
        assert_eq!(
            read(poll(&sim, metric)),
            Some(Missing::Unsupported),
            "{reading:?}"
        );
        script.fail(reading, Status::Success);
        assert_eq!(read(poll(&sim, metric)), None, "{reading:?}");
    }

    script.fail(Reading::Energy, Status::Timeout);
    script.fail(Reading::PcieThroughput, Status::Timeout);
    let gpu = reloaded(&sim).init().unwrap().device_by_index(0).unwrap();
    let errors = [
        gpu.total_energy_consumption().err(),
        gpu.field_value(FieldId::ENERGY).err(),
        gpu.pcie_throughput(0.into()).err(),
        gpu.field_value(FieldId::PCIE_COUNT_RX_BYTES).err(),
    ];
    assert_eq!(errors.map(|it| it?.status()), [Some(Status::Timeout); 4]);
}
