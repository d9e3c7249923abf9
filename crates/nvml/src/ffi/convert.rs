//! Conversions between C values and ours. They are private, which keeps sys types out of the API.

use std::ffi::c_char;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nvkit_core::text;
use nvml_sys::{NVML_FEATURE_DISABLED, NVML_FEATURE_ENABLED, nvmlEnableState_t};

use crate::{Error, Percent, Result};

pub(crate) trait FromRaw<R> {
    fn from_raw(raw: R) -> Self;
}

pub(crate) trait IntoRaw<R> {
    fn into_raw(self) -> R;
}

/// As [`FromRaw`], for a handle, which keeps its session `S` alive.
pub(crate) trait FromHandle<S, R> {
    fn from_handle(session: &S, raw: R) -> Self;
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

/// A row is `|VALUE: RAW| -> OURS { BODY }`.
macro_rules! from_raw {
    ($(|$value:tt: $raw:ty| -> $ours:ty $body:block)+) => {$(
        impl $crate::ffi::convert::FromRaw<$raw> for $ours {
            #[inline]
            fn from_raw($value: $raw) -> Self $body
        }
    )+};
}
pub(crate) use from_raw;

/// A row is `|VALUE: OURS| -> RAW { BODY }`.
macro_rules! into_raw {
    ($(|$value:ident: $ours:ty| -> $raw:ty $body:block)+) => {$(
        impl $crate::ffi::convert::IntoRaw<$raw> for $ours {
            #[inline]
            fn into_raw(self) -> $raw {
                let $value = self;
                $body
            }
        }
    )+};
}
pub(crate) use into_raw;

from_raw! {
    |raw: nvmlEnableState_t| -> bool { raw != NVML_FEATURE_DISABLED }
    |raw: u32| -> bool { raw != 0 }
    |raw: i32| -> bool { raw != 0 }
    |raw: u8| -> bool { raw != 0 }
    |raw: u32| -> Option<u32> { available(raw) }
    |raw: u64| -> Option<u64> { available(raw) }
    |raw: u32| -> Option<Percent> { available(raw).map(Percent) }
    |raw: u64| -> SystemTime { time(raw) }
}

into_raw! {
    |on: bool| -> nvmlEnableState_t {
        if on { NVML_FEATURE_ENABLED } else { NVML_FEATURE_DISABLED }
    }
    |on: bool| -> u32 { on.into() }
    |on: bool| -> u8 { on.into() }
}

impl<T> IntoRaw<*mut T> for &mut T {
    #[inline]
    fn into_raw(self) -> *mut T {
        self
    }
}

impl<const N: usize> FromRaw<[c_char; N]> for String {
    fn from_raw(raw: [c_char; N]) -> Self {
        text::from_buffer(&raw).into_owned()
    }
}

impl<R, T: FromRaw<R>> FromRaw<(R, R)> for RangeInclusive<T> {
    fn from_raw((lowest, highest): (R, R)) -> Self {
        T::from_raw(lowest)..=T::from_raw(highest)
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

/// Converts the entries of `array` that are in use. A count past its end means all of them.
pub(crate) fn first<R: Copy, T: FromRaw<R>>(array: &[R], count: impl Into<u32>) -> Vec<T> {
    let used = array.iter().take(count.into() as usize);
    used.map(|&raw| T::from_raw(raw)).collect()
}

/// The numbers of the set bits in a mask of `width`-bit words, lowest first.
pub(crate) fn set_bits<W: Copy + Into<u64>>(words: &[W]) -> impl Iterator<Item = u32> {
    let width = 8 * size_of::<W>();
    (0..words.len() * width)
        .filter(move |bit| words[bit / width].into() >> (bit % width) & 1 == 1)
        .map(|bit| bit as u32)
}

pub(crate) fn micros(microseconds: impl Into<u64>) -> Duration {
    Duration::from_micros(microseconds.into())
}

pub(crate) fn mebibytes(count: u64) -> u64 {
    count.saturating_mul(1 << 20)
}

/// From microseconds since 1970. It stops at the year 9999, which every platform can hold.
pub(crate) fn time(microseconds: u64) -> SystemTime {
    UNIX_EPOCH + micros(microseconds.min(253_402_300_799_999_999))
}

/// To microseconds since 1970, saturating. `None` is the beginning.
pub(crate) fn timestamp(time: Option<SystemTime>) -> u64 {
    let elapsed = time.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    elapsed.map_or(0, |elapsed| {
        elapsed.as_micros().try_into().unwrap_or(u64::MAX)
    })
}

/// `items` at the start of a zeroed array.
pub(crate) fn to_array<T: Copy + Default, const N: usize>(
    argument: &'static str,
    items: &[T],
) -> Result<[T; N]> {
    let mut array = [T::default(); N];
    let start = array.get_mut(..items.len()).ok_or(Error::BadArgument {
        argument,
        problem: "is longer than NVML has room for",
    })?;
    start.copy_from_slice(items);
    Ok(array)
}

/// A C string in an array.
pub(crate) fn to_text_array<const N: usize>(
    argument: &'static str,
    text: &str,
) -> Result<[c_char; N]> {
    let bytes: [u8; N] = to_array(argument, text::to_c(argument, text)?.as_bytes_with_nul())?;
    Ok(bytes.map(|byte| c_char::from_ne_bytes([byte])))
}
