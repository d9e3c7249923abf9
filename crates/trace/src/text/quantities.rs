//! Times, sizes and shares, as a summary writes them.

/// `part` as a percentage of `whole`, such as `12.5%`, or a dash if that is zero.
pub fn percent(part: f64, whole: f64) -> String {
    if whole > 0.0 {
        format!("{:.1}%", 100.0 * part / whole)
    } else {
        "-".into()
    }
}

/// A time with three digits, such as `41.2 ms`.
pub fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds as f64, &["ns", "µs", "ms", "s"])
}

/// A size with three digits, such as `6.44 GB`.
pub fn bytes(count: f64) -> String {
    scaled(count, &["B", "kB", "MB", "GB", "TB"])
}

/// Three digits, in units that are a thousand times each other.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = if unit == 0 {
        0
    } else {
        usize::from(value < 99.95) + usize::from(value < 9.995)
    };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_have_three_digits() {
        let times = [
            0,
            999,
            1000,
            9996,
            999_600,
            12_340_000_000,
            7_200_000_000_000,
        ]
        .map(time);
        assert_eq!(
            times,
            [
                "0 ns", "999 ns", "1.00 µs", "10.0 µs", "1.00 ms", "12.3 s", "7200 s"
            ]
        );
    }
}
