//! Locates each server's program on the system, and installs it if it is missing.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::install::{find_program, install_from_conda, install_once, list_directory, unpack_pgbouncer};
use crate::command::run_quietly;

/// Returns the directory that contains `postgres` and `initdb`, in an installation that has pgvector.
pub(super) fn locate_postgres() -> Result<PathBuf> {
    let mut candidates = Vec::new();
    if let Some(program) = find_program("postgres")
        && let Ok(program) = program.canonicalize()
        && let Some(directory) = program.parent()
    {
        candidates.push(directory.to_owned());
    }
    // Debian installs each major version here, outside `PATH`.
    for version_directory in list_directory("/usr/lib/postgresql") {
        candidates.push(version_directory.join("bin"));
    }
    match candidates.into_iter().find(|directory| directory.join("initdb").exists() && has_pgvector(directory)) {
        Some(directory) => Ok(directory),
        None => Ok(install_from_conda("postgresql", &["postgresql", "pgvector"])?.join("bin")),
    }
}

fn has_pgvector(bin_directory: &Path) -> bool {
    let share_directory = run_quietly(Command::new(bin_directory.join("pg_config")).arg("--sharedir"));
    share_directory.is_ok_and(|directory| Path::new(directory.trim()).join("extension/vector.control").exists())
}

/// Returns the path of the program `name`, which is `redis-server` or `valkey-server`.
pub(super) fn locate_redis(name: &str) -> Result<PathBuf> {
    match find_program(name) {
        Some(program) => Ok(program),
        None => Ok(install_from_conda(name, &[name])?.join("bin").join(name)),
    }
}

/// Returns the path of PgBouncer, and the directories of any shared libraries that were unpacked with it.
pub(super) fn locate_pgbouncer() -> Result<(PathBuf, Vec<PathBuf>)> {
    if let Some(program) = find_program("pgbouncer") {
        return Ok((program, Vec::new()));
    }
    let root = install_once("pgbouncer", unpack_pgbouncer).context(
        "`pgbouncer` is not on PATH and could not be downloaded with `apt-get`; install it with the system's package \
         manager, or skip its tests with `cargo xtask test -- -- --skip pgbouncer`",
    )?;
    Ok((root.join("usr/sbin/pgbouncer"), list_directory(root.join("usr/lib"))))
}

/// Returns the path of the shared library that shifts a process's wall clock.
pub(super) fn locate_libfaketime() -> Result<PathBuf> {
    const LIBRARY: &str = "faketime/libfaketime.so.1";
    // Debian keeps libraries in a subdirectory for each architecture.
    let directories = list_directory("/usr/lib").into_iter().chain(["/usr/lib".into(), "/usr/lib64".into()]);
    match directories.map(|directory| directory.join(LIBRARY)).find(|file| file.is_file()) {
        Some(library) => Ok(library),
        None => Ok(install_from_conda("libfaketime", &["libfaketime"])?.join("lib").join(LIBRARY)),
    }
}
