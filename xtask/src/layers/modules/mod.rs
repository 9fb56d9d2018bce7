//! Checks the imports between the modules of each library crate.
//!
//! - Sibling modules, at every level, must not import each other in a cycle.
//! - Where [`rules`] declares an order, a module must not import from a later layer.
//! - A module must not use a name that [`rules`] forbids for it.
//!
//! An import is attributed to the module that defines the item, whichever re-exports the path goes through. The check
//! ignores `#[cfg(test)]` code, imports of error types, and imports between a module and its own descendants.

mod check;
mod parse;
mod resolve;
mod rules;
#[cfg(test)]
mod tests;

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};

use self::parse::ModuleTree;
use crate::workspace::Workspace;

/// Checks every published package of `workspace`, and fails with a list of all violations.
pub(super) fn check_module_order(workspace: &Workspace) -> Result<()> {
    let read_source = |path: &Path| fs::read_to_string(workspace.root.join(path)).ok();
    let mut violations = Vec::new();
    for package in &workspace.packages {
        let root_file = package.manifest_path.strip_prefix(&workspace.root)?.with_file_name("src/lib.rs");
        let tree = ModuleTree::parse(&root_file, &read_source)
            .with_context(|| format!("could not read the modules of `{}`", package.name))?;
        for violation in check::find_violations(&tree, &rules::get_rules(&package.name)) {
            violations.push(format!("{}: {violation}", package.name));
        }
    }
    ensure!(
        violations.is_empty(),
        "the module order is violated (xtask/src/layers/modules/rules.rs declares it):\n{}",
        violations.join("\n")
    );
    println!("{} crates keep their module order", workspace.packages.len());
    Ok(())
}
