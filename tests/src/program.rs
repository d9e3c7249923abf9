//! The CUDA C++ program in `program.cu`, which nvcc builds on the GPU's host.

use std::ffi::CString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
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
    let build = || build("program.cu", SOURCE, "-shared -Xcompiler=-fPIC -lineinfo");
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

/// Builds `source` with nvcc beside this executable, unless that has been done. `file` is its name.
pub fn build(file: &str, source: &str, flags: &str) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    let name = format!("../{}-{:x}", file.replace('.', "-"), hasher.finish());
    let product = env::current_exe().unwrap().with_file_name(name);
    if !product.exists() {
        let folder = tempfile::tempdir_in(product.parent().unwrap()).unwrap();
        fs::write(folder.path().join(file), source).unwrap();
        let built = Command::new("nvcc")
            .current_dir(&folder)
            .args(["-arch=native", file, "-o", "product"])
            .args(flags.split_whitespace())
            .status();
        assert!(built.expect("this needs nvcc").success());
        fs::rename(folder.path().join("product"), &product).unwrap();
    }
    product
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

/// The program of `workloads/service.cu`.
pub fn service() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        build(
            "service.cu",
            include_str!("../workloads/service.cu"),
            "-O2 -ldl",
        )
    })
}

/// Nsight Systems: the one on `PATH`, or else the one inside Nsight Compute.
pub fn nsys() -> PathBuf {
    let on_path = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap()));
    let releases = fs::read_dir("/opt/nvidia/nsight-compute")
        .into_iter()
        .flatten()
        .flatten();
    let folders = on_path
        .into_iter()
        .chain(releases.map(|it| it.path().join("host/target-linux-x64")));
    folders
        .map(|folder| folder.join("nsys"))
        .find(|path| path.exists())
        .expect("this needs nsys")
}
