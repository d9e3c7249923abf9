//! NVML's types and functions as lists, from which the simulator learns their layouts.

use std::fmt::Write;

use anyhow::Result;
use syn::{Fields, Item};

use super::sys::Bindings;
use super::{Files, render};

pub(super) fn files(nvml: &Bindings) -> Result<Files> {
    let (mut enums, mut structs) = (String::new(), String::new());
    for item in &nvml.types {
        let (keyword, ident, fields) = match item {
            Item::Union(union) => ("union", &union.ident, &union.fields),
            Item::Struct(item) => match &item.fields {
                Fields::Named(fields) => ("struct", &item.ident, fields),
                _ => {
                    let own = nvml.enumerators.iter().filter(|(_, ty)| item.ident == ty);
                    let values = own.map(|(name, _)| name.clone());
                    let values: Vec<_> = values.filter(|name| !name.ends_with("_COUNT")).collect();
                    // Only short enums are inputs, whose every value a capture asks about.
                    let short = values.iter().filter(|_| values.len() <= 20).cloned();
                    write!(
                        enums,
                        "    {} {{\n{}    }}\n",
                        item.ident,
                        render::fill(short)
                    )?;
                    continue;
                }
            },
            _ => continue,
        };
        let field = |field: &syn::Field| {
            format!(
                "{}: {},",
                render::tidy(&field.ident),
                // The simulator tells text by its sign, which a `c_char` lacks on aarch64.
                render::tidy(&field.ty).replace("[c_char;", "[i8;")
            )
        };
        let fields: Vec<_> = fields.named.iter().map(field).collect();
        // An opaque struct, behind a handle.
        if fields[0].starts_with("_unused") {
            continue;
        }
        let version = nvml.versions.get(&ident.to_string());
        let version = version.filter(|_| fields[0].starts_with("version:"));
        let version = version.map_or(String::new(), |name| format!(" = {name}"));
        let fields = render::fill(fields.into_iter());
        write!(
            structs,
            "    {keyword} {ident}{version} {{\n{fields}    }}\n"
        )?;
    }
    let prelude = "use std::ffi::*;\n\nuse nvml::raw::sys::*;\n\n";
    let types = format!(
        "{prelude}crate::nvml::layout::enums! {{\n{enums}}}\n\n\
         crate::nvml::layout::structs! {{\n{structs}}}\n"
    );

    let mut rows = String::new();
    for (number, function) in nvml.functions.iter().enumerate() {
        // A function with no handle to find its simulator by needs a copy for each.
        let row = render::row(function);
        let first = row.split([',', ')']).next().unwrap_or_default();
        let handles = [
            "Device",
            "Unit",
            "GpuInstance",
            "ComputeInstance",
            "EventSet",
            "GpmSample",
        ];
        let has_handle = handles
            .iter()
            .any(|name| first.ends_with(&format!(": nvml{name}_t")));
        let copies = if has_handle { "" } else { " SLOT" };
        writeln!(rows, "    [{number}{copies}] {}", row.trim_start())?;
    }
    let functions = format!(
        "/// Gives the rows to the macro `$then`.\n#[rustfmt::skip]\n\
         macro_rules! functions {{ ($then:ident) => {{ $then! {{\n{rows}}} }} }}\n\
         pub(crate) use functions;\n"
    );
    Ok(Files::from([
        ("types.rs".into(), types),
        ("functions.rs".into(), functions),
        (
            "mod.rs".into(),
            "pub(super) mod functions;\nmod types;\n".into(),
        ),
    ]))
}
