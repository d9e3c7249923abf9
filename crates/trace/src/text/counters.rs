//! Ranges whose names differ only in a counter or an id.

use std::collections::BTreeMap;

use crate::summary::Total;

/// Digits at the end of a word are a counter, as in `step12`, only if they have more values than
/// this. Otherwise they are a part of its name, as in `fp16`.
const MOST_NAMED_VARIANTS: usize = 8;

/// Adds up the totals whose names differ only in counters or ids, and writes `#` for those. The
/// result has the most time first.
pub fn merge_counted(totals: &[Total]) -> Vec<Total> {
    let mut by_stem = BTreeMap::<_, BTreeMap<_, Vec<&Total>>>::new();
    for total in totals {
        let variants = by_stem.entry(without_counters(&total.name)).or_default();
        let variant = replace_numbers(&total.name, false);
        variants.entry(variant).or_default().push(total);
    }
    let mut merged = Vec::new();
    for (stem, variants) in by_stem {
        if variants.len() > MOST_NAMED_VARIANTS {
            merged.push(sum(stem, &Vec::from_iter(variants.into_values().flatten())));
        } else {
            merged.extend(variants.into_iter().map(|(name, all)| sum(name, &all)));
        }
    }
    Total::sort(&mut merged);
    merged
}

fn sum(name: String, totals: &[&Total]) -> Total {
    let mut sum = Total::named(if let [only] = totals {
        &only.name
    } else {
        &name
    });
    totals
        .iter()
        .for_each(|it| sum.add(it.count, it.time_ns, it.bytes));
    sum
}

/// `name` with `#` for everything that could be a counter or an id.
pub(crate) fn without_counters(name: &str) -> String {
    replace_numbers(name, true)
}

fn replace_numbers(name: &str, also_in_words: bool) -> String {
    let (mut plain, mut rest) = (String::with_capacity(name.len()), name);
    while let Some(start) = rest.find(|c: char| c.is_ascii_alphanumeric()) {
        plain += &rest[..start];
        rest = &rest[start..];
        let length = match rest.get(..36).is_some_and(is_uuid) {
            true => 36,
            false => (rest.find(|c: char| !c.is_ascii_alphanumeric())).unwrap_or(rest.len()),
        };
        let word;
        (word, rest) = rest.split_at(length);
        let stem = match word.trim_end_matches(|c: char| c.is_ascii_digit()) {
            _ if is_id(word) => "",
            stem if also_in_words || stem.is_empty() => stem,
            _ => word,
        };
        plain += stem;
        if stem.len() < word.len() && !plain.ends_with('#') {
            plain.push('#');
        }
    }
    plain + rest
}

fn is_uuid(text: &str) -> bool {
    text.bytes().enumerate().all(|(at, byte)| match at {
        8 | 13 | 18 | 23 => byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    })
}

fn is_id(word: &str) -> bool {
    let digits = word
        .strip_prefix("0x")
        .or((word.len() >= 8).then_some(word));
    digits.is_some_and(|it| {
        it.bytes()
            .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(names: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<(String, u64)> {
        let total = |name: &str| Total {
            count: 1,
            ..Total::named(name)
        };
        let totals = Vec::from_iter(names.into_iter().map(|it| total(it.as_ref())));
        merge_counted(&totals)
            .into_iter()
            .map(|it| (it.name, it.count))
            .collect()
    }

    #[test]
    fn counters_and_ids_are_merged() {
        for (one, other, both) in [
            (
                "aten::mm, seq = 7, op_id = 90",
                "aten::mm, seq = 8, op_id = 114",
                "aten::mm, seq = #, op_id = #",
            ),
            ("ProfilerStep#9", "ProfilerStep#10", "ProfilerStep#"),
            ("é_1", "é_2", "é_#"),
            ("at 0x7f00", "at 0xbeef", "at #"),
            (
                "job 3fa85f64-abcd-4562-b3fc-2c963f66afa6",
                "job 00000000-0000-0000-0000-000000000000",
                "job #",
            ),
        ] {
            assert_eq!(merged([one, other]), [(both.into(), 2)]);
        }
        assert_eq!(
            merged((0..20).map(|it| format!("step{it}"))),
            [("step#".into(), 20)]
        );
    }

    #[test]
    fn digits_that_are_a_part_of_a_name_stay() {
        let names = ["conv1d", "conv2d", "epoch 3", "fp16", "fp32"];
        assert_eq!(merged(names), names.map(|it| (it.into(), 1)));
    }
}
