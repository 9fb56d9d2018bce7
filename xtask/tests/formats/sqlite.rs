//! A SQLite fixture is a database file.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use tempfile::TempDir;

/// A database file in a temporary directory, which is removed on drop.
pub(crate) struct TemporaryDatabase {
    directory: TempDir,
}

impl TemporaryDatabase {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self { directory: TempDir::new()? })
    }

    /// Copies `fixture`, so that a test never writes to the fixture itself.
    pub(crate) fn restore_fixture(fixture: &Path) -> Result<Self> {
        let database = Self::new()?;
        fs::write(database.path(), fs::read(fixture)?)?;
        Ok(database)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.directory.path().join("database.sqlite")
    }

    /// Returns the database as the bytes of one file, including what is still in its write-ahead log.
    pub(crate) fn dump_file(&self) -> Result<Vec<u8>> {
        let output_path = self.directory.path().join("dump.sqlite");
        rusqlite::Connection::open(self.path())?.execute("VACUUM INTO ?1", [output_path.to_str()])?;
        Ok(fs::read(output_path)?)
    }
}
