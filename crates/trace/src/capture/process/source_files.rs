//! What a trace keeps of the path of a Python file, and whose code that is.
//!
//! A path may have a home folder or a user's name in it. So it is kept only from the script's
//! folder, or from where its package is. Of any other, the file's name is kept.

use std::path::{Component, Path, PathBuf};

use nix::unistd::Pid;
use nvkit_agent::protocol::LONGEST_TEXT;
use nvkit_core::text::cut;
use rustc_hash::FxHashMap;

use crate::capture::procfs;
use crate::event::{Name, Origin};

/// Their frames say how work is launched, and not what for.
#[rustfmt::skip]
const FRAMEWORKS: [&str; 12] = [
    "torch", "functorch", "triton", "jax", "jaxlib", "cupy", "cupyx", "cuda", "numba",
    "numba_cuda", "numpy", "tensorflow",
];

pub(super) struct SourceFiles {
    /// The process's, while it lives, and ours.
    roots: [PathBuf; 2],
    home: Option<PathBuf>,
    script_folder: Option<PathBuf>,
    known: FxHashMap<String, (Name, Origin)>,
}

impl SourceFiles {
    pub(super) fn of(pid: Pid) -> Self {
        Self {
            roots: [format!("/proc/{pid}/root").into(), "/".into()],
            home: procfs::variable(pid, "HOME").or_else(std::env::home_dir),
            script_folder: None,
            known: FxHashMap::default(),
        }
    }

    /// A stack's functions come from the outside in, so the user's first module is the script.
    pub(super) fn describe(&mut self, file: &str, function: &str) -> (Name, Origin) {
        if let Some(known) = self.known.get(file) {
            return known.clone();
        }
        let (is_module, bracketed) = (function == "<module>", file.strip_prefix('<'));
        let (shown, origin) = match bracketed {
            Some(rest) => not_a_file(rest, is_module),
            None => self.shorten(&normalise(file), is_module),
        };
        let described = (cut(&shown, LONGEST_TEXT).into(), origin);
        if bracketed.is_none() {
            self.known.insert(file.into(), described.clone());
        }
        described
    }

    fn shorten(&mut self, path: &Path, is_module: bool) -> (String, Origin) {
        let parts = Vec::from_iter(path.iter().filter_map(|it| it.to_str()));
        let Some((&name, folders)) = parts.split_last().filter(|it| *it.0 != "/") else {
            return (String::new(), Origin::Framework);
        };
        let after = |is_root: &dyn Fn(&[&str]) -> bool| {
            let length = (1..=folders.len()).rfind(|&it| is_root(&folders[..it]))?;
            Some(parts[length..].join("/"))
        };
        if is_generated(name) {
            return (name.into(), Origin::Framework);
        }
        if let Some(rest) = after(&|it| matches!(it, [.., "site-packages" | "dist-packages"])) {
            return of_package(rest, Origin::Package);
        }
        if let Some(rest) =
            after(&|it| matches!(it, [.., "lib" | "lib64", last] if last.starts_with("python3")))
        {
            return (rest, Origin::Framework);
        }
        // Such as `vllm`, which only calls the main function of its package.
        if folders.last() == Some(&"bin") && !name.contains('.') {
            return (name.into(), Origin::Framework);
        }
        if is_module && path.is_absolute() && self.script_folder.is_none() {
            self.script_folder = path.parent().map(Path::to_owned);
        }
        let script_folder = self.script_folder.as_deref();
        let folder = script_folder.filter(|it| path.starts_with(it) && !self.holds_homes(it));
        let shown = path.strip_prefix(folder.unwrap_or_else(|| self.package_root(path)));
        of_package(
            shown.map_or(name.into(), |it| it.to_string_lossy().into()),
            Origin::Program,
        )
    }

    /// The folder of the outermost package that `path` is in, or else its own.
    fn package_root<'a>(&self, path: &'a Path) -> &'a Path {
        let is_package = |folder: &Path| {
            let Ok(inside) = folder.strip_prefix("/") else {
                return false;
            };
            let has_mark = |root: &PathBuf| root.join(inside).join("__init__.py").exists();
            folder.parent().is_some_and(|it| !self.holds_homes(it))
                && self.home.as_deref() != Some(folder)
                && self.roots.iter().any(has_mark)
        };
        let mut folders = path.ancestors().skip(1);
        folders.find(|it| !is_package(it)).unwrap_or(path)
    }

    fn holds_homes(&self, folder: &Path) -> bool {
        let holds = |home: &Path| home != folder && home.starts_with(folder);
        holds("/home/any".as_ref()) || self.home.as_deref().is_some_and(holds)
    }
}

