//! Finding and opening a shared library.

mod folders;
mod os;
mod platform;
mod version;

use std::ffi::{CStr, c_void};
use std::fmt;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

pub use self::folders::{Folder, python_environments};
pub use self::os::loaded_files;
use self::platform::{Obstacle, Platform};
pub use self::version::FileVersion;

/// An open library. It is never unloaded, since NVIDIA's leave threads and exit handlers behind.
#[derive(Debug)]
pub struct Library {
    handle: ManuallyDrop<libloading::Library>,
    path: PathBuf,
}

impl Library {
    /// The program, with every library whose symbols are global. Its path is empty.
    #[cfg(unix)]
    pub fn program() -> Self {
        Self {
            handle: ManuallyDrop::new(libloading::os::unix::Library::this().into()),
            path: PathBuf::new(),
        }
    }

    /// The file that was loaded.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The address of a symbol, or null.
    pub fn symbol(&self, name: &CStr) -> *const c_void {
        // SAFETY: any symbol's address can be read as a pointer.
        unsafe { self.handle.get(name) }.map_or(std::ptr::null(), |symbol| *symbol)
    }
}

/// Where one library may be.
#[derive(Debug)]
#[non_exhaustive]
pub struct Search<'a> {
    /// The library's name in messages.
    pub name: &'static str,
    /// What to do when it is nowhere.
    pub advice: &'static str,
    /// The operating systems that it exists for, as [`std::env::consts::OS`] names them.
    pub systems: &'a [&'a str],
    /// A symbol that every release has, which tells the library from any other.
    pub symbol: &'static CStr,
    /// The environment variable that can name its file.
    pub variable: Option<&'static str>,
    /// Whether a copy that the process has already loaded comes before all others.
    pub prefer_loaded: bool,
    /// The files of such copies that the loader may not know by any of its names.
    pub loaded: Vec<PathBuf>,
    /// Files that come before what the system's loader finds, if they exist.
    pub preferred: Vec<PathBuf>,
    /// Its file names, best first. One with a `*` is looked for in `folders` only.
    pub files: &'a [&'a str],
    /// Where it is installed, for when the system's loader does not know.
    pub folders: Vec<Folder>,
}

impl<'a> Search<'a> {
    /// A search that asks only the system's loader, and has no advice.
    pub fn new(name: &'static str, symbol: &'static CStr, files: &'a [&'a str]) -> Self {
        Self {
            name,
            advice: "",
            systems: &["linux", "windows"],
            symbol,
            variable: None,
            prefer_loaded: false,
            loaded: Vec::new(),
            preferred: Vec::new(),
            files,
            folders: Vec::new(),
        }
    }

    /// Opens the first library found.
    ///
    /// The caller's `path`, or else the variable, is final: when someone names a library, using
    /// another would hide their mistake. On a target that cannot use the library, nothing is tried.
    pub fn open(&self, path: Option<&Path>) -> Result<Library, LoadError> {
        let usable = Platform::THIS.check(self.systems);
        usable.map_err(|obstacle| LoadError::new(self.name, Cause::Platform(obstacle)))?;
        let mut attempts = Vec::new();
        let (found, advice) = match self.named(path) {
            Some((path, source)) => {
                let place = format!("{} ({source})", path.display());
                let found = self.attempt(&path, place, &mut attempts);
                (
                    found,
                    "Correct that path, or leave it out to search the usual places",
                )
            }
            None => (self.search(&mut attempts), self.advice),
        };
        let advice = match cfg!(target_env = "musl") {
            true => "NVIDIA builds it for glibc, and this program uses musl: use a -gnu target",
            false => advice,
        };
        found.ok_or_else(|| LoadError::new(self.name, Cause::NotFound { attempts, advice }))
    }

    /// Opens each other copy in turn, for when `first`, which `open` gave, does not work.
    ///
    /// They are the file that has taken its place, if any. Then, unless the library was named, come
    /// those that it hides on the loader's path, and those in `folders`.
    pub fn open_others(
        &self,
        path: Option<&Path>,
        first: &Library,
    ) -> impl Iterator<Item = Library> + use<'_, 'a> {
        let folders = self.named(path).is_none().then(|| {
            let folders = folders::of_loader().chain(self.folders.iter().cloned());
            folders.flat_map(|folder| folder.find(self.files))
        });
        let mut seen = vec![first.symbol(self.symbol)];
        let paths = [first.path.clone()].into_iter();
        paths
            .chain(folders.into_iter().flatten())
            .filter_map(move |path| {
                let unique = FileVersion::of(&path).and_then(|file| file.unique_path());
                let handle = os::open(unique.as_ref().unwrap_or(&path)).ok()?;
                let mut library = self.identify(handle, &path).ok()?;
                library.path = path;
                let address = library.symbol(self.symbol);
                (!seen.contains(&address)).then(|| seen.push(address))?;
                Some(library)
            })
    }

    /// The file that someone has chosen, and how they did.
    fn named(&self, path: Option<&Path>) -> Option<(PathBuf, &'static str)> {
        match path {
            Some(path) => Some((path.to_owned(), "the given path")),
            None => self
                .variable
                .and_then(|name| Some((trusted_variable(name)?, name))),
        }
    }

    fn search(&self, attempts: &mut Vec<Attempt>) -> Option<Library> {
        let exact = || self.files.iter().filter(|file| !file.contains('*'));
        if self.prefer_loaded {
            let names = exact().map(Path::new);
            let mut files = self.loaded.iter().map(PathBuf::as_path).chain(names);
            let loaded = files.find_map(|file| self.identify(os::already_loaded(file)?, file).ok());
            if loaded.is_some() {
                return loaded;
            }
            attempts.push(Attempt::new("this process", "no copy is loaded"));
        }
        for path in self.preferred.iter().filter(|path| path.exists()) {
            if let Some(library) = self.attempt(path, path.display(), attempts) {
                return Some(library);
            }
        }
        for file in exact() {
            let place = format!("{file} (the system's loader)");
            if let Some(library) = self.attempt(file.as_ref(), place, attempts) {
                return Some(library);
            }
        }
        for folder in &self.folders {
            let paths = folder.find(self.files);
            if paths.is_empty() {
                attempts.push(Attempt::new(
                    folder,
                    format!("no {}", self.files.join(" or ")),
                ));
            }
            for path in paths {
                if let Some(library) = self.attempt(&path, path.display(), attempts) {
                    return Some(library);
                }
            }
        }
        None
    }

    fn attempt(
        &self,
        path: &Path,
        place: impl fmt::Display,
        attempts: &mut Vec<Attempt>,
    ) -> Option<Library> {
        let opened = if path.as_os_str().is_empty() {
            // The loader would return the program itself.
            Err("the path is empty".to_owned())
        } else {
            os::open(path).map_err(|error| explain(&error, path))
        };
        opened
            .and_then(|handle| self.identify(handle, path))
            .map_err(|reason| attempts.push(Attempt::new(place, reason)))
            .ok()
    }

    fn identify(&self, handle: libloading::Library, path: &Path) -> Result<Library, String> {
        let mut library = Library {
            handle: ManuallyDrop::new(handle),
            path: path.to_owned(),
        };
        let address = library.symbol(self.symbol);
        if address.is_null() {
            let symbol = self.symbol.to_string_lossy();
            return Err(format!("this is not {}: it has no {symbol}", self.name));
        }
        library.path = os::file_of(address).unwrap_or(library.path);
        Ok(library)
    }
}

