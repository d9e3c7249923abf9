//! Running the `nvkit` command on a program, as a user does.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::OnceLock;
use std::{env, fs};

use nvkit_trace::event::Work;
use nvkit_trace::summary::Total;
use nvkit_trace::{Event, Events, Summary};
use tempfile::TempDir;

/// The command: the one that `NVKIT_TEST_COMMAND` names, the bundle's, or else the one that cargo
/// has built for this profile.
pub fn nvkit() -> Command {
    let named = env::var_os("NVKIT_TEST_COMMAND").map(PathBuf::from);
    let bundled = || Some(beside_us("bin/nvkit")).filter(|path| path.exists());
    Command::new(named.or_else(bundled).unwrap_or_else(|| built("nvkit")))
}

/// A new folder that has only a link to the command, named `nvidia-smi`.
#[cfg(unix)]
pub fn nvidia_smi_link() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let command = std::fs::canonicalize(nvkit().get_program()).unwrap();
    std::os::unix::fs::symlink(command, folder.path().join("nvidia-smi")).unwrap();
    folder
}

/// A product of this workspace that cargo does not build for these tests by itself.
pub fn built(path: &str) -> PathBuf {
    static BUILD: OnceLock<()> = OnceLock::new();
    BUILD.get_or_init(|| {
        let mut cargo = Command::new(env::var_os("CARGO").expect("run this through cargo"));
        cargo.args("build --quiet --workspace --bin nvkit --example simulated_cuda".split(' '));
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        // Build scripts watch some of these, and would run again.
        let of_package = env::vars_os().map(|it| it.0).filter(|name| {
            let name = name.to_string_lossy();
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        });
        of_package.for_each(|name| _ = cargo.env_remove(name));
        assert!(cargo.status().unwrap().success());
    });
    beside_us(path)
}

/// A path in the bundle, or in the folder that cargo builds this profile in.
pub fn beside_us(path: &str) -> PathBuf {
    env::current_exe()
        .unwrap()
        .ancestors()
        .nth(2)
        .unwrap()
        .join(path)
}

/// A folder for one trace, and for the scripts that its program needs.
#[derive(Debug)]
pub struct Run(TempDir);

impl Default for Run {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Run {
    /// A path in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The trace's path.
    pub fn file(&self) -> PathBuf {
        self.path("run.pftrace")
    }

    /// Writes a file in the folder.
    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// `nvkit trace` with `flags`, ready for the program and its arguments.
    pub fn command(&self, flags: &str) -> Command {
        let mut command = nvkit();
        command
            .current_dir(&self.0)
            .args(["trace", "-o", "run.pftrace"]);
        command.args(flags.split_whitespace()).arg("--");
        command
    }

    /// What the trace holds.
    pub fn summary(&self) -> Summary {
        Summary::read(self.file()).unwrap()
    }

    /// For each piece of GPU work, the name of the call that started it. They are sorted.
    pub fn launches(&self) -> Vec<String> {
        let (mut calls, mut work) = (HashMap::new(), Vec::new());
        for event in events(self) {
            match event {
                Event::Call(it) => _ = calls.insert((it.process, it.launch), it.name),
                Event::Work(it) => work.push((it.stream.process, it.launch)),
                _ => {}
            }
        }
        let mut names = Vec::from_iter(work.iter().map(|launch| calls[launch].to_string()));
        names.sort();
        names
    }

    /// Copies the trace to the folder that `NVKIT_TEST_TRACES` names, if any, to be looked at.
    pub fn keep(&self, name: &str) {
        if let Some(folder) = env::var_os("NVKIT_TEST_TRACES") {
            fs::copy(
                self.file(),
                Path::new(&folder).join(name).with_extension("pftrace"),
            )
            .unwrap();
        }
    }
}

/// Those of the run's trace.
pub fn events(run: &Run) -> impl Iterator<Item = Event> + use<> {
    Events::open(run.file()).unwrap().map(Result::unwrap)
}

/// Its work, in the order of time.
pub fn work(run: &Run) -> Vec<Work> {
    let mut all = Vec::from_iter(events(run).filter_map(|event| match event {
        Event::Work(work) => Some(work),
        _ => None,
    }));
    all.sort_by_key(|it| it.span.start);
    all
}

/// The number of the line of `script` that ends with `end`. There must be just one.
#[track_caller]
pub fn line_of(script: &str, end: &str) -> u32 {
    let found = Vec::from_iter((1..).zip(script.lines()).filter(|it| it.1.ends_with(end)));
    assert_eq!(found.len(), 1, "{end}");
    found[0].0
}

/// A process's standard output and error.
pub fn text(output: &Output) -> [String; 2] {
    [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into())
}

/// The total of this name.
#[track_caller]
pub fn total<'a>(totals: &'a [Total], name: &str) -> &'a Total {
    let found = totals.iter().find(|total| total.name == name);
    found.unwrap_or_else(|| panic!("no {name} in {totals:?}"))
}

/// The sum of the counts.
pub fn count(totals: &[Total]) -> u64 {
    totals.iter().map(|total| total.count).sum()
}
