//! Numbers whose type NVML chooses at run time.

use std::fmt;

use nvml_sys::*;

use crate::ffi::convert::FromRaw;

/// A number from the driver, in the type that the driver gave it.
///
/// An integer that a driver has wrongly marked as a double is [`Unsigned`](Self::Unsigned).
#[derive(Debug, Clone, Copy, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Value {
    /// An unsigned integer of any width.
    Unsigned(u64),
    /// A signed integer of any width.
    Signed(i64),
    /// A floating-point number.
    Float(f64),
    /// A value of a type that is newer than this crate.
    #[non_exhaustive]
    Unrecognized {
        /// Its `nvmlValueType_t`.
        value_type: u32,
        /// Its eight bytes.
        bits: u64,
    },
}

impl Value {
    /// The nearest `f64`, unless the type is unrecognised.
    pub fn to_f64(self) -> Option<f64> {
        match self {
            Self::Unsigned(value) => Some(value as f64),
            Self::Signed(value) => Some(value as f64),
            Self::Float(value) => Some(value),
            Self::Unrecognized { .. } => None,
        }
    }

    /// The value as a count, if it is an integer and not negative.
    ///
    /// A floating-point zero is a count too, since that is what a count of zero becomes when the
    /// driver leaves its type unset.
    pub fn to_u64(self) -> Option<u64> {
        match self {
            Self::Unsigned(value) => Some(value),
            Self::Signed(value) => value.try_into().ok(),
            Self::Float(0.0) => Some(0),
            Self::Float(_) | Self::Unrecognized { .. } => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(value) => value.fmt(f),
            Self::Signed(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
            Self::Unrecognized { value_type, bits } => write!(f, "{bits:#x} of type {value_type}"),
        }
    }
}

impl FromRaw<(nvmlValueType_t, nvmlValue_t)> for Value {
    /// Reads only the member that the type names: the driver leaves garbage in the other bytes.
    fn from_raw((value_type, raw): (nvmlValueType_t, nvmlValue_t)) -> Self {
        // SAFETY: the union began zeroed, and any bits are a valid number.
        unsafe {
            match value_type {
                // A driver that forgets to set the type leaves zero, which means a double, as R545
                // does for the memory's temperature. The bits of an integer below 2^52 are a
                // subnormal double, and nothing on a GPU measures less than 1e-307.
                NVML_VALUE_TYPE_DOUBLE
                    if raw.dVal.is_subnormal() && raw.dVal.is_sign_positive() =>
                {
                    Self::Unsigned(raw.ullVal)
                }
                NVML_VALUE_TYPE_DOUBLE => Self::Float(raw.dVal),
                NVML_VALUE_TYPE_UNSIGNED_SHORT => Self::Unsigned(raw.usVal.into()),
                NVML_VALUE_TYPE_UNSIGNED_INT => Self::Unsigned(raw.uiVal.into()),
                #[allow(clippy::useless_conversion, reason = "a long has 32 bits on Windows")]
                NVML_VALUE_TYPE_UNSIGNED_LONG => Self::Unsigned(raw.ulVal.into()),
                NVML_VALUE_TYPE_UNSIGNED_LONG_LONG => Self::Unsigned(raw.ullVal),
                NVML_VALUE_TYPE_SIGNED_INT => Self::Signed(raw.siVal.into()),
                NVML_VALUE_TYPE_SIGNED_LONG_LONG => Self::Signed(raw.sllVal),
                _ => Self::Unrecognized {
                    value_type: value_type.0,
                    bits: raw.ullVal,
                },
            }
        }
    }
}
