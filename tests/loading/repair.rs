//! An NVML that does not start, beside or in place of one that does.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use nvkit_tests::served::Daemon;
use nvkit_tests::traced::{nvkit, text};

use super::*;

const NVML: &str = "libnvidia-ml.so.1";

/// Makes the fixture at `path` answer `nvmlInit` with `status`.
fn spoil(root: &TempDir, path: &str, status: Status) {
    let (path, mark) = (root.path().join(path), b"own status ");
    let mut bytes = fs::read(&path).unwrap();
    let place = bytes.windows(mark.len()).position(|it| it == mark).unwrap();
    bytes[place + mark.len()] = u32::from(status) as u8;
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_copy_that_does_not_start_is_skipped_unless_it_was_named() {
    let load = || -> nvml::Result<PathBuf> {
        let nvml = Nvml::init()?;
        let skipped = nvml
            .skipped_libraries()
            .iter()
            .map(|it| u32::from(it.status));
        let path = nvml.library_path().unwrap().display();
        Ok(format!("{path} after {:?}", Vec::from_iter(skipped)).into())
    };
    if answered(load) {
        return;
    }
    let paths = ["absent", "old", "stubs", "good"].map(|folder| format!("{folder}/{NVML}"));
    let root = install(&paths.each_ref().map(String::as_str));
    spoil(&root, &paths[0], Status::DriverNotLoaded);
    spoil(&root, &paths[1], Status::LibRmVersionMismatch);
    let on_path = |folders| ask(&root, &[("LD_LIBRARY_PATH", folders)]);
    assert_eq!(
        on_path("@/absent:@/old:@/good"),
        format!("@/good/{NVML} after [9, 18]")
    );
    // This stub would start, so it was not even tried.
    assert_eq!(
        on_path("@/stubs:@/good"),
        format!("@/good/{NVML} after [9]")
    );

    let named = ("NVKIT_NVML_LIBRARY", &*format!("@/{}", paths[0]));
    let error = ask(&root, &[named, ("LD_LIBRARY_PATH", "@/good")]);
    assert!(error.starts_with("found @/absent/"), "{error}");
    // A real driver's library would be the next to be tried.
    if Nvml::init().is_err() {
        let error = on_path("@/absent:@/old:good");
        assert!(error.starts_with("found @/old/"), "{error}");
    }
}

#[test]
fn the_doctor_warns_of_a_copy_that_was_skipped() {
    let root = install(&[&format!("stubs/{NVML}"), &format!("good/{NVML}")]);
    let path = env::join_paths(["stubs", "good"].map(|it| root.path().join(it))).unwrap();
    let output = nvkit().arg("doctor").env("LD_LIBRARY_PATH", path).output();
    let [report, _] = text(&output.unwrap());
    let words = Vec::from_iter(report.split_whitespace()).join(" ");
    assert!(
        words.contains("warning NVML") && words.contains("toolkit's stub"),
        "{report}"
    );
}

#[test]
fn a_file_that_is_replaced_is_loaded_anew_each_time() {
    let files = ["nvml.so", "second.so", "third.so"];
    let root = install(&files);
    spoil(&root, files[0], Status::LibRmVersionMismatch);
    spoil(&root, files[1], Status::DriverNotLoaded);
    let [path, second, third] = files.map(|it| root.path().join(it));
    let init = || {
        let started = Nvml::builder().lib_path(&path).init();
        started.map(|nvml| nvml.library_path().map(PathBuf::from))
    };
    assert_eq!(
        init().unwrap_err().status(),
        Some(Status::LibRmVersionMismatch)
    );
    fs::rename(second, &path).unwrap();
    assert_eq!(init().unwrap_err().status(), Some(Status::DriverNotLoaded));
    fs::rename(third, &path).unwrap();
    assert_eq!(
        [init(), init()],
        [Ok(Some(path.clone())), Ok(Some(path.clone()))]
    );
}

/// Runs the exporter on a library of another driver, repairs that, and returns its next line.
fn exporter_after(repair: fn(&Path, &Path)) -> (Daemon, String) {
    let root = install(&[NVML, "good.so"]);
    spoil(&root, NVML, Status::LibRmVersionMismatch);
    let mut command = nvkit();
    command.args(["serve", "--listen", "127.0.0.1:0"]);
    command.env("NVKIT_NVML_LIBRARY", root.path().join(NVML));
    let mut exporter = Daemon::spawn(command.stderr(Stdio::piped()));
    let mut lines = BufReader::new(exporter.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap);
    assert!(lines.any(|line| line.contains("Trying again")));
    repair(&root.path().join("good.so"), &root.path().join(NVML));
    (exporter, lines.next().unwrap())
}

#[test]
fn the_exporter_recovers_when_its_library_is_replaced() {
    let (_exporter, line) = exporter_after(|good, bad| fs::rename(good, bad).unwrap());
    // The fixture has started.
    assert_eq!(line, "nvkit: the driver has no GPU");
}

#[test]
fn the_exporter_exits_when_its_library_is_overwritten() {
    let (mut exporter, line) = exporter_after(|good, bad| {
        fs::copy(good, bad).unwrap();
        // The clock of files is too coarse to be sure of a change.
        let file = fs::File::options().write(true).open(bad).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
    });
    assert!(line.ends_with("restart this program"), "{line}");
    assert_eq!(exporter.wait().unwrap().code(), Some(1));
}
