//! Installs programs into the cache directory, from conda-forge or from Debian's packages.

use std::{
    env,
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use super::directory::is_root;
use crate::command::{create_cargo_command, run_quietly};

/// Returns the cache entry `name`, calling `install` to create that directory unless an earlier call succeeded.
///
/// A file lock makes concurrent threads and processes wait for a single installation.
pub(super) fn install_once(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let directory = create_cache_directory()?.join(name);
    let lock_file = File::create(directory.with_added_extension("lock"))?;
    lock_file.lock()?;
    let completion_marker = directory.join(".installed");
    if !completion_marker.exists() {
        eprintln!("Installing {name} in {}", directory.display());
        if directory.exists() {
            fs::remove_dir_all(&directory)?;
        }
        install(&directory)?;
        File::create(completion_marker)?;
    }
    Ok(directory)
}

/// Installs the conda-forge packages that `specs` match into the cache entry `name`, and returns that directory.
pub(super) fn install_from_conda(name: &str, specs: &[&str]) -> Result<PathBuf> {
    let install = |prefix: &Path| {
        run_quietly(create_conda_command()?.arg(prefix).args(specs))?;
        Ok(())
    };
    install_once(name, install).with_context(|| format!("could not install {} from conda-forge", specs.join(" and ")))
}

/// Creates a command that installs conda-forge packages. The caller appends the prefix directory and the specs.
fn create_conda_command() -> Result<Command> {
    if let Some(client) = ["micromamba", "mamba", "conda"].into_iter().find_map(find_program) {
        let mut command = Command::new(client);
        command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        return Ok(command);
    }

    eprintln!("No conda client is on PATH, so xtask/installer is used. Its first build takes a few minutes.");
    let workspace_root = get_workspace_root()?;
    let mut cargo = create_cargo_command();
    cargo
        .args(["run", "--quiet", "--locked", "--manifest-path"])
        .arg(workspace_root.join("xtask/installer/Cargo.toml"));
    cargo.arg("--target-dir").arg(workspace_root.join("target/installer"));
    cargo.arg("--").arg(create_cache_directory()?.join("conda-downloads"));
    Ok(cargo)
}

/// Downloads Debian's PgBouncer package and unpacks it into `root`. Unlike installing the package, this needs no root
/// privileges and starts no service.
pub(super) fn unpack_pgbouncer(root: &Path) -> Result<()> {
    fs::create_dir(root)?;
    if download_pgbouncer(root).is_err() {
        // The package lists may be missing or outdated.
        run_quietly(Command::new("apt-get").arg("update"))?;
        download_pgbouncer(root)?;
    }
    for package in list_directory(root) {
        run_quietly(Command::new("dpkg-deb").arg("--extract").arg(package).arg(root))?;
    }
    Ok(())
}

/// Downloads the package together with libevent and c-ares, the two of its libraries that a base system lacks.
fn download_pgbouncer(directory: &Path) -> Result<()> {
    let listing = run_quietly(Command::new("apt-cache").args(["depends", "pgbouncer"]).env("LC_ALL", "C"))?;
    let dependencies = listing.lines().filter_map(|line| line.trim().strip_prefix("Depends: "));
    let libraries = dependencies.filter(|name| name.starts_with("libevent") || name.contains("ares"));
    run_quietly(Command::new("apt-get").args(["download", "pgbouncer"]).args(libraries).current_dir(directory))?;
    Ok(())
}

/// Searches `PATH` and `/usr/sbin` for the program `name`.
pub(super) fn find_program(name: &str) -> Option<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let directories = env::split_paths(&search_path).chain(["/usr/sbin".into()]);
    directories.map(|directory| directory.join(name)).find(|file| file.is_file())
}

/// Returns the paths of the entries of `directory`, or no paths if it cannot be read.
pub(super) fn list_directory(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}

fn create_cache_directory() -> Result<PathBuf> {
    let workspace_root = get_workspace_root()?;
    // Root runs the servers as `nobody`, who cannot enter a checkout under a private directory such as root's home.
    let is_private = |directory: &Path| directory.metadata().is_ok_and(|metadata| metadata.mode() & 0o001 == 0);
    let cache_directory = if is_root() && workspace_root.ancestors().any(is_private) {
        PathBuf::from("/var/cache/superstep-servers")
    } else {
        workspace_root.join("target/servers")
    };
    fs::create_dir_all(&cache_directory)?;
    Ok(cache_directory)
}

fn get_workspace_root() -> Result<&'static Path> {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("the xtask directory has no parent directory")
}
