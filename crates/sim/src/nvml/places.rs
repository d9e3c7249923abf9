//! The queries that tell of one reading, where both a script and a setter change it.

use nvml::raw::sys::*;
use serde_json::{Value, json};

use super::answers::Answers;

/// A query and its answer.
pub(super) type Place = (String, Value);

/// What a scripted fan turns at for each percent.
const RPM_PER_PERCENT: u32 = 30;

/// The place of a GPU's query, less its `nvmlDeviceGet`.
pub(super) fn place(query: &str, answer: impl Into<Value>) -> Place {
    (format!("nvmlDeviceGet{query}"), answer.into())
}

/// A number that a field can hold.
pub(super) trait FieldNumber {
    const TYPE: nvmlValueType_t;
    fn bits(self) -> u64;
}

impl FieldNumber for u32 {
    const TYPE: nvmlValueType_t = NVML_VALUE_TYPE_UNSIGNED_INT;
    fn bits(self) -> u64 {
        self.into()
    }
}

impl FieldNumber for i32 {
    const TYPE: nvmlValueType_t = NVML_VALUE_TYPE_SIGNED_INT;
    fn bits(self) -> u64 {
        self.cast_unsigned().into()
    }
}

impl FieldNumber for u64 {
    const TYPE: nvmlValueType_t = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    fn bits(self) -> u64 {
        self
    }
}

pub(super) fn field_query(id: u32, scope: u32) -> String {
    format!("nvmlDeviceGetFieldValues({id}, {scope})")
}

pub(super) fn field<T: FieldNumber>(id: u32, scope: u32, value: T) -> Place {
    let answer = json!({ "value": value.bits(), "valueType": T::TYPE.0 });
    (field_query(id, scope), answer)
}

/// A field's integer, which is zero if the GPU lacks it.
pub(super) fn field_count(answers: &Answers, id: u32, scope: u32) -> u64 {
    let answer = answers.value(&field_query(id, scope));
    answer.and_then(|it| it["value"].as_u64()).unwrap_or(0)
}

pub(super) fn power_limit(milliwatts: u32) -> Vec<Place> {
    let limit = |id| field(id, NVML_POWER_SCOPE_GPU, milliwatts);
    vec![
        place("PowerManagementLimit", milliwatts),
        place("EnforcedPowerLimit", milliwatts),
        limit(NVML_FI_DEV_POWER_CURRENT_LIMIT),
        limit(NVML_FI_DEV_POWER_REQUESTED_LIMIT),
    ]
}

pub(super) fn fan_speed(fan: u32, percent: u32) -> Vec<Place> {
    let rpm = percent.saturating_mul(RPM_PER_PERCENT);
    let mut places = vec![
        place(&format!("FanSpeed_v2({fan})"), percent),
        place(&format!("TargetFanSpeed({fan})"), percent),
        place(&format!("FanSpeedRPM({fan})"), rpm),
    ];
    places.extend((fan == 0).then(|| place("FanSpeed", percent)));
    places
}

/// The answer of `nvmlDeviceGetRemappedRows_v2`, from that of the first version.
pub(super) fn newer_remapped_rows(older: &Value) -> Value {
    json!({
        "corrActiveRemaps": older[0], "uncActiveRemaps": older[1],
        "bPending": older[2], "bFailureOccurred": older[3],
    })
}

/// A vGPU's `nvmlVgpuLicenseInfo_t`.
pub(super) fn license(is_licensed: bool) -> Value {
    let state = match is_licensed {
        true => NVML_GRID_LICENSE_STATE_LICENSED,
        false => NVML_GRID_LICENSE_STATE_UNLICENSED,
    };
    json!({ "isLicensed": u8::from(is_licensed), "currentState": state })
}

/// The fields of one kind of a link's errors.
struct ErrorFields {
    /// Those of links 0 and 6.
    first: [u32; 2],
    total: u32,
    /// The one that takes a link as its scope.
    scoped: Option<u32>,
}

/// In the order of `nvmlNvLinkErrorCounter_t`.
const LINK_ERRORS: [ErrorFields; 5] = [
    ErrorFields {
        first: [
            NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_L0,
            NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_L6,
        ],
        total: NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL,
        scoped: Some(NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY),
    },
    ErrorFields {
        first: [
            NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_L0,
            NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_L6,
        ],
        total: NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL,
        scoped: Some(NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY),
    },
    ErrorFields {
        first: [
            NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_L0,
            NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_L6,
        ],
        total: NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL,
        scoped: Some(NVML_FI_DEV_NVLINK_ERROR_DL_CRC),
    },
    ErrorFields {
        first: [
            NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_L0,
            NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_L6,
        ],
        total: NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL,
        scoped: None,
    },
    ErrorFields {
        first: [
            NVML_FI_DEV_NVLINK_ECC_DATA_ERROR_COUNT_L0,
            NVML_FI_DEV_NVLINK_ECC_DATA_ERROR_COUNT_L6,
        ],
        total: NVML_FI_DEV_NVLINK_ECC_DATA_ERROR_COUNT_TOTAL,
        scoped: None,
    },
];

/// The field that is a link's own, given those of links 0 and 6. Only twelve links have one.
pub(super) fn link_field(first: [u32; 2], link: u32) -> Option<u32> {
    Some(first.get(link as usize / 6)? + link % 6)
}

fn errors_query(link: u32, kind: u32) -> String {
    format!("nvmlDeviceGetNvLinkErrorCounter({link}, {kind})")
}

/// `None` if the link has no such counter.
pub(super) fn link_errors(answers: &Answers, link: u32, kind: u32) -> Option<u64> {
    answers.number(&errors_query(link, kind))
}

pub(super) fn set_link_errors(answers: &mut Answers, link: u32, kind: u32, count: u64) {
    answers.put(errors_query(link, kind), count);
    if let Some(fields) = LINK_ERRORS.get(kind as usize) {
        let all = (0..NVML_NVLINK_MAX_LINKS).filter_map(|link| link_errors(answers, link, kind));
        let total = all.fold(0, u64::saturating_add);
        answers.extend([field(fields.total, 0, total)]);
        answers.extend(link_field(fields.first, link).map(|id| field(id, 0, count)));
        answers.extend(fields.scoped.map(|id| field(id, link, count)));
    }
}

pub(super) fn reset_link_errors(answers: &mut Answers, link: u32) {
    for kind in 0..NVML_NVLINK_ERROR_COUNT.0 {
        if link_errors(answers, link, kind).is_some() {
            set_link_errors(answers, link, kind, 0);
        }
    }
}
