//! Finding real library files, and failing to.

#![cfg(target_os = "linux")]

mod repair;

use nvkit_tests::child;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use cupti::Cupti;
use nvkit_core::library::{Folder, Search};
use nvml::{InitFlags, Nvml, Status};
use tempfile::TempDir;

/// A folder with a copy of the fixture at each of `paths`. Its soname is `libcupti.so.12`.
fn install(paths: &[&str]) -> TempDir {
    static FIXTURE: OnceLock<Vec<u8>> = OnceLock::new();
    let folder = || tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let fixture = FIXTURE.get_or_init(|| {
        let folder = folder();
        let library = folder.path().join("fixture.so");
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.args([
            "--edition=2024",
            "--crate-type=cdylib",
            "-O",
            "-Cpanic=abort",
            "-lc",
        ]);
        rustc
            .args(["-Clink-arg=-Wl,-soname,libcupti.so.12", "-o"])
            .arg(&library);
        rustc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/loading/fixture.rs"));
        assert!(rustc.status().unwrap().success());
        fs::read(library).unwrap()
    });
    let root = folder();
    for path in paths.iter().map(|path| root.path().join(path)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, fixture).unwrap();
    }
    root
}

/// In a child, answers with the file that `load` found, or its error.
fn answered<E: ToString>(load: impl FnOnce() -> Result<PathBuf, E>) -> bool {
    if child::is_child() {
        child::answer(
            load().map_or_else(|error| error.to_string(), |path| path.display().to_string()),
        );
    }
    child::is_child()
}

/// Asks a child that runs in `root`. In the variables and the answer, `@` stands for `root`.
fn ask(root: &TempDir, variables: &[(&str, &str)]) -> String {
    let path = root.path().to_str().unwrap();
    let variables = variables
        .iter()
        .map(|(name, value)| (name, value.replace('@', path)));
    child::ask(child::command().current_dir(root).envs(variables)).replace(path, "@")
}

fn load_nvml() -> nvml::Result<PathBuf> {
    let builder = env::var_os("GIVEN")
        .into_iter()
        .fold(Nvml::builder(), nvml::Builder::lib_path);
    Ok(builder.init()?.library_path().unwrap().into())
}

fn load_cupti() -> cupti::Result<PathBuf> {
    if let Some(path) = env::var_os("PRELOADED") {
        // SAFETY: it is the fixture.
        std::mem::forget(unsafe { libloading::Library::new(&path) }.unwrap());
    }
    let cupti = Cupti::load()?;
    cupti.api_version()?;
    Ok(cupti.library_path().unwrap().into())
}

#[test]
fn nvml_is_the_given_path_then_the_variable_then_the_loaders() {
    if answered(load_nvml) {
        return;
    }
    let root = install(&["given.so", "named.so", "system/libnvidia-ml.so.1"]);
    let all = [
        ("GIVEN", "@/given.so"),
        ("NVKIT_NVML_LIBRARY", "@/named.so"),
        ("LD_LIBRARY_PATH", "@/system"),
    ];
    assert_eq!(ask(&root, &all), "@/given.so");
    assert_eq!(ask(&root, &all[1..]), "@/named.so");
    assert_eq!(ask(&root, &all[2..]), "@/system/libnvidia-ml.so.1");
    assert_eq!(
        ask(&root, &[("NVKIT_NVML_LIBRARY", ""), all[2]]),
        "@/system/libnvidia-ml.so.1"
    );

    // A wrong name is an error, although another library is at hand.
    let error = ask(&root, &[("NVKIT_NVML_LIBRARY", "@/typo.so"), all[2]]);
    assert!(
        error.contains("@/typo.so (NVKIT_NVML_LIBRARY): cannot open"),
        "{error}"
    );
    assert!(ask(&root, &[("GIVEN", ""), all[2]]).contains("the path is empty"));
}

