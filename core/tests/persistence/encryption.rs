//! Threads stored through the `Encrypted` checkpointer.

use superstep_checkpoint::{
    CheckpointError, Checkpointer, Encrypted, MemoryCheckpointer, ThreadStatus,
    backend::{ClaimId, Commit, Span},
    suite,
};
use superstep_core::RunnableConfig;

use crate::{
    fixtures::*,
    instrumented_backend::{FaultKind, InstrumentedBackend},
};

const KEY: &[u8; 32] = &[171; 32];
const NEW_KEY: &[u8; 32] = &[2; 32];

async fn create_backend_with_secret() -> MemoryCheckpointer {
    let backend = MemoryCheckpointer::new();
    let graph = build_echo().compile_with(&Encrypted::new(backend.clone(), KEY));
    expect_finished(
        graph.invoke(append_line("a secret"), RunnableConfig::thread("t").with_metadata("owner", "a secret")).await,
    );
    backend
}

async fn expect_damaged_error(checkpointer: &(impl Checkpointer + Clone), thread: &str) -> String {
    let error =
        expect_checkpoint_error(build_echo().compile_with(checkpointer).invoke(append_line("more"), thread).await);
    assert!(matches!(error, CheckpointError::Damaged { .. }), "{error}");
    error.to_string()
}

#[test]
fn encrypted_passes_the_checkpointer_suite() {
    suite::run(async || Encrypted::new(MemoryCheckpointer::new(), KEY)).unwrap();
}

#[tokio::test]
async fn secret_is_absent_from_stored_bytes_and_debug_output() {
    let backend = create_backend_with_secret().await;
    let encrypted = Encrypted::new(backend.clone(), KEY);
    let graph = build_echo().compile_with(&encrypted);
    graph.threads().unwrap().prune("t", 2).await.unwrap();

    let log = backend.read(&"t".into(), Span::default()).await.unwrap().unwrap();
    let mut stored = log.records.iter().map(|record| &record.bytes).chain([&log.row.metadata]);
    assert!(stored.all(|bytes| !String::from_utf8_lossy(bytes).contains("secret")));
    assert_eq!(format!("{encrypted:?}"), "Encrypted(MemoryCheckpointer { .. }, ..)");
    assert_eq!(get_lines(&graph, "t").await, ["a secret", "ok"]);
    assert_eq!(graph.threads().unwrap().list().metadata("owner", "a secret").to_vec().await.unwrap().len(), 1);
}

#[tokio::test]
async fn plaintext_rows_and_wrong_or_missing_keys_are_rejected() {
    let backend = create_backend_with_secret().await;
    expect_finished(build_echo().compile_with(&backend).invoke(append_line("plaintext"), "plain").await);

    assert!(expect_damaged_error(&Encrypted::new(backend.clone(), KEY), "plain").await.contains("not encrypted"));
    assert!(expect_damaged_error(&Encrypted::new(backend.clone(), NEW_KEY), "t").await.contains("key"));
    assert!(expect_damaged_error(&backend, "t").await.contains("if it is encrypted"));
}

#[tokio::test]
async fn altered_or_moved_record_is_rejected() {
    let log = create_backend_with_secret().await.read(&"t".into(), Span::default()).await.unwrap().unwrap();
    let intact = Commit {
        thread: "t".into(),
        life: log.row.head.life,
        after: 0,
        records: log.records,
        claim: ClaimId::random(),
        status: ThreadStatus::Idle,
        lease: LONG_LEASE,
        metadata: Some(log.row.metadata),
        ttl: None,
    };
    let store_and_read = async |edit: fn(&mut Commit)| {
        let backend = MemoryCheckpointer::new();
        let mut commit = intact.clone();
        edit(&mut commit);
        backend.commit(&commit).await.unwrap();
        Encrypted::new(backend, KEY).read(&commit.thread, Span::default()).await
    };
    store_and_read(|_| {}).await.unwrap();

    let edits: [fn(&mut Commit); 6] = [
        |commit| commit.thread = "other".into(),
        |commit| commit.life.0[0] ^= 1,
        |commit| commit.metadata = None,
        |commit| commit.records[1].snapshot = true,
        |commit| {
            for record in &mut commit.records {
                record.seq += 1;
            }
        },
        |commit| commit.records[1].bytes = [&commit.records[1].bytes[..], b"x"].concat().into(),
    ];
    for edit in edits {
        assert!(matches!(store_and_read(edit).await, Err(CheckpointError::Damaged { .. })));
    }
}

#[tokio::test]
async fn old_key_decrypts_and_a_copy_needs_only_the_new_key() {
    let backend = create_backend_with_secret().await;
    let rotated = build_echo().compile_with(&Encrypted::new(backend.clone(), NEW_KEY).with_old_key(KEY));
    expect_finished(rotated.invoke(append_line("more"), "t").await);
    rotated.threads().unwrap().copy("t", "copy").await.unwrap();

    assert_eq!(
        get_lines(&build_echo().compile_with(&Encrypted::new(backend, NEW_KEY)), "copy").await,
        ["a secret", "ok", "more", "ok"]
    );
}

#[tokio::test]
async fn retried_commit_is_recognized_despite_a_new_nonce() {
    for commit in 1..=2 {
        let backend = InstrumentedBackend::default();
        // Call 1 reads the thread. The failing commit is stored, but its response is lost.
        backend.fail_call(1 + commit, true, FaultKind::Transient);

        let graph = build_echo().compile_with(&Encrypted::new(backend.clone(), KEY));
        assert_eq!(expect_finished(graph.invoke(append_line("one"), "t").await).lines, ["one", "ok"]);
        assert_eq!(backend.lock_state().commits, 2);
    }
}
