//! What Linux says of the GPUs and their kernel driver, which needs no library.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::finding::Finding;

const CAP_SYS_ADMIN: u64 = 1 << 21;
const CAP_PERFMON: u64 = 1 << 38;

/// The first driver that accepts `CAP_PERFMON`.
const PERFMON_DRIVER: u32 = 565;

pub(super) struct Host {
    root: PathBuf,
    /// That of the kernel module, if it is loaded.
    pub(super) version: Option<String>,
    /// Why `/dev/nvidiactl` does not open.
    control: Option<ErrorKind>,
    pub(super) is_container: bool,
    is_wsl: bool,
}

impl Host {
    pub(super) fn read(root: &Path) -> Self {
        let has = |path| root.join(path).exists();
        let text = |path| fs::read_to_string(root.join(path)).unwrap_or_default();
        let versions =
            text("sys/module/nvidia/version") + " " + &text("proc/driver/nvidia/version");
        let marks = [
            ".dockerenv",
            "run/.containerenv",
            "run/secrets/kubernetes.io",
            ".singularity.d",
        ];
        Self {
            root: root.into(),
            version: versions
                .split_whitespace()
                .find(|it| is_version(it))
                .map(Into::into),
            control: File::open(root.join("dev/nvidiactl"))
                .err()
                .map(|error| error.kind()),
            is_container: marks.into_iter().any(has),
            is_wsl: has("dev/dxg"),
        }
    }

    pub(super) fn has_working_driver(&self) -> bool {
        self.is_wsl || self.control.is_none()
    }

    pub(super) fn driver(&self) -> Finding {
        let error = |fact: &str, advice| Finding::error("Driver", fact, advice);
        match (&self.version, self.control) {
            _ if self.is_wsl => Finding::ok("Driver", "Windows' own, through WSL"),
            (Some(version), None) => Finding::ok("Driver", format!("kernel module {version}")),
            (None, None) => Finding::ok("Driver", "/dev/nvidiactl opens"),
            (_, Some(ErrorKind::NotFound | ErrorKind::PermissionDenied)) if self.is_container => {
                error(
                    "this container has not been given a GPU: /dev/nvidiactl does not open",
                    "Start it with `docker run --gpus all` or `podman run --device \
                     nvidia.com/gpu=all`, or request nvidia.com/gpu in Kubernetes. The host needs \
                     the NVIDIA Container Toolkit.",
                )
            }
            (Some(version), Some(ErrorKind::NotFound)) => error(
                &format!("kernel module {version} is loaded, but there is no /dev/nvidiactl"),
                "Run `nvidia-modprobe -c 0 -u` as root, or start nvidia-persistenced. In a \
                 sandbox, pass /dev/nvidia* in.",
            ),
            (Some(_), Some(why)) => error(
                &format!("/dev/nvidiactl does not open: {why}"),
                "Join the group that owns /dev/nvidia*, or ask the job scheduler for a GPU.",
            ),
            (None, Some(_)) => self.missing_driver(),
        }
    }

    fn missing_driver(&self) -> Finding {
        let devices = fs::read_dir(self.root.join("sys/bus/pci/devices"));
        let is_gpu = |device: &PathBuf| {
            let starts = |file, start| {
                fs::read_to_string(device.join(file)).is_ok_and(|text| text.starts_with(start))
            };
            starts("vendor", "0x10de") && starts("class", "0x03")
        };
        let mut gpus = devices.into_iter().flatten().flatten().map(|it| it.path());
        let Some(gpu) = gpus.find(is_gpu) else {
            let advice = "In a virtual machine, pass one through. `nvkit --sim` runs without one.";
            return Finding::error("Driver", "there is no NVIDIA GPU on the PCI bus", advice);
        };
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        match fs::read_link(gpu.join("driver")) {
            Ok(other) => Finding::error(
                "Driver",
                format!(
                    "the GPU at {} is held by the driver {}",
                    name(&gpu),
                    name(&other)
                ),
                "Keep that from loading, install NVIDIA's driver, and reboot.",
            ),
            Err(_) => Finding::error(
                "Driver",
                format!(
                    "there is a GPU at {}, but NVIDIA's kernel module is not loaded",
                    name(&gpu)
                ),
                "Install the driver, and run `modprobe nvidia` as root. If that fails, the kernel \
                 log says why: often Secure Boot, or a module that was built for another kernel.",
            ),
        }
    }

    /// The NVML that came with the running kernel module.
    pub(super) fn matching_library(&self) -> Option<PathBuf> {
        let file = format!("libnvidia-ml.so.{}", self.version.as_ref()?);
        let multiarch = format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let debian = format!("{multiarch}/nvidia/current");
        let folders = [
            &multiarch,
            &debian,
            "usr/lib64",
            "usr/lib",
            "usr/local/nvidia/lib64",
        ];
        let mut paths = folders.into_iter().map(|it| self.root.join(it).join(&file));
        paths.find(|path| path.exists())
    }

