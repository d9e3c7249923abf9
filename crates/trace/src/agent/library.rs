//! Finding the libcupti that the program has, or would load. Two copies would fight.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use cupti::Cupti;

pub(super) fn load() -> cupti::Result<Cupti> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let files = Vec::from_iter(maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        Some(Path::new(OsStr::from_bytes(path)))
    }));
    // Some wheels give their copy another name, such as libcupti-ae79a72e.so.12.
    let loaded = files.iter().find(|file| is_library(file, "libcupti"));
    let is_chosen = env::var_os("NVKIT_CUPTI_LIBRARY").is_some_and(|path| !path.is_empty());
    match loaded {
        Some(path) if path.exists() => Cupti::builder().lib_path(path).load(),
        // Its file has been replaced since, but the loader still knows it by name.
        Some(_) => Cupti::load(),
        None if is_chosen => Cupti::load(),
        None => {
            let own = companions(&files).into_iter().find(|path| path.exists());
            own.map_or_else(Cupti::load, |path| Cupti::builder().lib_path(path).load())
        }
    }
}

fn is_library(file: &Path, stem: &str) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let rest = name.strip_prefix(stem);
    rest.is_some_and(|rest| rest.starts_with(['.', '-']) && rest.contains(".so"))
}

/// Where the libcupti would be that was installed with these loaded files, best first.
fn companions(files: &[&Path]) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for runtime in files.iter().filter(|file| is_library(file, "libcudart")) {
        let name = runtime.file_name().unwrap_or_default().to_string_lossy();
        let version = name.split_once(".so.").map_or("", |(_, version)| version);
        let file = format!(
            "libcupti.so.{}",
            version.split('.').next().unwrap_or_default()
        );
        // In a toolkit or a wheel of CUDA 13, in a wheel of CUDA 12, and in a toolkit's extras.
        let folders = [".", "../../cuda_cupti/lib", "../../../extras/CUPTI/lib64"];
        places.extend(folders.map(|folder| runtime.with_file_name(folder).join(&file)));
    }
    let is_packages = |it: &&Path| it.ends_with("site-packages") || it.ends_with("dist-packages");
    let mut packages = Vec::from_iter(
        files
            .iter()
            .filter_map(|it| it.ancestors().find(is_packages)),
    );
    packages.dedup();
    for folder in packages {
        let wheels = [
            "nvidia/cu13/lib/libcupti.so.13",
            "nvidia/cuda_cupti/lib/libcupti.so.12",
        ];
        places.extend(wheels.map(|file| folder.join(file)));
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_beside_the_programs_runtime_comes_first() {
        let runtime = "/v/site-packages/nvidia/cuda_runtime/lib/libcudart.so.12.8.90";
        let places = companions(&["/v/site-packages/numpy/core.so", runtime].map(Path::new));
        let position = |end| places.iter().position(|it| it.ends_with(end)).unwrap();
        assert!(position("../cuda_cupti/lib/libcupti.so.12") < position("cu13/lib/libcupti.so.13"));
    }

    #[test]
    fn a_renamed_copy_counts_and_a_namesake_does_not() {
        let is_cupti = |name: &str| is_library(name.as_ref(), "libcupti");
        assert!(is_cupti("/a/libcupti-ae79a72e.so.12") && is_cupti("/a/libcupti.so.2025.3.1"));
        assert!(!is_cupti("/a/libcupti_tracer.so") && !is_cupti("/libcupti.so/other"));
    }
}
