//! What holds for the public types of every crate.

mod enums;
mod traits;
