//! Keeping other people's texts to a size.

/// The most bytes of a kernel's name, whether mangled or not.
pub(crate) const LONGEST_KERNEL_NAME: usize = 64 << 10;

/// The longest start of `text` that has at most `most` bytes.
pub(crate) fn cut(text: &str, most: usize) -> &str {
    let start = (0..=most.min(text.len()))
        .rev()
        .find_map(|end| text.get(..end));
    start.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_letter_is_cut_in_two() {
        let starts = [0, 1, 2, 3, 99].map(|most| super::cut("aé!", most));
        assert_eq!(starts, ["", "a", "a", "aé", "aé!"]);
    }
}
