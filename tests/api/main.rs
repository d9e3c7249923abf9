//! What holds for the public types of every crate.

mod enums;
mod manual;
mod names;
mod traits;
