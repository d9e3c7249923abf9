//! Running a test in a process of its own, since loading a library cannot be undone and the
//! environment is shared.

use std::env;
use std::process::Command;

const MARK: &str = "NVKIT_TEST_CHILD";

/// Whether this process was started by [`command`].
pub fn is_child() -> bool {
    env::var_os(MARK).is_some()
}

/// Runs the calling test again, with an empty environment.
pub fn command() -> Command {
    let test = std::thread::current()
        .name()
        .expect("tests run on named threads")
        .to_owned();
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([
        &test,
        "--exact",
        "--include-ignored",
        "--nocapture",
        "--test-threads=1",
    ]);
    command.env_clear().env(MARK, "1");
    command
}

/// Prints the child's answer.
pub fn answer(text: impl std::fmt::Display) {
    println!("<<{text}>>");
}

/// Runs `command` to success, and returns its answer.
pub fn ask(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    let answer = stdout
        .split_once("<<")
        .and_then(|(_, rest)| rest.rsplit_once(">>"));
    answer.unwrap_or_else(|| panic!("{output:?}")).0.to_owned()
}

/// Runs the calling test's body in a process of its own, with this one's environment.
pub fn alone(test: impl FnOnce()) {
    if is_child() {
        test();
        return answer("passed");
    }
    let output = command().envs(env::vars_os()).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let passed = output.status.success() && stdout.contains("<<passed>>");
    assert!(passed, "{}\n{stdout}\n{stderr}", output.status);
    let own = stdout
        .split_once(" ... ")
        .map_or(&*stdout, |(_, rest)| rest);
    print!("{}", own.split("<<passed>>").next().unwrap_or_default());
}
