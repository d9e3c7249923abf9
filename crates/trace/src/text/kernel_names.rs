//! Shortening kernels' names. What tells a framework's kernels apart is far into them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use nvkit_core::text::cut;

/// The length that a name is brought down to, unless it needs more to differ.
const WIDTH: usize = 64;

/// So much of a name's start always stays.
const START: usize = 32;

/// Words of C++ and of PyTorch's plumbing, which say nothing of what a kernel does.
#[rustfmt::skip]
const PLUMBING: &[&str] = &[
    "TensorIterator", "TensorIteratorBase", "OffsetCalculator", "TrivialOffsetCalculator",
    "LoadWithCast", "LoadWithoutCast", "StoreWithCast", "StoreWithoutCast", "gpu_kernel_impl",
    "gpu_kernel_impl_nocast", "anonymous", "array", "Array", "char", "const", "false", "lambda",
    "operator", "true", "unsigned", "void",
];

/// A word, and the punctuation before it.
type Token<'a> = (&'a str, &'a str);

/// Shortens each name to about 64 characters, in such a way that different names still differ.
///
/// ```
/// let names = ["void at::native::fill<float>(int, float*)", "at::native::fill<int>(int, int*)"];
/// assert_eq!(nvkit_trace::text::short_kernel_names(names), ["fill<float>", "fill<int>"]);
/// ```
pub fn short_kernel_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let full = Vec::from_iter(names);
    let mut plain = Vec::from_iter(
        full.iter()
            .map(|it| without_namespaces(without_parameters(it))),
    );
    // Some differ only in their parameters, or only in their namespaces.
    for fuller in [without_namespaces, str::to_owned] {
        let counts = occurrences(plain.iter().cloned());
        for (name, full) in plain.iter_mut().zip(&full) {
            if counts[name] > 1 {
                *name = fuller(full);
            }
        }
    }
    let tokens = Vec::from_iter(plain.iter().map(|name| tokens(name)));
    let words = tokens
        .iter()
        .flat_map(|it| HashSet::<_>::from_iter(it.iter().map(|it| it.1)));
    let users = occurrences(words);
    let shorten = |(tokens, kept): (&Vec<_>, _)| fill(tokens, kept, &users);
    let mut short = Vec::from_iter(tokens.iter().zip(forks(&tokens)).map(shorten));
    let (counts, mut seen) = (occurrences(short.iter().cloned()), HashMap::new());
    for name in short.iter_mut().filter(|name| counts[*name] > 1) {
        let number = seen.entry(name.clone()).or_insert(0);
        *number += 1;
        *name += &format!(" ({number})");
    }
    short
}

fn occurrences<T: Eq + std::hash::Hash>(all: impl Iterator<Item = T>) -> HashMap<T, usize> {
    let mut counts = HashMap::new();
    all.for_each(|it| *counts.entry(it).or_default() += 1);
    counts
}

fn without_parameters(name: &str) -> &str {
    let mut depth = 0;
    let opening = name.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth == 0
    });
    match opening {
        Some(at @ 1..) if name.ends_with(')') && !name[..at].ends_with(' ') => &name[..at],
        _ => name,
    }
}

fn without_namespaces(name: &str) -> String {
    let name = name
        .trim_start_matches("void ")
        .replace("(anonymous namespace)::", "");
    let mut short = String::new();
    for part in name.split_inclusive("::") {
        let start = part
            .strip_suffix("::")
            .map(|it| it.trim_end_matches(|c: char| c == '_' || c.is_alphanumeric()));
        short += start
            .filter(|start| start.len() + 2 < part.len())
            .unwrap_or(part);
    }
    short
}

/// An identifier is one word, unless it is too long to be shown whole, as a generated one is.
fn tokens(mut rest: &str) -> Vec<Token<'_>> {
    let (mut tokens, is_of_word) = (Vec::new(), |c: char| c == '_' || c.is_alphanumeric());
    while !rest.is_empty() {
        let (mut before, more) = rest.split_at(rest.find(is_of_word).unwrap_or(rest.len()));
        let identifier;
        (identifier, rest) = more.split_at(more.find(|c| !is_of_word(c)).unwrap_or(more.len()));
        if identifier.len() <= START + 8 {
            tokens.push((before, identifier));
            continue;
        }
        for mut word in identifier.split('_') {
            while word.len() > START {
                let start = cut(word, START);
                tokens.push((before, start));
                (before, word) = ("", &word[start.len()..]);
            }
            tokens.push((before, word));
            before = "_";
        }
    }
    tokens
}

