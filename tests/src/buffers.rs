//! Activity buffers made by hand.

use cupti::raw::sys::{CUpti_ActivityKind, RecordHistory};

/// Records, aligned as CUPTI needs them.
#[derive(Debug, Clone, Default)]
pub struct Buffer(Vec<u64>);

impl Buffer {
    /// Adds bytes, and zeros up to the next multiple of 8.
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        let word =
            |chunk: &[u8]| u64::from_ne_bytes(std::array::from_fn(|i| *chunk.get(i).unwrap_or(&0)));
        self.0.extend(bytes.chunks(8).map(word));
    }

    /// Adds a record in the size of a release, with these values at these offsets.
    pub fn push(&mut self, kind: CUpti_ActivityKind, version: u32, fields: &[(usize, &[u8])]) {
        let mut bytes = vec![0; RecordHistory::of(kind).unwrap().size_in(version).unwrap()];
        for (offset, value) in [(0, &kind.0.to_ne_bytes()[..])].iter().chain(fields) {
            bytes[*offset..][..value.len()].copy_from_slice(value);
        }
        self.push_bytes(&bytes);
    }

    /// Its bytes.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: any word can be seen, and written, as bytes.
        unsafe { self.0.align_to_mut().1 }
    }
}

/// The list of fields that [`Buffer::push`] takes: `fields!(Struct { field: value })`.
#[macro_export]
macro_rules! fields {
    ($ty:ty { $($field:ident: $value:expr),* $(,)? }) => {
        &[$((std::mem::offset_of!($ty, $field), &$value.to_ne_bytes()[..])),*]
    };
}
