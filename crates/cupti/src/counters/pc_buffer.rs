//! The memory that PC sampling fills.

use std::mem::offset_of;
use std::ptr::NonNull;

use cupti_sys::*;

use crate::ffi::shape::room;
use crate::{Result, release};

/// A `CUpti_PCSamplingData`, and all that it points to. CUPTI may write to it from its threads, so
/// it is reached only through pointers.
pub(super) struct PcBuffer {
    data: NonNull<CUpti_PCSamplingData>,
    /// The size of an entry, which grew in 12.4.
    stride: usize,
    reasons: usize,
    entries: Vec<u64>,
    _counts: Vec<CUpti_PCSamplingStallReason>,
}

// SAFETY: it owns all that it points to.
unsafe impl Send for PcBuffer {}

impl PcBuffer {
    const ENTRIES: usize = 4096;

    /// `reasons` is the number of stall reasons that the GPU has.
    pub(super) fn new(version: u32, reasons: usize) -> Result<Self> {
        let stride = match version >= const { release::version("12.4") } {
            true => size_of::<CUpti_PCSamplingPCData>(),
            false => offset_of!(CUpti_PCSamplingPCData, correlationId),
        };
        // With the spare one at the end, the last entry can be read as the newest struct.
        let mut entries = room::<u64>((Self::ENTRIES + 1) * stride / 8)?;
        let mut counts =
            room::<CUpti_PCSamplingStallReason>(Self::ENTRIES.saturating_mul(reasons))?;
        let first = entries.as_mut_ptr().cast::<CUpti_PCSamplingPCData>();
        for index in 0..Self::ENTRIES {
            // SAFETY: both are in bounds, and these fields are in every release's entry.
            unsafe {
                let entry = first.byte_add(index * stride);
                (*entry).size = stride;
                (*entry).stallReason = counts.as_mut_ptr().add(index * reasons);
            }
        }
        let data = Box::new(CUpti_PCSamplingData {
            size: size_of::<CUpti_PCSamplingData>(),
            collectNumPcs: Self::ENTRIES,
            pPcData: first,
            ..Default::default()
        });
        Ok(Self {
            data: Box::leak(data).into(),
            stride,
            reasons,
            entries,
            _counts: counts,
        })
    }

    pub(super) fn as_ptr(&self) -> *mut CUpti_PCSamplingData {
        self.data.as_ptr()
    }

    /// The totals, and each entry with its counts. Its `correlationId` is zero where it has none.
    ///
    /// # Safety
    ///
    /// CUPTI must not be writing to the buffer.
    pub(super) unsafe fn contents(
        &self,
    ) -> (
        CUpti_PCSamplingData,
        impl Iterator<Item = (CUpti_PCSamplingPCData, &[CUpti_PCSamplingStallReason])>,
    ) {
        // SAFETY: the caller's promise.
        let data = unsafe { self.data.read() };
        let first = self.entries.as_ptr().cast::<CUpti_PCSamplingPCData>();
        // SAFETY: the caller's promise, and both counts are held to what there is room for.
        let entry = move |index| unsafe {
            let mut entry = first.byte_add(index * self.stride).read();
            if self.stride < size_of_val(&entry) {
                entry.correlationId = 0;
            }
            (
                entry,
                crate::ffi::shape::array(
                    entry.stallReason,
                    entry.stallReasonCount.min(self.reasons),
                ),
            )
        };
        (data, (0..data.totalNumPcs.min(Self::ENTRIES)).map(entry))
    }
}

impl Drop for PcBuffer {
    fn drop(&mut self) {
        // SAFETY: it came from a box.
        drop(unsafe { Box::from_raw(self.data.as_ptr()) });
    }
}
