use std::{
    assert_matches, env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use futures_util::future::join_all;
use rusqlite::Connection;
use superstep_checkpoint::{
    CheckpointError, Checkpointer, ThreadId, ThreadStatus,
    backend::{Commit, Span},
    suite::{self, commit},
};
use superstep_checkpoint_sqlite::SqliteCheckpointer;
use tempfile::TempDir;

fn create_database_path() -> (TempDir, PathBuf) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("agent.db");
    (directory, path)
}

async fn count_records(checkpointer: &SqliteCheckpointer, thread: &str) -> usize {
    checkpointer.read(&ThreadId::from(thread), Span::default()).await.unwrap().map_or(0, |log| log.records.len())
}

fn query_integer(path: &Path, sql: &str) -> i64 {
    Connection::open(path).unwrap().query_one(sql, [], |row| row.get(0)).unwrap()
}

#[test]
fn file_database_passes_suite() {
    let directory = tempfile::tempdir().unwrap();
    let create_path = || tempfile::tempdir_in(&directory).unwrap().keep().join("agent.db");
    suite::run(async || SqliteCheckpointer::open(create_path()).await.unwrap()).unwrap();
}

#[test]
fn in_memory_database_passes_suite() {
    suite::run(async || SqliteCheckpointer::open(":memory:").await.unwrap()).unwrap();
}

#[tokio::test]
async fn closing_merges_write_ahead_log_into_file() {
    let (directory, path) = create_database_path();
    SqliteCheckpointer::open(&path).await.unwrap().commit(&commit("t", 1, 10)).await.unwrap();
    let copy_path = directory.path().join("copy.db");
    fs::copy(&path, &copy_path).unwrap();
    assert_eq!(count_records(&SqliteCheckpointer::open(copy_path).await.unwrap(), "t").await, 1);
}

#[tokio::test]
async fn application_tables_and_pragmas_are_preserved() {
    let (_directory, path) = create_database_path();
    let application_sql = "PRAGMA encoding = 'UTF-16'; PRAGMA user_version = 42; CREATE TABLE threads AS SELECT 7 AS n";
    Connection::open(&path).unwrap().execute_batch(application_sql).unwrap();

    let checkpointer = SqliteCheckpointer::open(&path).await.unwrap();
    checkpointer.commit(&commit("线程", 1, 10)).await.unwrap();
    assert_eq!(count_records(&checkpointer, "线程").await, 1);
    assert_eq!(query_integer(&path, "PRAGMA user_version"), 42);
    assert_eq!(query_integer(&path, "SELECT n FROM threads"), 7);
}

#[tokio::test]
async fn newer_schema_version_is_rejected() {
    let (_directory, path) = create_database_path();
    SqliteCheckpointer::open(&path).await.unwrap();
    Connection::open(&path).unwrap().execute("UPDATE superstep_versions SET version = 99", []).unwrap();
    let error = SqliteCheckpointer::open(&path).await.unwrap_err();
    assert_matches!(error, CheckpointError::NewerFormat { found: 99, .. });
}

#[tokio::test]
async fn invalid_path_is_reported_and_file_is_unchanged() {
    let (directory, text_file) = create_database_path();
    fs::write(&text_file, "not a database, but user data").unwrap();
    for path in [text_file.clone(), directory.path().join("missing/agent.db"), PathBuf::new()] {
        let error = SqliteCheckpointer::open(&path).await.unwrap_err();
        assert_matches!(error, CheckpointError::Backend { .. });
        assert!(error.to_string().contains(&format!("`{}`", path.display())), "{error}");
    }
    assert_eq!(fs::read_to_string(text_file).unwrap(), "not a database, but user data");
}

