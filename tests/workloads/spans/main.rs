//! Launches the kernels of `tests/trace/simulated_cuda.rs` inside spans of `tracing`.

use std::ffi::c_char;
use std::thread;

use tracing::{info, info_span};
use tracing_subscriber::prelude::*;

fn main() -> Result<(), libloading::Error> {
    tracing_subscriber::registry()
        .with(nvtx::tracing::NvtxLayer::default())
        .init();
    // SAFETY: the test has put our library on the loader's path, and these are its signatures.
    let launch = unsafe {
        let cuda = Box::leak(Box::new(libloading::Library::new("libcuda.so.1")?));
        cuda.get::<extern "C" fn(u32) -> u32>(c"cuInit")?(0);
        *cuda.get::<unsafe extern "C" fn(*const c_char, u32)>(c"launch_kernel")?
    };
    // SAFETY: the name is a C string.
    let launch = |microseconds| unsafe { launch(c"kernel".as_ptr(), microseconds) };

    let request = || {
        let _request = info_span!("request").entered();
        launch(1);
        info_span!(target: "model", "decode").in_scope(|| launch(20));
        info!(name: "replied", target: "model", bytes = 3);
    };
    thread::scope(|threads| (0..2).for_each(|_| _ = threads.spawn(request)));

    // As a future's span is, at each poll.
    let polled = info_span!("polled");
    polled.in_scope(|| launch(300));
    polled.in_scope(|| launch(4000));
    Ok(())
}
