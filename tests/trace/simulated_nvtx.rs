//! NVTX's tables, and CUPTI's functions for them.
//!
//! Here a domain is its name, and a range's attributes are its name. As in CUPTI, a call with a
//! null domain is ignored, and the functions with no domain have a stack of their own.

use std::ffi::{c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use cupti::activity::Kind;
use cupti::raw::sys::*;

use crate::{emit, inject, marker, now};

type Text = *const c_char;

/// NVTX's variables, by module and function.
static VARIABLES: [[AtomicPtr<c_void>; 16]; 7] =
    [const { [const { AtomicPtr::new(null_mut()) }; _] }; _];
static PLAIN_PUSH: &AtomicPtr<c_void> = &VARIABLES[1][8];
static PLAIN_POP: &AtomicPtr<c_void> = &VARIABLES[1][11];
static PUSH: &AtomicPtr<c_void> = &VARIABLES[5][4];
static POP: &AtomicPtr<c_void> = &VARIABLES[5][5];
static CREATE: &AtomicPtr<c_void> = &VARIABLES[5][12];

/// The domain and the id of each open range.
static OPEN: Mutex<Vec<(usize, u32)>> = Mutex::new(Vec::new());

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

/// Pushes a range as a program does: in a domain, which may be null, or with none.
pub(crate) fn push(domain: Option<Text>, name: Text) {
    if PUSH.load(Relaxed).is_null() {
        return println!("NVTX is off");
    }
    type Plain = extern "C" fn(Text) -> c_int;
    type WithDomain = extern "C" fn(Text, Text) -> c_int;
    // SAFETY: these are the signatures of those variables.
    unsafe {
        match domain {
            Some(domain) => transmute::<*mut c_void, WithDomain>(PUSH.load(Relaxed))(domain, name),
            None => transmute::<*mut c_void, Plain>(PLAIN_PUSH.load(Relaxed))(name),
        };
    }
}

pub(crate) fn pop(domain: Option<Text>) {
    type Plain = extern "C" fn() -> c_int;
    type WithDomain = extern "C" fn(Text) -> c_int;
    // SAFETY: these are the signatures of those variables, which are set.
    unsafe {
        match domain {
            Some(domain) => transmute::<*mut c_void, WithDomain>(POP.load(Relaxed))(domain),
            None => transmute::<*mut c_void, Plain>(PLAIN_POP.load(Relaxed))(),
        };
    }
}

#[unsafe(no_mangle)]
extern "C" fn InitializeInjectionNvtx2(_: *const c_void) -> c_int {
    extern "C" fn create(name: Text) -> Text {
        name
    }
    extern "C" fn plain_push(name: Text) -> c_int {
        begin(null(), name)
    }
    extern "C" fn plain_pop() -> c_int {
        end(null())
    }
    extern "C" fn push(domain: Text, name: Text) -> c_int {
        if domain.is_null() {
            -1
        } else {
            begin(domain, name)
        }
    }
    extern "C" fn pop(domain: Text) -> c_int {
        if domain.is_null() { -1 } else { end(domain) }
    }
    CREATE.store(create as _, Relaxed);
    PLAIN_PUSH.store(plain_push as _, Relaxed);
    PLAIN_POP.store(plain_pop as _, Relaxed);
    PUSH.store(push as _, Relaxed);
    POP.store(pop as _, Relaxed);
    1
}

fn begin(domain: Text, name: Text) -> c_int {
    let id = name.addr() as u32;
    OPEN.lock().unwrap().push((domain.addr(), id));
    // The simulator's calls are all on thread 0.
    let record = marker(CUPTI_ACTIVITY_FLAG_MARKER_START, 0, now(), id);
    // SAFETY: the script never frees the two.
    unsafe {
        emit(
            Kind::Marker,
            CUpti_ActivityMarker2 {
                name,
                domain,
                ..record
            },
        )
    };
    0
}

fn end(domain: Text) -> c_int {
    let mut open = OPEN.lock().unwrap();
    let Some(top) = open.iter().rposition(|range| range.0 == domain.addr()) else {
        return -1;
    };
    let record = marker(CUPTI_ACTIVITY_FLAG_MARKER_END, 0, now(), open.remove(top).1);
    // SAFETY: it has no pointer.
    unsafe { emit(Kind::Marker, record) };
    0
}
