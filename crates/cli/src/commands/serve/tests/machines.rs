//! The page on machines that are sick, old, unusual or changing.

use nvkit_sim::Preset;

use super::*;

/// Waits for all the `gpus`, and for `metric`.
fn page_of(sim: &NvmlSim, gpus: usize, metric: &str) -> Scrape {
    let is_ready = |it: &Scrape| it.up().len() == gpus && it.names().any(|name| name == metric);
    let page = Exporter::new(sim, Names::Prometheus).until(is_ready);
    page.is_in_the_manual();
    page
}

fn preset(preset: Preset) -> NvmlSim {
    NvmlSim::preset(preset).unwrap()
}

/// In the order none, restart the program, reset, reboot, service.
fn actions(page: &Scrape, gpu: u32) -> Vec<f64> {
    page.all("nvkit_gpu_health_action", &[&format!("gpu=\"{gpu}\"")])
}

#[test]
fn a_sick_gpu_has_its_action_and_its_reason_under_either_set_of_names() {
    let (reset, error) = (
        json!({ "value": 1, "valueType": 1 }),
        json!({ "error": 16 }),
    );
    for (query, answer, reason) in [
        ("FieldValues(230, 0)", reset, "recovery_action"),
        ("PowerUsage", error, "reset_required"),
        (
            "GpuFabricInfoV(3)",
            json!({ "state": 2 }),
            "fabric_not_joined",
        ),
        (
            "RetiredPagesPendingStatus",
            json!(1),
            "page_retirement_pending",
        ),
    ] {
        let sim = NvmlSim::with_gpus(2).unwrap();
        let query = format!("nvmlDeviceGet{query}");
        sim.gpu(1).unwrap().set(&query, answer).unwrap();
        for names in [Names::Prometheus, Names::Dcgm] {
            let page = Exporter::new(&sim, names).until(|it| it.up().len() == 2);
            page.is_in_the_manual();
            assert_eq!(actions(&page, 0), [1.0, 0.0, 0.0, 0.0, 0.0]);
            assert_eq!(actions(&page, 1), [0.0, 0.0, 1.0, 0.0, 0.0]);
            let label = format!(r#"reason="{reason}",action="reset""#);
            page.has("nvkit_gpu_health_reason", &[], &[1.0]);
            page.has("nvkit_gpu_health_reason", &[r#"gpu="1""#, &label], &[1.0]);
        }
    }
}

#[test]
fn a_contained_error_asks_only_for_a_restart_of_the_program() {
    let sim = NvmlSim::new().unwrap();
    let exporter = Exporter::new(&sim, Names::Prometheus);
    exporter.until(|it| it.up() == [1.0]);
    sim.gpu(0).unwrap().raise_xid(94);
    let page = exporter.until(|it| it.0.contains(r#"reason="xid",xid="94""#));
    assert_eq!(actions(&page, 0), [0.0, 1.0, 0.0, 0.0, 0.0]);
}

#[test]
fn energy_is_the_drivers_count_whatever_the_power_reads() {
    let sim = preset(Preset::GraceHopper);
    let (gpu, energy) = (sim.gpu(0).unwrap(), "nvkit_gpu_energy_joules_total");
    let count = |joules: u64| gpu.set("nvmlDeviceGetTotalEnergyConsumption", joules * 1000);
    gpu.set_energy_rate(nvml::Milliwatts(0));
    count(7100).unwrap();
    let exporter = Exporter::new(&sim, Names::Prometheus);
    let page = exporter.until(|it| it.up() == [1.0]);
    page.is_in_the_manual();
    page.has("nvkit_gpu_power_watts", &[], &[100.0]);
    page.has("nvkit_gpu_module_power_watts", &[], &[300.0]);

    gpu.set("nvmlDeviceGetPowerUsage", 3_700_000).unwrap();
    let page = exporter.until(|it| !it.0.contains("nvkit_gpu_power_watts"));
    page.has(energy, &[], &[7100.0]);
    count(8600).unwrap();
    let page = exporter.until(|it| it.all(energy, &[]) != [7100.0]);
    page.has(energy, &[], &[8600.0]);
}

#[test]
fn each_preset_has_the_readings_that_its_driver_has() {
    let (sent, used) = (
        "nvkit_gpu_pcie_transmit_bytes_per_second",
        "nvkit_gpu_memory_used_bytes",
    );
    let page = page_of(&preset(Preset::OldDriver), 2, sent);
    assert_eq!(page.all(sent, &[])[0], 5_064_742_000.0);
    page.has("nvkit_gpu_temperature_celsius", &[], &[39.0; 2]);

    let page = page_of(&preset(Preset::Wsl), 1, used);
    page.has(used, &[], &[1_372_389_376.0]);
    page.has("nvkit_process_info", &[r#"pid="625""#], &[1.0]);
    page.has("nvkit_process_memory_used_bytes", &[], &[]);

    let page = page_of(&preset(Preset::MigContainer), 1, "nvkit_mig_info");
    let place = &[r#"gpu_instance="1",compute_instance="0""#];
    page.has(
        "nvkit_process_memory_used_bytes",
        place,
        &[f64::from(820 << 20)],
    );

    let page = page_of(&preset(Preset::UnifiedMemory), 1, "nvkit_gpu_info");
    page.has("nvkit_gpu_memory_unified", &[], &[1.0]);
    page.has(used, &[], &[]);

    let page = page_of(&preset(Preset::FailingBoard), 2, "nvkit_gpu_info");
    page.has("nvkit_gpu_utilization_ratio", &[], &[1.0]);
    assert_eq!(actions(&page, 1), [0.0, 0.0, 0.0, 0.0, 1.0]);
}

#[test]
fn a_mig_device_that_fails_is_counted_and_the_others_stay() {
    let sim = NvmlSim::new().unwrap();
    let gpu = sim.gpu(0).unwrap();
    gpu.split(&["3g.40gb", "1g.10gb"]).unwrap();
    let query = "nvmlDeviceGetMigDeviceHandleByIndex(0)";
    gpu.set(query, json!({ "error": 999 })).unwrap();
    let page = page_of(&sim, 1, "nvkit_mig_info");
    page.has("nvkit_mig_info", &["1g.10gb"], &[1.0]);
    page.has("nvkit_gpu_unreadable_mig_devices", &[], &[1.0]);

    sim.fail("nvmlDeviceGetMaxMigDeviceCount", Status::Unknown)
        .unwrap();
    let page = Exporter::new(&sim, Names::Dcgm).until(|it| it.up() == [1.0]);
    page.has("nvkit_gpu_unreadable_mig_devices", &[], &[1.0]);
}

#[test]
fn the_count_of_gpus_follows_the_driver() {
    let sim = NvmlSim::new().unwrap();
    let exporter = Exporter::new(&sim, Names::Prometheus);
    exporter
        .until(|it| it.up() == [1.0])
        .has("nvkit_gpus", &[], &[1.0]);
    sim.add_gpu().unwrap();
    exporter
        .until(|it| it.up() == [1.0; 2])
        .has("nvkit_gpus", &[], &[2.0]);
    sim.list_gpus(&[]).unwrap();
    exporter
        .until(|it| it.up() == [0.0; 2])
        .has("nvkit_gpus", &[], &[0.0]);
}

#[test]
fn a_gpu_that_is_asleep_is_said_to_be_and_nothing_is_down() {
    let sim = preset(Preset::Laptop);
    let page = page_of(&sim, 1, "nvkit_gpu_asleep");
    assert_eq!(page.up(), [1.0]);
    for absent in [
        "nvkit_driver_up",
        "nvkit_gpu_fault",
        "nvkit_gpu_power_watts",
    ] {
        page.has(absent, &[], &[]);
    }
    assert!(sim.gpu(0).unwrap().is_suspended());
}

#[test]
fn a_process_has_the_labels_of_its_job_its_pod_and_its_container() {
    let (sim, uid) = (
        NvmlSim::new().unwrap(),
        "0f6e3c1a-59c0-4ce8-9ecf-391c8b5a60ad",
    );
    let id = "a".repeat(64);
    let cgroups = format!("2:cpu:/kubepods/pod{uid}/{id}\n1:freezer:/slurm/uid_0/job_42\n");
    sim.set_file("/proc/625/cgroup", &cgroups);
    let labels = format!(r#"slurm_job="42",uid="{uid}",container_id="{id}"}}"#);
    let page = page_of(&sim, 1, "nvkit_process_info");
    page.has(
        "nvkit_process_memory_used_bytes",
        &[&labels],
        &[f64::from(820 << 20)],
    );
}

#[test]
fn dcgms_device_label_has_the_index_and_its_host_has_both_spellings() {
    let sim = NvmlSim::new().unwrap();
    sim.gpu(0)
        .unwrap()
        .set("nvmlDeviceGetMinorNumber", 5)
        .unwrap();
    let page = Exporter::new(&sim, Names::Dcgm).until(|it| it.up() == [1.0]);
    let host = page.0.split(",Hostname=").nth(1).unwrap().split(',').next();
    let labels = [
        r#"device="nvidia0""#,
        &format!(",hostname={},", host.unwrap()),
    ];
    page.has("DCGM_FI_DEV_GPU_UTIL", &labels, &[100.0]);
}