/// For each name, whether each token is the first in which it differs from some other name.
fn forks(names: &[Vec<Token<'_>>]) -> Vec<Vec<bool>> {
    let mut forks = Vec::from_iter(names.iter().map(|it| vec![false; it.len()]));
    let mut order = Vec::from_iter(0..names.len());
    order.sort_by_key(|&it| &names[it]);
    // Each group has its tokens before `at` in common.
    let mut groups = vec![(&order[..], 0)];
    while let Some((group, at)) = groups.pop() {
        for part in group.chunk_by(|&a, &b| names[a].get(at) == names[b].get(at)) {
            if at >= names[part[0]].len() {
                continue;
            }
            part.iter()
                .for_each(|&it| forks[it][at] = part.len() < group.len());
            groups.extend((part.len() > 1).then_some((part, at + 1)));
        }
    }
    forks
}

/// The tokens that are `kept`, the start, and as many of the most telling words as fit.
fn fill(tokens: &[Token<'_>], mut kept: Vec<bool>, users: &HashMap<&str, usize>) -> String {
    let length = |(before, word): &Token<'_>| before.len() + word.len();
    if tokens.iter().map(length).sum::<usize>() <= WIDTH {
        return join(tokens, &vec![true; tokens.len()]);
    }
    let mut start = 0;
    for (token, kept) in tokens.iter().zip(&mut kept) {
        if start > 0 && (start + length(token) > START || !matches!(token.0, "_" | "")) {
            break;
        }
        (start, *kept) = (start + length(token), true);
    }
    let shown = || tokens.iter().zip(&kept).filter(|it| *it.1).map(|it| it.0.1);
    let mut room = WIDTH.saturating_sub(shown().map(|word| word.len() + 1).sum());
    let mut shown = HashSet::<_>::from_iter(shown().chain(PLUMBING.iter().copied()));
    let mut others = Vec::from_iter((0..tokens.len()).filter(|&at| tokens[at].1.len() > 3));
    others.sort_by_key(|&at| (users[tokens[at].1], Reverse(tokens[at].1.len())));
    for at in others {
        let word = tokens[at].1;
        if word.len() < room && shown.insert(word) {
            (kept[at], room) = (true, room - word.len() - 1);
        }
    }
    join(tokens, &kept)
}

fn join(tokens: &[Token<'_>], kept: &[bool]) -> String {
    let mut name = String::new();
    for (at, &(before, word)) in tokens.iter().enumerate() {
        match (kept[at], at == 0 || kept[at - 1]) {
            (true, true) => name.extend([before, word]),
            (true, false) => name += word,
            (false, true) => name.push('…'),
            (false, false) => {}
        }
    }
    name
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_short_name_loses_only_its_namespaces_and_parameters() {
        let name = "at::(anonymous namespace)::map<4, at::Add<float>::Op>(std::array<char*>)";
        assert_eq!(short_kernel_names([name]), ["map<4, Add<float>::Op>"]);
        let names = ["a::f(int)", "a::f(float)", "b::f(int)", "copy (pageable)"];
        assert_eq!(
            short_kernel_names(names),
            ["a::f(int)", "f(float)", "b::f(int)", names[3]]
        );
    }

    #[test]
    fn a_long_name_keeps_what_tells_it_apart() {
        let of = |functor| {
            format!(
                "at::elementwise_kernel<128, 4, at::gpu_kernel_impl_nocast<at::{functor}<float> >\
                 (at::TensorIteratorBase&)::{{lambda(int)#1}}>(int)"
            )
        };
        let generated = |tile| format!("sm90_xmma_gemm_{}tile{tile}_kernel", "bf16f32_".repeat(9));
        let names = [of("Add"), of("Mul"), generated(64), generated(128)];
        assert_eq!(
            short_kernel_names(names.iter().map(String::as_str)),
            [
                "elementwise_kernel…Add<float…",
                "elementwise_kernel…Mul<float…",
                "sm90_xmma_gemm_bf16f32_bf16f32…tile64_kernel",
                "sm90_xmma_gemm_bf16f32_bf16f32…tile128_kernel"
            ]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn different_names_stay_different(
            names in prop::collection::btree_set("(a{20}é|b|::|[<>()_ ]){0,16}", 0..30),
        ) {
            let short = short_kernel_names(names.iter().map(String::as_str));
            prop_assert_eq!(HashSet::<_>::from_iter(&short).len(), names.len());
        }
    }
}
