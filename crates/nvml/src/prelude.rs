//! What nearly every subject's module needs.

pub(crate) use std::ops::RangeInclusive;
pub(crate) use std::time::{Duration, SystemTime};

pub(crate) use nvkit_core::call;
pub(crate) use nvml_sys::*;

pub(crate) use crate::ensure;
pub(crate) use crate::error::{Fallback, check, empty_if_not_found};
pub(crate) use crate::ffi::convert::*;
pub(crate) use crate::ffi::declare::{enums, flags, records};
pub(crate) use crate::ffi::methods::methods;
pub(crate) use crate::ffi::shape::{self, embedded_list};
pub(crate) use crate::ffi::units::*;
pub(crate) use crate::library::controllable;
pub(crate) use crate::{Control, Device, Error, Nvml, Result, Status, Value};
