//! The table of activity records, from the headers of every CUPTI release since 12.0.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use syn::Item;

use super::clang::Clang;
use super::{Files, render, sys};

/// 12.2 uses `bool` without including it.
const SOURCE: &str =
    "#include <stdbool.h>\n#include <cupti_activity.h>\n#include <cupti_version.h>";

/// What one release's headers say.
#[derive(Default)]
struct Release {
    version: u32,
    kinds: HashMap<String, u32>,
    /// By family and suffix, which for `Kernel13` are `Kernel` and 13.
    structs: BTreeMap<(String, u32), Layout>,
}

struct Layout {
    size: usize,
    fields: BTreeSet<Field>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Field {
    offset: usize,
    name: String,
    /// Its type, if it is a pointer. Other types are renamed at times, to no effect.
    pointer: Option<String>,
}

/// `header` is the text of the newest cupti_activity.h, which alone says which kind has which
/// struct.
pub(super) fn files(clang: &Clang, earlier: &[PathBuf], header: &str) -> Result<Files> {
    let parse = |folder: &PathBuf| {
        Release::parse(&clang.preferring(folder)).with_context(|| folder.display().to_string())
    };
    let mut releases = earlier.iter().map(parse).collect::<Result<Vec<_>>>()?;
    releases.push(Release::parse(clang)?);
    let is_in_order = releases.is_sorted_by(|a, b| a.version < b.version);
    ensure!(
        is_in_order,
        "the lock's history must be one wheel a release, oldest first"
    );
    let newest = &releases[releases.len() - 1];

    let documented = r"/\*\*((?:[^*]|\*[^/])*)\*/\s*(CUPTI_ACTIVITY_KIND_\w+)\s*=";
    let family = Regex::new(r"CUpti_Activity([A-Za-z]+)(\d*)")?;
    let mut rows = vec!["None".to_owned(); newest.kinds.len()];
    for found in Regex::new(documented)?.captures_iter(header) {
        if let Some(family) = family.captures(&found[1]) {
            let number = newest.kinds.get(&found[2]).context("a kind has a value")?;
            // A kind has the family's newest struct up to its own: `MEMORY` kept the first one.
            let name = (family[1].to_owned(), family[2].parse().unwrap_or(1));
            rows[*number as usize] = row(&releases, &found[2], &name)?;
        }
    }
    let mut text = String::from("use crate::RecordHistory;\n\n");
    text += "#[doc(hidden)]\n";
    writeln!(
        text,
        "pub const ACTIVITY_RECORDS: &[Option<RecordHistory>] = &["
    )?;
    writeln!(text, "{}];", rows.join(",\n"))?;
    Ok([("activity_history.rs".into(), text)].into())
}

fn row(releases: &[Release], kind: &str, name: &(String, u32)) -> Result<String> {
    let layouts = releases
        .iter()
        .filter(|release| release.kinds.contains_key(kind));
    let layouts = layouts.filter_map(|it| Some((it.version, it.newest_up_to(name)?)));
    let layouts = Vec::from_iter(layouts);
    let (_, newest) = layouts
        .last()
        .with_context(|| format!("{kind} has no struct"))?;

    let mut sizes = Vec::from_iter(layouts.iter().map(|(version, it)| (*version, it.size)));
    sizes.dedup_by_key(|(_, size)| *size);
    let (mut added, mut strings) = (Vec::new(), Vec::new());
    for field in &newest.fields {
        let lacking = layouts
            .iter()
            .rposition(|(_, it)| !it.fields.contains(field));
        added.extend(lacking.map(|last| (field.offset, layouts[last + 1].0)));
        if field.pointer.as_deref() == Some("*const c_char") {
            strings.push(field.offset);
        }
    }
    Ok(format!(
        "Some(RecordHistory {{ kind: {kind}, sizes: &{sizes:?}, added: &{added:?}, \
         strings: &{strings:?} }})"
    ))
}

impl Release {
    fn parse(clang: &Clang) -> Result<Self> {
        let items = clang.translate(SOURCE, |builder| {
            let types = builder.allowlist_type("CUpti_Activity.*");
            types
                .allowlist_var("CUPTI_API_VERSION")
                .prepend_enum_name(false)
        })?;
        let record = Regex::new(r"^CUpti_Activity([A-Za-z]+)(\d*)$")?;
        let filler = Regex::new("^(pad|reserved)")?;
        let (mut release, mut pointers) = (Self::default(), HashMap::new());
        for item in items {
            match item {
                // Its assertions follow.
                Item::Struct(item) => {
                    let fields = item
                        .fields
                        .iter()
                        .filter(|it| matches!(it.ty, syn::Type::Ptr(_)));
                    let entry = |it: &syn::Field| (render::tidy(&it.ident), render::tidy(&it.ty));
                    pointers.insert(
                        item.ident.to_string(),
                        HashMap::from_iter(fields.map(entry)),
                    );
                }
                Item::Const(item) if item.ident == "_" => {
                    let facts = sys::layout_facts(&item)?;
                    if let [(name, size), _, fields @ ..] = &facts[..]
                        && let Some(found) = record.captures(name)
                    {
                        let pointers: Option<&HashMap<_, _>> = pointers.get(name);
                        let fields = fields.iter().filter(|(name, _)| !filler.is_match(name));
                        let fields = fields.map(|(name, offset)| Field {
                            offset: *offset,
                            name: name.clone(),
                            pointer: pointers.and_then(|all| all.get(name)).cloned(),
                        });
                        let suffix = found[2].parse().unwrap_or(1);
                        let layout = Layout {
                            size: *size,
                            fields: fields.collect(),
                        };
                        release.structs.insert((found[1].into(), suffix), layout);
                    }
                }
                Item::Const(item) => {
                    release.define(item.ident.to_string(), &render::tidy(&item.expr))?;
                }
                _ => {}
            }
        }
        Ok(release)
    }

    fn newest_up_to(&self, name: &(String, u32)) -> Option<&Layout> {
        let family = (name.0.clone(), 0)..=name.clone();
        self.structs
            .range(family)
            .next_back()
            .map(|(_, layout)| layout)
    }

    fn define(&mut self, name: String, value: &str) -> Result<()> {
        if name == "CUPTI_API_VERSION" {
            self.version = value.parse()?;
        } else if let Some(kind) = name.strip_prefix("CUPTI_ACTIVITY_KIND_")
            && !matches!(kind, "COUNT" | "FORCE_INT")
        {
            self.kinds.insert(name, value.parse()?);
        }
        Ok(())
    }
}
