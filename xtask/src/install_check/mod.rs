//! `cargo xtask install-check`: builds new projects outside the checkout against the crates as they would be released.

mod readme;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use tempfile::TempDir;
use xtask::command::{create_cargo_command, run_command};

use self::readme::QuickStart;
use crate::workspace::Workspace;

/// A project in `xtask/consumers`.
struct Consumer {
    name: &'static str,
    /// The Cargo subcommand that checks the project.
    subcommand: &'static str,
    versions: Versions,
}

/// How the versions of a project's dependencies are chosen.
#[derive(Clone, Copy)]
enum Versions {
    /// From the workspace's lock file, so that most dependencies are already compiled.
    Locked,
    /// By Cargo's resolver, without a lock file, as in a user's new project.
    Latest,
}

const CONSUMERS: [Consumer; 4] = [
    Consumer { name: "core-alone", subcommand: "run", versions: Versions::Locked },
    Consumer { name: "renamed", subcommand: "run", versions: Versions::Locked },
    Consumer { name: "own-checkpointer", subcommand: "test", versions: Versions::Locked },
    // Only the resolver can show that a version of `libsqlite3-sys` satisfies both `rusqlite` and the latest `sqlx`.
    Consumer { name: "with-sqlx", subcommand: "run", versions: Versions::Latest },
];

pub(crate) fn check_installation() -> Result<()> {
    let staging = StagingArea { workspace: Workspace::load()?, directory: tempfile::tempdir()? };
    let quick_start = QuickStart::extract(&fs::read_to_string(staging.workspace.root.join("README.md"))?)?;

    let packages_directory = staging.unpack_packages()?;
    staging.run_cargo(&packages_directory.join("superstep"), Versions::Locked, &["check", "--all-features"])?;

    let registry_project = packages_directory.join("quick-start");
    quick_start.create_project(&registry_project)?;
    staging.run_cargo(&registry_project, Versions::Locked, &["run"])?;

    for consumer in &CONSUMERS {
        let source_directory = staging.workspace.root.join("xtask/consumers").join(consumer.name);
        run_command(Command::new("cp").arg("-R").arg(source_directory).arg(&packages_directory))?;
        staging.run_cargo(&packages_directory.join(consumer.name), consumer.versions, &[consumer.subcommand])?;
    }

    let git_project = staging.directory.path().join("quick-start");
    quick_start.create_project(&git_project)?;
    let repository_url = staging.commit_work_tree()?;
    staging.run_cargo(&git_project, Versions::Locked, &["add", "superstep", "--git", &repository_url])?;
    staging.run_cargo(&git_project, Versions::Locked, &["run"])?;

    println!("The quick start runs from the packages and from git, and {} other projects work", CONSUMERS.len());
    Ok(())
}

/// A temporary directory outside the checkout, so that the checkout's manifests and Cargo configuration do not apply.
struct StagingArea {
    workspace: Workspace,
    directory: TempDir,
}

impl StagingArea {
    /// Packages the published crates and unpacks them into one directory, which it returns. A `[patch]` section makes
    /// projects in that directory use the unpacked crates instead of the registry's.
    fn unpack_packages(&self) -> Result<PathBuf> {
        // Verification would compile each package's dependencies again, and the projects compile every package anyway.
        let package_arguments = ["package", "--workspace", "--exclude", "xtask", "--allow-dirty", "--no-verify"];
        run_command(create_cargo_command().args(package_arguments))?;

        let packages_directory = self.directory.path().join("packaged");
        let mut cargo_config = String::from("[patch.crates-io]\n");
        for package in &self.workspace.packages {
            let name = &package.name;
            let archive = self.workspace.target_directory.join(format!("package/{name}-{}.crate", package.version));
            let destination = packages_directory.join(name);
            fs::create_dir_all(&destination)?;
            run_command(
                Command::new("tar").arg("-xzf").arg(archive).arg("--strip-components=1").current_dir(&destination),
            )?;
            for file in ["README.md", "LICENSE-APACHE", "LICENSE-MIT"] {
                ensure!(destination.join(file).is_file(), "the package `{name}` has no {file}");
            }
            cargo_config += &format!("{name}.path = \"{name}\"\n");
        }
        fs::create_dir(packages_directory.join(".cargo"))?;
        fs::write(packages_directory.join(".cargo/config.toml"), cargo_config)?;
        Ok(packages_directory)
    }

    /// Commits the work tree to a new repository, so that uncommitted changes are checked too, and returns its URL.
    fn commit_work_tree(&self) -> Result<String> {
        let repository = self.directory.path().join("superstep.git");
        let run_git = |arguments: &[&str]| {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=xtask", "-c", "user.email=xtask@localhost"]).args(arguments);
            // When a Git hook runs this task, `GIT_INDEX_FILE` points to the checkout's own index.
            git.env_remove("GIT_INDEX_FILE").env("GIT_DIR", &repository).env("GIT_WORK_TREE", &self.workspace.root);
            run_command(git.current_dir(&self.workspace.root))
        };
        run_git(&["init", "--quiet"])?;
        run_git(&["add", "--all"])?;
        run_git(&["commit", "--quiet", "--no-gpg-sign", "--message", "The work tree"])?;
        Ok(format!("file://{}", repository.display()))
    }

    /// Runs Cargo in `project_directory`, with the workspace's profile and target directory to reuse compiled crates.
    fn run_cargo(&self, project_directory: &Path, versions: Versions, arguments: &[&str]) -> Result<()> {
        eprintln!("In {}", project_directory.display());
        if let Versions::Locked = versions {
            fs::copy(self.workspace.root.join("Cargo.lock"), project_directory.join("Cargo.lock"))?;
        }
        let mut cargo = create_cargo_command();
        cargo.arg("--quiet").args(arguments).current_dir(project_directory);
        cargo.env("CARGO_TARGET_DIR", &self.workspace.target_directory);
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        run_command(&mut cargo)
    }
}
