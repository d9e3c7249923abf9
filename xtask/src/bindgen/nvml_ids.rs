//! The safe NVML crate's large sets of ids.

use std::fmt::Write;

use anyhow::{Result, ensure};
use regex::Regex;

use super::Files;
use super::sys::Bindings;

/// The file, the Rust type, and the prefix of its constants.
const SETS: [(&str, &str, &str); 3] = [
    ("fields", "crate::FieldId", "^NVML_FI_(DEV_)?"),
    ("gpm", "crate::gpm::GpmMetric", "^NVML_GPM_METRIC_"),
    ("prm", "crate::nvlink::PrmCounter", "^NVML_PRM_COUNTER_ID_"),
];

pub(super) fn files(nvml: &Bindings) -> Result<Files> {
    let mut files = Files::new();
    let mut index = String::new();
    for (module, ty, prefix) in SETS {
        let prefix = Regex::new(prefix)?;
        let macros = nvml.macros.iter().map(|name| (name, ""));
        let enumerators = nvml.enumerators.iter().map(|(name, _)| (name, ".0"));
        let mut rows = String::new();
        for (constant, member) in macros.chain(enumerators) {
            let name = prefix.replace(constant, "");
            if name != **constant && !["MAX", "NONE"].contains(&&*name) {
                writeln!(rows, "    const {name} = {constant}{member};")?;
            }
        }
        ensure!(!rows.is_empty(), "no constant matches {prefix}");
        let text =
            format!("use nvml_sys::*;\n\ncrate::ffi::declare::ids! {{\n    {ty};\n{rows}}}\n");
        files.insert(format!("{module}.rs"), text);
        writeln!(index, "mod {module};")?;
    }
    files.insert("mod.rs".into(), index);
    Ok(files)
}
