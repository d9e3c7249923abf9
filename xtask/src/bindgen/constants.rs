//! `#define`s, evaluated by clang.
//!
//! bindgen's own evaluator drops any macro with a `sizeof` or a cast, which is every struct
//! version and size, and it types the rest by value, which makes 64-bit masks 32 bits wide.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Write;
use std::rc::Rc;

use anyhow::{Context, Result};
use bindgen::callbacks::{ParseCallbacks, Token};
use quote::ToTokens;
use regex::Regex;

use super::clang::Clang;
use super::libraries::Library;

/// An object-like macro.
#[derive(Debug, Clone)]
pub(super) struct Define {
    pub(super) name: String,
    pub(super) body: Vec<String>,
}

/// Collects the macros that bindgen meets, in order.
#[derive(Debug, Default, Clone)]
pub(super) struct Collector(pub(super) Rc<RefCell<Vec<Define>>>);

impl ParseCallbacks for Collector {
    fn modify_macro(&self, name: &str, tokens: &mut Vec<Token>) {
        let body = tokens.iter().skip(1);
        self.0.borrow_mut().push(Define {
            name: name.to_owned(),
            body: body
                .map(|t| String::from_utf8_lossy(&t.raw).into())
                .collect(),
        });
    }
}

/// Returns the Rust declaration of each of `defines`, in the same order.
///
/// `enumerators` maps each enumerator to its type, for the macros that only rename one.
pub(super) fn declare(
    clang: &Clang,
    library: &Library,
    defines: &[Define],
    enumerators: &HashMap<String, String>,
) -> Result<Vec<String>> {
    let mut probe = library.source();
    for Define { name, .. } in defines.iter().filter(|define| !define.is_text()) {
        writeln!(probe, "static const unsigned long long v_{name} = {name};")?;
        writeln!(probe, "static const int w_{name} = sizeof({name});")?;
    }
    let items = clang
        .translate(&probe, |builder| builder.allowlist_var("[vw]_.*"))
        .context("if a new macro is no number, add it to `not_values` in libraries.rs")?;
    let numbers: HashMap<String, u64> = items
        .iter()
        .filter_map(|item| match item {
            syn::Item::Const(item) => Some((item.ident.to_string(), number(&item.expr)?)),
            _ => None,
        })
        .collect();

    let wide = Regex::new(library.wide)?;
    let declare = |define: &Define| {
        let Define { name, body } = define;
        if define.is_text() {
            return Ok(format!(
                "pub const {name}: &core::ffi::CStr = c{};",
                body[0]
            ));
        }
        if let [alias] = &body[..]
            && let Some(ty) = enumerators.get(alias)
        {
            return Ok(format!("pub const {name}: {ty} = {alias};"));
        }
        let get = |key| numbers.get(&format!("{key}_{name}")).copied();
        let (value, width) = get('v')
            .zip(get('w'))
            .with_context(|| format!("clang did not evaluate {name}"))?;
        let ty = if define.mentions("sizeof") || body[0].ends_with("_STRUCT_SIZE") {
            "usize"
        } else if width == 8 || wide.is_match(name) {
            "u64"
        } else {
            "u32"
        };
        let hex = (value > 0xffff && body.len() > 1)
            || (ty == "u64" && value > 0)
            || body
                .iter()
                .any(|token| token.starts_with("0x") || token == "<<");
        Ok(if hex {
            format!("pub const {name}: {ty} = {value:#x};")
        } else {
            format!("pub const {name}: {ty} = {value};")
        })
    };
    defines.iter().map(declare).collect()
}

impl Define {
    fn is_text(&self) -> bool {
        self.body[0].starts_with('"')
    }

    fn mentions(&self, word: &str) -> bool {
        self.body.iter().any(|token| token == word)
    }

    /// The struct that this macro is the version of.
    pub(super) fn versioned_struct(&self) -> Option<String> {
        match &self.body[..] {
            [call, _, name, _, version, _] if call == "NVML_STRUCT_VERSION" => {
                Some(format!("nvml{name}_v{version}_t"))
            }
            _ => None,
        }
    }
}

/// bindgen prints the largest unsigned values as negative numbers.
fn number(expr: &syn::Expr) -> Option<u64> {
    let text = expr.to_token_stream().to_string().replace(' ', "");
    text.parse::<i128>().ok().map(|value| value as u64)
}
