//! The statements that write commits.

use superstep_checkpoint::{
    ThreadStatus,
    backend::{Commit, Record},
};
use tokio_postgres::types::Type;

use super::columns::{clamp_to_bigint, decode_scalar, encode_id, encode_seconds, encode_seq, encode_status};
use crate::{
    database::{Params, Postgres},
    error::Error,
    write_queue::GroupedWrite,
};

/// The condition of a commit is the fencing check.
impl GroupedWrite for Commit {
    const MAX_IN_FLIGHT: usize = 4;

    fn row_key(&self) -> &impl Ord {
        &self.thread
    }

    fn payload_size(&self) -> usize {
        self.records.iter().map(|record| record.bytes.len()).sum()
    }

    async fn write_group(postgres: &Postgres, group: &[Self]) -> Result<Vec<bool>, Error> {
        if let [commit] = group
            && commit.after > 0
            && let [record] = &commit.records[..]
        {
            return Ok(vec![append_record(postgres, commit, record).await?]);
        }
        write_commits(postgres, group).await
    }
}

/// The fast path for a single commit that appends one record to an existing thread.
async fn append_record(postgres: &Postgres, commit: &Commit, record: &Record) -> Result<bool, Error> {
    // The function derives the sequence number from `after`, so this only checks that it is in range.
    encode_seq(record.seq)?;
    let sql = "SELECT {schema}.checkpoint_append($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)";
    let params: &Params<'_> = &[
        (&encode_id(&commit.thread), Type::BYTEA),
        (&&commit.life.0[..], Type::BYTEA),
        (&clamp_to_bigint(commit.after), Type::INT8),
        (&&commit.claim.0[..], Type::BYTEA),
        (&encode_stored_status(commit)?, Type::TEXT),
        (&encode_lease(commit), Type::FLOAT8),
        (&commit.metadata.as_deref(), Type::BYTEA),
        (&commit.ttl.map(encode_seconds), Type::FLOAT8),
        (&record.snapshot, Type::BOOL),
        (&&*record.bytes, Type::BYTEA),
    ];
    decode_scalar(postgres.query_rows(sql, params).await?)
}

async fn write_commits(postgres: &Postgres, commits: &[Commit]) -> Result<Vec<bool>, Error> {
    let mut arrays = CommitArrays::default();
    for (commit_number, commit) in (1..).zip(commits) {
        arrays.push_commit(commit_number, commit)?;
    }
    let sql = "SELECT {schema}.checkpoint_commit($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)";
    let params: &Params<'_> = &[
        (&arrays.ids, Type::BYTEA_ARRAY),
        (&arrays.life_ids, Type::BYTEA_ARRAY),
        (&arrays.expected_heads, Type::INT8_ARRAY),
        (&arrays.new_heads, Type::INT8_ARRAY),
        (&arrays.claims, Type::BYTEA_ARRAY),
        (&arrays.statuses, Type::TEXT_ARRAY),
        (&arrays.leases, Type::FLOAT8_ARRAY),
        (&arrays.metadata, Type::BYTEA_ARRAY),
        (&arrays.ttls, Type::FLOAT8_ARRAY),
        (&arrays.record_commit_numbers, Type::INT4_ARRAY),
        (&arrays.record_seqs, Type::INT8_ARRAY),
        (&arrays.record_snapshot_flags, Type::BOOL_ARRAY),
        (&arrays.record_bytes, Type::BYTEA_ARRAY),
    ];
    decode_scalar(postgres.query_rows(sql, params).await?)
}

/// The arguments of the SQL function `checkpoint_commit`, in order. The `record_*` arrays have an element for each
/// record, and the others for each commit.
#[derive(Default)]
struct CommitArrays<'a> {
    ids: Vec<&'a [u8]>,
    life_ids: Vec<&'a [u8]>,
    expected_heads: Vec<i64>,
    new_heads: Vec<i64>,
    claims: Vec<&'a [u8]>,
    statuses: Vec<String>,
    leases: Vec<Option<f64>>,
    metadata: Vec<Option<&'a [u8]>>,
    ttls: Vec<Option<f64>>,
    record_commit_numbers: Vec<i32>,
    record_seqs: Vec<i64>,
    record_snapshot_flags: Vec<bool>,
    record_bytes: Vec<&'a [u8]>,
}

impl<'a> CommitArrays<'a> {
    /// `commit_number` is the 1-based index that `commit` gets in the arrays.
    fn push_commit(&mut self, commit_number: i32, commit: &'a Commit) -> Result<(), Error> {
        self.ids.push(encode_id(&commit.thread));
        self.life_ids.push(&commit.life.0);
        self.expected_heads.push(clamp_to_bigint(commit.after));
        self.new_heads.push(encode_seq(commit.records.last().map_or(commit.after, |record| record.seq))?);
        self.claims.push(&commit.claim.0);
        self.statuses.push(encode_stored_status(commit)?);
        self.leases.push(encode_lease(commit));
        self.metadata.push(commit.metadata.as_deref());
        self.ttls.push(commit.ttl.map(encode_seconds));
        for record in &commit.records {
            self.record_commit_numbers.push(commit_number);
            self.record_seqs.push(clamp_to_bigint(record.seq));
            self.record_snapshot_flags.push(record.snapshot);
            self.record_bytes.push(&record.bytes);
        }
        Ok(())
    }
}

/// An abandoned thread is stored as running, with no lease.
fn encode_stored_status(commit: &Commit) -> Result<String, Error> {
    encode_status(if commit.status == ThreadStatus::Abandoned { ThreadStatus::Running } else { commit.status })
}

/// `None` releases the claim.
fn encode_lease(commit: &Commit) -> Option<f64> {
    (commit.status == ThreadStatus::Running).then(|| encode_seconds(commit.lease))
}
