//! The public names in a crate's source. It is read by its indentation, since much is in macros.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The source of `nvkit-nvml`.
pub(crate) fn our_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../crates/nvml/src")
}

/// Each file under `folder`, by its path from there.
pub(crate) fn files(folder: &Path) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), entry.file_name().into_string().unwrap());
        if path.is_dir() {
            let inner = files(&path).into_iter();
            all.extend(inner.map(|(file, text)| (format!("{name}/{file}"), text)));
        } else {
            all.insert(name, fs::read_to_string(path).unwrap());
        }
    }
    all
}

#[derive(Debug, Default)]
pub(crate) struct Names {
    /// Types, traits and functions that belong to no type.
    pub(crate) items: BTreeSet<String>,
    /// As `Device::name`, or `Device::control().set_ecc`.
    pub(crate) methods: BTreeSet<String>,
    /// Variants, fields and constants, as `Clock::Sm`.
    pub(crate) members: BTreeSet<String>,
}

/// What the lines of a block declare.
enum Block {
    Members,
    PublicMethods,
    /// A trait, or the rows of `methods!`, which are public without saying so.
    AllMethods,
}

impl Names {
    pub(crate) fn add(&mut self, text: &str) {
        let mut open: Option<(usize, String, Block)> = None;
        for line in without_block_comments(text).lines() {
            let code = line.trim_start();
            let indent = line.len() - code.len();
            if let Some((kind, name)) = declaration(code) {
                self.items.insert(name.into());
                let has_block = !code.ends_with(';') && !code.contains(&format!("{name}("));
                open = has_block.then(|| (indent, format!("{name}::"), kind));
            } else if let Some((kind, owner)) = implementation(code) {
                open = Some((indent, owner, kind));
            } else if indent == 0 {
                self.items.extend(function(code, true).map(String::from));
            }
            match &open {
                Some((start, ..)) if indent == *start && code == "}" => open = None,
                Some((start, owner, kind)) if indent == start + 4 => {
                    let (list, name) = match kind {
                        Block::Members => (&mut self.members, member(code)),
                        Block::PublicMethods => (&mut self.methods, function(code, true)),
                        Block::AllMethods => (&mut self.methods, function(code, false)),
                    };
                    list.extend(name.map(|name| format!("{owner}{name}")));
                }
                _ => {}
            }
        }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.items.contains(name) || self.methods.contains(name) || self.members.contains(name)
    }
}

/// nvml-wrapper's documentation is in these, with examples.
fn without_block_comments(text: &str) -> String {
    let mut parts = text.split("/*");
    let first = parts.next();
    let rest = parts.map(|part| part.split_once("*/").map_or(part, |(_, code)| code));
    first.into_iter().chain(rest).collect()
}

fn word(code: &str) -> Option<&str> {
    let mut words = code.split(|it: char| !it.is_alphanumeric() && it != '_');
    words.next().filter(|word| !word.is_empty())
}

fn declaration(code: &str) -> Option<(Block, &str)> {
    let (keyword, rest) = code.strip_prefix("pub ")?.split_once(' ')?;
    match keyword {
        "struct" | "enum" | "type" => Some((Block::Members, word(rest)?)),
        "trait" => Some((Block::AllMethods, word(rest)?)),
        _ => None,
    }
}

fn implementation(code: &str) -> Option<(Block, String)> {
    let (kind, rest) = match code.strip_prefix("unsafe impl") {
        Some(rest) => (Block::AllMethods, rest),
        None => (Block::PublicMethods, code.strip_prefix("impl")?),
    };
    let ty = match rest.strip_prefix('<') {
        Some(generics) => generics.split_once("> ")?.1,
        None => rest.strip_prefix(' ')?,
    };
    let owner = match ty.strip_prefix("Control<'_, ") {
        Some(inner) => format!("{}::control().", word(inner)?),
        None => format!("{}::", word(ty)?),
    };
    (!code.contains(" for ")).then_some((kind, owner))
}

fn function(code: &str, needs_pub: bool) -> Option<&str> {
    let (before, name) = code.split_once("fn ")?;
    let is_public = before.starts_with("pub ") || (!needs_pub && before.is_empty());
    word(name).filter(|_| is_public)
}

fn member(code: &str) -> Option<&str> {
    let code = code.strip_prefix("pub ").unwrap_or(code);
    word(code.strip_prefix("const ").unwrap_or(code))
}
