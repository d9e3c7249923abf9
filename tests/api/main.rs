//! What holds for the public types of every crate.

mod enums;
mod examples;
mod manual;
mod migration;
mod names;
mod source;
mod traits;
