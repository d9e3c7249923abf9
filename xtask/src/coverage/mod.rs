//! Accounting for every function and enumerator of NVML and CUPTI, and writing docs/coverage.md and
//! NVML's doc aliases.

mod aliases;
mod cupti;
mod header;
mod page;
mod patterns;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use self::aliases::Missing;
use self::header::{Enumerator, Header};
use self::source::Source;
use crate::files::{read, read_files, read_folder};
use crate::headers::Vendor;

const PAGE: &str = "docs/coverage.md";
const SOURCE: &str = "crates/nvml/src";

/// The sessions' own tests cover these, and every other test calls them.
const WITHOUT_ROWS: [&str; 3] = ["nvmlInit_v2", "nvmlInitWithFlags", "nvmlShutdown"];

/// Enumerators that need no variant, by their name or their type's, and why.
#[rustfmt::skip]
const EXEMPT: &[(&str, &str)] = &[
    ("nvmlPerfPolicyType_enum", "For a deprecated function. See `FieldId::PERF_POLICY_*`"),
    ("nvmlNvLinkUtilizationCountUnits_enum", "Only deprecated functions take it"),
    ("nvmlNvLinkUtilizationCountPktTypes_enum", "Only deprecated functions take it"),
    ("NVML_VGPU_INSTANCE_GUEST_INFO_STATE_INITIALIZED", "The guest's versions are `Some`"),
    ("NVML_VGPU_VM_COMPATIBILITY_NONE", "An empty mask"),
    ("NVML_VGPU_COMPATIBILITY_LIMIT_NONE", "An empty mask"),
    ("NVML_EVENT_DATA_TYPE_GPU_OPERATIONAL_EVENT", "`Event::operational` is `Some`"),
    ("NVML_GPU_OPERATIONAL_EVENT_CONTEXT_TYPE_UNKNOWN", "A context with no Xid"),
    ("NVML_CLOCK_LIMIT_ID_RANGE_START", "It marks where a range begins"),
    ("NVML_UUID_TYPE_ASCII", "Text goes to `nvmlDeviceGetHandleByUUID`"),
    ("NVML_UUID_TYPE_NONE", "It names no kind of UUID"),
    ("NVML_PRM_COUNTER_ID_NONE", "It names no counter"),
];

/// How the safe crate accounts for a function.
#[derive(Debug, PartialEq)]
enum Account {
    /// These public methods call it.
    Wrapped(BTreeSet<String>),
    /// This later version is wrapped.
    Superseded(String),
    /// The header says so.
    Deprecated,
}

pub(crate) fn run(root: &Path, vendor: &Vendor, check: bool) -> Result<()> {
    let generated = read_folder(&root.join("crates/nvml-sys/src/generated"))?;
    let text = read(&vendor.headers()?.join("nvml.h"))?;
    let header = Header::parse(&generated, &text);
    let mut files = read_files(&root.join(SOURCE))?;
    // It names every function, wrapped or not.
    files.remove(aliases::TABLE);
    let source = Source::parse(&files);
    let rows = source::rows(&read_folder(&root.join("tests/src/catalog"))?);

    let (accounts, mut gaps) = account(&header, &source, &rows);
    let missing = aliases::missing(&header, &source);
    if check {
        gaps.extend(missing.iter().map(|Missing { name, function, .. }| {
            format!("{name} has no doc alias for {function}. `cargo xtask coverage` adds it")
        }));
    }
    ensure!(gaps.is_empty(), "unaccounted for:\n  {}", gaps.join("\n  "));

    let results = read(&root.join("tests/gpu/nvml-results.tsv"))?;
    let setters = source::rows(&read(&root.join("tests/src/catalog/changes.rs"))?);
    let new = page::render(&header, &accounts, &setters, &results)?
        + "\n"
        + &cupti::section(
            &read_folder(&root.join("crates/cupti-sys/src/generated"))?,
            &read_files(&root.join("crates/cupti/src"))?,
        )?;
    let mut sources = aliases::added(&files, &missing);
    sources.insert(aliases::TABLE.into(), aliases::table(&header));
    let sources = (sources.into_iter()).map(|(file, text)| (format!("{SOURCE}/{file}"), text));
    for (file, new) in sources.chain([(PAGE.into(), new)]) {
        let path = root.join(&file);
        if read(&path).ok().as_ref() != Some(&new) {
            ensure!(
                !check,
                "{file} is stale. Run `cargo xtask coverage` and commit"
            );
            fs::write(path, new).context(file)?;
        }
    }
    let (functions, enumerators) = (accounts.len(), header.enumerators.len());
    println!(
        "NVML's {functions} functions and {enumerators} enumerators, and CUPTI's, are accounted for"
    );
    Ok(())
}

