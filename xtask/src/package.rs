//! Packaging every crate, and using it from outside the checkout as a new user would.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{self, cargo};
use crate::workspace::{Crate, Workspace};

/// What each library's README must print, on the simulated machine.
const EXPECTED: [(&str, &str); 6] = [
    ("nvkit-nvml", "NVIDIA H100 80GB HBM3"),
    ("nvkit-nvml-sys", "GPUs: 1"),
    ("nvkit-cupti", "0 records were lost"),
    ("nvkit-cupti-sys", "CUPTI 130001"),
    ("nvkit-sim", "650000 mW"),
    ("nvkit-trace", "exit status: 0"),
];

/// Where a user gets the crates from.
enum Origin {
    /// The URL of a repository.
    Git(String),
    /// The folder of the unpacked packages, and a configuration that stands them in for crates.io.
    Packages { folder: PathBuf, config: PathBuf },
}

struct Trial<'a> {
    workspace: &'a Workspace,
    /// Outside the checkout, so that none of its files or settings are found.
    folder: PathBuf,
    /// Shared, so that other people's crates are compiled once.
    target: &'a Path,
    /// The simulator, under the names of NVIDIA's libraries.
    libraries: &'a Path,
    origin: Origin,
}

pub(crate) fn run(root: &Path) -> Result<()> {
    let (workspace, outside) = (Workspace::read(root)?, tempfile::tempdir()?);
    // A new folder each time, or cargo would verify against its copies of the last run's packages.
    let target = outside.path().join("target");
    let crates = "--workspace --exclude nvkit-tests* --exclude xtask";
    let mut package = cargo(root, &format!("package --locked --allow-dirty {crates}"));
    shell::run(shell::unoptimised(package.env("CARGO_TARGET_DIR", &target)))?;
    let packages = unpack(&workspace, &target, &outside.path().join("unpacked"))?;
    if let Origin::Packages { config, .. } = &packages {
        crate::simulator::test_project(root, &outside.path().join("user"), config, &target)?;
    }
    let libraries = simulate(&workspace, &outside.path().join("lib"))?;
    let git = Origin::Git(format!("file://{}", root.display()));
    for (name, origin) in [("git", git), ("packages", packages)] {
        let trial = Trial {
            workspace: &workspace,
            folder: outside.path().join(name),
            target: &target,
            libraries: &libraries,
            origin,
        };
        fs::create_dir(&trial.folder)?;
        trial.install()?;
        (trial.run_readmes()).with_context(|| format!("a README fails, from {name}"))?;
    }
    println!("every crate is packaged, and works from git and from its package");
    Ok(())
}

fn unpack(workspace: &Workspace, target: &Path, folder: &Path) -> Result<Origin> {
    fs::create_dir(folder)?;
    let mut patches = toml::Table::new();
    for package in &workspace.crates {
        let archive = target.join(format!("package/{}.crate", package.stem()));
        let mut tar = Command::new("tar");
        shell::run(tar.current_dir(folder).arg("xzf").arg(archive))?;
        let unpacked = folder.join(package.stem());
        for file in ["README.md", "LICENSE-MIT", "LICENSE-APACHE"] {
            // A checkout with no symbolic links has only the link's target in the file.
            let size = fs::metadata(unpacked.join(file)).map_or(0, |it| it.len());
            ensure!(size > 100, "the package of {} lacks {file}", package.name);
        }
        let path = unpacked.to_string_lossy().into_owned();
        patches.insert(package.name.clone(), toml::toml!(path = path).into());
    }
    let config = folder.join("config.toml");
    fs::write(
        &config,
        toml::toml!(patch.crates - io = patches).to_string(),
    )?;
    let folder = folder.into();
    Ok(Origin::Packages { folder, config })
}

fn simulate(workspace: &Workspace, folder: &Path) -> Result<PathBuf> {
    let nvml = crate::drop_in::build(&workspace.root, "dev")?;
    let build = "build --locked --example simulated_cuda";
    shell::run(&mut cargo(&workspace.root, build))?;
    fs::create_dir(folder)?;
    let name = crate::drop_in::NAME;
    fs::copy(nvml.join(name), folder.join(name))?;
    // One file, so that the loader gives both names the same state.
    let cuda = workspace.target.join("debug/examples/libsimulated_cuda.so");
    fs::copy(cuda, folder.join("libcuda.so.1"))?;
    fs::hard_link(folder.join("libcuda.so.1"), folder.join("libcupti.so.13"))?;
    Ok(folder.into())
}

