//! Where CUPTI is installed.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::ffi::CStr;
use std::path::{Path, PathBuf};

use nvkit_core::library::{
    Folder, Library, Search, loaded_files, python_environments, trusted_variable,
};

use crate::LoadError;

/// Which copy to look for.
#[derive(Debug, Clone, Default)]
pub(super) struct SearchOptions {
    pub(super) path: Option<PathBuf>,
    pub(super) follows_program: bool,
}

impl SearchOptions {
    /// `driver` is the CUDA driver's major release, if there is a driver.
    pub(super) fn open(&self, driver: Option<u32>) -> Result<Library, LoadError> {
        let files: &[&str] = match driver {
            _ if cfg!(windows) => &["cupti64_*.dll"],
            // CUPTI runs on newer drivers than its own, but not on older ones.
            Some(..13) => &["libcupti.so.12", "libcupti.so.13"],
            _ => &["libcupti.so.13", "libcupti.so.12"],
        };
        let mut search = Search::new("CUPTI", c"cuptiGetVersion", files);
        search.advice = "CUPTI comes with the CUDA toolkit, and with `pip install \
                         nvidia-cuda-cupti` in an active venv: install one, or set \
                         NVKIT_CUPTI_LIBRARY to the library's path";
        search.folders = folders();

        // Two copies in one process would fight over the driver's hooks.
        let loaded = loaded_files();
        let copies = loaded.iter().filter(|file| is_library(file, "libcupti"));
        search.prefer_loaded = true;
        search.loaded = copies.cloned().collect();
        if !self.follows_program || search.loaded.is_empty() {
            search.variable = Some("NVKIT_CUPTI_LIBRARY");
        }
        if self.follows_program {
            search.preferred = installed_with(&loaded);
        }
        search.open(self.path.as_deref())
    }
}

/// Whether anything in the process has used counters. CUPTI loads these libraries for them.
pub(crate) fn has_counter_libraries() -> bool {
    let is_one = |file: &PathBuf| {
        ["libnvperf_host", "libnvperf_target"]
            .iter()
            .any(|stem| is_library(file, stem))
    };
    loaded_files().iter().any(is_one)
}

/// Some wheels give their copy another name, such as `libcupti-ae79a72e.so.12`.
fn is_library(file: &Path, stem: &str) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let rest = name.strip_prefix(stem);
    rest.is_some_and(|rest| rest.starts_with(['.', '-']) && rest.contains(".so"))
}

/// Where the libcupti would be that was installed with these loaded files, best first.
fn installed_with(files: &[PathBuf]) -> Vec<PathBuf> {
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

fn folders() -> Vec<Folder> {
    let (in_toolkit, in_python): (&[_], &[_]) = if cfg!(windows) {
        (
            &["extras/CUPTI/lib64"],
            &[
                "Lib/site-packages/nvidia/cu*/bin/x86_64",
                "Lib/site-packages/nvidia/cuda_cupti/bin",
            ],
        )
    } else {
        // `cu*` is `cu13`, or `cuda_cupti` for CUDA 12. Plain `lib` is conda's.
        (
            &["lib64", "extras/CUPTI/lib64"],
            &["lib/python3*/site-packages/nvidia/cu*/lib", "lib"],
        )
    };
    let below = |roots: Vec<PathBuf>, patterns: &'static [&str]| {
        let each = move |root: PathBuf| patterns.iter().filter_map(move |p| Folder::new(&root, *p));
        roots.into_iter().flat_map(each)
    };

    let mut named = Vec::from_iter(
        ["CUDA_HOME", "CUDA_PATH"]
            .into_iter()
            .filter_map(trusted_variable),
    );
    named.dedup();
    let mut usual = vec![PathBuf::from("/usr/local/cuda"), PathBuf::from("/opt/cuda")];
    usual.retain(|root| !named.contains(root));
    below(named, in_toolkit)
        .chain(below(python_environments(), in_python))
        .chain(below(usual, in_toolkit))
        .collect()
}

/// Opens one of the libraries that ship beside CUPTI, by the middle of its file name.
///
/// CUPTI asks the loader for these by their bare names, and has no path of its own to look in. So
/// it finds the right ones only if they are in the process already.
pub(crate) fn open_companion(
    cupti: &Path,
    name: &'static str,
    symbol: &'static CStr,
) -> Result<Library, LoadError> {
    let file = format!("{DLL_PREFIX}{name}{DLL_SUFFIX}");
    let files = [&*file];
    let mut search = Search::new(name, symbol, &files);
    search.advice = "It comes with CUPTI, and belongs in the same folder";
    search.prefer_loaded = true;
    let sibling = cupti.with_file_name(&file);
    search.open(sibling.exists().then_some(&sibling))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_copy_beside_the_programs_runtime_comes_first() {
        let runtime = "/v/site-packages/nvidia/cuda_runtime/lib/libcudart.so.12.8.90";
        let places =
            installed_with(&["/v/site-packages/numpy/core.so", runtime].map(PathBuf::from));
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
