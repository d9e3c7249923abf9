//! Where NVML is installed, and which copy of it starts.

use std::path::{Path, PathBuf};

use nvkit_core::library::{FileVersion, Folder, Library, Search, trusted_variable};
use parking_lot::Mutex;

use crate::{Error, Result, Status};

/// The files that have failed to start, which someone may then try to repair.
static FAILED: Mutex<Vec<FileVersion>> = Mutex::new(Vec::new());

/// A copy of NVML that was found first, and does not work. Other programs will get that one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkippedLibrary {
    /// Its file.
    pub path: PathBuf,
    /// Why it does not start.
    pub status: Status,
}

/// Gives `start` one copy after another, with those that were skipped, until it succeeds.
pub(super) fn start_first<T>(
    path: Option<&Path>,
    start: impl Fn(&Library, &[SkippedLibrary]) -> Result<T>,
) -> Result<T> {
    // Even asking the loader for such a file can crash.
    if let Some(file) = FAILED.lock().iter().find(|file| file.is_overwritten()) {
        let library = file.path().into();
        return Err(Error::Overwritten { library });
    }
    let search = search();
    let first = search.open(path)?;
    let others = search.open_others(path, &first).filter(|it| !is_stub(it));
    let skip = |library: &Library, status| SkippedLibrary {
        path: library.path().into(),
        status,
    };
    // The stub is the last resort, since it writes a banner to standard output.
    let (mut before, mut after, mut skipped) = (Some(first), None, Vec::new());
    if let Some(stub) = before.take_if(|it| is_stub(it)) {
        skipped.push(skip(&stub, Status::DriverNotLoaded));
        after = Some(stub);
    }
    let mut errors = Vec::<(PathBuf, Error)>::new();
    for library in before.into_iter().chain(others).chain(after) {
        // What was at this path before is of no more interest.
        skipped.retain(|it| it.path != library.path());
        let error = match start(&library, &skipped) {
            Ok(started) => return Ok(started),
            Err(error) => error,
        };
        skipped.push(skip(
            &library,
            error.status().unwrap_or(Status::FunctionNotFound),
        ));
        let failed = &mut *FAILED.lock();
        failed.extend(FileVersion::of(library.path()).filter(|it| !failed.contains(it)));
        errors.retain(|(path, _)| path != library.path());
        errors.push((library.path().to_owned(), error));
    }
    // A copy that has reached the driver knows more of the cause.
    let telling = errors
        .iter()
        .position(|it| !it.1.is(Status::DriverNotLoaded));
    Err(errors.swap_remove(telling.unwrap_or(0)).1)
}

/// Whether it is the CUDA toolkit's, which is only for linking.
fn is_stub(library: &Library) -> bool {
    let file = library.path().canonicalize().unwrap_or_default();
    file.parent().is_some_and(|it| it.ends_with("stubs"))
}

fn search() -> Search<'static> {
    let (files, folders) = if cfg!(windows) {
        let below = |variable, pattern| Folder::new(trusted_variable(variable)?, pattern);
        let folders = vec![
            below("SystemRoot", "System32"),
            below("ProgramW6432", "NVIDIA Corporation/NVSMI"),
        ];
        (&["nvml.dll"], folders)
    } else {
        let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
        let folders = vec![
            Folder::new("/usr/lib/wsl", "lib"),
            // Where container runtimes, Kubernetes' GPU operator and NixOS put the driver.
            Folder::new("/usr/local/nvidia", "lib64"),
            Folder::new("/run/nvidia/driver/usr", multiarch),
            Folder::new("/run/nvidia/driver/usr", "lib64"),
            Folder::new("/run/opengl-driver", "lib"),
        ];
        (&["libnvidia-ml.so.1"], folders)
    };
    let mut search = Search::new("NVML", c"nvmlShutdown", files);
    search.advice = "NVML comes with the NVIDIA driver: install that, pass the GPU into this \
                     container, or set NVKIT_NVML_LIBRARY to the library's path";
    search.systems = &["linux", "windows", "freebsd"];
    search.variable = Some("NVKIT_NVML_LIBRARY");
    search.folders = folders.into_iter().flatten().collect();
    search
}
