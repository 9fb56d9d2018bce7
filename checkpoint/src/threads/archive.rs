//! The file format of an exported thread: a signature, the format version, a checksum, and a MessagePack body.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use bytes::Bytes;
use tempfile::NamedTempFile;

use crate::{
    backend::Record,
    error::{BoxError, CheckpointError},
    ids::ThreadId,
    log::FORMAT_VERSION,
};

const SIGNATURE: &[u8] = b"superstep thread\n";

/// The contents of a thread, independent of any backend.
pub(super) struct Archive {
    pub(super) thread: ThreadId,
    pub(super) metadata: Bytes,
    pub(super) records: Vec<Record>,
}

/// The thread's id, its metadata, and each record's number, snapshot flag and bytes.
type Body = (ThreadId, Bytes, Vec<(u64, bool, Bytes)>);

impl Archive {
    pub(super) async fn write_to(self, path: &Path) -> Result<(), CheckpointError> {
        let action = format!("export thread `{}` to {}", self.thread, path.display());
        let records = self.records.into_iter().map(|record| (record.seq, record.snapshot, record.bytes)).collect();
        let body = (self.thread, self.metadata, records);
        let path = path.to_owned();
        run_blocking(move || write_file(&path, &body)).await.map_err(|error| CheckpointError::backend(action, error))
    }

    pub(super) async fn read_from(path: &Path) -> Result<Self, CheckpointError> {
        let build_error = |source: BoxError| CheckpointError::backend(format!("import {}", path.display()), source);
        let owned_path = path.to_owned();
        let bytes = run_blocking(move || Ok(fs::read(owned_path)?)).await.map_err(build_error)?;
        let Some(([version, checksum @ ..], body)) =
            bytes.strip_prefix(SIGNATURE).and_then(<[u8]>::split_first_chunk::<5>)
        else {
            return Err(build_error("the file is not an exported thread".into()));
        };
        if *version > FORMAT_VERSION {
            return Err(CheckpointError::NewerFormat { found: (*version).into(), supported: FORMAT_VERSION.into() });
        }
        if *version == 0 || *checksum != crc32fast::hash(body).to_le_bytes() {
            return Err(build_error("the file is damaged or truncated; export the thread again".into()));
        }
        let (thread, metadata, records): Body =
            rmp_serde::from_slice(body).map_err(|error| build_error(error.into()))?;
        let records = records.into_iter().map(|(seq, snapshot, bytes)| Record { seq, snapshot, bytes }).collect();
        Ok(Self { thread, metadata, records })
    }
}

/// Writes an archive atomically and durably, by renaming a temporary file in the same directory to `path`.
fn write_file(path: &Path, body: &Body) -> Result<(), BoxError> {
    let body = rmp_serde::to_vec(body)?;
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut file = NamedTempFile::new_in(directory)?;
    for part in [SIGNATURE, &[FORMAT_VERSION], &crc32fast::hash(&body).to_le_bytes(), &body] {
        file.write_all(part)?;
    }
    file.as_file().sync_all()?;
    file.persist(path).map_err(io::Error::from)?;
    // The caller may delete the thread next, so the directory entry must be durable too.
    #[cfg(unix)]
    fs::File::open(directory)?.sync_all()?;
    Ok(())
}

async fn run_blocking<T: Send + 'static>(
    operation: impl FnOnce() -> Result<T, BoxError> + Send + 'static,
) -> Result<T, BoxError> {
    tokio::task::spawn_blocking(operation).await?
}
