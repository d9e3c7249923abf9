//! The checks that CI runs after the plain test suite.

use std::path::Path;

use anyhow::Result;

use crate::headers::Vendor;
use crate::shell::{self, cargo};

pub(crate) fn run(root: &Path, vendor: &Vendor) -> Result<()> {
    shell::run(&mut cargo(root, "fmt --all --check"))?;
    let clippy = "clippy --locked --workspace --all-targets -- -D warnings";
    shell::run(&mut cargo(root, clippy))?;
    shell::run(
        cargo(root, "doc --locked --workspace --no-deps").env("RUSTDOCFLAGS", "-D warnings"),
    )?;
    crate::bindgen::run(root, vendor, true)?;

    let releases = "test --locked --workspace --test cupti_releases -- --ignored";
    shell::run(cargo(root, releases).env("NVKIT_TEST_CUPTI_RELEASES", vendor.libraries()?))
}
