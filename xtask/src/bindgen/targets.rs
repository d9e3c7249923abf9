//! Making one set of bindings right on every target.
//!
//! The headers are translated for each target. What differs either gets a `cfg` here, or is an
//! error. So the generated layout assertions hold Rust to clang's figures wherever they apply.

use anyhow::{Result, bail, ensure};
use regex::{Captures, Regex};

use super::clang::Clang;
use super::render;
use super::sys::Bindings;

const WINDOWS: &str = "x86_64-pc-windows-msvc";
pub(super) const OTHERS: [&str; 2] = ["aarch64-unknown-linux-gnu", WINDOWS];

/// Adds to bindings for x86-64 Linux what the other targets need.
pub(super) fn reconcile(clang: &Clang, native: &mut Bindings) -> Result<()> {
    let header = native.library.header;
    let rows = |bindings: &Bindings| Vec::from_iter(bindings.functions.iter().map(render::row));
    let number = Regex::new(r"\(\s*(-?\d+),?\s*\)")?;
    for target in OTHERS {
        let other = Bindings::parse(&clang.for_target(target), native.library)?;
        ensure!(
            rows(&other) == rows(native) && other.declarations.len() == native.declarations.len(),
            "{header} has other functions or types on {target}"
        );
        for ((name, ours), (_, theirs)) in native.declarations.iter_mut().zip(&other.declarations) {
            if essence(&number, ours) == essence(&number, theirs) {
                continue;
            }
            match for_windows(ours, theirs).filter(|_| target == WINDOWS) {
                Some(both) => *ours = both,
                None => bail!("no rule for {name}, which is\n{ours}\nbut on {target} is\n{theirs}"),
            }
        }
    }
    Ok(())
}

/// A declaration less the differences that change no layout.
///
/// MSVC makes every enum an `int`, whose 32 bits are passed and stored as an unsigned one's are.
/// So an enum keeps Linux's sign everywhere, and code that uses its number is portable.
fn essence(number: &Regex, text: &str) -> String {
    let bits = |found: &Captures<'_>| match found[1].parse::<i32>() {
        Ok(number) => format!("({})", number.cast_unsigned()),
        Err(_) => format!("({})", &found[1]),
    };
    let text = text.replace("(pub i32);", "(pub u32);");
    // No field is aligned to more than this.
    let text = text.replace(", packed(8))]", ")]");
    number.replace_all(&text, bits).into_owned()
}

/// On Windows, cupti_activity.h packs all its structs, and not only the records.
fn for_windows(ours: &str, theirs: &str) -> Option<String> {
    if ours.starts_with("layout!") && theirs.starts_with("layout!") {
        return Some(format!(
            "#[cfg(not(windows))]\n{ours}\n#[cfg(windows)]\n{theirs}"
        ));
    }
    let ((our_repr, body), (their_repr, their_body)) = (split_repr(ours), split_repr(theirs));
    (body == their_body).then(|| {
        format!(
            "\n#[cfg_attr(not(windows), repr({our_repr}))]\n\
             #[cfg_attr(windows, repr({their_repr}))]\n{body}"
        )
    })
}

/// What the `repr` attributes at the start of a declaration say, and the rest of it.
fn split_repr(text: &str) -> (String, &str) {
    let (mut hints, mut rest) = (Vec::new(), text.trim_start());
    while let Some((hint, tail)) = (rest.strip_prefix("#[repr(")).and_then(|it| it.split_once(")]"))
    {
        hints.push(hint);
        rest = tail.trim_start();
    }
    (hints.join(", "), rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_packing_or_a_layout_may_differ() {
        let ours = "\n#[repr(C)]\npub struct S { a: u8 }";
        assert_eq!(
            for_windows(
                ours,
                "\n#[repr(C)]\n#[repr(align(8))]\npub struct S { a: u8 }"
            )
            .unwrap(),
            "\n#[cfg_attr(not(windows), repr(C))]\n#[cfg_attr(windows, repr(C, align(8)))]\n\
             pub struct S { a: u8 }"
        );
        assert_eq!(for_windows(ours, &ours.replace("u8", "u16")), None);
        assert_eq!(
            for_windows("pub const N: u64 = 1;", "pub const N: u32 = 1;"),
            None
        );
    }
}
