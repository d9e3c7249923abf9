//! The trace file, as a sink of events and as a source. It holds Perfetto's packets: a header, and
//! then compressed chunks of the rest.

mod callstacks;
mod chunks;
mod clocks;
mod decode;
mod encode;
mod format;
mod input;
mod lanes;
mod note;
mod packets;
mod reader;
mod schema;
mod stream_name;
mod track_ids;
mod tracks;

pub(crate) use self::encode::Encoder;
pub(crate) use self::input::is_trace;
pub(crate) use self::packets::Destination;
pub(crate) use self::reader::Reader;
