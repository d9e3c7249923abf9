//! Handing NVTX over to the libcupti in use, which the recorder could not know of.
//!
//! Each library of a program has its own copy of NVTX, which calls each function through a
//! variable, unless that is null. CUPTI sets those as it is initialised, and two things are then
//! mended:
//!
//! - CUPTI ignores the calls whose domain is null, although that means the default one, and is what
//!   `nvtx3::scoped_range` passes. So those go to the functions that take no domain.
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

/// NVTX's numbers for its table of callbacks, for the modules in that, and for the two whose
/// functions take no domain and a domain.
const CALLBACKS: u32 = 1;
const MODULES: std::ops::RangeInclusive<c_int> = 1..=6;
const CORE: c_int = 1;
const CORE2: c_int = 5;

type Word = *mut c_void;
type Variable = Option<&'static AtomicPtr<c_void>>;

#[repr(C)]
struct Callbacks {
    size: usize,
    get_variables: unsafe extern "C" fn(c_int, *mut *const Variable, *mut c_uint) -> c_int,
}

/// The callbacks of each copy that CUPTI has answered. A fork cannot leave these locked.
static COPIES: [OnceLock<&Callbacks>; 256] = [const { OnceLock::new() }; _];

/// CUPTI's functions of `CORE` and of `CORE2`, by the number of the second.
static ORIGINALS: [[AtomicPtr<c_void>; 2]; 6] =
    [const { [const { AtomicPtr::new(ptr::null_mut()) }; _] }; _];

/// Passes NVTX's call on to the function of the same `name` in `cupti`.
///
/// # Safety
///
/// `argument` must be what NVTX passes to that function.
pub(super) unsafe fn initialize(cupti: &Path, name: &CStr, argument: Word) -> Option<c_int> {
    let path = CString::new(cupti.as_os_str().as_bytes()).ok()?;
    // SAFETY: each such function has this signature. That of today's NVTX is given the function
    // that finds its tables, which last as long as its library, and that is now for good.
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
        let unset = [CORE, CORE2].map(|module| copy.values(module));
        let answer = function(argument);
        if answer != 0 {
            copy.redirect_null_domain(&unset);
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

    fn values(&self, module: c_int) -> Vec<Word> {
        let value = |variable: &Variable| variable.map_or(ptr::null_mut(), |it| it.load(Acquire));
        self.variables(module).iter().map(value).collect()
    }

    /// `unset` has what the variables held before CUPTI answered. Those lead back to NVTX.
    fn redirect_null_domain(&self, unset: &[Vec<Word>; 2]) {
        let set = [CORE, CORE2].map(|module| self.values(module));
        let original = |side: usize, number: usize| {
            let function = *set[side].get(number)?;
            (!function.is_null() && unset[side].get(number) != Some(&function)).then_some(function)
        };
        for (plain, number, ours) in redirects() {
            if let (Some(plain), Some(with_domain)) = (original(0, plain), original(1, number))
                && let Some(Some(variable)) = self.variables(CORE2).get(number)
            {
                ORIGINALS[number][0].store(plain, Release);
                ORIGINALS[number][1].store(with_domain, Release);
                variable.store(ours, Release);
            }
        }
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

/// A row has the function's numbers in `CORE` and in `CORE2`.
macro_rules! redirects {
    ($(
        $plain:literal $number:literal $name:ident($($argument:ident: $ty:ty)?) $(-> $result:ty)?;
    )+) => {
        /// Those numbers, and our function.
        fn redirects() -> impl IntoIterator<Item = (usize, usize, Word)> {
            $(unsafe extern "C" fn $name(domain: Word $(, $argument: $ty)?) $(-> $result)? {
                type Plain = unsafe extern "C" fn($($ty)?) $(-> $result)?;
                type WithDomain = unsafe extern "C" fn(Word $(, $ty)?) $(-> $result)?;
                let original = ORIGINALS[$number][usize::from(!domain.is_null())].load(Acquire);
                // SAFETY: that is CUPTI's function of this number, and these are its arguments.
                unsafe {
                    match domain.is_null() {
                        true => transmute::<Word, Plain>(original)($($argument)?),
                        false => transmute::<Word, WithDomain>(original)(domain $(, $argument)?),
                    }
                }
            })+
            [$(($plain, $number, $name as Word)),+]
        }
    };
}

redirects! {
    1 1 mark(attributes: Word);
    4 2 start(attributes: Word) -> u64;
    7 3 end(id: u64);
    8 4 push(attributes: Word) -> c_int;
    11 5 pop() -> c_int;
}
