//! The constants of the format.

pub(super) const FORMAT: &str = "nvkit-trace";
pub(super) const VERSION: u32 = 1;

/// The most bytes that a chunk may have, before or after it is inflated.
pub(super) const LARGEST_CHUNK: usize = 4 << 20;

/// The most times its size that a chunk may inflate to, so that reading a file takes time in
/// proportion to its size. The writer pads a chunk that would go beyond.
pub(super) const MOST_INFLATION: usize = 100;

/// The key of each packet in Perfetto's `Trace` message: field 1, with a length.
pub(super) const PACKET_KEY: u8 = 0x0a;
