//! The safe CUPTI crate's typed ids of CUDA and NVTX functions.

use std::fmt::Write;

use anyhow::{Result, ensure};
use regex::Regex;

use super::Files;
use super::sys::Bindings;

/// The file, the Rust type, and the prefix of its enumerators.
const SETS: [(&str, &str, &str); 3] = [
    ("driver", "DriverCallback", "CUPTI_DRIVER_TRACE_CBID_"),
    ("nvtx", "NvtxCallback", "CUPTI_CBID_NVTX_"),
    ("runtime", "RuntimeCallback", "CUPTI_RUNTIME_TRACE_CBID_"),
];

/// The safe crate's files, with those that are `generated` elsewhere.
pub(super) fn files(cupti: &Bindings, generated: Files) -> Result<Files> {
    // Markers, and the placeholders for ids that NVIDIA has retired or not yet announced.
    let no_function = Regex::new(r"^(INVALID|SIZE|FORCE_INT|cuda\d+)$")?;
    let mut files = generated;
    for (module, ty, prefix) in SETS {
        let mut rows = String::new();
        for (enumerator, _) in &cupti.enumerators {
            if let Some(name) = enumerator.strip_prefix(prefix)
                && !no_function.is_match(name)
            {
                writeln!(rows, "    const {name} = {enumerator};")?;
            }
        }
        ensure!(!rows.is_empty(), "no enumerator starts with {prefix}");
        let text = format!("crate::callback::id::functions! {{\n    {ty};\n{rows}}}\n");
        files.insert(format!("{module}.rs"), text);
    }
    let modules = files.keys().map(|name| name.trim_end_matches(".rs"));
    let index = modules.map(|module| format!("mod {module};\n")).collect();
    files.insert("mod.rs".into(), index);
    Ok(files)
}
