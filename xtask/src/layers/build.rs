//! A package with one selection of features, as a user would compile it.

use std::{
    collections::BTreeSet,
    fmt,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::Result;
use xtask::command::{capture_stdout, create_cargo_command, run_command};

use crate::workspace::Workspace;

pub(super) struct Build<'a> {
    pub(super) package: &'a str,
    pub(super) features: Features<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Features<'a> {
    None,
    Only(&'a str),
    All,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CrateVersion {
    pub(super) name: String,
    version: String,
}

impl<'a> Build<'a> {
    /// Lists, for each published package, a build with no features and a build with each feature alone.
    pub(super) fn list_single_feature_builds(workspace: &'a Workspace) -> Vec<Self> {
        let mut builds = Vec::new();
        for package in &workspace.packages {
            builds.push(Self { package: &package.name, features: Features::None });
            for feature in package.features.keys().filter(|name| *name != "default") {
                builds.push(Self { package: &package.name, features: Features::Only(feature) });
            }
        }
        builds
    }

    /// Creates a Cargo command that selects this package and these features.
    pub(super) fn create_command(&self, subcommand: &str) -> Command {
        let mut cargo = create_cargo_command();
        cargo.args([subcommand, "--quiet", "--package", self.package, "--no-default-features"]);
        match self.features {
            Features::None => &mut cargo,
            Features::Only(feature) => cargo.args(["--features", feature]),
            Features::All => cargo.arg("--all-features"),
        };
        cargo
    }

    /// Lists every crate that this build compiles on this platform, including the package itself.
    pub(super) fn list_crates(&self) -> Result<BTreeSet<CrateVersion>> {
        let tree_options = ["--edges", "no-dev", "--prefix", "none", "--format", "{p}"];
        let tree = capture_stdout(self.create_command("tree").args(tree_options))?;
        let parse_line = |line: &str| {
            let mut words = line.split(' ').map(str::to_owned);
            Some(CrateVersion { name: words.next()?, version: words.next()? })
        };
        Ok(tree.lines().filter_map(parse_line).collect())
    }

    /// Times a debug build into an empty target directory.
    pub(super) fn time_clean_build(&self) -> Result<Duration> {
        // `cargo tree` downloads the dependencies, which keeps the download out of the measurement.
        self.list_crates()?;
        let target_directory = tempfile::tempdir()?;
        let start_time = Instant::now();
        run_command(self.create_command("build").arg("--target-dir").arg(target_directory.path()))?;
        Ok(start_time.elapsed())
    }
}

impl fmt::Display for Build<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.features {
            Features::None => write!(f, "`{}` with no features", self.package),
            Features::Only(feature) => write!(f, "`{}` with `{feature}`", self.package),
            Features::All => write!(f, "`{}` with all features", self.package),
        }
    }
}
