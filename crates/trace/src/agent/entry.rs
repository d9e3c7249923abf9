//! The C functions by which CUDA and NVTX start the agent.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::catch_unwind;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{env, process};

use nix::libc;

use super::{Agent, Exit, nvtx};
use crate::wire::{SETTINGS, Settings};

/// The agent, if it could start, and the process that it belongs to. A forked child has the
/// memory but not the threads.
static AGENT: OnceLock<(u32, Option<Arc<Agent>>)> = OnceLock::new();

fn settings() -> Option<Settings> {
    Settings::decode(&env::var_os(SETTINGS)?)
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
        let load = || {
            cupti::Cupti::builder()
                .follow_program(true)
                .load()
                .map_err(|error| error.to_string())
        };
        let agent = settings().and_then(|settings| Agent::start(settings, load()).ok()?);
        (process::id(), agent)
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
#[used]
#[unsafe(link_section = ".fini_array")]
static AFTER_EXIT_HANDLERS: extern "C" fn() = {
    extern "C" fn finish() {
        let _ = catch_unwind(|| own_agent().map(|agent| agent.flush_for_exit(Exit::Last)));
    }
    finish
};

/// Called by `cuInit`. It always succeeds, since the program must run whatever becomes of us.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    let _ = catch_unwind(|| {
        if let Some(agent) = start() {
            agent.cuda_is_starting();
            flush_at_exit();
        } else if AGENT
            .get()
            .is_some_and(|(owner, _)| *owner != process::id())
        {
            let why = "it was forked after its parent had used NVTX; start it by spawn or exec";
            settings().map(|settings| Agent::start(settings, Err(why.into())));
        }
    });
    1
}

/// The libcupti that is to have NVTX's calls.
fn nvtx_library() -> Option<&'static Path> {
    let path = start()?.cupti.library_path()?;
    flush_at_exit();
    Some(path)
}

macro_rules! greetings {
    ($($name:ident = $text:literal;)+) => {$(
        /// Called by the first use of each copy of NVTX. After a zero, that copy does nothing.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(argument: *mut c_void) -> c_int {
            let Ok(Some(library)) = catch_unwind(nvtx_library) else { return 0 };
            // SAFETY: NVTX is the caller.
            unsafe { nvtx::greet(library, $text, argument) }.unwrap_or(0)
        }
    )+};
}

greetings! {
    InitializeInjectionNvtx = c"InitializeInjectionNvtx";
    InitializeInjectionNvtx2 = c"InitializeInjectionNvtx2";
    InitializeInjectionNvtxExtension = c"InitializeInjectionNvtxExtension";
}