#[test]
fn an_init_error_is_not_called_a_missing_library() {
    if answered(load_nvml) {
        return;
    }
    let root = install(&["nvml.so"]);
    for (number, cause) in [
        ("18", "differ in version"),
        ("04", "permission denied"),
        ("09", "stub"),
    ] {
        let error = ask(&root, &[("GIVEN", "@/nvml.so"), ("INIT_STATUS", number)]);
        assert!(
            error.starts_with("found @/nvml.so, but nvmlInit_v2 failed"),
            "{error}"
        );
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn init_flags_reach_the_library() {
    let root = install(&["nvml.so"]);
    let flags = InitFlags::NO_GPUS | InitFlags::from_bits_retain(64);
    let error = Nvml::builder()
        .lib_path(root.path().join("nvml.so"))
        .flags(flags)
        .init()
        .unwrap_err();
    assert_eq!(error.status(), Some(Status::from(1065)));
}

#[test]
fn cupti_is_the_loaded_copy_then_the_newest_that_suits_the_driver() {
    if answered(load_cupti) {
        return;
    }
    let root = install(&[
        "lib/libcuda.so.1",
        "lib/libcupti.so.12",
        "lib/libcupti.so.13",
        "own/cupti.so",
    ]);
    // The fixture's soname would make the driver pass for a loaded CUPTI.
    let driver = root.path().join("lib/libcuda.so.1");
    let mut bytes = fs::read(&driver).unwrap();
    let soname = bytes
        .windows(14)
        .position(|window| window == b"libcupti.so.12")
        .unwrap();
    bytes[soname] = b'x';
    fs::write(driver, bytes).unwrap();

    let lib = ("LD_LIBRARY_PATH", "@/lib");
    assert_eq!(
        ask(&root, &[lib, ("CUDA_MAJOR", "13")]),
        "@/lib/libcupti.so.13"
    );
    assert_eq!(
        ask(&root, &[lib, ("CUDA_MAJOR", "12")]),
        "@/lib/libcupti.so.12"
    );
    assert_eq!(
        ask(
            &root,
            &[lib, ("CUDA_MAJOR", "13"), ("PRELOADED", "@/own/cupti.so")]
        ),
        "@/own/cupti.so"
    );
}

#[test]
fn a_cupti_that_would_crash_is_refused_when_the_driver_is_a_stub() {
    if answered(load_cupti) {
        return;
    }
    let root = install(&["libcuda.so.1", "cupti.so"]);
    let error = ask(
        &root,
        &[
            ("LD_LIBRARY_PATH", "@"),
            ("NVKIT_CUPTI_LIBRARY", "@/cupti.so"),
        ],
    );
    assert!(
        error.starts_with("CUPTI needs the CUDA driver (@/libcuda.so.1 is a stub"),
        "{error}"
    );
}

/// A search for a name that no machine's loader knows.
fn search(folders: impl IntoIterator<Item = PathBuf>, pattern: &str) -> Search<'static> {
    let mut search = Search::new("the fixture", c"nvmlShutdown", &["libnvkit-fixture.so"]);
    search.advice = "Install it";
    let folders = folders.into_iter();
    search.folders = Vec::from_iter(folders.filter_map(|root| Folder::new(root, pattern)));
    search
}

#[test]
fn the_active_python_is_searched_and_the_current_directory_is_not() {
    let load = || {
        let search = search(nvkit_core::library::python_environments(), "lib/python3*");
        search.open(None).map(|library| library.path().into())
    };
    if answered(load) {
        return;
    }
    let library = "env/lib/python3.12/libnvkit-fixture.so";
    let root = install(&[
        library,
        "env/bin/python3",
        "env/pyvenv.cfg",
        "libnvkit-fixture.so",
    ]);
    for variable in [
        ("VIRTUAL_ENV", "@/env"),
        ("CONDA_PREFIX", "@/env"),
        ("PATH", "@/env/bin"),
    ] {
        assert_eq!(ask(&root, &[variable]), format!("@/{library}"));
    }
    for variable in [
        ("VIRTUAL_ENV", "env"),
        ("PATH", "env/bin"),
        ("CONDA_PREFIX", ""),
    ] {
        assert!(ask(&root, &[variable]).starts_with("cannot load"));
    }
}

#[test]
fn a_load_error_lists_each_place_and_why_and_a_bad_file_does_not_end_the_search() {
    let root = install(&["good/libnvkit-fixture.so", "damaged/libnvkit-fixture.so"]);
    fs::write(root.path().join("damaged/libnvkit-fixture.so"), [b'x'; 100]).unwrap();
    let folders = |names: &[&str]| Vec::from_iter(names.iter().map(|name| root.path().join(name)));

    let error = search(folders(&["empty", "damaged"]), "")
        .open(None)
        .unwrap_err();
    let reasons = Vec::from_iter(error.attempts().iter().map(|attempt| &*attempt.reason));
    assert!(reasons[0].contains("No such file"), "{error}");
    assert_eq!(format!("{error:?}"), error.to_string());
    assert_eq!(
        reasons[1..],
        ["no libnvkit-fixture.so", "invalid ELF header"]
    );
    assert!(
        error
            .attempts()
            .iter()
            .all(|attempt| error.to_string().contains(&attempt.place))
    );

    let found = search(folders(&["damaged", "good"]), "")
        .open(None)
        .unwrap();
    assert!(found.path().ends_with("good/libnvkit-fixture.so"));

    let error = Cupti::builder()
        .lib_path(Path::new("libm.so.6"))
        .load()
        .unwrap_err();
    assert!(matches!(&error, cupti::Error::Load(_)));
    assert!(error.to_string().contains("this is not CUPTI"), "{error}");
}
