//! Whether NVML starts, and the verdict on each GPU.

use std::path::Path;
use std::{env, fs};

use nvml::snapshot::{Metrics, Missing, Sampler, Snapshot};
use nvml::{ComputeCapability, CudaVersion, Error, HealthAction, Nvml, OptionalExt, Status};

use super::finding::{Finding, Level};
use super::host::{Host, is_version};
use crate::machine::{GPU_TIMEOUT, Machine, START_TIMEOUT, StartError};
use crate::render::health;

const KERNEL_LOG: &str = "Look for NVRM or Xid lines in the kernel log.";

const MPS_VIEW: &str = "NVML_MPS_DEVICE_ENUMERATION";

/// What CUPTI has to suit.
#[derive(Default)]
pub(super) struct DriverFacts {
    pub(super) cuda: Option<CudaVersion>,
    pub(super) gpus: Vec<(u32, ComputeCapability)>,
}

pub(super) fn check(machine: &Machine, host: Option<&Host>) -> (Vec<Finding>, DriverFacts) {
    let started = machine.start(START_TIMEOUT, |nvml| {
        Ok((nvml.skipped_libraries().to_vec(), look(nvml)))
    });
    let failure = match started {
        Ok((skipped, looked)) => {
            let (mut findings, seen) = looked.unwrap_or_else(|error| {
                let failure = Finding::error("NVML", error.to_string(), "");
                (vec![failure], DriverFacts::default())
            });
            let skipped = skipped.iter().map(|it| {
                let found = refusal(&it.path, it.status, host);
                let fact = found.fact + ". nvkit has skipped it, but other programs get it";
                Finding::warning(found.subject, fact, found.advice)
            });
            findings.splice(0..0, skipped);
            return (findings, seen);
        }
        Err(StartError::NoResult(cause)) => Finding::error("NVML", cause.to_string(), KERNEL_LOG),
        Err(StartError::Nvml(Error::Init { library, call, .. })) => {
            refusal(&library, call.status, host)
        }
        Err(StartError::Nvml(error @ Error::Load(_))) => {
            let is_left_out = host.is_some_and(|it| it.is_container && it.has_working_driver());
            let advice = "Add `utility` to this container's NVIDIA_DRIVER_CAPABILITIES.";
            Finding::error(
                "NVML",
                error.to_string(),
                if is_left_out { advice } else { "" },
            )
        }
        Err(StartError::Nvml(error)) => Finding::error("NVML", error.to_string(), ""),
    };
    (vec![failure], DriverFacts::default())
}

fn look(nvml: Nvml) -> nvml::Result<(Vec<Finding>, DriverFacts)> {
    let (version, driver) = (nvml.nvml_version()?, nvml.driver_version().optional()?);
    let mut seen = DriverFacts {
        cuda: nvml.cuda_driver_version().ok(),
        gpus: Vec::new(),
    };
    let facts = [
        Some(version),
        driver.as_ref().map(|it| format!("for driver {it}")),
        seen.cuda.map(|it| format!("with CUDA {it}")),
    ];
    let place = nvml
        .library_path()
        .map_or("simulated".into(), Path::to_string_lossy);
    let mut findings = vec![Finding::ok("NVML", format!("{}\n{place}", listed(facts)))];
    if driver.is_none() && env::var_os(MPS_VIEW).is_some_and(|it| it == "1") {
        let fact = "it lists MPS's devices in place of the GPUs, and little of each can be read";
        let advice = format!("Unset {MPS_VIEW} to check the GPUs' health, or to monitor them.");
        findings.push(Finding::warning("NVML", fact, advice));
    }

    let metrics = Metrics::VERDICT | Metrics::NAME | Metrics::PCI_INFO | Metrics::MEMORY_UNIFIED;
    let builder = Sampler::builder(metrics).deadline(GPU_TIMEOUT);
    let builder = builder.extra(|gpu| move |_| Ok(gpu.cuda_compute_capability()?));
    let gpus = builder.all_gpus(&nvml)?.poll_with_extra();
    if gpus.is_empty() {
        let advice = "In a container, check NVIDIA_VISIBLE_DEVICES. Otherwise the kernel log says \
                      why the driver has not taken the GPU.";
        findings.push(Finding::error("GPU", "the driver shows none", advice));
    }
    for (snapshot, capability) in gpus {
        seen.gpus.extend(capability.map(|it| (snapshot.index, it)));
        findings.push(gpu(&snapshot, capability.ok()));
    }
    Ok((findings, seen))
}

