//! A CUDA program with no GPU. Its arguments are a script for `tests/trace/simulated_cuda.rs`.

fn main() -> anyhow::Result<()> {
    // SAFETY: the test has put our library on the loader's path, and it is never unloaded.
    unsafe {
        // Rust ignores this one, and a C program does not.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        let library = Box::leak(Box::new(libloading::Library::new("libcuda.so.1")?));
        library.get::<extern "C" fn()>(c"run_script")?();
    }
    Ok(())
}
