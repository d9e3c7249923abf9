//! What the safe crate's source uses, and which methods say so.
//!
//! It is read line by line, since most of it is inside macros.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use super::header::family;
use super::patterns::{captures, regex};

#[derive(Default)]
pub(super) struct Source {
    /// NVML's names that are in code, as opposed to comments and strings.
    used: BTreeSet<String>,
    /// The methods whose documentation or row names each function.
    methods: BTreeMap<String, BTreeSet<String>>,
    /// Each public method, by its name.
    declarations: BTreeMap<String, Method>,
}

pub(super) struct Method {
    pub(super) file: String,
    /// That of its `fn`, from zero.
    pub(super) line: usize,
    /// NVML's names in its attributes and its row.
    pub(super) aliases: BTreeSet<String>,
}

impl Source {
    pub(super) fn parse(files: &BTreeMap<String, String>) -> Self {
        let [name, string, owner, method] = [
            r"\b(nvml|NVML_)\w+",
            r#""[^"]*""#,
            r"^ *(?:unsafe )?impl(?:<.*?>)? (?:\w+ for )?(Control<'_, )?(\w+)",
            r"^ *(pub )?(?:unsafe )?fn (\w+)",
        ]
        .map(regex);
        let names =
            |text: &str| Vec::from_iter(name.find_iter(text).map(|it| it.as_str().to_owned()));

        let mut source = Self::default();
        let (mut ty, mut current, mut documented) = (String::new(), None, Vec::new());
        let (mut is_in_rows, mut aliases) = (false, BTreeSet::new());
        let lines = (files.iter())
            .flat_map(|(file, text)| text.lines().enumerate().map(move |line| (file, line)));
        for (file, (number, line)) in lines {
            let (code, comment) = line.split_once("//").unwrap_or((line, ""));
            is_in_rows = code == "methods! {" || (is_in_rows && code != "}");
            let says_calls = comment.contains("Calls ") || comment.contains("calls `");
            if comment.starts_with("/ ") && (says_calls || !documented.is_empty()) {
                documented.extend(names(comment));
            }
            if code.contains("#[doc(alias") {
                aliases.extend(names(code));
            }
            if let Some(found) = owner.captures(code) {
                let control = if found.get(1).is_some() {
                    "::control()"
                } else {
                    ""
                };
                ty = format!("{}{control}", &found[2]);
            }
            if let Some(found) = method.captures(code) {
                let joint = if ty.ends_with(')') { "." } else { "::" };
                let is_public = is_in_rows || found.get(1).is_some();
                current = is_public.then(|| format!("{ty}{joint}{}", &found[2]));
                source.credit(&current, documented.drain(..));
                let declaration = Method {
                    file: file.clone(),
                    line: number,
                    aliases: mem::take(&mut aliases),
                };
                (source.declarations).extend(current.clone().zip(Some(declaration)));
            }
            let code = string.replace_all(code, "");
            let used = names(&code);
            if is_in_rows {
                source.credit(&current, used.iter().cloned());
                if let Some(row) = (current.as_ref()).and_then(|it| source.declarations.get_mut(it))
                {
                    row.aliases.extend(used.iter().cloned());
                }
            }
            source.used.extend(used);
        }
        source
    }

    fn credit(&mut self, method: &Option<String>, functions: impl Iterator<Item = String>) {
        for function in functions {
            self.methods
                .entry(function)
                .or_default()
                .extend(method.clone());
        }
    }

    pub(super) fn uses(&self, name: &str) -> bool {
        self.used.contains(name)
    }

    /// `name` must be from [`methods`](Self::methods).
    pub(super) fn method(&self, name: &str) -> &Method {
        &self.declarations[name]
    }

    /// Documentation may name a function's family, for all its versions.
    pub(super) fn methods(&self, function: &str) -> BTreeSet<String> {
        let named = |name| self.methods.get(name).filter(|methods| !methods.is_empty());
        (named(function).or(named(family(function).0)).cloned()).unwrap_or_default()
    }
}

/// The functions that have a row in the tests' catalogue.
pub(super) fn rows(catalog: &str) -> BTreeSet<String> {
    captures(r"(?m)^    (nvml\w+)(?::| without|$)", catalog)
        .map(|[name]| name)
        .collect()
}
