//! A server's working directory, and the user that the server runs as.

use std::{
    ffi::OsStr,
    fs,
    os::unix::{self, fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use rustix::process::geteuid;
use tempfile::TempDir;

/// The user and group id of `nobody`. Postgres and PgBouncer do not run as root, so root runs servers as this user.
const NOBODY_ID: u32 = 65534;

/// A temporary directory that is owned by the user who runs the server.
#[derive(Debug)]
pub(super) struct ServerDirectory(TempDir);

impl ServerDirectory {
    pub(super) fn new() -> Result<Self> {
        let directory = TempDir::with_prefix("superstep-")?;
        set_owner_and_mode(directory.path(), 0o700)?;
        Ok(Self(directory))
    }

    pub(super) fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file that only the server's user can read, and returns its path.
    pub(super) fn write_file(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, content)?;
        set_owner_and_mode(&path, 0o600)?;
        Ok(path)
    }

    /// Creates a command that runs in this directory, as the directory's owner.
    pub(super) fn create_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path());
        if is_root() {
            command.uid(NOBODY_ID).gid(NOBODY_ID);
        }
        command
    }
}

fn set_owner_and_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(mode))?;
    if is_root() {
        unix::fs::chown(path, Some(NOBODY_ID), None)?;
    }
    Ok(())
}

pub(super) fn is_root() -> bool {
    geteuid().is_root()
}
