//! Builds the agent as a shared library, for the recorder to embed.
//!
//! `cargo install` copies no library, and stable cargo cannot hand one build product to another.
//! So this has cargo build a wrapper of `nvkit-agent`. That needs no network, since the cargo that
//! runs this has downloaded every dependency already.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The crates of ours that the agent is built on.
const OURS: [&str; 3] = ["nvkit-core", "nvkit-cupti-sys", "nvkit-cupti"];

struct Wrapper {
    /// The folder of the agent's crate.
    agent: PathBuf,
    /// The wrapper's.
    out: PathBuf,
    target: String,
}

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let wrapper = Wrapper {
        agent: path("DEP_NVKIT_AGENT_SOURCE")?,
        out: path("OUT_DIR")?,
        target: env::var("TARGET")?,
    };
    let agent = wrapper.out.join("agent.so");
    // These link no program, so they need not wait for the real one.
    if ["CLIPPY_ARGS", "DOCS_RS"].iter().any(|name| {
        println!("cargo::rerun-if-env-changed={name}");
        env::var_os(name).is_some()
    }) {
        return Ok(fs::write(agent, "")?);
    }

    // The linker decides which glibc the agent needs, and cargo may not notice another.
    let target = wrapper.target.to_uppercase().replace(['-', '.'], "_");
    println!("cargo::rerun-if-env-changed=CARGO_TARGET_{target}_LINKER");

    wrapper.resolve()?;
    let library = wrapper.build()?;
    fs::copy(&library, agent)?;

    // A makefile's rule: the library, and then each of its sources.
    let rule = fs::read_to_string(library.with_extension("d"))?.replace("\\ ", "\0");
    for source in rule.split_whitespace().skip(1) {
        let source = PathBuf::from(source.replace('\0', " "));
        if !source.starts_with(&wrapper.out) {
            println!("cargo::rerun-if-changed={}", source.display());
        }
    }
    Ok(())
}

impl Wrapper {
    /// Writes the wrapper, in the first way whose dependencies are all on this machine.
    fn resolve(&self) -> Result<()> {
        // NVTX unloads a library that turns it down, and ours may have threads by then.
        let script = r#"fn main() { println!("cargo::rustc-link-arg=-Wl,-z,nodelete") }"#;
        fs::write(self.out.join("build.rs"), script)?;
        fs::write(self.out.join("lib.rs"), "nvkit_agent::entry_points!();")?;

        // The lock of the project that is being built, or else our own. Its versions are not the
        // ones that were downloaded if cargo was free to ignore it, as `cargo install` is.
        let own = path("CARGO_MANIFEST_DIR")?;
        let mut folders = self.out.ancestors().skip(1).chain(own.ancestors());
        let lock = folders.find_map(|folder| fs::read(folder.join("Cargo.lock")).ok());
        let mut problems = String::new();
        for (source, patches) in [
            (self.agent.clone(), String::new()),
            (self.agent.clone(), self.siblings()?),
            (self.unvendored()?, String::new()),
        ] {
            let manifest = format!(
                r#"
                package = {{ name = "nvkit-agent-library", edition = "2024" }}
                lib = {{ path = "lib.rs", crate-type = ["cdylib"] }}
                dependencies.nvkit-agent.path = {}
                workspace.exclude = ["crates"]
                {patches}"#,
                quoted(&source)?
            );
            fs::write(self.out.join("Cargo.toml"), manifest)?;
            for lock in lock.as_deref().into_iter().chain([&[][..]]) {
                fs::write(self.out.join("Cargo.lock"), lock)?;
                let tree = self.cargo("tree")?.output()?;
                if tree.status.success() {
                    return Ok(());
                }
                problems += &String::from_utf8_lossy(&tree.stderr);
            }
        }
        eprintln!("{problems}");
        Err("cannot find the agent's dependencies, in any of the ways above".into())
    }

    /// The agent in a tree of links that is laid out as the repository is. `cargo vendor` renames
    /// the folders of a git dependency, but not the paths between them.
    fn unvendored(&self) -> Result<PathBuf> {
        let tree = self.out.join("crates");
        fs::create_dir_all(&tree)?;
        #[cfg(unix)]
        for name in OURS.into_iter().chain(["nvkit-agent"]) {
            let (folder, link) = (self.agent.with_file_name(name), &name["nvkit-".len()..]);
            if folder.exists() && fs::read_link(tree.join(link)).is_err() {
                std::os::unix::fs::symlink(folder, tree.join(link))?;
            }
        }
        Ok(tree.join("agent"))
    }

    /// Patches for our packages that lie unpacked beside the agent. They are needed where no
    /// registry has them, as while `cargo package` verifies a release.
    fn siblings(&self) -> Result<String> {
        let mut patches = String::new();
        let folders = self.agent.parent().and_then(|it| it.read_dir().ok());
        for (index, folder) in folders.into_iter().flatten().flatten().enumerate() {
            let folder = folder.path();
            let stem = folder.file_name().and_then(OsStr::to_str).unwrap_or("");
            let is_it = |name: &&str| {
                let version = stem.strip_prefix(name).and_then(|it| it.strip_prefix('-'));
                stem == *name || version.is_some_and(|it| it.starts_with(char::is_numeric))
            };
            if let Some(name) = OURS.into_iter().find(is_it)
                && folder.join("Cargo.toml").exists()
            {
                let patch = format!(r#"{{ package = "{name}", path = {} }}"#, quoted(&folder)?);
                patches += &format!("patch.crates-io.sibling{index} = {patch}\n");
            }
        }
        Ok(patches)
    }

    fn build(&self) -> Result<PathBuf> {
        let status = (self.cargo("build")?.arg("--release"))
            .env("CARGO_PROFILE_RELEASE_STRIP", "symbols")
            // A panic of ours must not end the traced program.
            .env("CARGO_PROFILE_RELEASE_PANIC", "unwind")
            .status()?;
        if !status.success() {
            return Err(format!("cannot build the agent: {status}").into());
        }
        let folder = self.out.join("target").join(&self.target);
        Ok(folder.join("release/libnvkit_agent_library.so"))
    }

    fn cargo(&self, verb: &str) -> Result<Command> {
        let (mut command, target) = (Command::new(path("CARGO")?), self.out.join("target"));
        // Whoever builds this crate many times can have the agent's dependencies built once.
        let shared = env::var_os("NVKIT_AGENT_BUILD_DIR").map(PathBuf::from);
        command
            .args([verb, "--offline", "--target", &self.target])
            .arg("--manifest-path")
            .arg(self.out.join("Cargo.toml"))
            // A folder of its own, since the cargo that runs this holds the lock on its one.
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_BUILD_BUILD_DIR", shared.unwrap_or(target));
        Ok(command)
    }
}

fn path(variable: &str) -> Result<PathBuf> {
    let value = env::var_os(variable).ok_or(format!("cargo has not set {variable}"))?;
    Ok(value.into())
}

/// As a TOML string.
fn quoted(path: &Path) -> Result<String> {
    let text = path.to_str().ok_or("the source's path is not UTF-8")?;
    let text = text.replace('\\', "\\\\").replace('"', "\\\"");
    Ok(format!("\"{text}\""))
}
