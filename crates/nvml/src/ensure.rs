//! Refusing a value that a setter can never take, before the driver sees it.
//!
//! A limit that depends on the GPU, such as the most power that it may draw, is left to the driver.

use std::any::TypeId;
use std::collections::BTreeSet;
use std::fmt::{Arguments, Debug, Display};
use std::ops::RangeInclusive;

use bitflags::Flags;
use parking_lot::Mutex;

use crate::ffi::declare::OpenEnum;
use crate::{Error, Nvml, Percent, Result};

pub(crate) fn within<T: PartialOrd + Display>(
    argument: &'static str,
    value: T,
    range: RangeInclusive<T>,
) -> Result<()> {
    let (start, end) = (range.start(), range.end());
    match range.contains(&value) {
        true => Ok(()),
        false => refuse(
            argument,
            format_args!("is {value}, and must be from {start} to {end}"),
        ),
    }
}

pub(crate) fn percentage(argument: &'static str, value: Percent) -> Result<()> {
    within(argument, value, Percent(0)..=Percent(100))
}

pub(crate) fn ascending<T: Ord + Display>(
    argument: &'static str,
    range: &RangeInclusive<T>,
) -> Result<()> {
    let (start, end) = (range.start(), range.end());
    match start <= end {
        true => Ok(()),
        false => refuse(
            argument,
            format_args!("starts at {start}, which is above its end, {end}"),
        ),
    }
}

/// `all()` and `!` set every bit that has no name, which NVML takes to mean the rest of the flags.
pub(crate) fn known_flags<T: Flags<Bits = u64>>(argument: &'static str, flags: T) -> Result<()> {
    let named = || T::FLAGS.iter().filter(|flag| flag.is_named());
    let unnamed = !named().fold(0, |bits, flag| bits | flag.value().bits());
    let stray = flags.bits() & unnamed;
    if stray == 0 || stray == unnamed {
        return Ok(());
    }
    let choices = Vec::from_iter(named().map(|flag| flag.name())).join(", ");
    refuse(
        argument,
        format_args!("has the bits {stray:#x}, and may only have {choices}"),
    )
}

/// For an enum that no getter returns, so that one with no name cannot have come from the driver.
pub(crate) fn known<T: OpenEnum>(argument: &'static str, value: T) -> Result<()> {
    // `Unknown` is what a getter says when it cannot tell.
    let is_choice = |it: &&T| it.c_name().is_some_and(|name| !name.ends_with("_UNKNOWN"));
    let choices = || T::KNOWN.iter().filter(is_choice);
    let number: u32 = value.into();
    if choices().any(|&choice| choice.into() == number) {
        return Ok(());
    }
    let shown: &dyn Debug = match value.c_name() {
        Some(_) => &value,
        None => &number,
    };
    let choices = Vec::from_iter(choices().map(|choice| format!("{choice:?}"))).join(", ");
    refuse(
        argument,
        format_args!("is {shown:?}, and must be one of {choices}"),
    )
}

/// As [`known`], but also takes a value that is newer than this crate, if the driver gave it.
///
/// `now` is what the driver has for the setting, or offers for it. That is remembered, so that a
/// program can put back a value that it has replaced. Doing so here, and not in the getters, keeps
/// them as cheap as the C calls.
pub(crate) fn reported<T: OpenEnum>(
    argument: &'static str,
    values: &[T],
    nvml: &Nvml,
    now: Result<impl IntoIterator<Item = T>>,
) -> Result<()> {
    static NEWER: Mutex<BTreeSet<(usize, TypeId, u32)>> = Mutex::new(BTreeSet::new());
    let key = |value: T| (nvml.library_id(), TypeId::of::<T>(), value.into());
    // If the getter fails, the setter's own error will say more.
    let now = now.into_iter().flatten();
    let mut newer = NEWER.lock();
    newer.extend(now.filter(|value| value.c_name().is_none()).map(key));
    let mut others = values.iter().filter(|&&value| !newer.contains(&key(value)));
    others.try_for_each(|&value| known(argument, value))
}

fn refuse(argument: &'static str, problem: Arguments<'_>) -> Result<()> {
    let problem = problem.to_string().into();
    Err(Error::OutOfRange { argument, problem })
}
