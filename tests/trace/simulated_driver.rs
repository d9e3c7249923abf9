//! The CUDA driver's functions that attaching and leaving use.
//!
//! Where the real driver would deadlock the program or fail its stream capture, this one aborts.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::without_provenance_mut;
use std::sync::{Condvar, Mutex, MutexGuard, Once};
use std::time::Duration;

use cupti::DriverCallback;
use nvkit_sim::Call;

use crate::{SIM, inject};

type Handle = *mut c_void;

const NOT_INITIALIZED: u32 = 3;
const INVALID_DEVICE: u32 = 101;
const ILLEGAL_STATE: u32 = 401;
const NOT_READY: u32 = 600;
const NOT_SUPPORTED: u32 = 801;

static START: Once = Once::new();
static GPU: Mutex<Gpu> = Mutex::new(Gpu {
    running: BTreeMap::new(),
    begun: 0,
    graphs: 0,
    is_capturing: false,
    is_locked: false,
    is_attached: false,
    was_attached: false,
    events: BTreeMap::new(),
});
static FINISHED: Condvar = Condvar::new();

struct Gpu {
    /// How to end each kernel that waits for the program, by its number.
    running: BTreeMap<u64, Box<dyn FnOnce() + Send>>,
    begun: u64,
    graphs: usize,
    /// Whether the program has a capture open.
    is_capturing: bool,
    is_locked: bool,
    is_attached: bool,
    was_attached: bool,
    /// The last kernel that each waits for.
    events: BTreeMap<usize, u64>,
}

fn gpu() -> MutexGuard<'static, Gpu> {
    GPU.lock().unwrap()
}

/// Starts a kernel that runs until [`finish_kernel`].
pub(crate) fn begin_kernel(name: &CStr) {
    let (end, gpu) = (SIM.stream().start_kernel(name), &mut *gpu());
    gpu.begun += 1;
    gpu.running.insert(gpu.begun, Box::new(end));
}

/// Ends the oldest.
pub(crate) fn finish_kernel() {
    let mut gpu = gpu();
    gpu.running.pop_first().unwrap().1();
    FINISHED.notify_all();
}

pub(crate) fn set_capturing(is_capturing: bool) {
    let mut gpu = gpu();
    gpu.graphs += usize::from(is_capturing);
    gpu.is_capturing = is_capturing;
}

/// Attaching and finalising wait for the GPU, and block the launches meanwhile.
pub(crate) fn set_attached(is_attached: bool) {
    let mut gpu = gpu();
    let changes = std::mem::replace(&mut gpu.is_attached, is_attached) != is_attached;
    gpu.was_attached = true;
    assert!(!changes || gpu.running.is_empty(), "deadlock");
}

pub(crate) fn is_attached() -> bool {
    gpu().is_attached
}

/// Defines functions that return a status, which is success unless they return early.
macro_rules! functions {
    ($($name:ident($($argument:tt: $ty:ty),*) $body:block)+) => {$(
        #[unsafe(no_mangle)]
        pub(crate) extern "C" fn $name($($argument: $ty),*) -> u32 {
            $body
            0
        }
    )+};
}

functions! {
    cuInit(_: u32) {
        START.call_once(|| {
            type Start = extern "C" fn() -> c_int;
            let start = inject::<Start>("CUDA_INJECTION64_PATH", "InitializeInjection");
            assert!(start.is_none_or(|start| start() == 1));
        });
    }
    cuDriverGetVersion(to: &mut c_int) {
        *to = 13_000;
        if START.is_completed() {
            SIM.call(&Call::new(DriverCallback::cuDriverGetVersion));
        }
    }
    cuDeviceGetCount(to: &mut c_int) {
        if !START.is_completed() {
            return NOT_INITIALIZED;
        }
        *to = 1;
    }
    cuDeviceGet(to: &mut c_int, ordinal: c_int) {
        if ordinal != 0 {
            return INVALID_DEVICE;
        }
        *to = 0;
    }
    cuDevicePrimaryCtxGetState(_: c_int, _: &mut u32, is_active: &mut c_int) { *is_active = 1; }
    cuDevicePrimaryCtxRetain(to: &mut Handle, _: c_int) { *to = without_provenance_mut(1); }
    cuDevicePrimaryCtxRelease_v2(_: c_int) {}
    cuCtxGetId(_: Handle, to: &mut u64) { *to = 1; }
    cuCtxPushCurrent_v2(_: Handle) {}
    cuCtxPopCurrent_v2(_: &mut Handle) {}

    cuThreadExchangeStreamCaptureMode(_: &mut c_int) {}
    // A stream's handle is its id.
    cuStreamGetId(stream: Handle, to: &mut u64) { *to = stream.addr() as u64; }
    cuStreamIsCapturing(_: Handle, to: &mut c_int) { *to = gpu().is_capturing.into(); }
    // So is a graph's.
    cuGraphCreate(to: &mut usize, _: u32) {
        let mut gpu = gpu();
        gpu.graphs += 1;
        *to = gpu.graphs;
    }
    cuGraphDebugDotPrint(graph: usize, path: *const c_char, _: u32) {
        // SAFETY: it is a C string.
        let path = unsafe { CStr::from_ptr(path) }.to_str().unwrap();
        std::fs::write(path, format!("digraph dot {{ label=\"graph_{graph}\" }}")).unwrap();
    }
    cuGraphDestroy(_: Handle) {}

    cuEventCreate(to: &mut Handle, _: u32) {
        let events = &mut gpu().events;
        *to = without_provenance_mut(events.keys().next_back().map_or(1, |last| last + 1));
        events.insert(to.addr(), 0);
    }
    cuCtxRecordEvent(_: Handle, event: Handle) {
        let gpu = &mut *gpu();
        assert!(!gpu.is_capturing, "the program's capture is invalidated");
        gpu.events.insert(event.addr(), gpu.begun).unwrap();
    }
    cuEventQuery(event: Handle) {
        let gpu = gpu();
        if gpu.running.range(..=gpu.events[&event.addr()]).next().is_some() {
            return NOT_READY;
        }
    }
    cuEventDestroy_v2(event: Handle) { gpu().events.remove(&event.addr()).unwrap(); }

    cuCheckpointProcessGetState(_: c_int, to: &mut c_int) {
        let gpu = gpu();
        if gpu.was_attached {
            return NOT_SUPPORTED;
        }
        *to = gpu.is_locked.into();
    }
    cuCheckpointProcessLock(_: c_int, milliseconds: &u32) {
        let (timeout, is_busy) = (Duration::from_millis((*milliseconds).into()), |gpu: &mut Gpu| {
            !gpu.running.is_empty()
        });
        let (mut gpu, wait) = FINISHED.wait_timeout_while(gpu(), timeout, is_busy).unwrap();
        if wait.timed_out() {
            return NOT_READY;
        }
        gpu.is_locked = true;
    }
    cuCheckpointProcessUnlock(_: c_int) {
        if !std::mem::take(&mut gpu().is_locked) {
            return ILLEGAL_STATE;
        }
    }
}
