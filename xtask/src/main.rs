//! Development tasks, run as `cargo xtask TASK`.

mod bindgen;
mod bundle;
mod ci;
mod coverage;
mod drop_in;
mod files;
mod fuzz;
mod headers;
mod imports;
mod package;
mod platforms;
mod semver;
mod shell;
mod simulator;
mod wheel;
mod workspace;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;

/// Development tasks of the nvkit workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Download and verify the NVIDIA headers that headers/lock.toml names
    Headers {
        /// Also fetch the libcupti releases that the tests run against
        #[arg(long)]
        libraries: bool,
    },
    /// Regenerate the bindings, and list what changed
    Bindgen {
        /// Write nothing, and fail if the committed files differ
        #[arg(long)]
        check: bool,
    },
    /// Rewrite docs/coverage.md, and fail on a function or an enumerator that is unaccounted for
    Coverage {
        /// Write nothing, and fail if the committed page differs
        #[arg(long)]
        check: bool,
    },
    /// Fail if two modules of a crate import each other
    Imports,
    /// Build the simulator as libnvidia-ml.so.1, and print its folder
    DropIn,
    /// Run the checks that CI runs after `cargo test`
    Ci,
    /// Fuzz with libFuzzer and AddressSanitizer, through cargo-fuzz
    Fuzz {
        /// What to fuzz
        #[arg(value_parser = ["activity", "capture"])]
        target: String,
        /// For how long, unless something is found
        #[arg(long, default_value_t = 600)]
        seconds: u32,
    },
    /// Build the GPU tests, benchmarks, examples and command for a host that has no Rust
    GpuBundle {
        /// Only these tests, such as gpu_wheel, and the command
        tests: Vec<String>,
        /// The folder to write [default: gpu-bundle in the workspace]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Add the locked libcupti releases, and test under each of them
        #[arg(long)]
        libraries: bool,
    },
    /// Build the benchmarks and the command, for a GPU host that has no Rust
    Bench {
        /// Only these benchmarks, such as nvml_getters
        names: Vec<String>,
        /// The folder to write [default: gpu-bundle in the workspace]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Package every crate, then install and depend on them from git's HEAD and from the packages
    Package,
    /// Build the command's wheel, then install and try it outside the checkout
    Wheel,
    /// Build with the oldest supported Rust, and check for other systems and processors
    Platforms {
        /// The folder of that toolchain, with what .ci/run installs in it
        #[arg(long, value_name = "DIR")]
        toolchain: PathBuf,
        /// A target to check the libraries for. Its standard library is built from source
        #[arg(long, default_values = platforms::FOR_THE_LIBRARIES)]
        target: Vec<String>,
    },
    /// Fail if a library's API breaks a program that was written against a commit
    Semver {
        /// The commit or tag of a release
        baseline: String,
    },
}

fn main() -> ExitCode {
    // Read at run time, since two checkouts can share one target folder and so one binary.
    let own = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let root = Path::new(&own)
        .parent()
        .expect("xtask is inside the workspace");
    let vendor = headers::Vendor::new(root.join("headers"));
    let folder = |out: Option<PathBuf>| out.unwrap_or_else(|| root.join("gpu-bundle"));
    let result = match Task::parse() {
        Task::Headers { libraries } => headers::run(&vendor, libraries),
        Task::Bindgen { check } => bindgen::run(root, &vendor, check),
        Task::Coverage { check } => coverage::run(root, &vendor, check),
        Task::Imports => imports::run(root),
        Task::DropIn => drop_in::build(root, "release").map(|to| println!("{}", to.display())),
        Task::Ci => ci::run(root, &vendor),
        Task::GpuBundle {
            tests,
            out,
            libraries,
        } => bundle::tests(root, &folder(out), &tests, libraries.then_some(&vendor)),
        Task::Fuzz { target, seconds } => fuzz::run(root, &target, seconds),
        Task::Bench { names, out } => bundle::benchmarks(root, &folder(out), &names),
        Task::Package => package::run(root),
        Task::Wheel => wheel::run(root).map(drop),
        Task::Platforms { toolchain, target } => platforms::run(root, &toolchain, &target),
        Task::Semver { baseline } => semver::run(root, &baseline),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
