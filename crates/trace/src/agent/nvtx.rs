//! Handing NVTX over to the libcupti in use, which the launcher could not know of.
//!
//! Each library of a program has its own copy of NVTX, which calls each function through a
//! variable, unless that is null. A greeting has CUPTI set those, and two things are then mended:
//!
//! - CUPTI ignores the calls whose domain is null, although that means the default one, and is what
//!   `nvtx3::scoped_range` passes. So those get a domain of ours.
//! - In a forked child, CUPTI's locks may be held by threads that are gone, and nothing collects
//!   its buffers. So there NVTX is turned off.

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::mem::{MaybeUninit, transmute};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Once, OnceLock};

use nix::libc;

/// The name of that domain.
pub(super) const DEFAULT_DOMAIN: &CStr = c"nvkit's default domain";

/// NVTX's numbers for its table of callbacks, for the modules in that, for the module whose
/// functions take a domain, and for one of those.
const CALLBACKS: u32 = 1;
const MODULES: std::ops::RangeInclusive<c_int> = 1..=6;
const CORE2: c_int = 5;
const CREATE_DOMAIN: usize = 12;

type Word = *mut c_void;
type Variable = Option<&'static AtomicPtr<c_void>>;

#[repr(C)]
struct Callbacks {
    size: usize,
    get_variables: unsafe extern "C" fn(c_int, *mut *const Variable, *mut c_uint) -> c_int,
}

/// The callbacks of each copy that CUPTI has answered. A fork cannot leave these locked.
static COPIES: [OnceLock<&Callbacks>; 256] = [const { OnceLock::new() }; _];

/// CUPTI's functions of `CORE2`, by number.
static ORIGINALS: [AtomicPtr<c_void>; 13] = [const { AtomicPtr::new(ptr::null_mut()) }; _];

/// Passes a greeting on to the function of the same `name` in `cupti`.
///
/// # Safety
///
/// `argument` must be what NVTX passes to that function.
pub(super) unsafe fn greet(cupti: &Path, name: &CStr, argument: Word) -> Option<c_int> {
    let path = CString::new(cupti.as_os_str().as_bytes()).ok()?;
    // SAFETY: each greeting has this signature. That of today's NVTX is given the function that
    // finds its tables, which last as long as its library, and that is now for good.
    unsafe {
        let symbol = libc::dlsym(pin(path.as_ptr())?.as_ptr(), name.as_ptr());
        let function = transmute::<Word, Option<unsafe extern "C" fn(Word) -> c_int>>(symbol)?;
        if name != c"InitializeInjectionNvtx2" {
            return Some(function(argument));
        }
        let mut owner = MaybeUninit::<libc::Dl_info>::uninit();
        if libc::dladdr(argument, owner.as_mut_ptr()) != 0 {
            pin(owner.assume_init().dli_fname);
        }
        let find =
            transmute::<Word, unsafe extern "C" fn(u32) -> Option<&'static Callbacks>>(argument);
        let copy = find(CALLBACKS)?;
        let unset = Vec::from_iter(copy.variables(CORE2).iter().map(|&it| value(it)));
        let answer = function(argument);
        if answer != 0 {
            copy.mend_null_domain(&unset);
            copy.turn_off_in_forks();
        }
        Some(answer)
    }
}

/// Keeps a library that is loaded from ever being unloaded.
///
/// # Safety
///
/// `path` must be a C string.
unsafe fn pin(path: *const c_char) -> Option<NonNull<c_void>> {
    // SAFETY: the caller's promise, and no new code runs.
    NonNull::new(unsafe { libc::dlopen(path, libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
}

fn value(variable: Variable) -> Word {
    variable.map_or(ptr::null_mut(), |it| it.load(Acquire))
}

impl Callbacks {
    fn variables(&self, module: c_int) -> &'static [Variable] {
        let (mut table, mut count) = (ptr::null(), 0);
        // SAFETY: it checks the module, and gives a static table of that many pointers.
        unsafe {
            match (self.get_variables)(module, &mut table, &mut count) {
                0 => &[],
                _ => slice::from_raw_parts(table, count as usize),
            }
        }
    }

    /// `unset` has what the variables held before CUPTI answered. Those lead back to NVTX.
    fn mend_null_domain(&self, unset: &[Word]) -> Option<()> {
        let variables = self.variables(CORE2);
        let take = |number: usize| {
            let variable = (*variables.get(number)?)?;
            let function = variable.load(Acquire);
            let is_set = !function.is_null() && unset.get(number) != Some(&function);
            is_set
                .then(|| ORIGINALS[number].store(function, Release))
                .map(|()| variable)
        };
        take(CREATE_DOMAIN)?;
        for (number, ours) in stand_ins() {
            take(number).inspect(|variable| variable.store(ours, Release));
        }
        Some(())
    }

    fn turn_off_in_forks(&'static self) {
        extern "C" fn turn_off() {
            for copy in COPIES.iter().filter_map(OnceLock::get) {
                let variables = MODULES.flat_map(|module| copy.variables(module)).flatten();
                variables.for_each(|variable| variable.store(ptr::null_mut(), Release));
            }
        }
        static ONCE: Once = Once::new();
        // SAFETY: the handler only reads tables and writes variables.
        ONCE.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(turn_off)) });
        COPIES.iter().any(|place| place.set(self).is_ok());
    }
}

/// Our domain, in place of a null one.
fn or_default(domain: Word) -> Word {
    static DOMAIN: OnceLock<usize> = OnceLock::new();
    if !domain.is_null() {
        return domain;
    }
    ptr::with_exposed_provenance_mut(*DOMAIN.get_or_init(|| {
        type Create = unsafe extern "C" fn(*const c_char) -> Word;
        // SAFETY: that is CUPTI's function, which is stored before any of ours can be called.
        unsafe {
            transmute::<Word, Create>(ORIGINALS[CREATE_DOMAIN].load(Acquire))(
                DEFAULT_DOMAIN.as_ptr(),
            )
        }
        .expose_provenance()
    }))
}

macro_rules! stand_ins {
    ($($number:literal $name:ident($($argument:ident: $ty:ty)?) $(-> $result:ty)?;)+) => {
        /// Our function for each of these numbers.
        fn stand_ins() -> impl IntoIterator<Item = (usize, Word)> {
            $(unsafe extern "C" fn $name(domain: Word $(, $argument: $ty)?) $(-> $result)? {
                type Original = unsafe extern "C" fn(Word $(, $ty)?) $(-> $result)?;
                // SAFETY: that is CUPTI's function of this number, and these are its arguments.
                unsafe {
                    let original = transmute::<Word, Original>(ORIGINALS[$number].load(Acquire));
                    original(or_default(domain) $(, $argument)?)
                }
            })+
            [$(($number, $name as Word)),+]
        }
    };
}

stand_ins! {
    1 mark(attributes: Word);
    2 start(attributes: Word) -> u64;
    3 end(id: u64);
    4 push(attributes: Word) -> c_int;
    5 pop() -> c_int;
    10 register(text: Word) -> Word;
    11 register_wide(text: Word) -> Word;
}
