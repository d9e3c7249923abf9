//! What a row of the table says of each of its numbers: the unit, and the name in each output.

use std::fmt::Display;

use super::reading::{Missing, Reading};
use crate::prelude::*;

/// What the numbers of a [`Series`](super::Series) are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SeriesUnit {
    /// A count, or a number such as a link's generation.
    Count,
    /// 1 for yes, and 0 for no.
    Flag,
    /// Bits.
    Mask,
    /// A share, from 0 to 100.
    Percent,
    /// A share, from 0 to 1.
    Ratio,
    /// Bytes.
    Bytes,
    /// Bytes a second.
    BytesPerSecond,
    /// Degrees Celsius.
    Celsius,
    /// Megahertz.
    Megahertz,
    /// Millijoules.
    Millijoules,
    /// Milliwatts.
    Milliwatts,
}

/// A set of names for [`Series`](super::Series).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Naming {
    /// Those of `nvkit serve`, such as `nvkit_gpu_power_watts`.
    Prometheus,
    /// The same, for the series of a MIG instance.
    PrometheusMig,
    /// dcgm-exporter's, such as `DCGM_FI_DEV_POWER_USAGE`.
    Dcgm,
    /// The fields of `nvidia-smi --query-gpu`, such as `power.draw`.
    NvidiaSmi,
    /// The tracks of `nvkit trace`, such as `power`.
    Trace,
}

/// What tells the numbers of one name apart, such as `("fan", &0)`.
pub type Label<'a> = (&'static str, &'a dyn Display);

#[derive(Debug, Clone, Copy)]
pub(super) struct Description {
    pub(super) unit: SeriesUnit,
    pub(super) is_counter: bool,
    pub(super) help: &'static str,
    pub(super) label: Option<(&'static str, &'static str)>,
    /// By [`Naming`]. Each has a name and then its aliases, split by `|`.
    pub(super) names: [&'static str; 5],
}

/// A number that goes up and down.
pub(super) const fn gauge(unit: SeriesUnit, help: &'static str) -> Description {
    Description {
        unit,
        is_counter: false,
        help,
        label: None,
        names: [""; _],
    }
}

/// A number that only grows, until the driver is reloaded.
pub(super) const fn counter(unit: SeriesUnit, help: &'static str) -> Description {
    Description {
        is_counter: true,
        ..gauge(unit, help)
    }
}

macro_rules! namings {
    ($($method:ident $naming:ident)+) => {
        impl Description {
            $(pub(super) const fn $method(mut self, names: &'static str) -> Self {
                self.names[Naming::$naming as usize] = names;
                self
            })+
        }
    };
}

namings! { prometheus Prometheus mig PrometheusMig dcgm Dcgm smi NvidiaSmi track Trace }

impl Description {
    /// For series that share their name in Prometheus.
    pub(super) const fn label(mut self, name: &'static str, value: &'static str) -> Self {
        self.label = Some((name, value));
        self
    }
}

pub(super) type Emit<'a> = &'a mut dyn FnMut(Option<Label<'_>>, Value);

/// A part of a reading that is one number, several, or none.
pub(super) trait Numbers {
    fn emit(self, to: Emit<'_>) -> Reading<()>;
}

macro_rules! numbers {
    ($($variant:ident(|$it:ident: $($ty:ty),+| $number:expr);)+) => {$($(
        impl Numbers for $ty {
            fn emit(self, to: Emit<'_>) -> Reading<()> {
                let $it = self;
                to(None, Value::$variant($number.into()));
                Ok(())
            }
        }
    )+)+};
}

numbers! {
    Unsigned(|it: bool, u32, u64| it);
    Unsigned(|it: Megahertz, Millijoules, Milliwatts, Percent| it.0);
    Signed(|it: Celsius| it.0);
    Float(|it: f64| it);
}

impl<T: Numbers + Copy> Numbers for &T {
    fn emit(self, to: Emit<'_>) -> Reading<()> {
        (*self).emit(to)
    }
}

impl<T: Numbers> Numbers for Option<T> {
    fn emit(self, to: Emit<'_>) -> Reading<()> {
        self.ok_or(Missing::Unsupported)?.emit(to)
    }
}

/// A label's name, and pairs of its value and a number.
pub(super) struct Each<I>(pub(super) &'static str, pub(super) I);

impl<I: Iterator<Item = (L, T)>, L: Display, T: Numbers> Numbers for Each<I> {
    fn emit(self, to: Emit<'_>) -> Reading<()> {
        for (label, number) in self.1 {
            // One that is absent hides no other.
            let _ = number.emit(&mut |_, value| to(Some((self.0, &label)), value));
        }
        Ok(())
    }
}
