//! What is kept of an event until all of them can be put in order.

use bytemuck::{Pod, Zeroable};
use num_enum::{FromPrimitive, IntoPrimitive};

/// They are ordered by when they are given.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Activity {
    /// Its start, or the end of a range.
    pub(super) time: u64,
    /// A [`Kind`].
    pub(super) kind: u32,
    /// It is 0 for none.
    pub(super) launch: u32,
    pub(super) duration: u64,
    /// Its bytes, or a kernel's of shared memory.
    pub(super) bytes: u64,
    /// Its place among the document's names.
    pub(super) name: u32,
    /// Its thread, or the stream of work.
    pub(super) track: u32,
    pub(super) device: u32,
    pub(super) graph: u32,
    pub(super) grid: [u32; 3],
    pub(super) block: [u16; 3],
    pub(super) registers: u16,
    pub(super) padding: u32,
}

#[derive(Clone, Copy, PartialEq, FromPrimitive, IntoPrimitive)]
#[repr(u32)]
pub(super) enum Kind {
    OpenRange,
    #[num_enum(default)]
    Call,
    Kernel,
    Copy,
    Set,
    Range,
}

impl Activity {
    pub(super) fn start(&self) -> u64 {
        match Kind::from(self.kind) {
            Kind::Range => self.time - self.duration,
            _ => self.time,
        }
    }
}
