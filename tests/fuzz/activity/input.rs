//! The fuzzer's bytes, and the memory that records point to.

use std::ffi::c_void;

/// Zeros follow its end.
pub(super) struct Input<'a>(pub(super) &'a [u8]);

impl Input<'_> {
    pub(super) fn byte(&mut self) -> u8 {
        self.0.split_off_first().map_or(0, |&byte| byte)
    }

    pub(super) fn bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = self
            .0
            .split_off(..count.min(self.0.len()))
            .unwrap()
            .to_vec();
        bytes.resize(count, 0);
        bytes
    }

    /// A C string, which need not be UTF-8.
    pub(super) fn text(&mut self) -> Vec<u8> {
        let length = self.byte() % 32;
        let mut text = self.bytes(length.into());
        text.retain(|&byte| byte != 0);
        text.push(0);
        text
    }
}

/// What such a string must be decoded to.
pub(super) fn decoded(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len() - 1]).into()
}

/// The address of a copy, which is for the decoder to free.
pub(super) fn give(bytes: &[u8]) -> usize {
    // SAFETY: the allocation has room for them.
    unsafe {
        let copy = libc::malloc(bytes.len()).cast::<u8>();
        copy.copy_from(bytes.as_ptr(), bytes.len());
        copy.expose_provenance()
    }
}

/// What CUPTI keeps, and may free once it has handed the buffer over.
#[derive(Default)]
pub(super) struct Heap {
    allocations: Vec<usize>,
    texts: Vec<(usize, String)>,
}

impl Heap {
    pub(super) fn keep(&mut self, bytes: &[u8]) -> usize {
        let address = give(bytes);
        self.allocations.push(address);
        address
    }

    /// Null, a new string, or one that an earlier record points to.
    pub(super) fn text(&mut self, choice: u8, input: &mut Input<'_>) -> (usize, Option<String>) {
        let (address, text) = match self.texts.get(usize::from(choice)) {
            _ if choice == 0 => return (0, None),
            Some(known) => known.clone(),
            None => {
                let text = input.text();
                let new = (self.keep(&text), decoded(&text));
                self.texts.push(new.clone());
                new
            }
        };
        (address, Some(text))
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        for &address in &self.allocations {
            // SAFETY: it is from `malloc`, and the decoder must not have freed it.
            unsafe { libc::free(std::ptr::with_exposed_provenance_mut::<c_void>(address)) };
        }
    }
}
