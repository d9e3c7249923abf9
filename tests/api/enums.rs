//! Statuses and constants. `cargo xtask coverage` checks that every enumerator has a variant.

use std::collections::BTreeSet;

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
