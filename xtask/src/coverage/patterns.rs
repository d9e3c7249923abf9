//! Matching constant patterns.

use regex::Regex;

/// The groups of each match.
pub(super) fn captures<const N: usize>(
    pattern: &str,
    text: &str,
) -> impl Iterator<Item = [String; N]> + use<N> {
    let pattern = regex(pattern);
    let groups = pattern
        .captures_iter(text)
        .map(|found| found.extract().1.map(String::from));
    Vec::from_iter(groups).into_iter()
}

pub(super) fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are constant and valid")
}
