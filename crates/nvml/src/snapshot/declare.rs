//! The macro that turns the table of metrics into flags, a struct and series.

use super::reading::{Missing, Reading};
use crate::{Result, Status};

/// Within its group, a row is `FLAG = BIT, FIELD: TYPE = READING;`. A bit never changes. Before the
/// semicolon may come:
///
/// - `, needs FLAGS`, for a reading that looks at earlier ones in the snapshot;
/// - `, valid TEST`, which tells whether a GPU could have the value;
/// - `=> |VALUE| [NUMBERS => DESCRIPTION,]`, with an entry for each series.
macro_rules! metrics {
    (
        |$gpu:ident, $state:ident, $snapshot:ident|
        $($(#[doc = $group_doc:literal])+ $group:ident {$(
            $(#[doc = $doc:literal])+
            $flag:ident = $bit:literal, $field:ident: $ty:ty = $read:expr
                $(, needs $($needs:ident)|+)?
                $(, valid $valid:expr)?
                $(=> |$it:ident| [$($numbers:expr => $description:expr),+ $(,)?])?;
        )+})+
        PCIE_RATES => |$rates:ident| [$($rate:expr => $rate_description:expr,)+];
        GPM => [$($gpm:ident => $gpm_description:expr,)+];
    ) => {
        bitflags::bitflags! {
            /// What to put in a [`Snapshot`]. The driver is asked for nothing else.
            ///
            /// The default is `CONSTANTS | LIVE | PCIE_RATES`. Groups may gain members.
            #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
            pub struct Metrics: u128 {
                /// The traffic on the PCIe link, from the second poll on.
                const PCIE_RATES = 1;
                $($($(#[doc = $doc])+ const $flag = 1 << $bit;)+)+
                $($(#[doc = $group_doc])+ const $group = $(1 << $bit)|+;)+
            }
        }

        /// The state of one device. Each field has a result of its own.
        #[derive(Debug, PartialEq)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub struct Snapshot {
            /// NVML's index of the GPU, or the position of a device that was passed in.
            pub index: u32,
            /// When the poll began to read it.
            pub time: SystemTime,
            /// Whether the device answers at all. If not, only its constants are kept.
            pub status: Reading<()>,
            $($(
                $(#[doc = $doc])+
                #[cfg_attr(feature = "serde", serde(default = "not_requested"))]
                #[cfg_attr(feature = "serde", serde(skip_serializing_if = "is_not_requested"))]
                pub $field: Reading<$ty>,
            )+)+
            /// The traffic on the PCIe link.
            #[cfg_attr(feature = "serde", serde(default = "not_requested"))]
            #[cfg_attr(feature = "serde", serde(skip_serializing_if = "is_not_requested"))]
            pub pcie_rates: Reading<PcieRates>,
            /// Each [GPM metric](super::SamplerBuilder::gpm_metrics), over the latest span
            /// between polls that was at least 110 ms long.
            pub gpm: Vec<(GpmMetric, Reading<f64>)>,
            /// The bits of the metrics that the driver has called deprecated.
            #[cfg_attr(feature = "serde", serde(default, skip_serializing_if = "is_zero"))]
            deprecated: u128,
        }

        /// One number of a [`Snapshot`], or one for each fan or link, with its unit and its names.
        ///
        /// Use it to export every reading without naming each:
        ///
        /// ```
        /// use nvml::snapshot::{Metrics, Naming, Sampler, Series};
        ///
        /// # let nvml = nvkit_sim::NvmlSim::new()?.init()?;
        /// let gpus = Sampler::new(&nvml, Metrics::default())?.poll();
        /// for series in Series::named(Naming::NvidiaSmi) {
        ///     if let Ok(value) = series.value(&gpus[0]) {
        ///         println!("{:?}: {value} {:?}", series.name(Naming::NvidiaSmi), series.unit());
        ///     }
        /// }
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        #[derive(Debug)]
        pub struct Series {
            pub(super) metrics: Metrics,
            pub(super) gpm: Option<GpmMetric>,
            pub(super) description: Description,
            pub(super) read: fn(&Snapshot, Emit<'_>) -> Reading<()>,
        }

        pub(super) static SERIES: &[Series] = &[
            $($($($(Series {
                metrics: Metrics::$flag,
                gpm: None,
                description: $description,
                read: |$snapshot, to| {
                    let $it = $snapshot.$field.as_ref().map_err(|&why| why)?;
                    Numbers::emit($numbers, to)
                },
            },)+)?)+)+
            $(Series {
                metrics: Metrics::PCIE_RATES,
                gpm: None,
                description: $rate_description,
                read: |snapshot, to| {
                    let $rates = snapshot.pcie_rates?;
                    Numbers::emit($rate, to)
                },
            },)+
            $(Series {
                metrics: Metrics::empty(),
                gpm: Some(GpmMetric::$gpm),
                description: $gpm_description,
                read: |snapshot, to| {
                    let own = snapshot.gpm.iter().find(|it| it.0 == GpmMetric::$gpm);
                    Numbers::emit(own.ok_or(Missing::NotRequested)?.1? / 100.0, to)
                },
            },)+
        ];

        impl Metrics {
            /// These, and the ones that they are worked out from.
            pub(super) fn with_needs(mut self) -> Self {
                $($($(if self.contains(Self::$flag) {
                    self |= $(Self::$needs)|+;
                })?)+)+
                self
            }
        }

        // A derived one matches on each reading, which is a quarter of what a poll adds.
        impl Clone for Snapshot {
            fn clone(&self) -> Self {
                Self {
                    $($($field: Duplicate(&self.$field).get(),)+)+
                    gpm: self.gpm.clone(),
                    ..*self
                }
            }
        }

        impl Snapshot {
            pub(super) fn new(index: u32, metrics: Metrics, gpm: &[GpmMetric]) -> Self {
                let mut snapshot = Self {
                    index,
                    time: SystemTime::now(),
                    status: Ok(()),
                    $($($field: not_requested(),)+)+
                    pcie_rates: not_requested(),
                    gpm: gpm.iter().map(|&metric| (metric, not_requested())).collect(),
                    deprecated: 0,
                };
                snapshot.fail(metrics, Missing::Pending);
                snapshot
            }

            /// Reads `metrics`, and tells `note` why any of them is missing.
            pub(super) fn read(
                &mut self,
                metrics: Metrics,
                $gpu: &Device,
                $state: &mut State,
                mut note: impl FnMut(Metrics, Missing),
            ) {
                $($(if metrics.contains(Metrics::$flag) {
                    #[allow(unused_variables)]
                    let $snapshot = &*self;
                    let read = $read;
                    let is_deprecated = IntoReading::is_deprecated(&read);
                    let read = IntoReading::into_reading(read);
                    $(let read = read.and_then(|it: $ty| possible::only(it, $valid));)?
                    self.$field = read;
                    if let Err(why) = self.$field {
                        self.deprecated |= u128::from(is_deprecated) << $bit;
                        note(Metrics::$flag, why);
                    }
                })+)+
            }

            pub(super) fn for_each_missing(&self, mut each: impl FnMut(Metrics, Missing)) {
                $($(if let Err(why) = self.$field {
                    each(Metrics::$flag, why);
                })+)+
            }

            /// Takes over the constants that `other` knows.
            pub(super) fn keep_constants_of(&mut self, other: &Self) {
                $($(if Metrics::CONSTANTS.contains(Metrics::$flag) && other.$field.is_ok() {
                    self.$field.clone_from(&other.$field);
                })+)+
            }

            /// Marks `metrics` and GPM as missing, but for the constants that are known.
            pub(super) fn fail(&mut self, metrics: Metrics, why: Missing) {
                $($(
                    let is_constant = Metrics::CONSTANTS.contains(Metrics::$flag);
                    if metrics.contains(Metrics::$flag) && !(is_constant && self.$field.is_ok()) {
                        self.$field = Err(why);
                    }
                )+)+
                if metrics.contains(Metrics::PCIE_RATES) {
                    self.pcie_rates = Err(why);
                }
                self.gpm.iter_mut().for_each(|(_, value)| *value = Err(why));
            }
        }
    };
}
pub(super) use metrics;

/// Copies a value if its type allows, and otherwise clones it: an inherent method comes first.
pub(super) struct Duplicate<'a, T>(pub(super) &'a T);

impl<T: Copy> Duplicate<'_, T> {
    #[inline]
    pub(super) fn get(self) -> T {
        *self.0
    }
}

pub(super) trait ByCloning<T> {
    fn get(self) -> T;
}

impl<T: Clone> ByCloning<T> for Duplicate<'_, T> {
    #[inline]
    fn get(self) -> T {
        self.0.clone()
    }
}

pub(super) fn not_requested<T>() -> Reading<T> {
    Err(Missing::NotRequested)
}

#[cfg(feature = "serde")]
pub(super) fn is_not_requested<T>(reading: &Reading<T>) -> bool {
    matches!(reading, Err(Missing::NotRequested))
}

#[cfg(feature = "serde")]
pub(super) fn is_zero(bits: &u128) -> bool {
    *bits == 0
}

/// What a row's reading can give.
pub(super) trait IntoReading<T>: Sized {
    fn into_reading(self) -> Reading<T>;

    #[inline]
    fn is_deprecated(&self) -> bool {
        false
    }
}

impl<T> IntoReading<T> for Result<T> {
    #[inline]
    fn into_reading(self) -> Reading<T> {
        Ok(self?)
    }

    #[inline]
    fn is_deprecated(&self) -> bool {
        matches!(self, Err(error) if error.is(Status::Deprecated))
    }
}

impl<T> IntoReading<T> for Reading<T> {
    #[inline]
    fn into_reading(self) -> Self {
        self
    }
}
