//! `cargo xtask layers`: checks the module order inside each crate, and that every feature of every crate compiles
//! alone and depends only on what [`edges`] allows.

mod build;
mod edges;
mod modules;

use anyhow::{Result, ensure};
use xtask::command::run_command;

use self::build::{Build, Features};
use crate::workspace::Workspace;

#[derive(clap::Args)]
pub(crate) struct LayersOptions {
    /// Checks only the module order inside each crate
    #[arg(long, conflicts_with_all = ["edges_only", "timings"])]
    modules: bool,
    /// Checks the module order and the dependency edges, and compiles nothing
    #[arg(long)]
    edges_only: bool,
    /// Also times clean builds of the facade with no features and with all features
    #[arg(long)]
    timings: bool,
}

pub(crate) fn check_layers(options: &LayersOptions) -> Result<()> {
    let workspace = Workspace::load()?;
    modules::check_module_order(&workspace)?;
    if options.modules {
        return Ok(());
    }

    let builds = Build::list_single_feature_builds(&workspace);
    check_dependency_edges(&builds)?;
    if !options.edges_only {
        for build in &builds {
            run_command(build.create_command("clippy").args(["--", "--deny", "warnings"]))?;
        }
    }

    for (label, features) in [("smallest", Features::None), ("fullest", Features::All)] {
        let build = Build { package: "superstep", features };
        let mut summary = format!("The {label} build, {build}: {} crates", build.list_crates()?.len());
        if options.timings {
            summary += &format!(", built in {:.0} s", build.time_clean_build()?.as_secs_f64());
        }
        println!("{summary}");
    }
    Ok(())
}

fn check_dependency_edges(builds: &[Build<'_>]) -> Result<()> {
    let mut violations = Vec::new();
    for build in builds {
        for violation in edges::find_violations(build, &build.list_crates()?) {
            violations.push(format!("{build} {violation}"));
        }
    }
    ensure!(
        violations.is_empty(),
        "the layers are broken (`cargo tree --invert` shows how):\n{}",
        violations.join("\n")
    );
    println!("{} builds pull in only what they name", builds.len());
    Ok(())
}
