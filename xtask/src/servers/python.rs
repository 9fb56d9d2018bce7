//! Python virtual environments for the linters, the benchmark peer, the SDK oracles and the live tests.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::install::{install_from_conda, install_once};
use crate::command::run_quietly;

const PYTHON_VERSION: &str = "3.12";

/// Returns the interpreter of a virtual environment that has the packages in `requirements_files`. The file names are
/// relative to the `xtask` directory. The environment is cached until the content of one of the files changes.
pub fn install_python_environment(requirements_files: &[&str]) -> Result<PathBuf> {
    let xtask_directory = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut hasher = DefaultHasher::new();
    PYTHON_VERSION.hash(&mut hasher);
    for file in requirements_files {
        fs::read(xtask_directory.join(file))?.hash(&mut hasher);
    }

    let install = |environment: &Path| {
        // The system's Python may be missing, or built without `venv` or without support for SQLite extensions.
        let prefix = install_from_conda(&format!("python-{PYTHON_VERSION}"), &[&format!("python={PYTHON_VERSION}")])?;
        run_quietly(Command::new(prefix.join("bin/python")).args(["-m", "venv"]).arg(environment))?;
        let mut pip = Command::new(environment.join("bin/pip"));
        pip.arg("install");
        for file in requirements_files {
            pip.arg("--requirement").arg(xtask_directory.join(file));
        }
        run_quietly(&mut pip)?;
        Ok(())
    };
    Ok(install_once(&format!("python-{:x}", hasher.finish()), install)?.join("bin/python"))
}