/// Each function's account, and what is wrong.
fn account(
    header: &Header,
    source: &Source,
    rows: &BTreeSet<String>,
) -> (BTreeMap<String, Account>, Vec<String>) {
    let (mut accounts, mut gaps) = (BTreeMap::new(), Vec::new());
    for function in &header.functions {
        let (family, version) = header::family(function);
        let newer = header.functions.iter().filter(|other| {
            let (its_family, its_version) = header::family(other);
            its_family == family && its_version > version && source.uses(other)
        });
        let account = if source.uses(function) {
            if !rows.contains(function) && !WITHOUT_ROWS.contains(&&**function) {
                gaps.push(format!("{function} has no row in tests/src/catalog"));
            }
            let methods = source.methods(function);
            if methods.is_empty() {
                gaps.push(format!("no method's documentation names {function}"));
            }
            Account::Wrapped(methods)
        } else if header.deprecated.contains(function) {
            Account::Deprecated
        } else if let Some(newest) = newer.max() {
            Account::Superseded(newest.clone())
        } else {
            gaps.push(format!("{function} is not wrapped"));
            continue;
        };
        accounts.insert(function.clone(), account);
    }

    let is_exempt = |each: &Enumerator| {
        let names = |(name, _): &(&str, _)| each.name == *name || each.ty == *name;
        header.is_marker(each) || EXEMPT.iter().any(names)
    };
    for each in header.enumerators.iter().filter(|each| !is_exempt(each)) {
        let is_alias = |other: &&Enumerator| (&other.ty, &other.value) == (&each.ty, &each.value);
        let mut names = header.enumerators.iter().filter(is_alias);
        if !names.any(|alias| source.uses(&alias.name)) {
            gaps.push(format!("{} of {} has no variant", each.name, each.ty));
        }
    }
    (accounts, gaps)
}

#[cfg(test)]
mod tests {
    use super::*;

    const GENERATED: &str = "
    fn nvmlA(x: c_uint) -> nvmlReturn_t;
    fn nvmlA_v2(x: c_uint) -> nvmlReturn_t;
    fn nvmlOld() -> nvmlReturn_t;
pub const NVML_ONE: nvmlE = nvmlE(1);
pub const NVML_SAME: nvmlE =
    nvmlE(1);
pub const NVML_F_COUNT: nvmlF = nvmlF(2);
";
    const SOURCE: &str = "
impl Device {
    /// Calls `nvmlA_v2`, and not `nvmlB`.
    pub fn a(&self) { nvmlA_v2(NVML_ONE) } // NVML_TWO
}
";

    fn accounts(more: &str, source: &str, row: &str) -> (BTreeMap<String, Account>, Vec<String>) {
        let header = "DEPRECATED(1.0) nvmlReturn_t DECLDIR nvmlOld (void);";
        let header = Header::parse(&[GENERATED, more].concat(), header);
        let source = Source::parse(&[("a.rs".into(), source.into())].into());
        account(&header, &source, &[row.into()].into())
    }

    #[test]
    fn a_function_is_wrapped_superseded_or_deprecated() {
        let (accounts, gaps) = accounts("", SOURCE, "nvmlA_v2");
        assert_eq!(gaps, [""; 0]);
        assert_eq!(
            accounts["nvmlA_v2"],
            Account::Wrapped(["Device::a".into()].into())
        );
        assert_eq!(accounts["nvmlA"], Account::Superseded("nvmlA_v2".into()));
        assert_eq!(accounts["nvmlOld"], Account::Deprecated);
    }

    #[test]
    fn what_a_new_header_adds_is_a_gap_even_if_a_comment_names_it() {
        let more = "    fn nvmlB();\n    fn nvmlA_v3();\npub const NVML_TWO: nvmlE = nvmlE(2);";
        let expected = [
            "nvmlB is not wrapped",
            "nvmlA_v3 is not wrapped",
            "NVML_TWO of nvmlE has no variant",
        ];
        assert_eq!(accounts(more, SOURCE, "nvmlA_v2").1, expected);
    }

    #[test]
    fn a_wrapper_needs_a_test_and_its_c_name() {
        let expected = [
            "nvmlA_v2 has no row in tests/src/catalog",
            "no method's documentation names nvmlA_v2",
        ];
        assert_eq!(
            accounts("", &SOURCE.replace("`nvmlA_v2`", "it"), "").1,
            expected
        );
    }
}
