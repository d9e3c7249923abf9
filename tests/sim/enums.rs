//! The hand-written enums against the generated enumerators. `cargo xtask coverage` does NVML's.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// Each enumerator in a -sys crate, with its type.
fn enumerators(sys: &str) -> Vec<(String, String)> {
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../crates/{sys}/src/generated"));
    let files = fs::read_dir(folder).unwrap();
    let text: String = files
        .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
        .collect();
    let declaration = |rest: &str| {
        let (name, rest) = rest.split_once(':')?;
        let (ty, value) = rest.split_once('=')?;
        let is_literal = value.trim_start().starts_with(ty.trim());
        is_literal.then(|| (name.to_owned(), ty.trim().to_owned()))
    };
    text.split("pub const ").filter_map(declaration).collect()
}

/// Fails if the header's enum has a value that `names` lacks.
fn assert_complete(all: &[(String, String)], names: BTreeSet<&str>) {
    let (_, ty) = all
        .iter()
        .find(|(name, _)| names.contains(&**name))
        .unwrap();
    let markers = ["_COUNT", "_SIZE", "_FORCE_INT", "_INVALID"];
    let lacking: Vec<_> = all
        .iter()
        .filter(|(name, other)| other == ty && !names.contains(&**name))
        .filter(|(name, _)| !markers.iter().any(|marker| name.ends_with(marker)))
        .collect();
    assert!(lacking.is_empty(), "{lacking:?}");
}

macro_rules! complete {
    ($sys:literal $library:ident: $($name:ident)*) => {
        let all = enumerators($sys);
        $(assert_complete(&all, $library::$name::KNOWN.iter().flat_map(|v| v.c_name()).collect());)*
    };
}

#[test]
fn every_enumerator_has_a_variant() {
    complete! {
        "cupti-sys" cupti: Status Domain Site ResourceCallback StateCallback SynchronizeCallback
    }
}

#[test]
fn every_status_has_a_description_of_its_own() {
    let nvml = BTreeSet::from_iter(nvml::Status::KNOWN.iter().map(ToString::to_string));
    let cupti = BTreeSet::from_iter(cupti::Status::KNOWN.iter().map(ToString::to_string));
    assert_eq!(
        (nvml.len(), cupti.len()),
        (nvml::Status::KNOWN.len(), cupti::Status::KNOWN.len())
    );
}

#[test]
fn constants_that_bindgen_would_lose_or_narrow_are_right() {
    use cupti::raw::sys::*;
    use nvml::raw::sys::*;
    assert_eq!(nvmlMemory_v2_t::default().version, 2 << 24 | 40);
    assert_eq!(NVML_VALUE_NOT_AVAILABLE, u64::MAX);
    assert_eq!(
        [
            !nvmlEventTypeNone,
            !nvmlClocksEventReasonNone,
            !NVML_RUSD_POLL_NONE
        ],
        [u64::MAX; 3]
    );
    assert_eq!(CUpti_SubscriberParams_STRUCT_SIZE, 40);
}
