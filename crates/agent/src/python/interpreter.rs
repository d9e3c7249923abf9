//! Finding the process's CPython, and making sure that it is one we know.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;

use nvkit_core::library::{Library, Search, loaded_files};
use nvkit_core::text::{self, cut};

use super::layout::Layout;
use super::memory::{self, Memory, Snapshot};

type Word = *const c_void;

pub(super) struct Interpreter {
    /// Such as `3.12.3`.
    pub(super) version: String,
    pub(super) layout: &'static Layout,
    /// The addresses of three types.
    pub(super) code_type: usize,
    pub(super) text_type: usize,
    pub(super) bytes_type: usize,
    /// Any thread may call these at any time, also before the start and after the end.
    own_state: extern "C" fn() -> Word,
    is_finalizing: extern "C" fn() -> c_int,
}

impl Interpreter {
    /// `None` if the process has none. An error says why its stacks cannot be read.
    pub(super) fn find() -> Option<Result<Self, String>> {
        let program = Library::program();
        if !program.symbol(c"PyPy_GetVersion").is_null() {
            return Some(Err("it runs PyPy, and only CPython is known".into()));
        }
        let library = match program.symbol(c"Py_GetVersion").is_null() {
            true => private_library()?,
            false => program,
        };
        Some(Self::check(&library))
    }

    fn check(library: &Library) -> Result<Self, String> {
        type GetVersion = extern "C" fn() -> *const c_char;
        // SAFETY: the library has the function, which is always allowed and gives a C string.
        let banner = unsafe {
            text::from_ptr(transmute::<Word, GetVersion>(
                library.symbol(c"Py_GetVersion"),
            )())
        };
        let banner = banner.unwrap_or_default();
        let version = cut(banner.split(' ').next().unwrap_or_default(), 32);
        let layout = Layout::of(version, banner.contains("free-threading")).ok_or_else(|| {
            format!("it runs Python {version}, and only CPython 3.10 to 3.14 is known")
        })?;
        memory::copy(banner.as_ptr().addr(), &mut [0]).map_err(|error| {
            format!("the system refuses process_vm_readv ({error}); allow that in its sandbox")
        })?;
        Self::bind(library, version, layout).ok_or_else(|| unknown_build(version))
    }

    fn bind(library: &Library, version: &str, layout: &'static Layout) -> Option<Self> {
        let symbol = |name: &CStr| Some(library.symbol(name)).filter(|it| !it.is_null());
        let own_state = symbol(c"PyGILState_GetThisThreadState")?;
        let is_finalizing = symbol(c"Py_IsFinalizing").or(symbol(c"_Py_IsFinalizing"))?;
        let found = Self {
            version: version.into(),
            layout,
            code_type: symbol(c"PyCode_Type")?.addr(),
            text_type: symbol(c"PyUnicode_Type")?.addr(),
            bytes_type: symbol(c"PyBytes_Type")?.addr(),
            // SAFETY: that is its signature.
            own_state: unsafe { transmute::<Word, extern "C" fn() -> Word>(own_state) },
            // SAFETY: that is the signature of both.
            is_finalizing: unsafe { transmute::<Word, extern "C" fn() -> c_int>(is_finalizing) },
        };
        // A type tells the size of its objects, which a fork or a debug build is likely to change.
        let size = |of| Snapshot::default().word(of, layout.bytes_data());
        (size(found.code_type)? == layout.code.size
            && size(found.bytes_type)? == layout.bytes_data() + 1
            && size(found.text_type)? == layout.text.other + 8)
            .then_some(found)
    }

    /// The address of this thread's `PyThreadState`, if it has one.
    #[inline]
    pub(super) fn own_state(&self) -> Option<usize> {
        Some((self.own_state)().expose_provenance()).filter(|&it| it != 0)
    }

    /// From when this holds, the states of daemon threads may have been freed.
    #[inline]
    pub(super) fn is_finalizing(&self) -> bool {
        (self.is_finalizing)() != 0
    }
}

pub(super) fn unknown_build(version: &str) -> String {
    format!("its Python {version} is not laid out as CPython's usual builds are")
}

/// One that a program has loaded without making its symbols global.
fn private_library() -> Option<Library> {
    let mut search = Search::new("Python", c"Py_GetVersion", &[]);
    (search.prefer_loaded, search.loaded) = (true, loaded_files());
    (search.loaded).retain(|it| {
        it.file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(b"libpython3"))
    });
    search.open(None).ok()
}
