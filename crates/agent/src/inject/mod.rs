//! Being started by CUDA and NVTX, as a shared library. Only `entry_points!` uses this.

mod nvtx;

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::panic::catch_unwind;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{env, process};

use cupti::Cupti;
use nix::libc;

use crate::agent::{Agent, Exit};
use crate::link::Link;
use crate::protocol::SOCKET_VARIABLE;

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

        $crate::entry_points! {
            InitializeInjectionNvtx = c"InitializeInjectionNvtx";
            InitializeInjectionNvtx2 = c"InitializeInjectionNvtx2";
            InitializeInjectionNvtxExtension = c"InitializeInjectionNvtxExtension";
        }

        #[used]
        #[unsafe(link_section = ".fini_array")]
        static AFTER_EXIT_HANDLERS: extern "C" fn() = $crate::inject::after_exit_handlers;
    };
    ($($name:ident = $text:literal;)+) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(argument: *mut ::std::ffi::c_void) -> ::std::ffi::c_int {
            // SAFETY: NVTX is the caller.
            unsafe { $crate::inject::initialize_nvtx($text, argument) }
        }
    )+};
}

/// The agent, if it could start, and the process that it belongs to. A forked child has the
/// memory but not the threads.
static AGENT: OnceLock<(u32, Option<Arc<Agent>>)> = OnceLock::new();

fn connect(cupti: impl FnOnce() -> Result<Cupti, String>) -> Option<Arc<Agent>> {
    let link = Link::connect(env::var_os(SOCKET_VARIABLE)?.as_ref()).ok()?;
    Agent::start(link, cupti())
}

fn own_agent() -> Option<&'static Agent> {
    let (owner, agent) = AGENT.get()?;
    agent.as_deref().filter(|_| *owner == process::id())
}

/// Starts the agent, if this is the first time.
fn start() -> Option<&'static Agent> {
    thread_local!(static IS_STARTING: Cell<bool> = const { Cell::new(false) });
    // Loading CUPTI could lead back here.
    if IS_STARTING.replace(true) {
        return None;
    }
    AGENT.get_or_init(|| {
        let load = || Cupti::builder().follow_program(true).load();
        (
            process::id(),
            connect(|| load().map_err(|error| error.to_string())),
        )
    });
    IS_STARTING.set(false);
    own_agent()
}

/// The handler that was registered last runs first, and ours must run before those of CUPTI and
/// CUDA. So each way in registers it again.
fn flush_at_exit() {
    extern "C" fn exit() {
        let _ = catch_unwind(|| own_agent().map(|agent| agent.flush_for_exit(Exit::Handler)));
    }
    // SAFETY: the handler can run at any time, and this library is never unloaded.
    unsafe { libc::atexit(exit) };
}

/// Runs after every exit handler, also those that the program registered before ours.
pub extern "C" fn after_exit_handlers() {
    let _ = catch_unwind(|| own_agent().map(|agent| agent.flush_for_exit(Exit::Last)));
}

/// Called by `cuInit`.
pub fn initialize_cuda() {
    let _ = catch_unwind(|| {
        if let Some(agent) = start() {
            agent.cuda_is_starting();
            flush_at_exit();
        } else if AGENT
            .get()
            .is_some_and(|(owner, _)| *owner != process::id())
        {
            let why = "it was forked after its parent had used NVTX; start it by spawn or exec";
            connect(|| Err(why.into()));
        }
    });
}

/// The libcupti that is to have NVTX's calls.
fn nvtx_library() -> Option<&'static Path> {
    let path = start()?.cupti.library_path()?;
    flush_at_exit();
    Some(path)
}

/// Called by the first use of each copy of NVTX. After a zero, that copy does nothing.
///
/// # Safety
///
/// `argument` must be what NVTX passes to the function of this `name`.
pub unsafe fn initialize_nvtx(name: &CStr, argument: *mut c_void) -> c_int {
    let Ok(Some(library)) = catch_unwind(nvtx_library) else {
        return 0;
    };
    // SAFETY: the caller's promise.
    unsafe { nvtx::initialize(library, name, argument) }.unwrap_or(0)
}
