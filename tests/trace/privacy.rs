//! A trace holds no argument but Python's script.

use nvkit_tests::trace_file::parts;
use nvkit_tests::traced::Run;

use crate::{PROGRAM, launcher};

/// The name in the trace of a process that has this title and these arguments.
fn traced_name(title: &str, arguments: &[&str]) -> String {
    let run = Run::default();
    let mut command = launcher(&run, "");
    // The program takes its script from a variable, since its arguments are to be Python's.
    command.env("SCRIPT", "name_thread,init,own_call");
    command.args(["bash", "-c", r#"exec -a "$0" "$@""#, title, PROGRAM]);
    assert!(command.args(arguments).output().unwrap().status.success());
    let packets = parts(&std::fs::read(run.file()).unwrap()).1;
    assert!(
        !packets.windows(6).any(|it| it == b"SECRET"),
        "{arguments:?}"
    );
    run.summary().traces.remove(0).processes.remove(0).name
}

#[test]
fn no_argument_of_a_script_or_of_code_is_in_the_file() {
    assert_eq!(
        traced_name("python3", &["tool", "-m", "SECRET"]),
        "python3 tool"
    );
    assert_eq!(
        traced_name("python3", &["-c", "CODE", "--key=SECRET.py"]),
        "python3"
    );
}

#[test]
fn no_argument_in_a_title_is_in_the_name_of_a_process_or_of_a_thread() {
    assert_eq!(
        traced_name("prog SECRET https://u:SECRET@host", &[]),
        "prog"
    );
}
