//! Running bindgen so that its output does not depend on the host.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use bindgen::{Builder, Formatter, RustEdition, RustTarget};

const NATIVE: &str = "x86_64-unknown-linux-gnu";

/// Loads libclang now, because bindgen would panic without it.
pub(super) fn load() -> Result<()> {
    clang_sys::load().map_err(|cause| {
        anyhow!(
            "generating bindings needs libclang. Install it (Debian: apt-get install \
             libclang-dev), or set LIBCLANG_PATH to the folder that holds it.\n{cause}"
        )
    })
}

#[derive(Clone)]
pub(super) struct Clang {
    target: &'static str,
    args: Vec<String>,
}

impl Clang {
    pub(super) fn new(headers: &Path, vendored: &Path) -> Self {
        let mut args = vec!["-nostdinc".to_owned()];
        let folders = [headers, &headers.join("libc"), vendored];
        args.extend(folders.map(|folder| format!("-I{}", folder.display())));
        let target = NATIVE;
        Self { target, args }
    }

    /// The same, but with the types and layouts of `target`.
    pub(super) fn for_target(&self, target: &'static str) -> Self {
        Self {
            target,
            ..self.clone()
        }
    }

    /// The same, but with the headers in `folder` in place of those of the same name.
    pub(super) fn preferring(&self, folder: &Path) -> Self {
        let first = format!("-I{}", folder.display());
        Self {
            args: [&[first], &self.args[..]].concat(),
            ..*self
        }
    }

    /// Translates the C `source` into Rust items.
    pub(super) fn translate(
        &self,
        source: &str,
        configure: impl FnOnce(Builder) -> Builder,
    ) -> Result<Vec<syn::Item>> {
        let target = RustTarget::stable(85, 0).map_err(|error| anyhow!("{error}"))?;
        let builder = Builder::default()
            .header_contents("input.h", source)
            .clang_arg(format!("--target={}", self.target))
            .clang_args(&self.args)
            .detect_include_paths(false)
            .rust_target(target)
            .rust_edition(RustEdition::Edition2024)
            .use_core()
            // NVIDIA's prose may not be redistributed.
            .generate_comments(false)
            .formatter(Formatter::None);
        let bindings = configure(builder)
            .generate()
            .context("clang cannot parse the headers")?;
        Ok(syn::parse_file(&bindings.to_string())?.items)
    }
}
