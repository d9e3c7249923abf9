//! Living in somebody else's process, which may fork, close our descriptors and handle signals.

mod descriptor;
mod per_process;
mod thread;

pub(crate) use self::descriptor::Descriptor;
pub(crate) use self::per_process::PerProcess;
pub(crate) use self::thread::{has_ended, spawn, thread_id, without_signals};
