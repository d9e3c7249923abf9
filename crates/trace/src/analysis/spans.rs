//! Ranges of times or of indices.

use std::ops::{Range, Sub};

/// The length of what two have in common.
pub(super) fn overlap<T: Copy + Ord + Sub<Output = T>>(a: &Range<T>, b: &Range<T>) -> T {
    let end = a.end.min(b.end);
    end - a.start.max(b.start).min(end)
}
