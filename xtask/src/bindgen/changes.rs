//! What an upgrade of the headers changed, declaration by declaration.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

use super::Files;

/// One line for each declaration that is new, changed or removed, wherever it was filed.
pub(super) fn list(old: &Files, new: &Files) -> Vec<String> {
    let (old, new) = (declarations(old), declarations(new));
    let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let mut changes: Vec<_> = names
        .into_iter()
        .filter_map(|name| match (old.get(name), new.get(name)) {
            (None, _) => Some(format!("new      {name}")),
            (_, None) => Some(format!("removed  {name}")),
            (Some(old), Some(new)) if old != new => {
                Some(format!("changed  {name}\n      was {old}\n      now {new}"))
            }
            _ => None,
        })
        .collect();
    changes.sort();
    changes
}

/// Maps `kind name` to the rest of that declaration, on one line.
fn declarations(files: &Files) -> BTreeMap<String, String> {
    let name = r"(?m)^(?:pub |    )((?:fn|const|type|struct|union) [A-Za-z_]\w+)";
    // A body in braces, or all up to the semicolon that is not part of an array type.
    let rest = r"( \{[^}]*\}|(?:\[[^\]]*\]|[^;])*)";
    let declaration = Regex::new(&format!("{name}{rest}")).expect("the pattern is valid");
    let texts = files.iter().filter(|(name, _)| *name != "mod.rs");
    texts
        .flat_map(|(_, text)| declaration.captures_iter(text))
        .map(|found| {
            let words: Vec<_> = found[2].split_whitespace().collect();
            (found[1].to_owned(), words.join(" "))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_changes_but_not_moves() {
        let old = "pub const AA: u32 = 1;\npub const BB: u32 = 2;\npub const CC: u32 = 3;\n\
                   pub struct St {\n    pub a: [u8; 4],\n}\n";
        let new = "pub const AA: u32 =\n    1;\npub const BB: u32 = 5;\n\
                   pub struct St {\n    pub a: [u8; 8],\n}\napi! {\n    fn go(a: u32);\n}\n";
        let file = |name: &str, text: &str| Files::from([(name.into(), text.into())]);
        assert_eq!(
            list(&file("a.rs", old), &file("b.rs", new)),
            [
                "changed  const BB\n      was : u32 = 2\n      now : u32 = 5",
                "changed  struct St\n      was { pub a: [u8; 4], }\n      now { pub a: [u8; 8], }",
                "new      fn go",
                "removed  const CC",
            ]
        );
    }
}
