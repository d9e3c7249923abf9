//! The memory that CUPTI writes records to.

use std::alloc::Layout;
use std::ptr::NonNull;
use std::slice;

use super::contents::Contents;
use super::variant::Variant;
use crate::sync::alloc;

/// Memory that is all zeros but for its records, and what has been learnt of those.
///
/// It is not a `Vec`, since CUPTI writes through a pointer to it while it is moved about.
pub(super) struct Buffer {
    memory: NonNull<u8>,
    layout: Layout,
    used: usize,
    /// Whether it is beyond the pool's limit, and is to be freed after one use.
    pub(super) is_spare: bool,
    /// The pause of kernel records in which it was lent, if any.
    pub(super) kernel_pause: Option<u64>,
    /// The pipeline's epoch when it was lent.
    pub(super) epoch: u64,
    contents: Contents,
}

// SAFETY: it owns its memory.
unsafe impl Send for Buffer {}

impl Buffer {
    /// What CUPTI needs. With no more than this, fresh pages are not touched to zero them.
    const ALIGNMENT: usize = 8;
    const SPARE_SIZE: usize = 64 << 10;

    /// `None` if there is no memory for it.
    pub(super) fn new(size: usize, is_spare: bool) -> Option<Self> {
        let size = size.max(1).next_multiple_of(Self::ALIGNMENT);
        let layout = Layout::from_size_align(size, Self::ALIGNMENT).ok()?;
        Some(Self {
            // SAFETY: the size is not zero.
            memory: NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?,
            layout,
            used: 0,
            is_spare,
            kernel_pause: None,
            epoch: 0,
            contents: Contents::default(),
        })
    }

    pub(super) fn spare() -> Option<Self> {
        Self::new(Self::SPARE_SIZE, true)
    }

    pub(super) fn as_raw(&self) -> (*mut u8, usize) {
        (self.memory.as_ptr(), self.layout.size())
    }

    /// Notes how many bytes CUPTI has written.
    pub(super) fn set_used(&mut self, bytes: usize) {
        self.used = bytes.min(self.layout.size());
    }

    /// The written bytes, of which there are none while CUPTI has the buffer.
    pub(super) fn parts(&mut self) -> (&mut [u8], &mut Contents) {
        // SAFETY: the memory is ours, initialised, and at least that long.
        let bytes = unsafe { slice::from_raw_parts_mut(self.memory.as_ptr(), self.used) };
        (bytes, &mut self.contents)
    }

    /// Takes out the records of kernels, and closes the gaps.
    pub(super) fn remove_kernels(&mut self) {
        let ((bytes, contents), mut from, mut to) = (self.parts(), 0, 0);
        contents.entries.retain(|entry| {
            let size = entry.size as usize;
            let is_kept = !matches!(entry.variant, Variant::Kernel | Variant::NestedKernel);
            if is_kept {
                bytes.copy_within(from..from + size, to);
                to += size;
            }
            from += size;
            is_kept
        });
    }

    /// Readies it for CUPTI, which would otherwise zero it on one of the program's threads.
    pub(super) fn clear(&mut self) {
        self.parts().0.fill(0);
        self.used = 0;
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the memory was allocated with this layout.
        unsafe { alloc::dealloc(self.memory.as_ptr(), self.layout) }
    }
}
