//! What to call this process and its threads.

use std::{env, fs};

/// The variables in which torchrun, Open MPI, MPICH and Slurm give a process its rank.
const RANKS: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];

pub(super) fn rank() -> Option<u32> {
    RANKS
        .iter()
        .find_map(|name| env::var(name).ok()?.parse().ok())
}

pub(super) fn name() -> String {
    let command = fs::read("/proc/self/cmdline").unwrap_or_default();
    name_of(&Vec::from_iter(
        String::from_utf8_lossy(&command).split('\0'),
    ))
}

/// The program, and Python's script or module. Other arguments may be secret, and traces travel.
fn name_of(words: &[&str]) -> String {
    let file = |path: &str| path.rsplit('/').next().unwrap_or(path).to_owned();
    let program = words.first().map_or_else(String::new, |path| file(path));
    let is_script = |pair: &&[&str]| pair[0] == "-m" || pair[1].ends_with(".py");
    match words.windows(2).find(is_script) {
        Some(pair) if program.starts_with("python") => format!("{program} {}", file(pair[1])),
        _ => program,
    }
}

/// `None` if the thread has ended.
pub(super) fn thread_name(thread: u32) -> Option<String> {
    let name = fs::read(format!("/proc/self/task/{thread}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.trim_ascii_end()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_the_script_and_no_other_argument() {
        for (command, name) in [
            (
                "/opt/bin/python3 -u src/train.py --token=x",
                "python3 train.py",
            ),
            ("python -m vllm.serve other.py", "python vllm.serve"),
            ("python -c secret", "python"),
            ("./solver -m secret", "solver"),
        ] {
            assert_eq!(name_of(&Vec::from_iter(command.split(' '))), name);
        }
    }
}
