//! NVTX's functions.
//!
//! Each library of a program has its own copy of NVTX, which asks once, at its first use, who is to
//! have its calls. CUPTI is not loaded then, and comes and goes later. So they are ours for good.

mod texts;

use std::borrow::Cow;
use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Release;
use std::{ptr, slice};

pub(crate) use self::texts::forget_locks;
use self::texts::{narrow, register, registered, wide};
use crate::cuda::driver;
use crate::timeline::{Label, Named, Timeline};

/// NVTX's numbers for its table of callbacks, and for the modules in that.
const CALLBACKS: u32 = 1;
const CORE: c_int = 1;
const CUDA: c_int = 2;
const CUDART: c_int = 4;
const DOMAINS: c_int = 5;

type Text = *const c_void;

/// NVTX calls a function through each of these, unless it is null.
type Variable = *const AtomicPtr<c_void>;

/// What NVTX passes to `InitializeInjectionNvtx2`.
pub type FindTable = unsafe extern "C" fn(u32) -> *const c_void;

#[repr(C)]
struct Callbacks {
    size: usize,
    get_variables: unsafe extern "C" fn(c_int, *mut *const Variable, *mut c_uint) -> c_int,
}

#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category_colour_and_payload: [u32; 7],
    message_type: c_int,
    message: Text,
}

/// Gives our functions to one copy of NVTX. Returns whether it could.
///
/// # Safety
///
/// `find` must be that copy's.
pub(crate) unsafe fn install(find: FindTable) -> bool {
    // SAFETY: the caller's promise. The copy checks the module, and gives a table of that many
    // variables, in which each number has the signature that our function has.
    unsafe {
        let Some(callbacks) = find(CALLBACKS).cast::<Callbacks>().as_ref() else {
            return false;
        };
        for (module, number, function) in functions() {
            let (mut table, mut count) = (ptr::null(), 0);
            if (callbacks.get_variables)(module, &mut table, &mut count) != 0
                && let Some(variable) = slice::from_raw_parts(table, count as usize).get(number)
                && let Some(variable) = variable.as_ref()
            {
                variable.store(function, Release);
            }
        }
    }
    true
}

/// A row has the function's module, its number there, and its signature.
macro_rules! functions {
    ($(
        $module:ident $number:literal ($($name:ident: $ty:ty),*) $(-> $result:ty)? = $body:expr;
    )+) => {
        fn functions() -> impl IntoIterator<Item = (c_int, usize, *mut c_void)> {
            [$({
                unsafe extern "C" fn function($($name: $ty),*) $(-> $result)? {
                    #[allow(unused_unsafe)]
                    // SAFETY: the program passes what NVTX's header asks for.
                    let run = || unsafe { $body };
                    std::panic::catch_unwind(run).unwrap_or_default()
                }
                ($module, $number, function as *mut c_void)
            }),+]
        }
    };
}

functions! {
    CORE 1 (event: *const Attributes) = Timeline::get().mark(|| label(0, event));
    CORE 2 (text: Text) = Timeline::get().mark(|| plain(narrow(text)));
    CORE 3 (text: Text) = Timeline::get().mark(|| plain(wide(text)));
    CORE 4 (event: *const Attributes) -> u64 = Timeline::get().start(label(0, event));
    CORE 5 (text: Text) -> u64 = Timeline::get().start(plain(narrow(text)));
    CORE 6 (text: Text) -> u64 = Timeline::get().start(plain(wide(text)));
    CORE 7 (range: u64) = Timeline::get().end(range);
    CORE 8 (event: *const Attributes) -> c_int = Timeline::get().push(label(0, event));
    CORE 9 (text: Text) -> c_int = Timeline::get().push(plain(narrow(text)));
    CORE 10 (text: Text) -> c_int = Timeline::get().push(plain(wide(text)));
    CORE 11 () -> c_int = Timeline::get().pop(None).unwrap_or(-1);
    CORE 14 (thread: u32, name: Text) = Timeline::get().name(Named::Thread(thread), narrow(name));
    CORE 15 (thread: u32, name: Text) = Timeline::get().name(Named::Thread(thread), wide(name));

    CUDA 5 (stream: *mut c_void, name: Text) = name_stream(stream, narrow(name));
    CUDA 6 (stream: *mut c_void, name: Text) = name_stream(stream, wide(name));
    CUDART 3 (stream: *mut c_void, name: Text) = name_stream(stream, narrow(name));
    CUDART 4 (stream: *mut c_void, name: Text) = name_stream(stream, wide(name));

    DOMAINS 1 (domain: usize, event: *const Attributes) =
        Timeline::get().mark(|| label(domain, event));
    DOMAINS 2 (domain: usize, event: *const Attributes) -> u64 =
        Timeline::get().start(label(domain, event));
    DOMAINS 3 (_domain: usize, range: u64) = Timeline::get().end(range);
    DOMAINS 4 (domain: usize, event: *const Attributes) -> c_int =
        Timeline::get().push(label(domain, event));
    DOMAINS 5 (domain: usize) -> c_int = Timeline::get().pop(registered(domain)).unwrap_or(-1);
    DOMAINS 10 (_domain: usize, text: Text) -> usize = register(narrow(text));
    DOMAINS 11 (_domain: usize, text: Text) -> usize = register(wide(text));
    DOMAINS 12 (name: Text) -> usize = register(narrow(name));
    DOMAINS 13 (name: Text) -> usize = register(wide(name));
}

fn plain(text: String) -> Label {
    Label {
        domain: None,
        text: text.into(),
    }
}

/// # Safety
///
/// `event` must be null or valid, and so must its message.
unsafe fn label(domain: usize, event: *const Attributes) -> Label {
    // SAFETY: the caller's promise. The struct has as many bytes as it says.
    let text = unsafe {
        let is_whole = !event.is_null() && usize::from((*event).size) >= size_of::<Attributes>();
        match is_whole.then(|| ((*event).message_type, (*event).message)) {
            Some((1, text)) => narrow(text).into(),
            Some((2, text)) => wide(text).into(),
            Some((3, handle)) => registered(handle.addr()).unwrap_or_default().into(),
            _ => Cow::default(),
        }
    };
    let domain = registered(domain);
    Label { domain, text }
}

/// # Safety
///
/// `stream` must be live.
unsafe fn name_stream(stream: *mut c_void, name: String) {
    // SAFETY: the caller's promise.
    if let Some(id) = unsafe { driver::stream_id(stream) } {
        Timeline::get().name(Named::Stream(id), name);
    }
}
