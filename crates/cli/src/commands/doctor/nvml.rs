//! Whether NVML starts, and whether each GPU answers.

use std::fs;
use std::path::Path;

use nvml::snapshot::{Metrics, Missing, Reading, Sampler, Snapshot};
use nvml::{ComputeCapability, CudaVersion, Error, Nvml, RecoveryAction, Status};

use super::finding::Finding;
use super::host::{Host, is_version};
use crate::machine::{GPU_TIMEOUT, Machine, START_TIMEOUT, StartError};

const KERNEL_LOG: &str =
    "Look for NVRM or Xid lines in the kernel log, and reset the GPU or reboot.";

/// What CUPTI has to suit.
#[derive(Default)]
pub(super) struct DriverFacts {
    pub(super) cuda: Option<CudaVersion>,
    pub(super) gpus: Vec<(u32, ComputeCapability)>,
}

type Condition = (Option<ComputeCapability>, Option<RecoveryAction>);

pub(super) fn check(machine: &Machine, host: Option<&Host>) -> (Vec<Finding>, DriverFacts) {
    let failure = match machine.start(START_TIMEOUT, look) {
        Ok(found) => return found,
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
    let (version, driver) = (nvml.nvml_version()?, nvml.driver_version()?);
    let mut seen = DriverFacts {
        cuda: nvml.cuda_driver_version().ok(),
        gpus: Vec::new(),
    };
    let cuda = seen
        .cuda
        .map(|cuda| format!(", with CUDA {cuda}"))
        .unwrap_or_default();
    let place = nvml
        .library_path()
        .map_or("simulated".into(), Path::to_string_lossy);
    let fact = format!("{version}, for driver {driver}{cuda}\n{place}");
    let mut findings = vec![Finding::ok("NVML", fact)];

    // The memory is asked for since a lost GPU may still know its name.
    let builder = Sampler::builder(Metrics::NAME | Metrics::PCI_INFO | Metrics::MEMORY);
    let builder = builder.deadline(GPU_TIMEOUT).extra(|gpu| {
        move |_| {
            Ok((
                gpu.cuda_compute_capability().ok(),
                gpu.recovery_action().ok(),
            ))
        }
    });
    for (snapshot, condition) in builder.all_gpus(&nvml)?.poll_with_extra() {
        seen.gpus
            .extend(condition.ok().and_then(|it| Some((snapshot.index, it.0?))));
        findings.push(gpu(&snapshot, condition));
    }
    if findings.len() == 1 {
        let advice = "In a container, check NVIDIA_VISIBLE_DEVICES. Otherwise the kernel log says \
                      why the driver has not taken the GPU.";
        findings.push(Finding::error("GPU", "the driver shows none", advice));
    }
    Ok((findings, seen))
}

fn gpu(gpu: &Snapshot, condition: Reading<Condition>) -> Finding {
    let subject = format!("GPU {}", gpu.index);
    let (capability, action) = match (condition, gpu.memory) {
        (Err(Missing::Denied), _) => {
            let advice =
                "That is usual if it belongs to another job. Otherwise check /dev/nvidia*.";
            return Finding::warning(subject, "this user may not open it", advice);
        }
        (Err(why), _) | (_, Err(why @ Missing::Failed { .. })) => {
            return Finding::error(subject, why.to_string(), KERNEL_LOG);
        }
        (Ok(condition), _) => condition,
    };
    let facts = [
        gpu.name.clone().ok(),
        capability.map(|it| format!("compute capability {it}")),
        gpu.pci_info
            .as_ref()
            .ok()
            .map(|it| format!("at {}", it.bus_id)),
    ];
    let fact = Vec::from_iter(facts.into_iter().flatten()).join(", ");
    match action {
        None | Some(RecoveryAction::None) => Finding::ok(subject, fact),
        Some(action) => Finding::error(subject, fact, format!("It has had a fault: {action}.")),
    }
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
    use nvkit_sim::NvmlSim;
    use serde_json::json;

    use super::*;
    use crate::commands::doctor::finding::Level;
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
        assert_eq!(findings[3].advice, "It has had a fault: reset the GPU.");
        assert_eq!(Vec::from_iter(seen.gpus.iter().map(|it| it.0)), [0, 2]);
    }
}
