//! Being started by CUDA and NVTX, as a shared library. Only `entry_points!` uses this.

use std::env;
use std::ffi::c_int;
use std::os::unix::net::UnixStream;
use std::panic::catch_unwind;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use nix::libc;

use crate::agent::Agent;
use crate::capture::Exit;
use crate::cuda::Library;
use crate::link::Link;
pub use crate::nvtx::FindTable;
use crate::os::PerProcess;
use crate::protocol::SOCKET_VARIABLE;
use crate::standby::Standby;
use crate::timeline::Timeline;
use crate::{nvtx, os};

/// Defines the C functions by which CUDA and NVTX start the agent. It is all the source that the
/// agent's shared library has, which must be linked with `-z nodelete`.
#[macro_export]
macro_rules! entry_points {
    () => {
        #[unsafe(no_mangle)]
        extern "C" fn InitializeInjection() -> ::std::ffi::c_int {
            $crate::inject::initialize_cuda();
            // It always succeeds, since the program must run whatever becomes of us.
            1
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn InitializeInjectionNvtx2(
            find: $crate::inject::FindTable,
        ) -> ::std::ffi::c_int {
            // SAFETY: NVTX is the caller.
            unsafe { $crate::inject::initialize_nvtx(find) }
        }

        #[used]
        #[unsafe(link_section = ".fini_array")]
        static AFTER_EXIT_HANDLERS: extern "C" fn() = $crate::inject::after_exit_handlers;
    };
}

#[derive(Default)]
struct Injected {
    agent: OnceLock<Arc<Agent>>,
    standby: OnceLock<Standby>,
}

static INJECTED: PerProcess<Injected> = PerProcess::new();
static IS_FORKED: AtomicBool = AtomicBool::new(false);

/// Starts the agent, if this is the first time.
fn start() -> &'static Agent {
    let injected = INJECTED.get();
    injected.agent.get_or_init(|| {
        let after_use = flush_at_exit;
        let agent = Arc::new(Agent::new(Library::Programs { after_use }));
        // First, since the recorder below may come back for a later window.
        if let Some(standby) = Standby::open() {
            let (theirs, standby) = (agent.clone(), injected.standby.get_or_init(|| standby));
            let _ = os::spawn("nvkit-agent", move || theirs.stand_by(standby));
        }
        let recorder = env::var_os(SOCKET_VARIABLE).map(UnixStream::connect);
        if let Some(Ok(link)) = recorder.map(|socket| Link::new(socket?)) {
            agent.ask(link);
        }
        agent
    })
}

/// A child has our memory but not our threads. It gets an agent of its own if it starts CUDA.
fn watch_forks() {
    extern "C" fn forget() {
        IS_FORKED.store(true, Relaxed);
        Timeline::forget();
        nvtx::forget_locks();
        if let Some(standby) = INJECTED.forget().and_then(|parents| parents.standby.get()) {
            // SAFETY: nothing can reach it any more.
            unsafe { standby.close() };
        }
    }
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        // SAFETY: the handler takes no lock, and this library is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(forget)) };
    }
}

/// The handler that was registered last runs first, and ours must run before those of CUPTI and
/// CUDA. So it is registered again after each of them.
fn flush_at_exit() {
    extern "C" fn handler() {
        exit(Exit::Handler);
    }
    // SAFETY: the handler can run at any time, and this library is never unloaded.
    unsafe { libc::atexit(handler) };
}

/// Runs after every exit handler, also those that the program registered before ours.
pub extern "C" fn after_exit_handlers() {
    exit(Exit::Last);
}

fn exit(exit: Exit) {
    let _ = catch_unwind(|| INJECTED.get().agent.get().map(|agent| agent.exit(exit)));
}

/// Called by `cuInit`.
pub fn initialize_cuda() {
    let _ = catch_unwind(|| {
        watch_forks();
        start().cuda_is_starting();
        flush_at_exit();
    });
}

/// Called by the first use of each copy of NVTX. After a zero, that copy does nothing.
///
/// # Safety
///
/// `find` must be that copy's.
pub unsafe fn initialize_nvtx(find: FindTable) -> c_int {
    let _ = catch_unwind(|| {
        watch_forks();
        // Standing by is worth a thread only in a process that uses CUDA.
        if env::var_os(SOCKET_VARIABLE).is_some() && !IS_FORKED.load(Relaxed) {
            start();
        }
    });
    // SAFETY: the caller's promise.
    unsafe { nvtx::install(find) }.into()
}
