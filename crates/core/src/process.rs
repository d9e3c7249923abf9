//! Naming a process, and ending one. A name has no arguments: those may be secret, and it travels.

use std::path::Path;

/// What parts a program from its arguments, where they come as one text.
const BLANKS: [char; 3] = [' ', '\t', '\0'];

/// The program in `title`, with its folders. A title is a process's first argument, which is what
/// NVML calls its name. A process can set it to anything, and many put their whole command there.
///
/// So it ends at the first blank, unless it is sure to be a path that has one.
pub fn program(title: &str) -> &str {
    let title = title.trim_start_matches(BLANKS);
    let blanks = title.match_indices(BLANKS).map(|(at, _)| at);
    let starts = blanks.chain([title.len()]).map(|end| &title[..end]);
    let first = starts.clone().next().unwrap_or(title);
    let is_of_windows = title.get(1..3) == Some(":\\");
    let is_program = |path: &&str| match is_of_windows {
        true => path.to_ascii_lowercase().ends_with(".exe"),
        false => Path::new(path).is_file(),
    };
    if first.len() == title.len() || !(is_of_windows || first.contains('/')) {
        return first;
    }
    starts.take(16).find(is_program).unwrap_or(first)
}

/// The name of a process: the file of its [`program`], and for Python that of its script or module.
///
/// `arguments` begin with the title, which may be all that is known.
pub fn name(arguments: &[&str]) -> String {
    let Some((&title, rest)) = arguments.split_first() else {
        return String::new();
    };
    let file = file_of(program(title));
    // After a title that was rewritten comes whatever was left in memory.
    let is_python = program(title) == title && is_python(file);
    match python_script(rest).filter(|script| is_python && !script.is_empty()) {
        Some(script) => format!("{file} {}", file_of(script)),
        None => file.into(),
    }
}

fn file_of(path: &str) -> &str {
    let mut parts = path.rsplit(['/', '\\']);
    parts.find(|part| !part.is_empty()).unwrap_or(path)
}

/// Such as `python` or `python3.13t`, and not `python-tool`.
fn is_python(file: &str) -> bool {
    file.strip_prefix("python").is_some_and(|version| {
        let version = version.trim_end_matches(['d', 'm', 't']);
        version.chars().all(|it| it.is_ascii_digit() || it == '.')
    })
}

/// Reads the interpreter's options as it does, since all that follows them is the program's.
fn python_script<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    let mut arguments = arguments.iter().copied();
    loop {
        let argument = arguments.next()?;
        let flags = match argument.strip_prefix('-') {
            None => return Some(argument),
            Some("-") => return arguments.next().filter(|script| *script != "-"),
            Some("-check-hash-based-pycs") => {
                arguments.next();
                continue;
            }
            // Standard input, or an option after which no script runs.
            Some(flags) if flags.is_empty() || flags.starts_with('-') => return None,
            Some(flags) => flags,
        };
        if let Some(at) = flags.find(['c', 'm', 'W', 'X']) {
            let joined = Some(&flags[at + 1..]).filter(|value| !value.is_empty());
            match (&flags[at..=at], joined.or_else(|| arguments.next())) {
                ("c", _) => return None,
                ("m", module) => return module,
                _ => {}
            }
        }
    }
}

/// Ends this process without its exit handlers, which could wait for a thread that is stuck in the
/// driver. Nothing is flushed.
pub fn exit_now(code: u8) -> ! {
    unsafe extern "C" {
        safe fn _exit(code: std::ffi::c_int) -> !;
    }
    _exit(code.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_pythons_script_and_no_other_argument() {
        for (command, expected) in [
            (
                "/opt/bin/python3 -u src/train.py --key=x",
                "python3 train.py",
            ),
            ("python -m vllm.serve other.py", "python vllm.serve"),
            ("python3.13t -Bummodule SECRET", "python3.13t module"),
            ("python3 tool -m SECRET", "python3 tool"),
            ("python3 -X dev -W SECRET.py -Xutf8 a.py", "python3 a.py"),
            (
                "python3 --check-hash-based-pycs never -- a.py",
                "python3 a.py",
            ),
            ("python3 -c CODE --key=SECRET.py", "python3"),
            ("python3 -ucCODE SECRET.py", "python3"),
            ("python3 - SECRET.py", "python3"),
            ("python-tool SECRET.py", "python-tool"),
            ("./solver -m SECRET", "solver"),
        ] {
            assert_eq!(name(&Vec::from_iter(command.split(' '))), expected);
        }
    }

    #[test]
    fn a_title_loses_its_arguments() {
        for (title, expected) in [
            ("prog https://u:SECRET@host", "prog"),
            ("/usr/bin/prog data/SECRET", "prog"),
            (" prog\t--key /SECRET", "prog"),
            ("python3 -c SECRET", "python3"),
            ("C:\\Program Files\\a.EXE SECRET\\b.exe", "a.EXE"),
            ("VLLM::EngineCore", "VLLM::EngineCore"),
            ("", ""),
        ] {
            assert_eq!(name(&[title, "SECRET.py"]), expected);
        }
    }

    #[test]
    fn a_path_that_has_a_blank_stays_whole_if_it_is_there() {
        // In a folder of its own, so that no other file has the name of the part before the blank.
        let own = tempfile::tempdir().unwrap();
        let folder = tempfile::Builder::new()
            .prefix("a b")
            .tempdir_in(&own)
            .unwrap();
        let path = folder.path().join("my prog");
        std::fs::write(&path, "").unwrap();
        let path = path.to_str().unwrap();
        assert_eq!(program(path), path);
        assert_eq!(name(&[&format!("{path} data/SECRET")]), "my prog");
    }
}