#[tokio::test]
async fn delete_removes_all_rows() {
    let (_directory, path) = create_database_path();
    let checkpointer = SqliteCheckpointer::open(&path).await.unwrap();
    checkpointer.commit(&commit("t", 1, 10)).await.unwrap();
    checkpointer.commit(&commit("t", 2, 10)).await.unwrap();
    checkpointer.delete(&"t".into()).await.unwrap();
    let row_count_sql = "SELECT (SELECT count(*) FROM superstep_threads) + (SELECT count(*) FROM superstep_records)";
    assert_eq!(query_integer(&path, row_count_sql), 0);
}

#[tokio::test]
async fn storage_overhead_per_record_is_bounded() {
    let (directory, path) = create_database_path();
    let checkpointer = SqliteCheckpointer::open(&path).await.unwrap();
    for first_seq in (1..=4000).step_by(20) {
        let records = (first_seq..first_seq + 20).flat_map(|seq| commit("t", seq, 1150).records).collect();
        checkpointer.commit(&Commit { records, ..commit("t", first_seq, 0) }).await.unwrap();
    }
    let total_bytes: u64 = fs::read_dir(&directory).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(total_bytes < 7_000_000, "{total_bytes} bytes, including the write-ahead log");
}

/// Truncates the write-ahead log, and returns the number of pages that it contained.
fn truncate_wal(path: &Path) -> i64 {
    let connection = Connection::open(path).unwrap();
    let page_count = connection.query_one("PRAGMA wal_checkpoint", [], |row| row.get(1)).unwrap();
    connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    page_count
}

#[tokio::test]
async fn commit_writes_two_pages() {
    let (_directory, path) = create_database_path();
    let checkpointer = SqliteCheckpointer::open(&path).await.unwrap();
    let create_running_commit = |seq| Commit { status: ThreadStatus::Running, ..commit("t", seq, 50) };
    checkpointer.commit(&create_running_commit(1)).await.unwrap();
    truncate_wal(&path);
    checkpointer.commit(&create_running_commit(2)).await.unwrap();
    assert_eq!(truncate_wal(&path), 2);
}

#[tokio::test]
async fn queued_commits_share_one_transaction() {
    let (_directory, path) = create_database_path();
    let checkpointer = SqliteCheckpointer::open(&path).await.unwrap();
    truncate_wal(&path);

    let lock_holder = Connection::open(&path).unwrap();
    lock_holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    let commits: Vec<_> = (0..25).map(|index| commit(&index.to_string(), 1, 10)).collect();
    let release_lock = async { lock_holder.execute_batch("COMMIT").unwrap() };
    let (results, ()) =
        tokio::join!(biased; join_all(commits.iter().map(|commit| checkpointer.commit(commit))), release_lock);
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(truncate_wal(&path), 3, "one page each for the threads, the index on their ids, and the records");
}

/// The child processes run this same test, with the database's path in an environment variable.
#[tokio::test]
async fn processes_share_new_file_without_lock_errors() {
    const PATH_VARIABLE: &str = "SUPERSTEP_TEST_SHARED_FILE";
    if let Some(path) = env::var_os(PATH_VARIABLE) {
        let checkpointer = SqliteCheckpointer::open(path).await.unwrap();
        let mut commit_count = 0;
        while commit_count < 50 {
            match checkpointer
                .commit(&commit("shared", count_records(&checkpointer, "shared").await as u64 + 1, 10))
                .await
            {
                Err(CheckpointError::Conflict { .. }) => {}
                result => {
                    result.unwrap();
                    commit_count += 1;
                }
            }
        }
        return;
    }

    let (_directory, path) = create_database_path();
    let mut command = Command::new(env::current_exe().unwrap());
    command
        .args(["-q", "--exact", "checkpointer::processes_share_new_file_without_lock_errors"])
        .env(PATH_VARIABLE, &path);
    let processes: Vec<_> = (0..6).map(|_| command.spawn().unwrap()).collect();
    for mut process in processes {
        assert!(process.wait().unwrap().success());
    }
    assert_eq!(count_records(&SqliteCheckpointer::open(&path).await.unwrap(), "shared").await, 300);
}
