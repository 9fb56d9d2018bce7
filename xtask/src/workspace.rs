//! The workspace, as `cargo metadata` describes it.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use serde::Deserialize;
use xtask::command::{capture_stdout, create_cargo_command};

#[derive(Deserialize)]
pub(crate) struct Workspace {
    #[serde(rename = "workspace_root")]
    pub(crate) root: PathBuf,
    pub(crate) target_directory: PathBuf,
    /// The members that are published.
    pub(crate) packages: Vec<Package>,
}

#[derive(Deserialize)]
pub(crate) struct Package {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) manifest_path: PathBuf,
    pub(crate) features: BTreeMap<String, Vec<String>>,
    /// The registries that the package may be published to. `None` allows all of them.
    #[serde(rename = "publish")]
    registries: Option<Vec<String>>,
}

impl Workspace {
    pub(crate) fn load() -> Result<Self> {
        let metadata = capture_stdout(create_cargo_command().args(["metadata", "--format-version", "1", "--no-deps"]))?;
        let mut workspace: Self = serde_json::from_str(&metadata)?;
        workspace.packages.retain(Package::is_published);
        Ok(workspace)
    }
}

impl Package {
    fn is_published(&self) -> bool {
        self.registries.as_ref().is_none_or(|registries| !registries.is_empty())
    }
}
