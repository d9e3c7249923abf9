//! Making a buffer stand by itself, while what its records point to is still valid.
//!
//! Whatever a record points to is copied, and the pointer is overwritten with the place of the
//! copy. From there on no pointer is followed, so even a damaged record is safe to read.

use std::ffi::c_char;
use std::mem::offset_of;
use std::ops::Range;
use std::{ptr, slice};

use cupti_sys::*;
use nvkit_core::text;
use rustc_hash::FxHashMap;

use super::Field;
use super::field::Class;
use super::variant::Variant;
use crate::ffi::heap;

/// All that is known of a buffer, apart from its bytes. Its storage is reused.
#[derive(Default)]
pub(crate) struct Contents {
    pub(super) version: u32,
    pub(super) entries: Vec<Entry>,
    text: String,
    /// Each is one whole string of `text`.
    strings: Vec<Range<usize>>,
    blobs: Vec<u8>,
    blob_ranges: Vec<Range<usize>>,
    /// Where each selected field is, in the records of its kind.
    pub(super) fields: Vec<(CUpti_ActivityKind, Field, Range<usize>)>,
    /// Thousands of records share a few names, so each is copied once.
    copies: FxHashMap<usize, Place>,
}

/// One record. They lie side by side.
#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    pub(super) size: u32,
    pub(super) variant: Variant,
}

/// What replaces a pointer: one more than the index of the copy, so that null stays null.
#[derive(Clone, Copy)]
pub(super) struct Place(pub(super) u64);

impl Place {
    /// Notes where a copy is.
    fn new(ranges: &mut Vec<Range<usize>>, range: Range<usize>) -> Self {
        ranges.push(range);
        Self(ranges.len() as u64)
    }

    #[inline]
    fn range(self, ranges: &[Range<usize>]) -> Option<Range<usize>> {
        ranges.get((self.0 as usize).wrapping_sub(1)).cloned()
    }
}

/// What a record can point to.
#[derive(Clone, Copy)]
pub(super) enum Pointee {
    Text,
    /// Text that is ours to free.
    OwnedText,
    Window,
    OverheadDetails,
    Ports,
}

impl Contents {
    pub(super) fn reset(&mut self, version: u32) {
        self.version = version;
        self.entries.clear();
        self.text.clear();
        self.strings.clear();
        self.blobs.clear();
        self.blob_ranges.clear();
        self.fields.clear();
        self.copies.clear();
    }

    #[inline]
    pub(super) fn text(&self, place: Place) -> Option<&str> {
        let range = place.range(&self.strings)?;
        // SAFETY: each range is that of a string which was pushed whole.
        Some(unsafe { self.text.get_unchecked(range) })
    }

    pub(super) fn blob(&self, place: Place) -> Option<&[u8]> {
        self.blobs.get(place.range(&self.blob_ranges)?)
    }

    /// # Safety
    ///
    /// The record's selected strings must be null or valid.
    pub(super) unsafe fn copy_selected_texts(&mut self, record: &mut [u8]) {
        for index in 0..self.fields.len() {
            let (kind, field, ref range) = self.fields[index];
            let is_text = field.class == Class::Text && range.len() == size_of::<usize>();
            if is_text && kind == kind_of(record) {
                // SAFETY: the caller's promise.
                unsafe { self.copy_pointee(record, range.start, Pointee::Text) };
            }
        }
    }

    /// Replaces the pointer at `offset` with the place of a copy of its `pointee`.
    ///
    /// # Safety
    ///
    /// The pointer must be null, or valid for that.
    #[inline(always)]
    pub(super) unsafe fn copy_pointee(
        &mut self,
        record: &mut [u8],
        offset: usize,
        pointee: Pointee,
    ) {
        let Some(address) = bytes_at(record, offset)
            .map(usize::from_ne_bytes)
            .filter(|it| *it != 0)
        else {
            return;
        };
        let known = matches!(pointee, Pointee::Text).then(|| self.copies.get(&address));
        let place = match known.flatten() {
            Some(place) => *place,
            // SAFETY: the caller's promise.
            None => unsafe { self.copy(ptr::with_exposed_provenance(address), pointee, record) },
        };
        record[offset..][..8].copy_from_slice(&place.0.to_ne_bytes());
    }

    /// # Safety
    ///
    /// `pointer` must be that of a `pointee` of `record`.
    #[cold]
    unsafe fn copy(&mut self, pointer: *const u8, pointee: Pointee, record: &[u8]) -> Place {
        let number = |offset| bytes_at(record, offset).map_or(0, u32::from_ne_bytes);
        let size = match pointee {
            Pointee::Text | Pointee::OwnedText => None,
            Pointee::Window => Some(offset_of!(CUaccessPolicyWindow, missProp) + 4),
            Pointee::OverheadDetails => {
                let kind = number(offset_of!(CUpti_ActivityOverhead3, overheadKind));
                let is_known = kind == CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL.0;
                Some(
                    usize::from(is_known)
                        * size_of::<CUpti_ActivityOverheadCommandBufferFullData>(),
                )
            }
            Pointee::Ports => {
                Some(4 * number(offset_of!(CUpti_ActivityNvLink5, physicalNvLinkCount)) as usize)
            }
        };
        // SAFETY: the caller's promise. The header has the client free all but names and windows.
        unsafe {
            let place = if let Some(size) = size {
                let start = self.blobs.len();
                self.blobs.extend(slice::from_raw_parts(pointer, size));
                Place::new(&mut self.blob_ranges, start..self.blobs.len())
            } else {
                let start = self.text.len();
                self.text
                    .push_str(&text::from_ptr(pointer.cast::<c_char>()).unwrap_or_default());
                Place::new(&mut self.strings, start..self.text.len())
            };
            match pointee {
                Pointee::Text => _ = self.copies.insert(pointer.addr(), place),
                Pointee::Window => {}
                _ => heap::free(pointer),
            }
            place
        }
    }
}

#[inline]
pub(super) fn bytes_at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

#[inline]
pub(super) fn kind_of(record: &[u8]) -> CUpti_ActivityKind {
    CUpti_ActivityKind(bytes_at(record, 0).map_or(0, u32::from_ne_bytes))
}
