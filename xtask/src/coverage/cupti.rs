//! Accounting for every function of CUPTI, and every value of the enums that the safe crate has.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Result, ensure};
use regex::{Regex, RegexSet};

use super::patterns::captures;

/// Functions that are not wrapped, and why.
#[rustfmt::skip]
const LEFT: &[(&str, &str)] = &[
    ("^cupti(Event|Metric|(Get(Num)?|Enum|Device(Enum|GetNum|Get))(Event|Metric))|KernelReplay\
      |^cupti(SetEventCollectionMode|DeviceGetAttribute|ActivityConfigurePCSampling)$",
     "Of the event, metric and source-level APIs, which CUPTI 13 removed"),
    ("^cuptiProfiler(CounterDataImage|(Begin|End)(Session|Pass)|(Set|Unset)Config\
      |(En|Dis)ableProfiling|IsPassCollected|FlushCounterData|(Push|Pop)Range)",
     "Of the deprecated profiler. `RangeProfiler` replaces it"),
    ("^cuptiActivityFlush$", "Deprecated for `cuptiActivityFlushAll`"),
    ("^cuptiGetStreamId$", "Deprecated for `cuptiGetStreamIdEx`"),
    ("^cuptiClockControl(Lock|Unlock)$",
     "It changes the GPU's clocks for everyone, beyond the life of the process. `nvkit-nvml` has \
      that, under `control()`"),
    ("^cuptiProfilerDeInitialize$", "It would stop the counters of other tools in the process"),
    ("^cuptiRegisterComputeCrcCallback$",
     "It cannot be undone, and samples would no longer match `Cubin::crc`"),
    ("^cuptiGetLastError$", "Each call returns its own error"),
    ("^cuptiGetEnabledCallbacks$",
     "CUPTI 13.2 lists the wrong ids. `Subscriber::enabled_callbacks` asks about each"),
    ("^cuptiActivityGetEnabledKinds$", "`Session::enabled_kinds` knows them on every release"),
    ("^cuptiRangeProfilerCounterDataGetRangeInfo$",
     "It gives what `cuptiProfilerHostGetRangeName` does"),
    ("^cuptiSassMetricsGetProperties$", "`Cupti::sass_metrics` gives the same for every metric"),
];

/// Enumerators that need no variant.
const EXEMPT: &str =
    "(_COUNT|_SIZE|_FORCE_INT|_INVALID|_MASK|_RESERVED_16|^CUPTI_PROFILER_UNKNOWN)$";

/// What users reach the functions that a file calls through, by the start of its path.
#[rustfmt::skip]
const PUBLIC_NAMES: &[(&str, &str)] = &[
    ("activity/kind", "Cupti::record_size"), ("activity/", "activity::Session"),
    ("counters/catalog", "counters::Catalog"), ("counters/host", "counters::Catalog"),
    ("counters/checkpoint", "counters::Checkpoint"), ("counters/pc", "counters::PcSampler"),
    ("counters/pm", "counters::PmSampler"), ("counters/range", "counters::RangeProfiler"),
    ("counters/sass", "counters::SassProfiler"), ("counters/claim", "counters"),
    ("cuda/context", "LiveContext"), ("cuda/cubin", "Cubin"), ("cuda/ids", "raw"),
    ("callback/subscriber", "Subscriber"), ("callback/subscription", "Subscriber"),
    ("callback/teardown", "Subscriber"), ("", "Cupti"),
];

