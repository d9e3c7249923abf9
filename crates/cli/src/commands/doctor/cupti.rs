//! Whether there is a CUPTI, and whether it suits the driver and the GPUs.

use std::path::Path;

use cupti::counters::{Feature, Support, SupportLevel};
use cupti::{CudaVersion, Cupti, Error, OptionalExt, Status};
use nvkit_sim::CuptiSim;

use super::finding::Finding;
use super::nvml::DriverFacts;

/// The findings, and whether CUPTI can be used.
pub(super) fn check(is_real: bool, seen: &DriverFacts) -> (Vec<Finding>, bool) {
    let loaded = match is_real {
        true => Cupti::load().map_err(|error| failure(&error)),
        false => (CuptiSim::new().map(|sim| sim.load()))
            .map_err(|error| Finding::warning("CUPTI", error.to_string(), "")),
    };
    let suitable = |cupti| suitability(&cupti, seen).map(|finding| (cupti, finding));
    match loaded.and_then(suitable) {
        // The simulator has no CUDA to start.
        Ok((_, finding)) if !is_real => (vec![finding], true),
        Ok((cupti, finding)) => match hardware(&cupti) {
            Ok(obstacles) => ([finding].into_iter().chain(obstacles).collect(), true),
            Err(error) => (vec![finding, failure(&error)], false),
        },
        Err(finding) => (vec![finding], false),
    }
}

fn suitability(cupti: &Cupti, seen: &DriverFacts) -> Result<Finding, Finding> {
    let release = cupti.cuda_version().map_err(|error| failure(&error))?;
    // These two have one version.
    let name = if release == CudaVersion::new(12, 0) {
        "12.0 or 12.1".into()
    } else {
        release.to_string()
    };
    let place = cupti
        .library_path()
        .map_or("simulated".into(), Path::to_string_lossy);
    let unfit = |fact: String, advice: String| {
        Finding::warning("CUPTI", format!("{name}{fact}\n{place}"), advice)
    };
    let Some(cuda) = seen.cuda.filter(|_| !seen.gpus.is_empty()) else {
        return Err(unfit(
            ", but there is no GPU to check it against".into(),
            String::new(),
        ));
    };
    let install = match cuda.major {
        ..12 => "CUPTI needs driver 525 or later: update the driver.",
        12 => {
            "Use `pip install nvidia-cuda-cupti-cu12`, and name its libcupti in \
             NVKIT_CUPTI_LIBRARY."
        }
        _ => "Use `pip install nvidia-cuda-cupti`, and name its libcupti in NVKIT_CUPTI_LIBRARY.",
    };
    if release.major > cuda.major {
        return Err(unfit(
            format!(" is too new for a driver of CUDA {cuda}"),
            install.into(),
        ));
    }
    for &(index, capability) in &seen.gpus {
        let is_supported = cupti.supports_compute_capability(capability);
        if is_supported.optional().map_err(|error| failure(&error))? == Some(false) {
            let advice = "Install the CUPTI of a CUDA release that supports this GPU, and \
                          name it in NVKIT_CUPTI_LIBRARY.";
            let fact = format!(" does not know GPU {index}, of compute capability {capability}");
            return Err(unfit(fact, advice.into()));
        }
    }
    Ok(Finding::ok(
        "CUPTI",
        format!("{name}, which suits the driver and the GPUs\n{place}"),
    ))
}

/// Starts CUDA, with no context, and finds what keeps any device's counters from being read.
fn hardware(cupti: &Cupti) -> cupti::Result<Vec<Finding>> {
    let mut obstacles = Vec::new();
    for device in 0..1024 {
        match cupti.counter_support(device, Feature::RangeProfiler) {
            Err(Error::NoDevice { .. }) if device > 0 => break,
            // That has a finding of its own.
            Err(error) if error.status() == Some(Status::InsufficientPrivileges) => break,
            support => obstacles.extend(obstacle(device, &support?)),
        }
    }
    Ok(obstacles)
}

fn obstacle(device: u32, support: &Support) -> Option<Finding> {
    let bars = |level| matches!(level, SupportLevel::Unsupported | SupportLevel::Disabled);
    let causes = [
        (
            support.architecture,
            "This CUPTI has none for its generation.",
        ),
        (support.sli, "Turn SLI off."),
        (
            support.virtual_gpu,
            "Have the vGPU's host enable profiling.",
        ),
        (
            support.confidential_computing,
            "Confidential computing forbids it.",
        ),
        (support.mining, "Mining GPUs have none."),
        (
            support.wsl,
            "Allow them in Windows' NVIDIA Control Panel, or update WSL.",
        ),
        (support.model, "This model has none."),
    ];
    let advice = Vec::from_iter(causes.iter().filter(|it| bars(it.0)).map(|it| it.1)).join(" ");
    let fact = format!("those of CUDA's device {device} cannot be read");
    bars(support.overall).then(|| Finding::warning("Counters", fact, advice))
}

fn failure(error: &Error) -> Finding {
    let advice = match error {
        Error::Load(_) => {
            "Only tracing and counters need it, and `nvkit trace` also finds the copy that a \
             program brings, as PyTorch does."
        }
        Error::NoDriver { .. } => {
            "A container needs `compute` in NVIDIA_DRIVER_CAPABILITIES. A stub's folder does not \
             belong in LD_LIBRARY_PATH."
        }
        Error::Cuda { status: 100, .. } => "CUDA sees no GPU: check CUDA_VISIBLE_DEVICES.",
        Error::Cuda { status: 802, .. } => "Start nvidia-fabricmanager, in the driver's version.",
        Error::Cuda {
            status: 803 | 804, ..
        } => {
            "libcuda.so.1 does not match the kernel driver: take any `compat` folder out of the \
             library path, or reboot after a driver update."
        }
        Error::Cuda { .. } => {
            "Check that /dev/nvidia-uvm exists: `nvidia-modprobe -c 0 -u` makes it."
        }
        _ => "",
    };
    let is_cudas = matches!(error, Error::Cuda { .. } | Error::NoDevice { .. });
    Finding::warning(
        if is_cudas { "CUDA" } else { "CUPTI" },
        error.to_string(),
        advice,
    )
}

#[cfg(test)]
mod tests {
    use nvkit_sim::NvmlSim;

    use super::*;
    use crate::commands::doctor::nvml;
    use crate::machine::Machine;

    #[test]
    fn a_release_suits_a_driver_of_its_own_major_version_or_a_later_one() {
        for (cupti, cuda, verdict) in [
            (130_500, 13_000, Ok("13.5, which suits")),
            (18, 13_000, Ok("12.0 or 12.1, which suits")),
            (
                130_001,
                12_080,
                Err("13.0 is too new for a driver of CUDA 12.8"),
            ),
            (26, 11_040, Err("driver 525")),
        ] {
            let gpus = NvmlSim::new().unwrap();
            for function in [
                "nvmlSystemGetCudaDriverVersion",
                "nvmlSystemGetCudaDriverVersion_v2",
            ] {
                gpus.set(function, cuda).unwrap();
            }
            let library = CuptiSim::with_version(cupti).unwrap();
            let (_, seen) = nvml::check(&Machine { sim: Some(gpus) }, None);
            let found = suitability(&library.load(), &seen);
            let (Ok(words) | Err(words)) = verdict;
            assert!(
                found.is_ok() == verdict.is_ok() && format!("{found:?}").contains(words),
                "{found:?}"
            );
        }
    }
}
