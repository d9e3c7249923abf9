//! The safe CUPTI crate's ids of the fields of user-defined records.

use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use regex::Regex;

use super::Files;

/// The header gives a field's type only in the first line of its comment.
pub(super) fn files(header: &str) -> Result<Files> {
    let field = r"/\*\*[\s*]*([^\n;]*?)[\w.]+(\[\d+\])?;(?:[^*]|\*[^/])*\*/\s*(\w+)_FIELD_(\w+)";
    let (mut text, mut group) = (String::new(), String::new());
    for found in Regex::new(field)?.captures_iter(header) {
        let (ty, record, name) = (found[1].replace(' ', ""), &found[3], &found[4]);
        if record != group {
            ensure!(
                name == "KIND",
                "the fields of {record} do not begin with the kind"
            );
            let end = if group.is_empty() { "" } else { "}\n\n" };
            writeln!(text, "{end}crate::activity::fields! {{\n    {record};")?;
            record.clone_into(&mut group);
            continue;
        }
        let class = match &*ty {
            _ if found.get(2).is_some() => "Bytes",
            "constchar*" => "Text",
            // What these point to would have to be copied, or freed. The typed records do that.
            _ if ty.contains('*') => continue,
            "union" | "CUuuid" | "CUpti_MetricValue" | "CUpti_ActivityObjectKindId" => "Bytes",
            _ if ty.starts_with("int") => "Signed",
            _ if ty.starts_with("uint") || ty.starts_with("CUpti_") || ty == "size_t" => "Unsigned",
            _ => bail!("{record}_FIELD_{name} has the new type {ty}"),
        };
        // A memory record has fields that are named for its pool, as a pool's own are.
        let prefix = if record == "MEMORY_POOL" {
            "POOL"
        } else {
            record
        };
        writeln!(text, "    const {prefix}_{name}: {class} =")?;
        writeln!(text, "        {record}_FIELD_{name};")?;
    }
    ensure!(!text.is_empty(), "the header has no field ids");
    Ok([("fields.rs".into(), text + "}\n")].into())
}