fn gpu(gpu: &Snapshot, capability: Option<ComputeCapability>) -> Finding {
    let subject = format!("GPU {}", gpu.index);
    let health = match gpu.health() {
        Ok(health) => health,
        Err(Missing::Denied) => {
            let advice =
                "That is usual if it belongs to another job. Otherwise check /dev/nvidia*.";
            return Finding::warning(subject, "this user may not open it", advice);
        }
        Err(why) => return Finding::error(subject, why.to_string(), KERNEL_LOG),
    };
    let fact = match gpu.status {
        Err(why) => why.to_string(),
        Ok(()) => listed([
            gpu.name.clone().ok(),
            capability.map(|it| format!("compute capability {it}")),
            (gpu.is_memory_unified == Ok(true)).then(|| "with unified memory".into()),
            (gpu.pci_info.as_ref().ok()).map(|it| format!("at {}", it.bus_id)),
        ]),
    };
    let (level, advice) = match (health::sentences(&health), gpu.memory) {
        (Some(verdict), _) if health.action() >= HealthAction::Reset => {
            (Level::Error, format!("{verdict}\n{KERNEL_LOG}"))
        }
        (Some(verdict), _) => (Level::Warning, verdict),
        (None, Err(why @ Missing::Failed { .. })) => (Level::Error, format!("{why}\n{KERNEL_LOG}")),
        (None, _) => (Level::Ok, String::new()),
    };
    Finding {
        level,
        subject,
        fact,
        advice,
    }
}

fn listed(facts: impl IntoIterator<Item = Option<String>>) -> String {
    Vec::from_iter(facts.into_iter().flatten()).join(", ")
}

/// The library at `path` loads, but answers `nvmlInit` with `status`.
fn refusal(path: &Path, status: Status, host: Option<&Host>) -> Finding {
    let (file, shown) = (
        fs::canonicalize(path).unwrap_or(path.into()),
        path.display(),
    );
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let version = name
        .split_once(".so.")
        .map(|(_, end)| end)
        .filter(|it| is_version(it));
    let has_driver = host.is_some_and(Host::has_working_driver);
    let is_stub = [path, &file]
        .iter()
        .any(|it| it.iter().any(|part| part == "stubs"));
    let matching = host.and_then(Host::matching_library).map(|right| {
        format!(
            " The driver's own is {}: NVKIT_NVML_LIBRARY can name it.",
            right.display()
        )
    });
    let (fact, advice) = match status {
        Status::DriverNotLoaded if is_stub || (has_driver && version.is_none()) => (
            format!("{shown} is the CUDA toolkit's stub, which is only for linking"),
            format!(
                "Take its folder out of LD_LIBRARY_PATH and /etc/ld.so.conf.d, and remove any \
                 link to it.{}",
                matching.unwrap_or_default()
            ),
        ),
        Status::LibRmVersionMismatch => (
            format!(
                "{shown} is of driver {}, but the kernel module is {}",
                version.unwrap_or("unknown"),
                host.and_then(|it| it.version.as_deref())
                    .unwrap_or("another"),
            ),
            match (matching, host.is_some_and(|it| it.is_container)) {
                (Some(matching), _) => format!("Remove that copy.{matching}"),
                (None, true) => String::from(
                    "Remove the driver's libraries from the image: the container runtime brings \
                     the host's. If those are the host's, reboot it.",
                ),
                (None, false) => "The driver has been updated since it was loaded. Reboot.".into(),
            },
        ),
        _ if host.is_some() && !has_driver => (
            format!("{shown} cannot reach the kernel driver"),
            "See above.".into(),
        ),
        _ => (format!("{shown} does not start: {status}"), String::new()),
    };
    Finding::error("NVML", fact, advice)
}

#[cfg(test)]
mod tests {
    use nvkit_sim::{NvmlSim, Preset};
    use serde_json::json;

    use super::*;
    use crate::commands::doctor::host::tests::{MODULE, NODE, root};

