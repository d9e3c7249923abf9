//! What the analysis adds to the timeline. It is drawn for people, and is never read back.

use std::ops::Range;

use crate::summary::Cause;

pub(crate) struct Overlay {
    /// A process that uses the GPU, and its number for that.
    pub(crate) device: (u32, u32),
    pub(crate) span: Range<u64>,
    pub(crate) kind: OverlayKind,
}

#[derive(Clone, Copy)]
pub(crate) enum OverlayKind {
    /// The step of this number.
    Step(u64),
    /// One gap, or several that are close together, and the idle time in them.
    Idle(Cause, u64),
}
