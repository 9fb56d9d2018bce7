//! Corrupt stored bytes cause an error, and never a panic or a partial state.

use fastrand::Rng;
use superstep_checkpoint::{
    Bytes, CheckpointError, MemoryCheckpointer,
    backend::Record,
    log::{ChangeBase, Checkpoint, Entry, FORMAT_VERSION, PathSegment},
};
use superstep_core::{Error, Resume};

use crate::fixtures::*;

/// The length of a record's header: the format version and the checksum.
const HEADER_LENGTH: usize = 5;

/// Returns the records of a thread: a snapshot that contains a finished run, then a run that is paused in a subgraph.
async fn create_sample_records() -> Vec<Record> {
    let backend = MemoryCheckpointer::new();
    let graph = build_approval_graph(&Counter::default()).compile_with(&backend);
    graph.invoke(append_line("one"), "t").await.unwrap().paused().unwrap();
    expect_finished(graph.resume(Resume::value("yes"), "t").await);
    graph.invoke(append_line("two"), "t").await.unwrap().paused().unwrap();
    graph.threads().unwrap().prune("t", 1).await.unwrap();
    read_records(&backend, "t").await
}

/// Returns a copy of `record` with `body` as its body, and a valid checksum.
fn replace_body(record: &Record, body: &[u8]) -> Record {
    let mut hasher = crc32fast::Hasher::new_with_initial(record.seq as u32);
    hasher.update(body);
    let checksum = hasher.finalize() ^ u32::from(record.snapshot);
    Record { bytes: [&[FORMAT_VERSION][..], &checksum.to_le_bytes(), body].concat().into(), ..*record }
}

async fn load_state(records: Vec<Record>) -> superstep_core::Result<()> {
    build_approval_graph(&Counter::default())
        .compile_with(&create_backend_with(records).await)
        .get_state("t")
        .await
        .map(drop)
}

#[tokio::test]
async fn altered_byte_or_truncated_record_is_an_error() {
    let sample = create_sample_records().await;
    for (index, record) in sample.iter().enumerate() {
        for offset in 0..record.bytes.len() {
            let mut altered = record.bytes.to_vec();
            altered[offset] ^= 1 << (offset % 8);
            for bytes in [altered.into(), record.bytes.slice(..offset)] {
                let mut records = sample.clone();
                records[index].bytes = bytes;
                let error = expect_checkpoint_error(load_state(records).await);
                // The first byte is the format version, so a higher value there reads as a newer format.
                let is_expected = matches!(
                    (&error, offset),
                    (CheckpointError::Damaged { .. }, _) | (CheckpointError::NewerFormat { .. }, 0)
                );
                assert!(is_expected, "record {index}, byte {offset}: {error}");
            }
        }
    }
}

#[tokio::test]
async fn missing_or_reordered_record_is_an_error_that_names_the_thread() {
    let sample = create_sample_records().await;
    let mut swapped = sample.clone();
    swapped[1].bytes = sample[2].bytes.clone();
    swapped[2].bytes = sample[1].bytes.clone();
    let remove_record = |index: usize| [&sample[..index], &sample[index + 1..]].concat();

    for records in [swapped, remove_record(0), remove_record(1)] {
        let error = expect_checkpoint_error(load_state(records).await).to_string();
        assert!(error.starts_with("the stored data of thread `t` is damaged"), "{error}");
    }
}

