//! The golden bytes of the encryption envelope and its associated data.

use std::sync::Arc;

use bytes::Bytes;
use chacha20poly1305::{
    KeyInit, XChaCha20Poly1305,
    aead::{Aead, Payload},
};

use super::{containers::build_commit, get_golden_bytes};
use crate::{
    Checkpointer, Encrypted, MemoryCheckpointer,
    backend::{Commit, Record, Span},
};

const KEY: [u8; 32] = [7; 32];

/// The plaintext of each payload, which also names its case, and its associated data.
const PAYLOADS: [(&str, &[u8]); 3] = [
    ("snapshot", b"\x00\x010123456789abcdef\x02\x01\0\0\0\0\0\0\x01thread"),
    ("record", b"\x00\x010123456789abcdef\x03\x01\0\0\0\0\0\0\x00thread"),
    ("metadata", b"\x00\x010123456789abcdef\0\0\0\0\0\0\0\0\x02thread"),
];

fn build_commit_with_payloads([snapshot, record, metadata]: [Bytes; 3]) -> Commit {
    let records =
        vec![Record { seq: 258, snapshot: true, bytes: snapshot }, Record { seq: 259, snapshot: false, bytes: record }];
    build_commit(records, metadata)
}

async fn read_payloads(checkpointer: &impl Checkpointer) -> [Bytes; 3] {
    let log = checkpointer.read(&"thread".into(), Span::default()).await.unwrap().unwrap();
    [log.records[0].bytes.clone(), log.records[1].bytes.clone(), log.row.metadata]
}

/// The nonce is random, so this test decrypts the stored envelopes itself instead of comparing their bytes.
#[tokio::test]
async fn written_envelopes_use_pinned_layout_and_associated_data() {
    let backend = Arc::new(MemoryCheckpointer::new());
    let commit = build_commit_with_payloads(PAYLOADS.map(|(plaintext, _)| plaintext.into()));
    Encrypted::new(backend.clone(), &KEY).commit(&commit).await.unwrap();

    let cipher = XChaCha20Poly1305::new((&KEY).into());
    for (envelope, (plaintext, aad)) in read_payloads(&backend).await.iter().zip(PAYLOADS) {
        let (nonce, msg) = envelope.strip_prefix(&[0, 1]).unwrap().split_first_chunk::<24>().unwrap();
        assert_eq!(cipher.decrypt(nonce.into(), Payload { msg, aad }).unwrap(), plaintext.as_bytes());
    }
}

#[tokio::test]
async fn golden_envelopes_decrypt() {
    let backend = MemoryCheckpointer::new();
    let envelopes = PAYLOADS.map(|(plaintext, _)| get_golden_bytes(&format!("encrypted/{plaintext}")));
    backend.commit(&build_commit_with_payloads(envelopes)).await.unwrap();
    assert_eq!(read_payloads(&Encrypted::new(backend, &KEY)).await, PAYLOADS.map(|(plaintext, _)| plaintext));
}
