//! Running a target of `tests/fuzz`.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::shell::{self, cargo};

pub(crate) fn run(root: &Path, target: &str, seconds: u32) -> Result<()> {
    // libFuzzer adds to the first folder, and only reads the second.
    let corpus = format!("tests/corpus/fuzz_{target}");
    fs::create_dir_all(root.join(&corpus))?;
    let fuzz = format!(
        "fuzz run --fuzz-dir tests --codegen-units 16 \
         --no-default-features --features fuzz,libfuzzer-sys/link_libfuzzer \
         fuzz_{target} {corpus} tests/fuzz/kept/{target} -- \
         -max_total_time={seconds} -max_len=65536 -len_control=0 -timeout=30 \
         -entropic_scale_per_exec_time=1 -print_final_stats=1"
    );
    // The sanitizer is unstable, but stable toolchains have its runtime.
    shell::run(cargo(root, &fuzz).env("RUSTC_BOOTSTRAP", "1"))
}
