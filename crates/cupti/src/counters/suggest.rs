//! The names that someone may have meant.

/// Up to `count` of `names`, nearest to `wanted` first.
pub(super) fn nearest(
    wanted: &str,
    names: impl IntoIterator<Item = String>,
    count: usize,
) -> Vec<String> {
    // The work grows with the length, and no real name is near this long.
    let wanted = wanted.chars().take(200).collect::<String>().to_lowercase();
    let distance = |name: String| {
        let lower = name.to_lowercase();
        // Counting only what is typed wrong, a name is near to all that begin with it.
        let start = String::from_iter(lower.chars().take(wanted.chars().count()));
        let [start, whole] = [start, lower].map(|it| strsim::osa_distance(&wanted, &it));
        (start, whole, name)
    };
    let mut ranked = Vec::from_iter(names.into_iter().map(distance));
    ranked.sort_unstable();
    ranked
        .into_iter()
        .take(count)
        .map(|(.., name)| name)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_or_a_missing_end_finds_the_name() {
        let names = || {
            [
                "sm__cycles",
                "dram__bytes_read",
                "dram__bytes",
                "dram__reads",
            ]
            .map(String::from)
        };
        assert_eq!(
            nearest("dram__bytes_raed", names(), 1),
            ["dram__bytes_read"]
        );
        assert_eq!(
            nearest("DRAM__BY", names(), 2),
            ["dram__bytes", "dram__bytes_read"]
        );
    }
}
