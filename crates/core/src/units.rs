//! Numbers that carry their unit.

use std::fmt;
use std::ops::RangeInclusive;

/// A row is the unit, its symbol, and the types that it converts to beside its own.
macro_rules! units {
    ($($(#[$meta:meta])* $name:ident($number:ty) $symbol:literal as $($wider:ty),+;)+) => {$(
        $(#[$meta])*
        ///
        /// `.0` is the number, and `From` gives it as a wider integer, or as the nearest float.
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        pub struct $name(pub $number);

        impl $name {
            /// The nearest value in `range`. Unlike `clamp`, it does not panic on a range that
            /// runs backwards, as a driver's might: it then gives the range's end.
            pub fn clamp_to(self, range: &RangeInclusive<Self>) -> Self {
                self.max(*range.start()).min(*range.end())
            }
        }

        impl From<$name> for $number {
            #[inline]
            fn from(value: $name) -> Self {
                value.0
            }
        }

        $(impl From<$name> for $wider {
            #[inline]
            fn from(value: $name) -> Self {
                value.0 as Self
            }
        })+

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                // Pads as a number does: to the right by default, and never cut by a precision.
                let text = format!("{}{}", i128::from(self.0).unsigned_abs(), $symbol);
                f.pad_integral(i128::from(self.0) >= 0, "", &text)
            }
        }
    )+};
}

units! {
    /// A temperature, or a difference of two, in degrees Celsius.
    Celsius(i32) " C" as i64, i128, f32, f64;
    /// A data rate, in kilobytes of 1,000 bytes a second.
    KilobytesPerSecond(u32) " KB/s" as u64, u128, i64, i128, f32, f64;
    /// A clock frequency.
    Megahertz(u32) " MHz" as u64, u128, i64, i128, f32, f64;
    /// A shift of a clock frequency, up or down.
    MegahertzOffset(i32) " MHz" as i64, i128, f32, f64;
    /// Energy.
    Millijoules(u64) " mJ" as u128, i128, f32, f64;
    /// Electrical power.
    Milliwatts(u32) " mW" as u64, u128, i64, i128, f32, f64;
    /// A share, in hundredths.
    Percent(u32) "%" as u64, u128, i64, i128, f32, f64;
    /// The speed of a fan, in revolutions a minute.
    Rpm(u32) " RPM" as u64, u128, i64, i128, f32, f64;
}

impl Millijoules {
    /// The same energy in joules.
    pub fn joules(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Milliwatts {
    /// This many watts, or the most that fits.
    pub const fn from_watts(watts: u32) -> Self {
        Self(watts.saturating_mul(1000))
    }

    /// The same power in watts.
    pub fn watts(self) -> f64 {
        f64::from(self.0) / 1000.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_kept_to_any_range_without_a_panic() {
        let watts = Milliwatts::from_watts;
        let held = [1, 300, u32::MAX].map(|it| watts(it).clamp_to(&(watts(200)..=watts(700))));
        assert_eq!(held.map(u32::from), [200_000, 300_000, 700_000]);
        assert_eq!(
            Percent(50).clamp_to(&(Percent(30)..=Percent(0))),
            Percent(0)
        );
    }

    #[test]
    fn a_conversion_keeps_the_number_and_its_sign() {
        assert_eq!(i64::from(Celsius(-8)), -8);
        assert_eq!(f32::from(Celsius(-8)), -8.0);
        assert_eq!(i64::from(Milliwatts(u32::MAX)), 4_294_967_295);
        assert_eq!(u64::from(Megahertz(u32::MAX)), 4_294_967_295);
        assert_eq!(f64::from(Milliwatts(u32::MAX)), 4_294_967_295.0);
        assert_eq!(i128::from(Millijoules(u64::MAX)), (1 << 64) - 1);
        assert_eq!(f64::from(Millijoules(1 << 53)), 9_007_199_254_740_992.0);
    }

    #[test]
    fn a_unit_is_padded_with_its_number() {
        assert_eq!(
            format!("{:6}|{:<5}|", Celsius(-8), Percent(7)),
            "  -8 C|7%   |"
        );
        assert_eq!(format!("{:.1}", Milliwatts(u32::MAX)), "4294967295 mW");
    }
}
