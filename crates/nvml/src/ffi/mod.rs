//! The plumbing that every subject stands on: call shapes, conversions and declaring macros.

pub(crate) mod aliases;
pub(crate) mod convert;
pub(crate) mod declare;
pub(crate) mod methods;
pub(crate) mod shape;
pub(crate) mod units;
pub(crate) mod value;
