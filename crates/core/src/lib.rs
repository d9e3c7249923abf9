//! What nvkit's crates share: open enums, error plumbing, C strings, units, finding a library, and
//! the rules for names and output files. They re-export what their users need, so depend
//! on one of them instead.

mod enums;
pub mod error;
mod flags;
pub mod library;
#[cfg(feature = "serde")]
pub mod names;
pub mod output_file;
pub mod process;
pub mod text;
pub mod time;
pub mod trace_names;
pub mod units;
pub mod versions;

// For `open_enum!`, so that its callers need no dependency of their own.
#[doc(hidden)]
pub use num_enum;
