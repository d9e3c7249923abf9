//! The files in which Linux describes a machine.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs};

/// What Linux says of a machine in `/sys` and `/proc`, which takes no NVML and wakes no GPU.
///
/// It tells [which GPUs are asleep](Self::gpus), and [whose a process is](Self::process_owner).
/// On other systems it knows of neither.
#[derive(Clone)]
pub struct HostFiles(Arc<AssertUnwindSafe<Box<dyn Files>>>);

/// A tree of files, for [`HostFiles::new`]. Paths are absolute, and by default nothing is there.
pub trait Files: Send + Sync + 'static {
    /// The text of a file.
    fn read(&self, _path: &str) -> Option<String> {
        None
    }

    /// The names in a folder.
    fn list(&self, _path: &str) -> Vec<String> {
        Vec::new()
    }

    /// The last part of what a link points to.
    fn link_name(&self, _path: &str) -> Option<String> {
        None
    }
}

impl Files for () {}

struct Real;

impl Files for Real {
    fn read(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&fs::read(path).ok()?).into())
    }

    fn list(&self, path: &str) -> Vec<String> {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        Vec::from_iter(entries.flat_map(|entry| entry.file_name().into_string()))
    }

    fn link_name(&self, path: &str) -> Option<String> {
        let target = Path::new(path).read_link().ok()?;
        Some(target.file_name()?.to_string_lossy().into())
    }
}

impl HostFiles {
    pub(super) fn of_system() -> Self {
        match cfg!(target_os = "linux") {
            true => Self::new(Real),
            false => Self::new(()),
        }
    }

    /// Those of a machine that you make up, as the simulator does.
    pub fn new(files: impl Files) -> Self {
        Self(Arc::new(AssertUnwindSafe(Box::new(files))))
    }

    pub(crate) fn files(&self) -> &dyn Files {
        &*self.0.0
    }
}

impl fmt::Debug for HostFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostFiles").finish_non_exhaustive()
    }
}
