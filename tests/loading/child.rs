//! Running a test in a process of its own, since loading a library cannot be undone and the
//! environment is shared.

use std::env;
use std::process::Command;

const MARK: &str = "NVKIT_TEST_CHILD";

/// Whether this process was started by [`command`].
pub(crate) fn is_child() -> bool {
    env::var_os(MARK).is_some()
}

/// Runs the calling test again, with an empty environment.
pub(crate) fn command() -> Command {
    let test = std::thread::current()
        .name()
        .expect("tests run on named threads")
        .to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
    command.env_clear().env(MARK, "1");
    command
}

/// Prints the child's answer.
pub(crate) fn answer(text: impl std::fmt::Display) {
    println!("<<{text}>>");
}

/// Runs `command` to success, and returns its answer.
pub(crate) fn ask(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    let answer = stdout
        .split_once("<<")
        .and_then(|(_, rest)| rest.rsplit_once(">>"));
    answer.unwrap_or_else(|| panic!("{output:?}")).0.to_owned()
}