    #[test]
    fn a_library_that_does_not_start_is_told_from_its_likes() {
        let own = ("usr/lib64/libnvidia-ml.so.580.178.04", "");
        let (stub, other) = (
            "/cuda/stubs/libnvidia-ml.so.1",
            "/lib/libnvidia-ml.so.590.1",
        );
        let (absent, mismatch) = (Status::DriverNotLoaded, Status::LibRmVersionMismatch);
        for (files, path, status, words) in [
            (
                &[MODULE, NODE, own][..],
                stub,
                absent,
                ["toolkit's stub", own.0],
            ),
            (&[], stub, absent, ["toolkit's stub", "LD_LIBRARY_PATH"]),
            (
                &[MODULE, NODE],
                "/copied/libnvidia-ml.so.1",
                absent,
                ["stub", "/copied/"],
            ),
            (&[], other, absent, ["cannot reach", "above"]),
            (
                &[MODULE, NODE],
                other,
                mismatch,
                ["590.1, but the kernel module is 580.178.04", "Reboot"],
            ),
            (
                &[MODULE, NODE, own],
                other,
                mismatch,
                ["Remove that copy", own.0],
            ),
            (
                &[MODULE, NODE, (".dockerenv", "")],
                other,
                mismatch,
                ["590.1", "from the image"],
            ),
            (
                &[MODULE, NODE],
                other,
                Status::InsufficientPower,
                ["does not start", "cables"],
            ),
        ] {
            let root = root(files);
            let found = format!(
                "{:?}",
                refusal(path.as_ref(), status, Some(&Host::read(root.path())))
            );
            assert!(words.iter().all(|words| found.contains(words)), "{found}");
        }
    }

    fn findings(sim: NvmlSim) -> Vec<Finding> {
        check(&Machine { sim: Some(sim) }, None).0
    }

    #[test]
    fn a_gpu_that_refuses_its_readings_until_a_reset_is_an_error() {
        let sim = NvmlSim::with_gpus(2).unwrap();
        let set = |query: &str, status: u32| {
            let query = format!("nvmlDeviceGet{query}");
            sim.gpu(1)
                .unwrap()
                .set(&query, json!({ "error": status }))
                .unwrap();
        };
        set("FieldValues(230, 0)", 2);
        for query in ["TemperatureV(0)", "PowerUsage", "UtilizationRates"] {
            set(query, 16);
        }
        let found = findings(sim);
        assert_eq!([found[1].level, found[2].level], [Level::Ok, Level::Error]);
        assert!(found[2].advice.contains("Action: reset the GPU."));
    }

    #[test]
    fn an_unusual_machine_is_well_unless_its_board_is_failing() {
        for &preset in Preset::ALL {
            let found = findings(NvmlSim::preset(preset).unwrap());
            let is_well = found.iter().all(|it| it.level == Level::Ok);
            assert_eq!(is_well, preset != Preset::FailingBoard, "{found:#?}");
            let is_unified = found[1].fact.contains("unified memory");
            assert_eq!(is_unified, preset == Preset::UnifiedMemory);
        }
    }

    #[test]
    fn each_gpu_has_its_own_verdict() {
        let sim = NvmlSim::with_gpus(4).unwrap();
        sim.gpu(1).unwrap().lose();
        let needs_reset = json!({ "value": 1, "valueType": 1 });
        sim.gpu(2)
            .unwrap()
            .set("nvmlDeviceGetFieldValues(230, 0)", needs_reset)
            .unwrap();
        sim.set("nvmlDeviceGetHandleByIndex_v2(3)", json!({ "error": 4 }))
            .unwrap();
        let (findings, seen) = check(&Machine { sim: Some(sim) }, None);
        let levels = Vec::from_iter(findings.iter().map(|it| it.level));
        assert_eq!(
            levels,
            [
                Level::Ok,
                Level::Ok,
                Level::Error,
                Level::Error,
                Level::Warning
            ]
        );
        assert_eq!(findings[2].fact, "the GPU is lost");
        assert!(findings[2].advice.contains("Action: reboot the machine."));
        let asked = "The driver asks you to reset the GPU. Action: reset the GPU.";
        assert!(findings[3].advice.starts_with(asked), "{findings:#?}");
        assert_eq!(Vec::from_iter(seen.gpus.iter().map(|it| it.0)), [0, 2]);
    }
}
