//! Points and stretches of time on CUPTI's clock.

use std::time::Duration;

/// Nanoseconds on CUPTI's clock. Only differences between two of them mean the same everywhere.
///
/// On Linux that clock counts from 1970, but under WSL it is `CLOCK_MONOTONIC_RAW`, which counts
/// from boot, and on Windows it is the performance counter. To place a time on another clock, read
/// that beside [`Session::timestamp`](crate::activity::Session::timestamp), or have CUPTI use it
/// through [`set_timestamp_source`](crate::activity::set_timestamp_source).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// CUPTI writes zero for a time that it does not know.
    #[inline]
    pub(crate) fn known(nanoseconds: u64) -> Option<Self> {
        (nanoseconds != 0).then_some(Self(nanoseconds))
    }

    /// The time that has passed since `earlier`, or zero if that is later.
    #[inline]
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// When something began and ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Span {
    /// When it began.
    pub start: Timestamp,
    /// When it ended, which CUPTI's spans never do before they begin.
    pub end: Timestamp,
}

impl Span {
    #[inline]
    pub(crate) fn known(start: u64, end: u64) -> Option<Self> {
        (start != 0 && start <= end).then_some(Self {
            start: Timestamp(start),
            end: Timestamp(end),
        })
    }

    /// How long it took.
    #[inline]
    pub fn duration(self) -> Duration {
        self.end.duration_since(self.start)
    }
}
