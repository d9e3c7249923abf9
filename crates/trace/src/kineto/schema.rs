//! The part of a file's JSON that is used. Kineto's releases differ in which values are strings.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub(super) struct TraceEvent<'a> {
    #[serde(borrow, default)]
    pub(super) ph: Cow<'a, str>,
    #[serde(borrow, default)]
    pub(super) cat: Cow<'a, str>,
    #[serde(borrow, default)]
    pub(super) name: Cow<'a, str>,
    #[serde(borrow)]
    pub(super) pid: Option<Number<'a>>,
    #[serde(borrow)]
    pub(super) tid: Option<Number<'a>>,
    #[serde(borrow)]
    pub(super) ts: Option<Number<'a>>,
    #[serde(borrow)]
    pub(super) dur: Option<Number<'a>>,
    #[serde(borrow, default)]
    pub(super) args: Option<Arguments<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub(super) struct Arguments<'a> {
    pub(super) device: Option<Number<'a>>,
    pub(super) stream: Option<Number<'a>>,
    pub(super) correlation: Option<Number<'a>>,
    pub(super) bytes: Option<Number<'a>>,
    #[serde(rename = "graph id")]
    pub(super) graph: Option<Number<'a>>,
    #[serde(rename = "registers per thread")]
    pub(super) registers: Option<Number<'a>>,
    #[serde(rename = "shared memory")]
    pub(super) shared_memory: Option<Number<'a>>,
    pub(super) grid: Option<[Option<Number<'a>>; 3]>,
    pub(super) block: Option<[Option<Number<'a>>; 3]>,
    /// Of a process or a thread.
    pub(super) name: Option<&'a RawValue>,
}

/// It stays text until it is needed. As an `f64`, a time would lose its nanoseconds.
#[derive(Clone, Copy, Deserialize)]
#[serde(transparent)]
pub(super) struct Number<'a>(#[serde(borrow)] &'a RawValue);

impl Number<'_> {
    fn text(&self) -> &str {
        self.0.get().trim_matches('"')
    }

    pub(super) fn whole(self) -> Option<u64> {
        whole(self.text())
    }

    /// It is in microseconds. `None` if it is negative, or too large.
    pub(super) fn nanoseconds(self) -> Option<u64> {
        let text = self.text();
        if text.contains(['e', 'E']) {
            let time = text.parse::<f64>().ok()? * 1e3;
            return (0.0..1e19).contains(&time).then(|| time.round() as u64);
        }
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let mut digits = fraction.chars().chain(std::iter::repeat('0')).take(4);
        let tenths = digits.try_fold(0, |sum, digit| Some(10 * sum + digit.to_digit(10)?))?;
        whole
            .parse::<u64>()
            .ok()?
            .checked_mul(1000)?
            .checked_add(u64::from(tenths + 5) / 10)
    }
}

/// A negative id keeps its bits, `stream 7` is 7, and so is `7.0`.
pub(super) fn whole(text: &str) -> Option<u64> {
    let text = text.trim_matches('"').rsplit(' ').next()?;
    let signed = || {
        text.parse()
            .ok()
            .or_else(|| Some(text.parse::<f64>().ok()? as i64))
    };
    text.parse()
        .ok()
        .or_else(|| signed().map(i64::cast_unsigned))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_keeps_its_nanoseconds() {
        for (text, time) in [
            ("1682725898236567.123", Some(1_682_725_898_236_567_123)),
            ("68.0", Some(68_000)),
            ("\"2.5\"", Some(2500)),
            ("0.7689999", Some(769)),
            ("1.5e3", Some(1_500_000)),
            ("-0.5", None),
            ("99999999999999999", None),
            ("[]", None),
        ] {
            assert_eq!(
                serde_json::from_str::<Number<'_>>(text)
                    .unwrap()
                    .nanoseconds(),
                time
            );
        }
    }
}
