//! A program's copy of NVTX: its tables, and its calls through them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute_copy;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::inject;

type Text = *const c_char;

const CORE: usize = 1;
const CUDA: usize = 2;
const DOMAINS: usize = 5;

/// NVTX's variables, by module and function.
static VARIABLES: [[AtomicPtr<c_void>; 16]; 7] =
    [const { [const { AtomicPtr::new(null_mut()) }; _] }; _];

#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    unused: [u32; 7],
    message_type: c_int,
    message: usize,
}

/// Starts a new copy of NVTX.
pub(crate) fn start() {
    extern "C" fn get_table(
        module: c_int,
        table: &mut *const *mut *mut c_void,
        count: &mut u32,
    ) -> c_int {
        let variables = VARIABLES[module as usize].iter().map(AtomicPtr::as_ptr);
        (*table, *count) = (Vec::from_iter(variables).leak().as_ptr(), 16);
        1
    }
    extern "C" fn export_table(_: u32) -> *const [usize; 2] {
        Box::into_raw(Box::new([16, get_table as *const () as usize]))
    }
    (VARIABLES.iter().flatten()).for_each(|variable| variable.store(null_mut(), Relaxed));
    type Initialize = extern "C" fn(*const c_void) -> c_int;
    let initialize = inject::<Initialize>("NVTX_INJECTION64_PATH", "InitializeInjectionNvtx2");
    assert_eq!(initialize.unwrap()(export_table as _), 1);
}

/// `call!(MODULE[NUMBER](argument => Type) -> Result)`.
macro_rules! call {
    ($module:ident[$number:literal]($($argument:expr => $ty:ty),*) -> $result:ty) => {{
        let variable = VARIABLES[$module][$number].load(Relaxed);
        type Function = Option<extern "C" fn($($ty),*) -> $result>;
        // SAFETY: each use gives the signature that NVTX has for that variable.
        let function: Function = unsafe { transmute_copy(&variable) };
        function.expect("NVTX has started")($($argument),*)
    }};
}

/// With no name, the null domain.
fn domain(name: Option<&CStr>) -> usize {
    name.map_or(0, |name| call!(DOMAINS[12](name.as_ptr() => Text) -> usize))
}

/// As NVTX's C++ classes do, with a registered text.
pub(crate) fn push(name: &CStr, domain_name: Option<&CStr>) {
    let domain = domain(domain_name);
    let event = Attributes {
        version: 3,
        size: size_of::<Attributes>() as u16,
        unused: [0; 7],
        message_type: 3,
        message: call!(DOMAINS[10](domain => usize, name.as_ptr() => Text) -> usize),
    };
    call!(DOMAINS[4](domain => usize, &raw const event => *const Attributes) -> c_int);
}

pub(crate) fn pop(domain_name: Option<&CStr>) {
    call!(DOMAINS[5](domain(domain_name) => usize) -> c_int);
}

pub(crate) fn plain_push(name: &CStr) {
    call!(CORE[9](name.as_ptr() => Text) -> c_int);
}

pub(crate) fn plain_pop() {
    call!(CORE[11]() -> c_int);
}

/// Returns the range's handle.
pub(crate) fn wide_start(name: &str) -> u64 {
    let units = Vec::from_iter(name.chars().map(u32::from).chain([0]));
    call!(CORE[6](units.as_ptr() => *const u32) -> u64)
}

pub(crate) fn end(handle: u64) {
    call!(CORE[7](handle => u64) -> ());
}

pub(crate) fn mark(name: &CStr) {
    call!(CORE[2](name.as_ptr() => Text) -> ());
}

pub(crate) fn name_stream(id: usize, name: &CStr) {
    call!(CUDA[5](id => usize, name.as_ptr() => Text) -> ());
}

pub(crate) fn name_thread(id: u32, name: &CStr) {
    call!(CORE[14](id => u32, name.as_ptr() => Text) -> ());
}
