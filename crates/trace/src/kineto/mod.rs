//! The files of `torch.profiler`, as a source of events. Its library, Kineto, writes Chrome's JSON.

mod activity;
mod document;
mod json;
mod reader;
mod schema;
mod sorter;

pub(crate) use self::json::is_json;
pub(crate) use self::reader::Reader;