/// Fails on a target whose struct layouts are unchecked, where not even a function table that
/// stands in for the library `name` may be called.
pub fn check_layouts(name: &'static str) -> Result<(), LoadError> {
    let checked = Platform::THIS.check_layouts();
    checked.map_err(|obstacle| LoadError::new(name, Cause::Platform(obstacle)))
}

/// The loader's own words, less the path that the caller already shows.
fn explain(error: &libloading::Error, path: &Path) -> String {
    let text =
        std::error::Error::source(error).map_or_else(|| error.to_string(), |e| e.to_string());
    let prefix = format!("{}: ", path.display());
    text.strip_prefix(&prefix).unwrap_or(&text).to_owned()
}

/// The path in an environment variable, unless it is empty or the process is set-uid, where
/// whoever set it must not get to choose the code that runs.
pub fn trusted_variable(name: &str) -> Option<PathBuf> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty());
    value.filter(|_| !os::is_set_uid()).map(PathBuf::from)
}

/// One place that did not yield the library.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attempt {
    /// The file or folder.
    pub place: String,
    /// Why it would not do.
    pub reason: String,
}

impl Attempt {
    fn new(place: impl fmt::Display, reason: impl Into<String>) -> Self {
        Self {
            place: place.to_string(),
            reason: reason.into(),
        }
    }
}

/// A library could not be loaded. The message lists each place tried and why it failed, or says
/// why this program's target cannot use the library at all.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LoadError(Box<Report>);

/// The message, since this is what a `main` that returns the error prints.
impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Boxed, so that it does not widen the `Result` of every query.
#[derive(Clone, PartialEq, Eq)]
struct Report {
    name: &'static str,
    cause: Cause,
}

#[derive(Clone, PartialEq, Eq)]
enum Cause {
    Platform(Obstacle),
    NotFound {
        attempts: Vec<Attempt>,
        advice: &'static str,
    },
}

impl LoadError {
    fn new(name: &'static str, cause: Cause) -> Self {
        Self(Box::new(Report { name, cause }))
    }

    /// The places tried, in order. There are none if this target cannot use the library.
    pub fn attempts(&self) -> &[Attempt] {
        match &self.0.cause {
            Cause::Platform(_) => &[],
            Cause::NotFound { attempts, .. } => attempts,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name;
        match &self.cause {
            Cause::Platform(obstacle) => write!(f, "cannot load {name}: {obstacle}"),
            Cause::NotFound { attempts, advice } => {
                writeln!(f, "cannot load {name}. Tried:")?;
                for Attempt { place, reason } in attempts {
                    writeln!(f, "  {place}: {reason}")?;
                }
                write!(f, "{advice}.")
            }
        }
    }
}
