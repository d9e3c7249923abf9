//! The checks that CI runs after the plain test suite.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use crate::headers::Vendor;
use crate::shell::{self, cargo};

pub(crate) fn run(root: &Path, vendor: &Vendor) -> Result<()> {
    shell::run(&mut cargo(root, "fmt --all --check"))?;
    crate::imports::run(root)?;
    crate::bindgen::run(root, vendor, true)?;
    crate::coverage::run(root, vendor, true)?;

    // Optimised, since valgrind is slow. Threads take turns fairly, or one that spins would win.
    let valgrind = "target.'cfg(all())'.runner = 'valgrind --quiet --error-exitcode=1 \
                    --fair-sched=yes --leak-check=full --show-leak-kinds=definite \
                    --errors-for-leak-kinds=definite'";
    let simulated = "test --locked --release --test simulated --config";
    shell::run(cargo(root, simulated).arg(valgrind))?;

    let library = crate::drop_in::build(root, "dev")?;
    let clients = "test --locked --test drop_in --test nvidia_smi --test porting -- --ignored";
    shell::run(cargo(root, clients).env("NVKIT_TEST_DROP_IN", library))?;

    let mut tracer = cargo(root, "test --locked --test trace -- --ignored");
    tracer.env("NVKIT_TEST_SPANS", build_spans(root)?);
    let namespaces = ["--pid", "--fork", "--mount-proc", "true"];
    if !(Command::new("unshare").args(namespaces).status()).is_ok_and(|it| it.success()) {
        println!("the tests of other users and of containers are left out: they need root");
        tracer.args(["--skip", "access::"]);
    }
    shell::run(&mut tracer)?;

    // The wheel's command is optimised, as 100,000 scrapes need.
    let wheel = crate::wheel::run(root)?;
    let exporter = "test --locked --test serve -- --ignored --show-output";
    shell::run(cargo(root, exporter).env("NVKIT_TEST_COMMAND", wheel.command()))?;

    let releases = "test --locked --test cupti_releases -- --ignored";
    shell::run(cargo(root, releases).env("NVKIT_TEST_CUPTI_RELEASES", vendor.libraries()?))?;

    // Last, since these keep every core busy once CI's other steps have ended.
    let clippy = "clippy --locked --workspace --all-targets --all-features -- -D warnings";
    shell::run(&mut cargo(root, clippy))?;
    // By themselves, since in the workspace another crate turns their serde feature on.
    let plain = "clippy --locked --package nvkit-nvml --package nvkit-cupti -- -D warnings";
    shell::run(&mut cargo(root, plain))?;
    crate::simulator::check_features(root)?;
    shell::run(cargo(root, "doc --locked --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"))
}

/// Lints and builds the program that uses the nvtx crate, which is outside the workspace.
fn build_spans(root: &Path) -> Result<PathBuf> {
    let (folder, target) = (
        root.join("tests/workloads/spans"),
        root.join("target/spans"),
    );
    for task in [
        "fmt --check",
        "clippy --locked -- -D warnings",
        "build --locked",
    ] {
        shell::run(cargo(&folder, task).env("CARGO_TARGET_DIR", &target))?;
    }
    Ok(target.join("debug/spans"))
}
