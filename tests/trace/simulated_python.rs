//! What a Python program calls through ctypes, in place of CUDA's own functions.

use std::ffi::{CStr, c_char};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use cupti::DriverCallback;
use nvkit_sim::{Call, SimExecutable, SimGraph};

use crate::SIM;

static BACKWARD_PASS: AtomicI32 = AtomicI32::new(-1);

#[unsafe(no_mangle)]
pub(crate) extern "C" fn begin_backward_pass() {
    BACKWARD_PASS.fetch_add(1, Relaxed);
}

/// As libtorch has it.
#[unsafe(export_name = "_ZN5torch8autograd25get_current_graph_task_idEv")]
pub(crate) extern "C" fn backward_pass() -> i32 {
    BACKWARD_PASS.load(Relaxed)
}

#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn launch_kernel(name: *const c_char, microseconds: u32) {
    // SAFETY: it is a C string.
    let name = unsafe { CStr::from_ptr(name) };
    SIM.launch(name, Some(Duration::from_micros(microseconds.into())));
}

/// As native code that keeps launching while the interpreter shuts down.
#[unsafe(no_mangle)]
pub(crate) extern "C" fn launch_for_ever() {
    loop {
        SIM.launch(c"for ever", Some(Duration::ZERO));
        std::thread::sleep(Duration::from_micros(50));
    }
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn make_other_calls() {
    use DriverCallback as Driver;
    for function in [
        Driver::cuMemcpyHtoDAsync_v2,
        Driver::cuStreamSynchronize,
        Driver::cuMemAlloc_v2,
        Driver::cuMemFree_v2,
    ] {
        SIM.call(&Call::new(function));
    }
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn new_graph() -> Box<SimGraph> {
    SIM.graph().into()
}

#[unsafe(no_mangle)]
pub(crate) unsafe extern "C" fn capture_kernel(graph: &mut SimGraph, name: *const c_char) {
    // SAFETY: it is a C string.
    graph.capture(unsafe { CStr::from_ptr(name) }, Duration::from_micros(10));
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn instantiate_clone(graph: Box<SimGraph>) -> Box<SimExecutable> {
    SimGraph::clone(&graph).instantiate().into()
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn update_graph(executable: &mut SimExecutable, graph: Box<SimGraph>) {
    assert!(executable.update(&graph));
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn launch_graph(executable: &SimExecutable) {
    executable.launch();
}
