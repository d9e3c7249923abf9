//! The CUDA C++ program in `program.cu`, which nvcc builds on the GPU's host.

use std::ffi::CString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::{env, fs};

use cudarc::driver::CudaContext;
use cupti::{Cupti, LiveContext};

/// The program's source.
pub const SOURCE: &str = include_str!("program.cu");

/// Runs one of the program's steps, and returns what that does.
pub fn step(name: &str, a: u64, b: u64) -> u64 {
    static LIBRARY: OnceLock<libloading::Library> = OnceLock::new();
    // SAFETY: the library is ours, and all its steps have this signature.
    unsafe {
        let library = LIBRARY.get_or_init(|| libloading::Library::new(build()).unwrap());
        library.get::<extern "C" fn(u64, u64) -> u64>(name).unwrap()(a, b)
    }
}

/// Runs a step that returns a CUDA status.
pub fn run(name: &str, a: u64, b: u64) {
    assert_eq!(step(name, a, b), 0, "{name}");
}

/// Builds it beside this executable, unless that has been done.
fn build() -> std::path::PathBuf {
    let mut hasher = DefaultHasher::new();
    SOURCE.hash(&mut hasher);
    let name = format!("../program-{:x}.so", hasher.finish());
    let library = env::current_exe().unwrap().with_file_name(name);
    if !library.exists() {
        let folder = tempfile::tempdir_in(library.parent().unwrap()).unwrap();
        fs::write(folder.path().join("program.cu"), SOURCE).unwrap();
        let flags = "-shared -Xcompiler=-fPIC -arch=native -lineinfo program.cu -o program.so";
        let built = Command::new("nvcc")
            .current_dir(&folder)
            .args(flags.split(' '))
            .status();
        assert!(built.expect("this needs nvcc").success());
        fs::rename(folder.path().join("program.so"), &library).unwrap();
    }
    library
}

/// CUPTI, and the turn to use it: a process has one subscription, and a GPU one profiler.
pub fn take_turn() -> (Cupti, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    (Cupti::load().unwrap(), turn)
}

/// Has NVTX's calls reach `cupti`. It must come before the first of them.
pub fn use_nvtx(cupti: &Cupti) {
    let path = cupti.library_path().unwrap().to_str().unwrap();
    let path = CString::new(path).unwrap();
    run("use_nvtx", path.as_ptr().expose_provenance() as u64, 0);
}

/// Starts CUDA, readies the program, and gives its context.
pub fn prepare(cupti: &Cupti) -> (LiveContext, Arc<CudaContext>) {
    run("prepare", 0, 0);
    let cuda = CudaContext::new(0).unwrap();
    // SAFETY: the context lives as long as `cuda` does.
    let context = unsafe { LiveContext::from_raw(cupti, cuda.cu_ctx().cast(), cuda.clone()) };
    (context.unwrap(), cuda)
}

/// A new stream, and CUPTI's number for it.
pub fn new_stream(cupti: &Cupti) -> (u64, u32) {
    let stream = step("new_stream", 0, 0);
    // SAFETY: it is never destroyed.
    (
        stream,
        unsafe { cupti::raw::stream_id(cupti, stream as _) }.unwrap(),
    )
}
