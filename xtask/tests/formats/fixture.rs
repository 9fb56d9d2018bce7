//! Locates the fixture files, and creates those of a format that has not been released.

use std::{
    env,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use superstep::checkpoint::FORMAT_VERSION;

/// The newest format that a release has written. Its fixtures, and all earlier ones, are never generated again: a file
/// that newer code wrote would not show that the newer code reads what the release wrote.
const NEWEST_RELEASED_VERSION: u8 = 1;

/// If this environment variable is set, the missing fixtures of an unreleased format are generated in the repository.
const WRITE_FIXTURES_VARIABLE: &str = "SUPERSTEP_WRITE_FIXTURES";

/// Returns the path of `file_name` in every format, oldest first.
///
/// If the current format is unreleased and lacks that file, this creates it from `generate`: in a temporary directory,
/// unless [`WRITE_FIXTURES_VARIABLE`] is set. It never replaces a file.
pub(crate) async fn list_fixtures(
    file_name: &str,
    generate: impl AsyncFnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<PathBuf>> {
    let fixtures = list_fixture_sets([file_name], async || Ok([generate().await?])).await?;
    Ok(fixtures.into_iter().map(|[path]| path).collect())
}

/// Like [`list_fixtures`], for files that must be generated together.
pub(crate) async fn list_fixture_sets<const N: usize>(
    file_names: [&str; N],
    generate: impl AsyncFnOnce() -> Result<[Vec<u8>; N]>,
) -> Result<Vec<[PathBuf; N]>> {
    let mut fixture_sets = Vec::new();
    for version in 1..=FORMAT_VERSION {
        let mut directory = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/fixtures/{version}"));
        let mut paths = file_names.map(|file_name| directory.join(file_name));
        if !paths.iter().all(|path| path.exists()) {
            ensure!(
                version == FORMAT_VERSION && version > NEWEST_RELEASED_VERSION,
                "{file_names:?} of format {version} must not be generated again; restore them from version control"
            );
            if env::var_os(WRITE_FIXTURES_VARIABLE).is_none() {
                directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?.keep();
                paths = file_names.map(|file_name| directory.join(file_name));
            }
            fs::create_dir_all(&directory)?;
            for (path, content) in paths.iter().zip(generate().await?) {
                File::create_new(path)?.write_all(&content)?;
            }
            // Only the last format is ever generated.
            fixture_sets.push(paths);
            break;
        }
        fixture_sets.push(paths);
    }
    Ok(fixture_sets)
}
