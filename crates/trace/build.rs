//! Builds the agent as a shared library, for the launcher to embed.
//!
//! `cargo install` copies no library, and stable cargo cannot hand one build product to another.
//! So this has cargo build a wrapper of this same crate, without the launcher.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_LAUNCHER").is_none() {
        return Ok(());
    }
    let path = |name| env::var_os(name).map(PathBuf::from).ok_or(name);
    let (own, out) = (path("CARGO_MANIFEST_DIR")?, path("OUT_DIR")?);
    let target = env::var("TARGET")?;
    // These link no program, so they need not wait for the real one.
    if ["CLIPPY_ARGS", "DOCS_RS"].iter().any(|name| {
        println!("cargo::rerun-if-env-changed={name}");
        env::var_os(name).is_some()
    }) {
        return Ok(fs::write(out.join("agent.so"), "")?);
    }

    let quoted = own.to_str().ok_or("the source's path is not UTF-8")?;
    let quoted = quoted.replace('\\', "\\\\").replace('"', "\\\"");
    let manifest = format!(
        r#"
        package = {{ name = "nvkit-agent", edition = "2024" }}
        lib = {{ path = "lib.rs", crate-type = ["cdylib"] }}
        dependencies.nvkit-trace = {{ path = "{quoted}", default-features = false }}
        workspace = {{}}
        "#
    );
    fs::write(out.join("Cargo.toml"), manifest)?;
    // NVTX unloads a library that turns it down, and ours may have threads by then.
    let script = r#"fn main() { println!("cargo::rustc-link-arg=-Wl,-z,nodelete") }"#;
    fs::write(out.join("build.rs"), script)?;
    fs::write(out.join("lib.rs"), "extern crate nvkit_trace;")?;
    let mut locks = own.ancestors().map(|folder| folder.join("Cargo.lock"));
    if let Some(lock) = locks.find(|lock| lock.exists()) {
        fs::write(out.join("Cargo.lock"), fs::read(lock)?)?;
    }

    // A folder of its own, since the cargo that runs this holds the lock on its one.
    let built = out.join("target");
    let status = Command::new(path("CARGO")?)
        .args(["build", "--release", "--target", &target, "--manifest-path"])
        .arg(out.join("Cargo.toml"))
        .env("CARGO_TARGET_DIR", &built)
        .env("CARGO_BUILD_BUILD_DIR", &built)
        .env("CARGO_PROFILE_RELEASE_STRIP", "symbols")
        // A panic of ours must not end the traced program.
        .env("CARGO_PROFILE_RELEASE_PANIC", "unwind")
        .env_remove("CARGO_FEATURE_LAUNCHER")
        .status()?;
    if !status.success() {
        return Err(format!("cannot build the agent: {status}").into());
    }
    let library = built.join(target).join("release/libnvkit_agent.so");
    fs::copy(&library, out.join("agent.so"))?;

    // A makefile's rule: the library, and then each of its sources.
    let rule = fs::read_to_string(library.with_extension("d"))?.replace("\\ ", "\0");
    for source in rule.split_whitespace().skip(1) {
        let source = PathBuf::from(source.replace('\0', " "));
        if !source.starts_with(&out) {
            println!("cargo::rerun-if-changed={}", source.display());
        }
    }
    Ok(())
}
