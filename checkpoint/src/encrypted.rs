//! Authenticated encryption of records and metadata, on top of any backend.

use std::fmt;

use async_trait::async_trait;
use bytes::Bytes;
use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305, XNonce,
    aead::{Aead, Generate, Payload},
};

use crate::{
    backend::{Checkpointer, Commit, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
    error::CheckpointError,
    ids::ThreadId,
};

/// The prefix of every envelope: a zero, which is not a valid format version of a plaintext record, and then the
/// envelope's version.
const ENVELOPE_PREFIX: [u8; 2] = [0, 1];

const NONCE_LEN: usize = 24;

/// A [`Checkpointer`] that encrypts records and metadata with XChaCha20-Poly1305, and stores them in another one.
///
/// Each payload is authenticated together with its thread and its position in the log. A payload that was altered,
/// moved or stored as plaintext is rejected as [damaged](CheckpointError::Damaged). Thread ids, statuses, times and
/// sizes are not encrypted.
///
/// ```
/// use superstep_checkpoint::{Encrypted, MemoryCheckpointer, Threads};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (key, old_key) = ([7; 32], [6; 32]);
/// let checkpointer = Encrypted::new(MemoryCheckpointer::new(), &key).with_old_key(&old_key);
/// assert_eq!(Threads::new(checkpointer).get("ticket-7").await?, None);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Encrypted<C> {
    inner: C,
    cipher: XChaCha20Poly1305,
    old_ciphers: Vec<XChaCha20Poly1305>,
}

impl<C: Checkpointer> Encrypted<C> {
    /// Wraps `checkpointer`. `key` must be 32 random bytes, never a password.
    pub fn new(checkpointer: C, key: &[u8; 32]) -> Self {
        Self { inner: checkpointer, cipher: XChaCha20Poly1305::new(key.into()), old_ciphers: Vec::new() }
    }

    /// Adds a `key` that is used only to decrypt, so that data written before a key rotation stays readable.
    #[must_use]
    pub fn with_old_key(mut self, key: &[u8; 32]) -> Self {
        self.old_ciphers.push(XChaCha20Poly1305::new(key.into()));
        self
    }

    /// Returns the envelope of `plaintext`: the prefix, a random nonce, and the ciphertext.
    fn encrypt_payload(&self, associated: &AssociatedData<'_>, plaintext: &[u8]) -> Result<Bytes, CheckpointError> {
        let nonce = XNonce::try_generate().map_err(|error| CheckpointError::backend("generate a nonce", error))?;
        let ciphertext = self
            .cipher
            .encrypt(&nonce, Payload { msg: plaintext, aad: &associated.to_bytes() })
            .map_err(|error| CheckpointError::backend("encrypt a record", error))?;
        Ok([&ENVELOPE_PREFIX[..], &nonce, &ciphertext].concat().into())
    }

    fn decrypt_payload(&self, associated: &AssociatedData<'_>, envelope: &[u8]) -> Result<Bytes, CheckpointError> {
        let Some((nonce, ciphertext)) =
            envelope.strip_prefix(&ENVELOPE_PREFIX).and_then(<[u8]>::split_first_chunk::<NONCE_LEN>)
        else {
            return Err(associated.build_damaged_error("is not encrypted"));
        };
        let aad = associated.to_bytes();
        for cipher in [&self.cipher].into_iter().chain(&self.old_ciphers) {
            if let Ok(plaintext) = cipher.decrypt(nonce.into(), Payload { msg: ciphertext, aad: &aad }) {
                return Ok(plaintext.into());
            }
        }
        Err(associated.build_damaged_error("was altered, or was encrypted with a key that was not provided"))
    }

    fn encrypt_record(&self, thread: &ThreadId, life: Life, record: &Record) -> Result<Record, CheckpointError> {
        let bytes = self.encrypt_payload(&AssociatedData { thread, life, record: Some(record) }, &record.bytes)?;
        Ok(Record { bytes, ..*record })
    }

    fn decrypt_metadata(&self, row: &mut ThreadRow) -> Result<(), CheckpointError> {
        let associated = AssociatedData { thread: &row.id, life: row.head.life, record: None };
        row.metadata = self.decrypt_payload(&associated, &row.metadata)?;
        Ok(())
    }
}

/// The location of a payload. It is authenticated with the payload, so a payload that was moved fails to decrypt.
struct AssociatedData<'a> {
    thread: &'a ThreadId,
    life: Life,
    /// The record that the payload belongs to, or `None` for the thread's metadata.
    record: Option<&'a Record>,
}

impl AssociatedData<'_> {
    fn to_bytes(&self) -> Vec<u8> {
        let (seq, payload_kind) = match self.record {
            Some(Record { seq, snapshot: false, .. }) => (*seq, 0),
            Some(Record { seq, snapshot: true, .. }) => (*seq, 1),
            None => (0, 2),
        };
        let thread = self.thread.as_str().as_bytes();
        [&ENVELOPE_PREFIX[..], &self.life.0, &seq.to_le_bytes(), &[payload_kind], thread].concat()
    }

    fn build_damaged_error(&self, problem: &str) -> CheckpointError {
        match self.record {
            Some(record) => CheckpointError::damaged(self.thread, format_args!("record {} {problem}", record.seq)),
            None => CheckpointError::damaged(self.thread, format_args!("the metadata {problem}")),
        }
    }
}

#[async_trait]
impl<C: Checkpointer> Checkpointer for Encrypted<C> {
    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        let Some(mut log) = self.inner.read(thread, span).await? else { return Ok(None) };
        self.decrypt_metadata(&mut log.row)?;
        for record in &mut log.records {
            let associated = AssociatedData { thread, life: log.row.head.life, record: Some(record) };
            record.bytes = self.decrypt_payload(&associated, &record.bytes)?;
        }
        Ok(Some(log))
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        let Commit { thread, life, .. } = commit;
        let associated = AssociatedData { thread, life: *life, record: None };
        let metadata = match &commit.metadata {
            Some(plaintext) => Some(self.encrypt_payload(&associated, plaintext)?),
            // A new thread's empty metadata is encrypted too, so that a row without an envelope is always invalid.
            None if commit.after == 0 => Some(self.encrypt_payload(&associated, &[])?),
            None => None,
        };
        let records =
            commit.records.iter().map(|record| self.encrypt_record(thread, *life, record)).collect::<Result<_, _>>()?;
        self.inner.commit(&Commit { thread: thread.clone(), records, metadata, ..*commit }).await
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        self.inner.renew(claims).await
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        self.inner.compact(thread, life, &self.encrypt_record(thread, life, snapshot)?).await
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        let mut rows = self.inner.list(query).await?;
        for row in &mut rows {
            self.decrypt_metadata(row)?;
        }
        Ok(rows)
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        self.inner.delete(thread).await
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        self.inner.sweep().await
    }
}

impl<C: fmt::Debug> fmt::Debug for Encrypted<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Encrypted").field(&self.inner).finish_non_exhaustive()
    }
}
