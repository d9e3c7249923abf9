//! What `nvkit-nvml` and `nvkit-cupti` share: open enums, error plumbing, C strings, units, and
//! finding a library. They re-export what their users need, so depend on one of them instead.

mod enums;
pub mod error;
mod flags;
pub mod library;
pub mod text;
pub mod units;
pub mod versions;

// For `open_enum!`, so that its callers need no dependency of their own.
#[doc(hidden)]
pub use num_enum;