impl Trial<'_> {
    fn cargo(&self, folder: &Path, args: &str) -> Command {
        let mut command = cargo(folder, args);
        shell::unoptimised(command.env("CARGO_TARGET_DIR", self.target));
        if let Origin::Packages { config, .. } = &self.origin {
            command.arg("--config").arg(config);
        }
        command
    }

    /// Installs the command, and runs those of the tracer's tests that show its agent to work.
    fn install(&self) -> Result<()> {
        let mut install = self.cargo(&self.folder, "install --quiet --debug --root .");
        shell::run(match &self.origin {
            Origin::Git(url) => install.args(["--locked", "--git", url, "nvkit"]),
            Origin::Packages { folder, .. } => {
                (install.arg("--path")).arg(folder.join(self.workspace.find("nvkit")?.stem()))
            }
        })?;
        let installed = fs::read_dir(self.folder.join("bin"))?.count();
        ensure!(installed == 1, "{installed} files were installed, not one");
        let mut tests = cargo(
            &self.workspace.root,
            "test --locked --test trace -- timeline standby",
        );
        shell::run(tests.env("NVKIT_TEST_COMMAND", self.folder.join("bin/nvkit")))
    }

    /// Runs each library's README as a new project. Those share a workspace, and so one build.
    fn run_readmes(&self) -> Result<()> {
        let projects = self.folder.join("projects");
        fs::create_dir_all(projects.join(".cargo"))?;
        let manifest = "[workspace]\nresolver = \"3\"\n";
        fs::write(projects.join("Cargo.toml"), manifest)?;
        for (package, _) in EXPECTED {
            self.write_project(&projects, self.workspace.find(package)?)?;
        }
        // The tracer's build script has to find its dependencies there too.
        if matches!(self.origin, Origin::Git(_)) {
            let config = shell::read(&mut self.cargo(&projects, "vendor"))?;
            fs::write(projects.join(".cargo/config.toml"), config)?;
        }
        for (package, expected) in EXPECTED {
            let mut run = self.cargo(&projects, &format!("run --quiet --bin uses-{package}"));
            run.env("LD_LIBRARY_PATH", self.libraries);
            let output = shell::read(run.env("NVKIT_CUPTI_LIBRARY", "libcupti.so.13"))?;
            ensure!(
                output.contains(expected),
                "{package} prints {output:?}, with no {expected:?}"
            );
        }
        Ok(())
    }

    /// Makes a project in `folder` with the README's `cargo add` line and its example.
    fn write_project(&self, folder: &Path, package: &Crate) -> Result<()> {
        let readme = fs::read_to_string(package.manifest_path.with_file_name("README.md"))?;
        let name = format!("uses-{}", package.name);
        shell::run(cargo(folder, "new --quiet --vcs none").arg(&name))?;
        let project = folder.join(name);

        let wanted = readme.lines().find_map(|it| it.strip_prefix("cargo add "));
        for dependency in wanted.context("it has no `cargo add`")?.split(' ') {
            let mut add = self.cargo(&project, "add --quiet");
            match (&self.origin, self.workspace.find(dependency)) {
                (_, Err(_)) => shell::run(add.arg(dependency))?,
                (Origin::Git(url), Ok(_)) => shell::run(add.args([dependency, "--git", url]))?,
                // `cargo add` looks in the registry, and not at the patches.
                (Origin::Packages { .. }, Ok(ours)) => {
                    let manifest = project.join("Cargo.toml");
                    let mut manifest = fs::File::options().append(true).open(manifest)?;
                    writeln!(manifest, "{dependency} = {:?}", ours.version)?;
                }
            }
        }
        let example = readme.split("```").find(|it| it.starts_with("rust"));
        let example = example.and_then(|it| Some(it.split_once('\n')?.1));
        let example = example.context("it has no example")?;
        Ok(fs::write(project.join("src/main.rs"), example)?)
    }
}
