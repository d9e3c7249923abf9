//! What to call this process and its threads.

use std::{env, fs};

use nvkit_core::process;

use crate::protocol::{Frame, Message};

/// The variables in which torchrun, Open MPI, MPICH and Slurm give a process its rank.
const RANKS: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];

pub(crate) fn rank() -> Option<u32> {
    RANKS
        .iter()
        .find_map(|name| env::var(name).ok()?.parse().ok())
}

pub(crate) fn name() -> String {
    process::name(&Vec::from_iter(command_line().split('\0')))
}

/// Adds the system's name for `thread`, unless that has ended.
pub(crate) fn introduce_thread(thread: u32, frame: &mut Frame) {
    if let Some(name) = &thread_name(thread) {
        frame.push(&Message::ThreadName {
            thread,
            name,
            is_given: false,
        });
    }
}

fn thread_name(thread: u32) -> Option<String> {
    let name = fs::read(format!("/proc/self/task/{thread}/comm")).ok()?;
    let (name, command) = (
        String::from_utf8_lossy(name.trim_ascii_end()),
        command_line(),
    );
    // A process that sets its title gives its threads the start of that, arguments and all.
    let title = command.split('\0').next().unwrap_or_default();
    Some(match title.starts_with(&*name) {
        true => process::name(&[title]),
        false => name.into(),
    })
}

fn command_line() -> String {
    String::from_utf8_lossy(&fs::read("/proc/self/cmdline").unwrap_or_default()).into()
}