/// One that is not a framework's is of `origin`.
fn of_package(path: String, origin: Origin) -> (String, Origin) {
    let package = path.split_once('/').map(|it| it.0);
    match package.is_some_and(|it| FRAMEWORKS.contains(&it)) {
        true => (path, Origin::Framework),
        false => (path, origin),
    }
}

/// `name` is what follows the `<`. torch.fx adds a path after the `>`, and others put one inside.
fn not_a_file(name: &str, is_module: bool) -> (String, Origin) {
    let name = name.split(['>', '/']).next().unwrap_or_default().trim_end();
    let is_typed = ["stdin", "console", "python-input", "ipython-input"]
        .iter()
        .any(|it| name.starts_with(it));
    let origin = match name {
        _ if is_typed => Origin::Program,
        // It is `python -c`, or the start of a worker. A function there is of a library's `exec`.
        "string" if is_module => Origin::Package,
        _ => Origin::Framework,
    };
    (format!("<{name}>"), origin)
}

/// `torch.compile` names its files by a hash, wherever its cache is.
fn is_generated(name: &str) -> bool {
    let is_digit = |it: u8| matches!(it, b'a'..=b'z' | b'2'..=b'7');
    let hash = name.strip_prefix('c').and_then(|it| it.strip_suffix(".py"));
    hash.is_some_and(|it| it.len() == 51 && it.bytes().all(is_digit))
}

/// Without `.` and `..`.
fn normalise(file: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in Path::new(file).components() {
        match part {
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            part => path.push(part),
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::Origin::*;
    use super::*;

    fn files(script: &str) -> SourceFiles {
        let mut files = SourceFiles::of(Pid::this());
        files.home = Some("/net/users/ann".into());
        files.describe(script, "<module>");
        files
    }

    #[test]
    fn a_path_is_kept_from_the_script_or_the_package() {
        let hash = format!("c{}.py", "a2".repeat(26).split_off(1));
        let mut files = files("/home/ann/job/./train.py");
        #[rustfmt::skip]
        let expected = [
            ("/home/ann/job/models/net.py", "models/net.py", Program),
            ("/home/ann/job/../other/tool.py", "tool.py", Program),
            ("../../ann/tool.py", "tool.py", Program),
            ("/home/ann/job/.venv/lib/python3.12/site-packages/vllm/a.py", "vllm/a.py", Package),
            ("/usr/lib/python3/dist-packages/torch/nn/a.py", "torch/nn/a.py", Framework),
            ("/home/ann/conda/lib/python3.14t/asyncio/a.py", "asyncio/a.py", Framework),
            ("/home/ann/job/.venv/bin/vllm", "vllm", Framework),
            (&format!("/tmp/torchinductor_ann/a2/{hash}"), &hash, Framework),
            ("<eval_with_key>.3 from /home/ann/a.py:4 in f", "<eval_with_key>", Framework),
            ("<generated by /home/ann/a.py>", "<generated by>", Framework),
            ("<string>", "<string>", Framework),
            ("<stdin>", "<stdin>", Program),
            ("", "", Framework),
            ("/", "", Framework),
        ];
        for (path, shown, origin) in expected {
            assert_eq!(files.describe(path, "f"), (shown.into(), origin), "{path}");
        }
    }

    #[test]
    fn a_script_above_the_home_folders_does_not_show_them() {
        for script in ["/train.py", "/home/train.py", "/net/train.py"] {
            for path in ["/home/bob/tool.py", "/net/users/ann/tool.py"] {
                assert_eq!(files(script).describe(path, "f").0, "tool.py");
            }
        }
    }

    #[test]
    fn a_package_that_is_not_installed_is_found_by_its_marks() {
        let root = tempfile::tempdir().unwrap();
        let home = root.path().join("ann");
        std::fs::create_dir_all(home.join("shop/ops")).unwrap();
        for folder in ["", "shop", "shop/ops"] {
            std::fs::write(home.join(folder).join("__init__.py"), "").unwrap();
        }
        let (mut files, path) = (files("/job/train.py"), home.join("shop/ops/a.py"));
        files.home = Some(home);
        let described = files.describe(path.to_str().unwrap(), "f");
        assert_eq!(described, ("shop/ops/a.py".into(), Program));
    }
}
