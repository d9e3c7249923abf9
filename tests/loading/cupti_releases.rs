//! NVIDIA's own releases of libcupti, on a machine with no driver.

mod child;

use std::{env, fs};

use cupti::{Cupti, DriverCallback, Error, OptionalExt, Status};

/// Everything that can be tried, and what came of it.
fn exercise() -> cupti::Result<String> {
    let cupti = Cupti::load()?;
    for &status in Status::KNOWN {
        // An older release refuses the newer codes.
        if let Ok(name) = cupti.result_string(status) {
            assert_eq!(Some(&*name), status.c_name());
        }
    }
    assert_eq!(
        cupti.result_string(Status::NotReady)?,
        "CUPTI_ERROR_NOT_READY"
    );
    assert_eq!(
        cupti.callback_name(DriverCallback::from(30))?,
        "cu64MemAlloc"
    );
    assert!(matches!(
        cupti.supported_domains(),
        Err(Error::NoDriver { .. })
    ));
    assert!(matches!(
        cupti.subscribe(|_| {}),
        Err(Error::NoDriver { .. })
    ));
    let has_messages = cupti
        .error_message(Status::NotReady)
        .optional()?
        .is_some_and(|m| !m.is_empty());
    Ok(format!(
        "version {}, messages {has_messages}",
        cupti.api_version()?
    ))
}

#[test]
#[ignore = "needs NVIDIA's wheels and no driver; `cargo xtask ci` runs it"]
fn each_release_works_or_is_refused_but_never_crashes() {
    if child::is_child() {
        return child::answer(exercise().unwrap_or_else(|error| error.to_string()));
    }
    let releases = env::var_os("NVKIT_TEST_CUPTI_RELEASES").expect("`cargo xtask ci` sets this");
    for (release, expected) in [
        ("12.1.105", "version 18, messages false"),
        ("12.8.90", "version 26, messages true"),
        ("13.0.85", "version 130001, messages true"),
        (
            "13.2.86",
            "CUPTI needs the CUDA driver (libcuda.so.1: cannot open",
        ),
        (
            "13.5.76",
            "CUPTI needs the CUDA driver (libcuda.so.1: cannot open",
        ),
    ] {
        let folder = std::path::Path::new(&releases).join(release);
        let library = fs::read_dir(folder)
            .unwrap()
            .next()
            .unwrap()
            .unwrap()
            .path();
        let answer = child::ask(child::command().env("NVKIT_CUPTI_LIBRARY", library));
        assert!(answer.starts_with(expected), "{release}: {answer}");
    }
}
