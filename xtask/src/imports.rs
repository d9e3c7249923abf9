//! Finding modules that import each other.
//!
//! An import counts for the module that defines the name, whichever re-export it came through. A
//! folder counts as one module beside its siblings. It reads tokens, since much is inside macros.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use proc_macro2::{TokenStream, TokenTree};
use syn::UseTree;

use crate::files::read_files;
use crate::workspace::Workspace;

/// From the crate's root, such as `["activity", "record"]`.
type ModulePath = Vec<String>;

#[derive(Default)]
struct Module {
    defined: BTreeSet<String>,
    /// Every name in its code, for telling what a glob has brought in.
    words: BTreeSet<String>,
    /// The paths in its `use` items, each with the name that it binds, which is `*` for a glob.
    uses: Vec<(Vec<String>, String)>,
    /// The other paths that start at `crate` or `super`.
    paths: Vec<Vec<String>>,
}

struct Crate(BTreeMap<ModulePath, Module>);

pub(crate) fn run(root: &Path) -> Result<()> {
    let crates = Workspace::read(root)?.crates.into_iter();
    let folders = crates.map(|it| it.manifest_path.with_file_name("src"));
    let mut cycles = Vec::new();
    for folder in folders.chain([root.join("xtask/src"), root.join("tests/src")]) {
        let found = Crate::parse(&read_files(&folder)?)?.cycles();
        cycles.extend(found.map(|cycle| format!("{}: {cycle}", folder.display())));
    }
    let list = cycles.join("\n");
    ensure!(cycles.is_empty(), "modules import each other:\n{list}");
    println!("no two modules import each other");
    Ok(())
}

impl Crate {
    fn parse(files: &BTreeMap<String, String>) -> Result<Self> {
        let mut modules = BTreeMap::new();
        for (file, text) in files {
            let is_product = |stem: &&str| !stem.ends_with("tests") && !stem.contains("generated/");
            let Some(stem) = file.strip_suffix(".rs").filter(is_product) else {
                continue;
            };
            let is_name = |part: &&str| !["mod", "lib", "main"].contains(part);
            let path = stem.split('/').filter(is_name).map(String::from).collect();
            let code = text.split("\n#[cfg(test)]\nmod ").next().unwrap_or(text);
            let mut module = Module::default();
            module.read(code.parse().map_err(|it| anyhow!("{file}: {it}"))?, true);
            modules.insert(path, module);
        }
        Ok(Self(modules))
    }

