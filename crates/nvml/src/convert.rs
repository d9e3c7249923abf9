//! Conversions between C values and ours. They are private, which keeps sys types out of the API.

use nvml_sys::{NVML_FEATURE_DISABLED, nvmlEnableState_t};

pub(crate) trait FromRaw<R> {
    fn from_raw(raw: R) -> Self;
}

pub(crate) trait IntoRaw<R> {
    fn into_raw(self) -> R;
}

impl<T> FromRaw<T> for T {
    #[inline]
    fn from_raw(raw: T) -> Self {
        raw
    }
}

impl<T> IntoRaw<T> for T {
    #[inline]
    fn into_raw(self) -> T {
        self
    }
}

impl FromRaw<nvmlEnableState_t> for bool {
    #[inline]
    fn from_raw(raw: nvmlEnableState_t) -> Self {
        raw != NVML_FEATURE_DISABLED
    }
}

/// NVML marks a figure that it does not have by setting all its bits.
#[inline]
pub(crate) fn available<T>(value: T) -> Option<T>
where
    T: Copy + Default + PartialEq + std::ops::Not<Output = T>,
{
    (value != !T::default()).then_some(value)
}

/// Declares open enums that convert to and from their C types.
macro_rules! enums {
    ($($(#[$meta:meta])* pub enum $name:ident: $raw:ident $variants:tt)+) => {$(
        nvkit_core::open_enum! {
            $(#[$meta])*
            #[doc = concat!("\n\nIn C: `", stringify!($raw), "`.")]
            pub enum $name $variants
        }

        impl $crate::convert::FromRaw<$raw> for $name {
            #[inline]
            fn from_raw(raw: $raw) -> Self {
                raw.0.into()
            }
        }

        impl $crate::convert::IntoRaw<$raw> for $name {
            #[inline]
            fn into_raw(self) -> $raw {
                $raw(self.into())
            }
        }
    )+};
}
pub(crate) use enums;