#[tokio::test]
async fn random_corruption_with_a_valid_checksum_never_panics() {
    let sample = create_sample_records().await;
    let mut rng = Rng::with_seed(5);
    load_state(sample.iter().map(|record| replace_body(record, &record.bytes[HEADER_LENGTH..])).collect())
        .await
        .unwrap();
    let mut rejected_count = 0;
    let mut accepted_count = 0;
    for _ in 0..4000 {
        let mut records = sample.clone();
        let record = &mut records[rng.usize(..sample.len())];
        let mut body = record.bytes[HEADER_LENGTH..].to_vec();
        let offset = rng.usize(..body.len());
        match rng.u8(..6) {
            0 => body.truncate(offset),
            1 => drop(body.remove(offset)),
            2 => drop(body.splice(offset..=offset, rng.choice(EXTREME_ENCODINGS).unwrap().iter().copied())),
            3 => body[offset] = rng.u8(..4),
            _ => body[offset] = rng.u8(..),
        }
        *record = replace_body(record, &body);

        let graph = build_approval_graph(&Counter::default()).compile_with(&create_backend_with(records).await);
        let threads = graph.threads().unwrap();
        let errors = [
            graph
                .get_state("t")
                .await
                .map(|snapshot| snapshot.map(|snapshot| snapshot.subgraph::<Chat>(&["review"])))
                .err(),
            graph.get_state_history("t").to_vec().await.err(),
            threads.copy("t", "copy").await.err().map(Error::from),
            graph.proceed("copy").await.err(),
            graph.update_state(append_line("edit"), "copy").await.err(),
            graph.resume(Resume::value("yes"), "t").await.err(),
            threads.prune("t", 2).await.err().map(Error::from),
            graph.invoke(append_line("three"), "t").await.err(),
        ];
        // A panic inside a subgraph would be caught and returned as a node error, so check the messages too.
        assert!(errors.iter().flatten().all(|error| !error.to_string().contains("panic")), "{errors:?}");
        if errors[0].is_some() {
            rejected_count += 1;
        } else {
            accepted_count += 1;
        }
    }
    assert!(rejected_count > 1000 && accepted_count > 100, "{rejected_count} rejected, {accepted_count} accepted");
}

/// The MessagePack encodings of `u64::MAX`, `i64::MAX`, and the header of an array with `u32::MAX` elements.
const EXTREME_ENCODINGS: [&[u8]; 3] =
    [b"\xcf\xff\xff\xff\xff\xff\xff\xff\xff", b"\xd3\x7f\xff\xff\xff\xff\xff\xff\xff", b"\xdd\xff\xff\xff\xff"];

#[tokio::test]
async fn oversized_path_or_counter_is_an_error() {
    let create_entry = |subgraph_path, checkpoint| Entry::Checkpoint {
        subgraph_path,
        checkpoint,
        base: ChangeBase::Empty,
        changes: Bytes::new(),
        exports: Vec::new(),
    };
    let first_record = Record { seq: 1, snapshot: true, bytes: Bytes::new() };
    let encode_as_log = |entry: Entry| vec![replace_body(&first_record, &rmp_serde::to_vec(&entry).unwrap())];
    load_state(encode_as_log(create_entry(Vec::new(), Checkpoint::default()))).await.unwrap();

    for entry in [
        create_entry(vec![PathSegment { task_index: 0, call_key: "g".into() }; 100_000], Checkpoint::default()),
        create_entry(Vec::new(), Checkpoint { step: i64::MAX, ..Checkpoint::default() }),
        create_entry(Vec::new(), Checkpoint { plan_generation: u64::MAX, ..Checkpoint::default() }),
    ] {
        assert!(matches!(
            expect_checkpoint_error(load_state(encode_as_log(entry)).await),
            CheckpointError::Damaged { .. }
        ));
    }
}

#[tokio::test]
async fn newer_format_is_rejected_and_left_unmodified() {
    let mut records = create_sample_records().await;
    records[1].bytes = [&[FORMAT_VERSION + 1], &records[1].bytes[1..]].concat().into();
    let backend = create_backend_with(records.clone()).await;

    let error = expect_checkpoint_error(
        build_approval_graph(&Counter::default()).compile_with(&backend).invoke(append_line("three"), "t").await,
    );
    assert!(matches!(error, CheckpointError::NewerFormat { .. }) && error.to_string().contains("upgrade"));
    assert_eq!(read_records(&backend, "t").await, records);
}
