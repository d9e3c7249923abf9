//! The records of one buffer.

use std::iter::FusedIterator;
use std::{fmt, slice};

use super::Record;
use super::contents::{Contents, Entry};

/// The records of one buffer, which a consumer gets to look at for the length of its call.
///
/// Neither the records in a batch nor the batches are in order of time. Copy out what you keep:
///
/// ```compile_fail,E0521
/// # use cupti::activity::{Options, Record};
/// # let cupti = cupti::Cupti::load().unwrap();
/// let mut names = Vec::new();
/// cupti.trace(&Options::new(), move |batch| {
///     if let Some(Record::Kernel(kernel)) = batch.iter().next() {
///         names.push(kernel.name());
///     }
/// });
/// ```
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    bytes: &'a [u8],
    contents: &'a Contents,
    lost: u64,
}

impl<'a> Batch<'a> {
    pub(crate) fn new(bytes: &'a [u8], contents: &'a Contents, lost: u64) -> Self {
        Self {
            bytes,
            contents,
            lost,
        }
    }

    /// Its records. This allocates nothing, and a record's fields are read only when asked for.
    #[inline]
    pub fn iter(&self) -> Records<'a> {
        Records {
            rest: self.bytes,
            contents: self.contents,
            entries: self.contents.entries.iter(),
        }
    }

    /// The number of records.
    pub fn len(&self) -> usize {
        self.contents.entries.len()
    }

    /// Whether there are none, which is never so for a batch that a consumer gets.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many records have been [lost](super::Totals::lost) since the consumer's last call.
    pub fn lost(&self) -> u64 {
        self.lost
    }
}

impl<'a> IntoIterator for Batch<'a> {
    type Item = Record<'a>;
    type IntoIter = Records<'a>;

    #[inline]
    fn into_iter(self) -> Records<'a> {
        self.iter()
    }
}

impl<'a> IntoIterator for &Batch<'a> {
    type Item = Record<'a>;
    type IntoIter = Records<'a>;

    #[inline]
    fn into_iter(self) -> Records<'a> {
        self.iter()
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self).finish()
    }
}

/// The iterator of a [`Batch`].
#[derive(Clone)]
pub struct Records<'a> {
    rest: &'a [u8],
    contents: &'a Contents,
    entries: slice::Iter<'a, Entry>,
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        let entry = self.entries.next()?;
        let bytes = self.rest.split_off(..entry.size as usize)?;
        Some(Record::new(entry.variant, bytes, self.contents))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.entries.size_hint()
    }
}

impl ExactSizeIterator for Records<'_> {}
impl FusedIterator for Records<'_> {}

impl fmt::Debug for Records<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.clone()).finish()
    }
}