    /// `None` if the driver does not say.
    pub(super) fn counters(&self) -> Option<Finding> {
        let setting = |path, name| {
            let text = fs::read_to_string(self.root.join(path)).ok()?;
            let value = text.lines().find_map(|line| line.strip_prefix(name))?;
            u64::from_str_radix(value.trim(), 16).ok()
        };
        if setting("proc/driver/nvidia/params", "RmProfilingAdminOnly:")? == 0 {
            return Some(Finding::ok("Counters", "every user may read them"));
        }
        let branch = self
            .version
            .as_ref()
            .and_then(|it| it.split('.').next()?.parse().ok());
        let enough = match branch {
            Some(PERFMON_DRIVER..) => CAP_SYS_ADMIN | CAP_PERFMON,
            _ => CAP_SYS_ADMIN,
        };
        Some(
            match setting("proc/self/status", "CapEff:").unwrap_or(0) & enough {
                0 => Finding::warning(
                    "Counters",
                    "only administrators may read them. Tracing does not need them",
                    "Run as root, in a container with `--cap-add SYS_ADMIN`. Or put `options \
                     nvidia NVreg_RestrictProfilingToAdminUsers=0` in a file under \
                     /etc/modprobe.d, and reboot.",
                ),
                _ => Finding::ok("Counters", "this user may read them, as an administrator"),
            },
        )
    }
}

/// Such as 580.178.04.
pub(super) fn is_version(text: &str) -> bool {
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    text.contains('.') && text.split('.').all(is_number)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::commands::doctor::finding::Level;

    pub(in crate::commands::doctor) const MODULE: (&str, &str) = (
        "proc/driver/nvidia/version",
        "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.178.04  Release Build\n\
         GCC version:  gcc version 12.2.0",
    );
    pub(in crate::commands::doctor) const NODE: (&str, &str) = ("dev/nvidiactl", "");

    pub(in crate::commands::doctor) fn root(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn each_way_to_lack_a_driver_has_its_own_advice() {
        let vendor = ("sys/bus/pci/devices/0000:3b:00.0/vendor", "0x10de\n");
        let class = ("sys/bus/pci/devices/0000:3b:00.0/class", "0x030200\n");
        for (files, level, words) in [
            (&[MODULE, NODE][..], Level::Ok, "kernel module 580.178.04"),
            (&[MODULE, NODE, (".dockerenv", "")], Level::Ok, "580.178.04"),
            (&[("dev/dxg", "")], Level::Ok, "WSL"),
            (&[MODULE, (".dockerenv", "")], Level::Error, "--gpus all"),
            (&[MODULE], Level::Error, "nvidia-modprobe"),
            (
                &[vendor, class],
                Level::Error,
                "at 0000:3b:00.0, but NVIDIA's kernel module is not",
            ),
            (
                &[vendor, (class.0, "0x040300\n")],
                Level::Error,
                "no NVIDIA GPU",
            ),
            (&[], Level::Error, "no NVIDIA GPU"),
        ] {
            let found = Host::read(root(files).path()).driver();
            assert!(
                found.level == level && format!("{found:?}").contains(words),
                "{found:?}"
            );
        }
        #[cfg(unix)]
        {
            let root = root(&[vendor, class]);
            let link = root.path().join(vendor.0).with_file_name("driver");
            std::os::unix::fs::symlink("../../drivers/nouveau", link).unwrap();
            assert!(
                Host::read(root.path())
                    .driver()
                    .fact
                    .ends_with("by the driver nouveau")
            );
        }
    }

    #[test]
    fn counters_follow_the_modules_setting_and_the_users_capabilities() {
        for (version, is_restricted, capabilities, level) in [
            ("580.1", 0, 0, Level::Ok),
            ("580.1", 1, 0xa80425fb, Level::Warning),
            ("580.1", 1, CAP_SYS_ADMIN, Level::Ok),
            ("580.1", 1, CAP_PERFMON, Level::Ok),
            ("535.1", 1, CAP_PERFMON, Level::Warning),
        ] {
            let root = root(&[
                ("sys/module/nvidia/version", version),
                (
                    "proc/driver/nvidia/params",
                    &format!("A: 1\nRmProfilingAdminOnly: {is_restricted}\n"),
                ),
                (
                    "proc/self/status",
                    &format!("CapEff:\t{capabilities:016x}\n"),
                ),
            ]);
            assert_eq!(Host::read(root.path()).counters().unwrap().level, level);
        }
        assert!(Host::read(root(&[MODULE]).path()).counters().is_none());
    }
}