/// CUPTI's part of the page. `files` are the safe crate's, by their paths below `src`.
pub(super) fn section(generated: &str, files: &BTreeMap<String, String>) -> Result<String> {
    let not_code = Regex::new(r#"//.*|"[^"]*""#)?;
    let alias = Regex::new(r#"\balias = "(\w+)""#)?;
    let (mut owners, mut all_code) = (BTreeMap::new(), String::new());
    let mut aliases = BTreeSet::new();
    // A function that only a test names is not wrapped.
    for (path, text) in files.iter().filter(|file| !file.0.ends_with("tests.rs")) {
        aliases.extend(alias.captures_iter(text).map(|it| it[1].to_owned()));
        let code = not_code.replace_all(text, "");
        let owner = PUBLIC_NAMES
            .iter()
            .find(|owner| path.starts_with(owner.0))
            .map_or("", |owner| owner.1);
        for [function] in captures(r"\b(cupti[A-Z]\w*)", &code) {
            owners.entry(function).or_insert(owner);
        }
        all_code += &code;
    }

    let (mut gaps, mut wrapped) = (lacking_variants(generated, &all_code)?, Vec::new());
    let mut left = vec![Vec::new(); LEFT.len()];
    let reasons = RegexSet::new(LEFT.iter().map(|row| row.0))?;
    let functions = BTreeSet::from_iter(captures(r"(?m)^    fn (cupti\w+)\(", generated));
    for [function] in &functions {
        match (
            owners.get(function),
            reasons.matches(function).iter().next(),
        ) {
            (Some(_), None) if !aliases.contains(function) => {
                gaps.push(format!("{function} needs a doc alias on what users call"));
            }
            (Some(owner), None) => wrapped.push(format!("| `{function}` | `{owner}` |\n")),
            (None, Some(reason)) => left[reason].push(format!("`{function}`")),
            (None, None) => gaps.push(format!("{function} is not wrapped")),
            (Some(_), Some(_)) => gaps.push(format!("{function} is wrapped, and listed as not")),
        }
    }
    ensure!(gaps.is_empty(), "unaccounted for:\n  {}", gaps.join("\n  "));

    let mut others = String::new();
    for (names, (_, reason)) in left.iter().zip(LEFT).filter(|(names, _)| !names.is_empty()) {
        writeln!(others, "| {reason} | {} |", names.join(", "))?;
    }
    let (total, count, wrapped) = (functions.len(), wrapped.len(), wrapped.concat());
    Ok(format!(
        "## CUPTI

Of CUPTI's {total} functions, {count} are wrapped, and the rest are left to `cupti::raw`. Every \
live kind of
activity has a typed record. [Testing](contributing/testing.md#not-seen-on-a-gpu) says which have
run on a GPU.

### Wrapped

| Function | Through |
|---|---|
{wrapped}
### Not wrapped

| Why | Functions |
|---|---|
{others}"
    ))
}

/// What the header's enums have and their `open_enum!`s lack.
fn lacking_variants(generated: &str, code: &str) -> Result<Vec<String>> {
    let named = BTreeSet::from_iter(captures(r"(?m)^ +\w+\s+= (CU\w+)\s+,", code).map(|[it]| it));
    let all = Vec::from_iter(captures(
        r"pub const (\w+):\s+(CU\w+) =\s+CU\w+\(-?\d+\);",
        generated,
    ));
    let types = BTreeSet::from_iter(
        all.iter()
            .filter(|it| named.contains(&it[0]))
            .map(|it| &it[1]),
    );
    let exempt = RegexSet::new([EXEMPT, DEAD_KINDS])?;
    let lacking = all
        .iter()
        .filter(|[name, ty]| types.contains(ty) && !named.contains(name) && !exempt.is_match(name));
    Ok(lacking
        .map(|[name, ty]| format!("{name} of {ty} has no variant"))
        .collect())
}

/// The kinds of activity that only the removed APIs gave.
const DEAD_KINDS: &str = "^CUPTI_ACTIVITY_KIND_(INSTANTANEOUS_|EVENT|METRIC|INSTRUCTION_\
                          |PC_SAMPLING|SOURCE_LOCATOR|(GLOBAL|SHARED)_ACCESS|BRANCH\
                          |MODULE|DEVICE_ATTRIBUTE)";

#[cfg(test)]
mod tests {
    use super::*;

    const GENERATED: &str = "
    fn cuptiA() -> CUptiResult;
    fn cuptiGetLastError() -> CUptiResult;
pub const CUPTI_ONE: CUpti_E = CUpti_E(1);
pub const CUPTI_E_FORCE_INT: CUpti_E = CUpti_E(9);
";

    fn account(more: &str, code: &str) -> Result<String> {
        let code = format!(
            "#[doc(alias = \"cuptiA\")] cuptiA(); // cuptiB\n    One = CUPTI_ONE \"one\",\n{code}"
        );
        section(
            &[GENERATED, more].concat(),
            &[("cuda/cubin.rs".into(), code)].into(),
        )
    }

    #[test]
    fn a_function_is_wrapped_or_has_a_reason_and_anything_else_is_a_gap() {
        let page = account("", "").unwrap();
        assert!(
            page.contains("| `cuptiA` | `Cubin` |") && page.contains("| `cuptiGetLastError` |")
        );
        let more = "    fn cuptiB();\npub const CUPTI_TWO: CUpti_E = CUpti_E(2);";
        let expected = "unaccounted for:\n  CUPTI_TWO of CUpti_E has no variant\n  cuptiB is not \
                        wrapped\n  cuptiGetLastError is wrapped, and listed as not";
        assert_eq!(
            account(more, "cuptiGetLastError()")
                .unwrap_err()
                .to_string(),
            expected
        );
    }

    #[test]
    fn a_wrapped_function_needs_an_alias_of_its_whole_name() {
        let gaps = account("    fn cuptiA_v2();", "cuptiA_v2()").unwrap_err();
        let expected = "unaccounted for:\n  cuptiA_v2 needs a doc alias on what users call";
        assert_eq!(gaps.to_string(), expected);
    }
}
