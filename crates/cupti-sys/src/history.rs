//! How the activity records grew from release to release.

use crate::{ACTIVITY_RECORDS, CUpti_ActivityKind};

/// The layouts that one kind of activity record has had since CUPTI 12.0.
///
/// A release is named by its `cuptiGetVersion`: 18 to 28 for CUDA 12, then 130000, 130100 and so
/// on. Offsets are those of the newest struct.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct RecordHistory {
    /// The kind.
    pub kind: CUpti_ActivityKind,
    /// Each release that changed the record's size, oldest first, with the new size.
    pub sizes: &'static [(u32, usize)],
    /// The offset of each field that the first layout lacks, with the release that brought it.
    pub added: &'static [(usize, u32)],
    /// The offsets of the fields that point to a C string.
    pub strings: &'static [usize],
}

impl RecordHistory {
    /// The history of `kind`, if the headers give it a struct.
    #[inline]
    pub const fn of(kind: CUpti_ActivityKind) -> Option<&'static Self> {
        let index = kind.0 as usize;
        if index < ACTIVITY_RECORDS.len() {
            ACTIVITY_RECORDS[index].as_ref()
        } else {
            None
        }
    }

    /// The first release that has this kind.
    pub const fn first_release(&self) -> u32 {
        self.sizes[0].0
    }

    /// The record's size in a library of this `version`, unless that is older than the kind.
    /// A library that is newer than the headers may have a larger one.
    #[inline]
    pub fn size_in(&self, version: u32) -> Option<usize> {
        let change = self.sizes.iter().rfind(|(since, _)| *since <= version);
        change.map(|&(_, size)| size)
    }

    /// The release that brought the field at `offset`, unless the first layout has it.
    pub const fn added_in(&self, offset: usize) -> Option<u32> {
        let mut rest = self.added;
        while let [(start, release), tail @ ..] = rest {
            if *start == offset {
                return Some(*release);
            }
            rest = tail;
        }
        None
    }
}
