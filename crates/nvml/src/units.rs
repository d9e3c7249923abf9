//! Numbers that carry their unit.

use std::fmt;

use crate::convert::FromRaw;

macro_rules! units {
    ($($(#[$meta:meta])* $name:ident($number:ty) $symbol:literal;)+) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $number);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                // Pads as a number does: to the right by default, and never cut by a precision.
                let text = format!("{}{}", i64::from(self.0).unsigned_abs(), $symbol);
                f.pad_integral(i64::from(self.0) >= 0, "", &text)
            }
        }

        impl FromRaw<$number> for $name {
            #[inline]
            fn from_raw(raw: $number) -> Self {
                Self(raw)
            }
        }
    )+};
}

units! {
    /// A temperature, or a difference of two, in degrees Celsius.
    Celsius(i32) " C";
    /// A data rate, in NVML's kilobytes a second.
    KilobytesPerSecond(u32) " KB/s";
    /// A clock frequency.
    Megahertz(u32) " MHz";
    /// Electrical power.
    Milliwatts(u32) " mW";
    /// A share, in hundredths.
    Percent(u32) "%";
}

impl Milliwatts {
    /// The same power in watts.
    pub fn watts(self) -> f64 {
        f64::from(self.0) / 1000.0
    }
}

/// The older temperature functions put a signed value in an unsigned integer.
impl FromRaw<u32> for Celsius {
    #[inline]
    fn from_raw(raw: u32) -> Self {
        Self(raw.cast_signed())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_padded_with_its_number() {
        assert_eq!(
            format!("{:6}|{:<5}|", Celsius(-8), Percent(7)),
            "  -8 C|7%   |"
        );
        assert_eq!(format!("{:.1}", Milliwatts(u32::MAX)), "4294967295 mW");
    }
}
