//! The unit of sending.

use serde::{Deserialize, Serialize};

/// A length in four bytes, the lowest first, and then that many bytes of items.
#[derive(Debug)]
pub struct Frame(Vec<u8>);

/// A frame has bytes that are no item of the expected type.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("a frame cannot be read: {0}")]
pub struct Malformed(postcard::Error);

impl Frame {
    const HEADER: usize = size_of::<u32>();

    /// A frame of these items.
    pub fn of<T: Serialize>(items: &[T]) -> Self {
        let mut frame = Self::default();
        items.iter().for_each(|item| frame.push(item));
        frame
    }

    /// Adds an item.
    pub fn push(&mut self, item: &impl Serialize) {
        let bytes = std::mem::take(&mut self.0);
        self.0 = postcard::to_extend(item, bytes).expect("a vector has room for any item");
    }

    /// The bytes to send.
    pub fn bytes(&mut self) -> &[u8] {
        let length = self.size() as u32;
        self.0[..Self::HEADER].copy_from_slice(&length.to_le_bytes());
        &self.0
    }

    /// The bytes of its items.
    pub fn size(&self) -> usize {
        self.0.len() - Self::HEADER
    }

    /// Removes its items, and keeps its memory.
    pub fn clear(&mut self) {
        self.0.truncate(Self::HEADER);
    }

    /// Takes the items' bytes of the first frame off `bytes`, if all of it is there.
    #[inline]
    pub fn split<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
        let (length, rest) = bytes.split_first_chunk()?;
        let (frame, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        *bytes = rest;
        Some(frame)
    }

    /// Takes the first item off the items' bytes of a frame.
    pub fn take<'a, T: Deserialize<'a>>(items: &mut &'a [u8]) -> Result<T, Malformed> {
        let item;
        (item, *items) = postcard::take_from_bytes(items).map_err(Malformed)?;
        Ok(item)
    }
}

impl Default for Frame {
    fn default() -> Self {
        Self(vec![0; Self::HEADER])
    }
}