    /// The module that defines what `path` means in `from`, or that it names.
    fn resolve(&self, from: &[String], path: &[String], depth: u32) -> Option<ModulePath> {
        let mut place = from.to_vec();
        for (index, name) in path.iter().enumerate() {
            let child = [&place[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => place.clear(),
                "super" => _ = place.pop(),
                "self" => {}
                _ if self.0.contains_key(&child) => place = child,
                // Another crate's.
                _ if index == 0 => return None,
                _ => return self.definer(&place, name, depth),
            }
        }
        Some(place)
    }

    fn definer(&self, place: &[String], name: &String, depth: u32) -> Option<ModulePath> {
        // Globs can lead in a circle.
        let (module, depth) = (self.0.get(place)?, depth.checked_sub(1)?);
        if let Some((path, _)) = module.uses.iter().find(|(_, bound)| bound == name)
            && path.len() > 1
        {
            return self.resolve(place, path, depth);
        }
        if module.defined.contains(name) {
            return Some(place.into());
        }
        let mut globs = module.uses.iter().filter(|(_, bound)| bound == "*");
        globs.find_map(|(path, _)| self.definer(&self.resolve(place, path, depth)?, name, depth))
    }

    /// For each pair of siblings of which the first imports the second, one such import.
    fn edges(&self) -> BTreeMap<(ModulePath, ModulePath), String> {
        const DEPTH: u32 = 4;
        let mut edges = BTreeMap::new();
        for (from, module) in &self.0 {
            let mut paths = module.paths.clone();
            for (path, bound) in &module.uses {
                let brought = module.words.difference(&module.defined);
                match bound.as_str() {
                    "*" => paths.extend(brought.map(|it| [&path[..], &[it.clone()][..]].concat())),
                    _ => paths.push(path.clone()),
                }
            }
            // One that only re-exports, as a prelude does, is looked through.
            let has_code = !module.defined.is_empty() || module.words.contains("impl");
            for path in paths.iter().filter(|_| has_code) {
                let to = self.resolve(from, path, DEPTH).unwrap_or_default();
                if let Some(fork) = from.iter().zip(&to).position(|(a, b)| a != b) {
                    let example = format!("{} uses {}", from.join("::"), path.join("::"));
                    edges.insert((from[..=fork].into(), to[..=fork].into()), example);
                }
            }
        }
        edges
    }

    /// Each import that is part of a circle.
    fn cycles(&self) -> impl Iterator<Item = String> + use<> {
        let edges = self.edges();
        let leads = |start: &ModulePath, goal: &ModulePath| {
            let (mut seen, mut open) = (BTreeSet::new(), vec![start]);
            while let Some(module) = open.pop() {
                let next = edges.keys().filter(|it| it.0 == *module).map(|it| &it.1);
                open.extend(next.filter(|&it| seen.insert(it)));
            }
            seen.contains(goal)
        };
        let circular = edges.iter().filter(|((from, to), _)| leads(to, from));
        let describe =
            |((_, to), example): (&(_, ModulePath), _)| format!("{example}, of {}", to.join("::"));
        Vec::from_iter(circular.map(describe)).into_iter()
    }
}

impl Module {
    /// `is_top` says that `tokens` are in no item's body.
    fn read(&mut self, tokens: TokenStream, is_top: bool) {
        let tokens = Vec::from_iter(tokens);
        let text = |index: usize| match tokens.get(index) {
            None | Some(TokenTree::Group(_) | TokenTree::Literal(_)) => String::new(),
            Some(token) => token.to_string(),
        };
        let mut index = 0;
        while let Some(token) = tokens.get(index) {
            let (word, before) = (text(index), text(index.wrapping_sub(1)));
            index += 1;
            match (token, word.as_str()) {
                (TokenTree::Group(group), _) => self.read(group.stream(), is_top && before == "!"),
                (_, "use") if text(index) != "<" => {
                    let end = (index..tokens.len()).find(|&it| text(it) == ";");
                    let tree = &tokens[index..end.unwrap_or(index)];
                    if let Ok(parsed) = syn::parse2(TokenStream::from_iter(tree.to_vec())) {
                        self.add_use(Vec::new(), &parsed);
                        index += tree.len();
                    }
                }
                (_, "crate" | "super") if text(index) == ":" => {
                    let mut path = vec![word];
                    while text(index) == ":" && text(index + 1) == ":" {
                        path.push(text(index + 2));
                        index += 3;
                    }
                    self.paths.push(path);
                }
                (_, "macro_rules") => _ = self.defined.insert(text(index + 1)),
                (_, "struct" | "enum" | "trait") => _ = self.defined.insert(text(index)),
                (_, "type" | "const" | "static" | "fn") if is_top => {
                    self.defined.insert(text(index));
                }
                // After a dot it is a field or a method, and after colons an enum's variant.
                (TokenTree::Ident(_), _) if before != "." && text(index.wrapping_sub(3)) != ":" => {
                    self.words.insert(word);
                }
                _ => {}
            }
        }
    }

    fn add_use(&mut self, mut path: Vec<String>, tree: &UseTree) {
        let (name, bound) = match tree {
            UseTree::Path(it) => {
                path.push(it.ident.to_string());
                return self.add_use(path, &it.tree);
            }
            UseTree::Group(group) => {
                return (group.items.iter()).for_each(|it| self.add_use(path.clone(), it));
            }
            UseTree::Name(it) => (Some(&it.ident), it.ident.to_string()),
            UseTree::Rename(it) => (Some(&it.ident), it.rename.to_string()),
            UseTree::Glob(_) => (None, "*".into()),
        };
        path.extend(name.map(ToString::to_string));
        self.uses.push((path, bound));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cycles(files: &[(&str, &str)]) -> Vec<String> {
        let files = files.iter().map(|&(name, text)| (name.into(), text.into()));
        Crate::parse(&files.collect()).unwrap().cycles().collect()
    }

    #[test]
    fn a_circle_is_found_through_a_folder_a_re_export_and_a_glob() {
        let mut files = vec![
            ("lib.rs", "pub use crate::a::*;"),
            ("a.rs", "pub struct A(crate::b::c::C);"),
            ("b/mod.rs", ""),
            (
                "b/c.rs",
                "use crate::prelude::*; records! { pub struct C; }",
            ),
            ("prelude.rs", "pub(crate) use crate::A;"),
        ];
        assert_eq!(cycles(&files), [""; 0]);
        files[3].1 = "use crate::prelude::*; records! { pub struct C(A); }";
        assert_eq!(
            cycles(&files),
            [
                "a uses crate::b::c::C, of b",
                "b::c uses crate::prelude::A, of a"
            ]
        );
    }
}
