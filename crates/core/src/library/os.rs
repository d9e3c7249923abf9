//! What differs between the systems' loaders.
//!
//! Opening a library runs its initialisers. As with a program that it starts, a process has to
//! trust the file that it names, and the folders that only an administrator can write.

use std::path::PathBuf;

pub(super) use imp::{already_loaded, file_id, file_of, is_set_uid, open};

/// A device, and the number of a file on it.
pub(super) type FileId = (u64, u64);

/// The files that this process has mapped, libraries among them. Only Linux tells.
pub fn loaded_files() -> Vec<PathBuf> {
    #[cfg(target_os = "linux")]
    {
        use std::os::unix::ffi::OsStrExt;
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        let mut files = Vec::from_iter(maps.split(|&byte| byte == b'\n').filter_map(|line| {
            let path = &line[line.iter().position(|&byte| byte == b'/')?..];
            Some(PathBuf::from(std::ffi::OsStr::from_bytes(path)))
        }));
        files.dedup();
        files
    }
    #[cfg(not(target_os = "linux"))]
    Vec::new()
}

#[cfg(unix)]
mod imp {
    use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};

    use libloading::os::unix::{Library, RTLD_LAZY};

    #[repr(C)]
    #[derive(Default)]
    struct DlInfo {
        file: *const c_char,
        rest: [*const c_void; 3],
    }

    /// FreeBSD's or Linux's, since NVIDIA has libraries for no other Unix.
    const RTLD_NOLOAD: c_int = if cfg!(target_os = "freebsd") {
        0x2000
    } else {
        0x4
    };

    unsafe extern "C" {
        fn dladdr(address: *const c_void, info: *mut DlInfo) -> c_int;
        #[cfg(any(target_os = "linux", target_os = "android"))]
        safe fn getauxval(key: std::ffi::c_ulong) -> std::ffi::c_ulong;
        #[cfg(not(any(target_os = "linux", target_os = "android")))]
        safe fn issetugid() -> c_int;
    }

    pub(crate) fn open(path: &Path) -> Result<libloading::Library, libloading::Error> {
        // SAFETY: see the module's documentation.
        unsafe { libloading::Library::new(path) }
    }

    /// Matches by soname, so it also finds a copy that was loaded from a private folder.
    pub(crate) fn already_loaded(file: &Path) -> Option<libloading::Library> {
        // SAFETY: with RTLD_NOLOAD no new code runs.
        let library = unsafe { Library::open(Some(file), RTLD_LAZY | RTLD_NOLOAD) };
        library.ok().map(Into::into)
    }

    pub(crate) fn file_of(address: *const c_void) -> Option<PathBuf> {
        let mut info = DlInfo::default();
        // SAFETY: `info` is a `Dl_info`. The name lives as long as the library, which is for ever.
        let file = unsafe {
            if dladdr(address, &mut info) == 0 || info.file.is_null() {
                return None;
            }
            CStr::from_ptr(info.file)
        };
        Some(OsStr::from_bytes(file.to_bytes()).into())
    }

    pub(crate) fn file_id(file: &std::fs::Metadata) -> Option<super::FileId> {
        use std::os::unix::fs::MetadataExt;
        Some((file.dev(), file.ino()))
    }

    /// Also true for set-gid programs and, on Linux, for those with file capabilities.
    pub(crate) fn is_set_uid() -> bool {
        #[cfg(any(target_os = "linux", target_os = "android"))]
        {
            const AT_SECURE: std::ffi::c_ulong = 23;
            getauxval(AT_SECURE) != 0
        }
        #[cfg(not(any(target_os = "linux", target_os = "android")))]
        {
            issetugid() != 0
        }
    }
}

#[cfg(windows)]
mod imp {
    use std::ffi::c_void;
    use std::path::{Path, PathBuf};

    use libloading::os::windows::{
        LOAD_LIBRARY_SEARCH_DEFAULT_DIRS, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, Library,
    };

    /// The flags keep the current directory, which Windows searches by default, out of it.
    pub(crate) fn open(path: &Path) -> Result<libloading::Library, libloading::Error> {
        let is_bare = path.components().count() == 1;
        let (path, flags) = match std::path::absolute(path) {
            Ok(path) if !is_bare => (path, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR),
            _ => (path.to_owned(), 0),
        };
        // SAFETY: see the module's documentation.
        unsafe { Library::load_with_flags(&path, flags | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS) }
            .map(Into::into)
    }

    pub(crate) fn already_loaded(file: &Path) -> Option<libloading::Library> {
        Library::open_already_loaded(file).ok().map(Into::into)
    }

    pub(crate) fn file_of(_address: *const c_void) -> Option<PathBuf> {
        None
    }

    pub(crate) fn file_id(_file: &std::fs::Metadata) -> Option<super::FileId> {
        None
    }

    pub(crate) fn is_set_uid() -> bool {
        false
    }
}
