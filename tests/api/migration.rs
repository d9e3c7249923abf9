//! That docs/migration.md covers nvml-wrapper, and gives only names that exist.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::source::{Names, files, our_folder};

const PAGE: &str = include_str!("../../docs/migration.md");

/// The public modules, by the start of their files' paths.
const MODULES: &[(&str, &str)] = &[
    ("device/gpm", "gpm"),
    ("device/power/model", "power_model"),
    ("events/", "events"),
    ("mig/", "mig"),
    ("nvlink/", "nvlink"),
    ("raw.rs", "raw"),
    ("snapshot/", "snapshot"),
    ("system/confidential", "confidential"),
    ("system/enclosure", "enclosure"),
    ("vgpu/", "vgpu"),
];

#[rustfmt::skip]
const STANDARD: &[&str] = &[
    "Duration", "From", "None", "Option", "RangeInclusive", "SystemTime", "Vec", "bool", "drop",
    "len", "u32", "u64",
];

/// The names of what comes from core or from a macro. The compiler checks them.
macro_rules! compiled {
    (types: $($ty:ty),+; values: $($value:expr),+ $(,)?) => {{
        use nvml::*;
        $(let _: Option<$ty>;)+
        $(let _ = $value;)+
        [$(stringify!($ty),)+ $(stringify!($value)),+]
    }};
}

fn theirs() -> Names {
    // Unfiltered, cargo would download what only other platforms need.
    let arguments = "metadata --format-version 1 --filter-platform x86_64-unknown-linux-gnu";
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(arguments.split(' ')).output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{log}");
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|it| it["name"] == "nvml-wrapper").unwrap();
    let (release, _) = (package["version"].as_str().unwrap().rsplit_once('.')).unwrap();
    assert!(PAGE.contains(&format!("nvml-wrapper {release}")));

    let folder = Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src");
    let mut names = Names::default();
    let public = files(&folder).into_iter();
    (public.filter(|(file, _)| file != "test_utils.rs")).for_each(|(_, text)| names.add(&text));
    names
}

/// An item of a module is there both with the module's name and without.
fn ours() -> Names {
    let mut all = Names::default();
    for (file, text) in files(&our_folder()) {
        all.add(&text);
        if let Some((_, module)) = MODULES.iter().find(|it| file.starts_with(it.0)) {
            let mut own = Names::default();
            own.add(&text);
            let names = own.items.iter().chain(&own.methods).chain(&own.members);
            (all.members).extend(names.map(|name| format!("{module}::{name}")));
        }
    }
    let compiled = compiled! {
        types: Celsius, ComputeCapability, CudaVersion, Megahertz, MegahertzOffset, Millijoules,
            Milliwatts, Percent, vgpu::VgpuInstance, vgpu::VgpuMetadata, vgpu::VgpuType;
        values: Milliwatts::watts, Milliwatts::from_watts, Milliwatts::clamp_to, Device::control,
            Nvml::vgpu_instance_by_id, Nvml::vgpu_type_by_id, vgpu::VgpuType::id, raw::check,
            FieldId::MEMORY_TEMP, FieldId::PERF_POLICY_POWER, FieldId::NVLINK_THROUGHPUT_DATA_TX,
            gpm::GpmMetric::SM_UTIL,
    };
    for name in compiled {
        all.items.insert(name.into());
        all.items.insert(name.trim_start_matches("vgpu::").into());
    }
    let _ = <nvml::Result<()> as nvml::OptionalExt<_, _>>::optional;
    all.items.insert("OptionalExt::optional".into());
    all
}

/// The names in one column of the tables, each with the type that its heading names, if any.
fn column(number: usize) -> Vec<(Option<&'static str>, &'static str)> {
    let code = |text: &'static str| text.split('`').skip(1).step_by(2);
    let (mut owner, mut names) = (None, Vec::new());
    for line in PAGE.lines() {
        if line.starts_with('#') {
            owner = code(line).next();
        } else if let Some(row) = line.strip_prefix("| ") {
            let cell = row.split(" | ").nth(number).unwrap();
            names.extend(code(cell).map(|name| (owner, name)));
        }
    }
    names
}

/// What a name in the first column stands for. Under no type's heading, a method is any type's.
fn meant(theirs: &Names, owner: Option<&str>, name: &str) -> Vec<String> {
    let whole = owner.map_or(name.into(), |owner| format!("{owner}::{name}"));
    if theirs.has(&whole) {
        return vec![whole];
    }
    let is_it = |method: &&String| owner.is_none() && method.ends_with(&format!("::{name}"));
    theirs.methods.iter().filter(is_it).cloned().collect()
}

#[test]
fn each_method_and_type_of_nvml_wrapper_keeps_its_name_or_is_listed() {
    let (theirs, ours) = (theirs(), ours());
    assert!(theirs.methods.len() > 280 && theirs.items.len() > 130);

    let mut listed = BTreeSet::new();
    for (owner, name) in column(0) {
        let meant = meant(&theirs, owner, name);
        assert!(!meant.is_empty(), "nvml-wrapper has no {name} in {owner:?}");
        listed.extend(meant);
    }
    let is_kept = |name: &str| ours.has(name) || ours.has(&name.replace("::", "::control()."));
    let all = theirs.items.iter().chain(&theirs.methods);
    let left_out = Vec::from_iter(all.filter(|it| !listed.contains(*it) && !is_kept(it)));
    assert!(left_out.is_empty(), "not on the page: {left_out:?}");
}

#[test]
fn each_name_that_the_tables_give_exists() {
    let (ours, mut given) = (ours(), column(1));
    assert!(given.len() > 200);
    given.retain(|(owner, name)| {
        let is_member = owner.is_some_and(|owner| ours.has(&format!("{owner}::{name}")));
        !(is_member || ours.has(name) || STANDARD.contains(name))
    });
    assert!(given.is_empty(), "nvkit-nvml lacks {given:?}");
}
