//! Where NVML is installed.

use std::path::Path;

use nvkit_core::library::{Folder, Library, Search, trusted_variable};

use crate::LoadError;

pub(crate) fn open(path: Option<&Path>) -> Result<Library, LoadError> {
    let (file, folders) = if cfg!(windows) {
        let below = |variable, pattern| Folder::new(trusted_variable(variable)?, pattern);
        let folders = vec![
            below("SystemRoot", "System32"),
            below("ProgramW6432", "NVIDIA Corporation/NVSMI"),
        ];
        ("nvml.dll", folders)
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
        ("libnvidia-ml.so.1", folders)
    };
    let files = [file];
    let mut search = Search::new("NVML", c"nvmlShutdown", &files);
    search.advice = "NVML comes with the NVIDIA driver: install that, pass the GPU into this \
                     container, or set NVKIT_NVML_LIBRARY to the library's path";
    search.variable = Some("NVKIT_NVML_LIBRARY");
    search.folders = folders.into_iter().flatten().collect();
    search.open(path)
}
