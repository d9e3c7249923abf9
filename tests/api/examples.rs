//! That NVML's reference has examples where readers look. The doctests run them.

use crate::source::{files, our_folder};

/// What monitors call most.
#[rustfmt::skip]
const METHODS: &[&str] = &[
    "clock_info", "cuda_driver_version", "current_pcie_link_gen", "current_pcie_link_width",
    "current_throttle_reasons", "decoder_utilization", "device_by_index", "device_by_uuid",
    "device_count", "driver_version", "encoder_utilization", "enforced_power_limit", "fan_speed",
    "max_clock_info", "memory_info", "name", "num_fans", "pci_info", "pcie_throughput",
    "performance_state", "power_management_limit", "power_management_limit_constraints",
    "power_usage", "process_utilization_stats", "running_compute_processes",
    "running_graphics_processes", "temperature", "temperature_threshold", "total_ecc_errors",
    "total_energy_consumption", "utilization_rates", "uuid",
];

fn is_simulated(docs: &str) -> bool {
    docs.contains("nvkit_sim::NvmlSim") && !docs.contains("no_run")
}

#[test]
fn each_subject_has_an_example_that_runs() {
    let is_subject = |file: &str| match file.split_once('/') {
        Some(("device" | "system", rest)) => !rest.ends_with("mod.rs"),
        Some(("ffi" | "generated" | "library", _)) | None => false,
        Some((_, rest)) => rest == "mod.rs",
    };
    let mut subjects = files(&our_folder());
    subjects.retain(|file, _| is_subject(file));
    assert!(subjects.len() > 30);
    for (file, text) in subjects {
        assert!(is_simulated(&text), "{file}");
    }
}

#[test]
fn each_common_method_has_an_example_and_its_errors() {
    let mut files = files(&our_folder());
    files.retain(|file, _| file.starts_with("device/") || file == "system/driver.rs");
    let source = String::from_iter(files.into_values());
    for method in METHODS {
        let (before, _) = source.split_once(&format!(" fn {method}(")).unwrap();
        let above = before.lines().rev().skip(1).map(str::trim_start);
        let docs = String::from_iter(above.take_while(|it| it.starts_with(['/', '#'])));
        assert!(is_simulated(&docs) && docs.contains("# Errors"), "{method}");
        assert!(docs.contains(&format!(".{method}(")), "{method}");
    }
}
