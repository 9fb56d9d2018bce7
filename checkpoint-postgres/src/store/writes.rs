//! The statements that write items. Queued single writes share a statement, and each batch has its own.

use superstep_store::{
    Ttl,
    backend::{Change, Expect, Outcome, Write},
};
use tokio_postgres::types::Type;

use super::columns::clamp_to_integer;
use crate::{
    database::{Params, Postgres},
    error::Error,
    write_queue::{GroupedWrite, MAX_GROUP_SIZE, WriteQueue},
};

/// A larger value gains nothing from sharing a disk sync, and would delay the other writes in its group.
const MAX_GROUPED_VALUE_BYTES: usize = 16 << 10;

/// What the conflict of one write does to the other writes in its statement.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ConflictScope {
    /// The writes are one caller's batch, so all of them are rolled back.
    AllWrites,
    /// The writes are from independent callers, so the others still apply.
    SingleWrite,
}

/// Applies `writes` atomically.
///
/// A batch never joins a group. Rolling back only that batch would require locking its rows together, apart from the
/// other writes' rows, and so out of the path order that prevents deadlocks.
pub(super) async fn apply_writes(
    postgres: &Postgres,
    queue: &WriteQueue<Write>,
    writes: &[Write],
) -> Result<Outcome, Error> {
    if let [write] = writes
        && write.payload_size() <= MAX_GROUPED_VALUE_BYTES
    {
        let is_applied = queue.submit_write(postgres, write.clone()).await?;
        return Ok(if is_applied { Outcome::Applied } else { Outcome::Conflict(0) });
    }
    let conflicts = execute_writes(postgres, writes, ConflictScope::AllWrites).await?;
    Ok(conflicts.first().map_or(Outcome::Applied, |&index| Outcome::Conflict(index)))
}

impl GroupedWrite for Write {
    const MAX_IN_FLIGHT: usize = 2;

    fn row_key(&self) -> &impl Ord {
        &self.path
    }

    fn payload_size(&self) -> usize {
        if let Change::Put { json, .. } = &self.change { json.len() } else { 0 }
    }

    async fn write_group(postgres: &Postgres, group: &[Self]) -> Result<Vec<bool>, Error> {
        // The fast path for a single put that expects no particular version.
        if let [Write { path, expect: expect @ (Expect::Any | Expect::Absent), change }] = group
            && let Change::Put { json, version, ttl, vector } = change
        {
            let params: &Params<'_> = &[
                (path, Type::TEXT),
                (&(*expect == Expect::Absent), Type::BOOL),
                (&version.to_bits(), Type::INT8),
                (&ttl.map(Ttl::micros), Type::INT8),
                (&ttl.is_some_and(Ttl::is_sliding), Type::BOOL),
                (&&**json, Type::TEXT),
                (&vector.as_deref(), Type::FLOAT4_ARRAY),
            ];
            let sql = "SELECT {schema}.store_put($1, $2, $3, $4, $5, $6, $7, NULL)";
            let rows = postgres.query_rows(sql, params).await?;
            return rows.iter().map(|row| Ok(row.try_get(0)?)).collect();
        }
        let conflicts = execute_writes(postgres, group, ConflictScope::SingleWrite).await?;
        Ok((0..group.len()).map(|index| conflicts.binary_search(&index).is_err()).collect())
    }
}

/// Returns the indexes, in ascending order, of the writes whose condition failed.
async fn execute_writes(
    postgres: &Postgres,
    writes: &[Write],
    conflict_scope: ConflictScope,
) -> Result<Vec<usize>, Error> {
    let mut arrays = WriteArrays::default();
    for write in writes {
        arrays.push_write(write);
    }
    let params: &Params<'_> = &[
        (&(conflict_scope == ConflictScope::AllWrites), Type::BOOL),
        (&arrays.kinds, Type::TEXT_ARRAY),
        (&arrays.paths, Type::TEXT_ARRAY),
        (&arrays.must_be_absent, Type::BOOL_ARRAY),
        (&arrays.expected_versions, Type::INT8_ARRAY),
        (&arrays.versions, Type::INT8_ARRAY),
        (&arrays.ttls, Type::INT8_ARRAY),
        (&arrays.sliding_flags, Type::BOOL_ARRAY),
        (&arrays.json_values, Type::TEXT_ARRAY),
        (&arrays.vector_starts, Type::INT4_ARRAY),
        (&arrays.vector_ends, Type::INT4_ARRAY),
        (&arrays.components, Type::FLOAT4_ARRAY),
    ];
    let sql = "SELECT unnest({schema}.store_write($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)) - 1";
    // Indexing a vector takes milliseconds, so a large batch gets one timeout for every `MAX_GROUP_SIZE` writes.
    let group_count = clamp_to_integer(writes.len().div_ceil(MAX_GROUP_SIZE)).unsigned_abs();
    let rows = postgres.query_with_timeout(postgres.timeout().saturating_mul(group_count), sql, params).await?;
    rows.iter().map(|row| Ok(row.try_get::<_, i32>(0)?.unsigned_abs() as usize)).collect()
}

/// The array arguments of the SQL function `store_write`, in order.
#[derive(Default)]
struct WriteArrays<'a> {
    kinds: Vec<&'static str>,
    paths: Vec<&'a str>,
    must_be_absent: Vec<bool>,
    expected_versions: Vec<Option<i64>>,
    versions: Vec<Option<i64>>,
    ttls: Vec<Option<i64>>,
    sliding_flags: Vec<bool>,
    json_values: Vec<Option<&'a str>>,
    vector_starts: Vec<Option<i32>>,
    vector_ends: Vec<i32>,
    /// The vectors of all the writes, concatenated. `vector_starts` and `vector_ends` are 1-based and inclusive.
    components: Vec<f32>,
}

impl<'a> WriteArrays<'a> {
    fn push_write(&mut self, Write { path, expect, change }: &'a Write) {
        let (kind, version, ttl, json, vector) = match change {
            Change::Put { json, version, ttl, vector } => {
                ("put", Some(version), *ttl, Some(&**json), vector.as_deref())
            }
            Change::Delete => ("delete", None, None, None, None),
            Change::Renew(version) => ("renew", Some(version), None, None, None),
            Change::Embed(version, vector) => ("embed", Some(version), None, None, vector.as_deref()),
        };
        self.kinds.push(kind);
        self.paths.push(path);
        self.must_be_absent.push(*expect == Expect::Absent);
        self.expected_versions.push(if let Expect::Version(version) = expect { Some(version.to_bits()) } else { None });
        self.versions.push(version.map(|version| version.to_bits()));
        self.ttls.push(ttl.map(Ttl::micros));
        self.sliding_flags.push(ttl.is_some_and(Ttl::is_sliding));
        self.json_values.push(json);
        self.vector_starts.push(vector.map(|_| clamp_to_integer(self.components.len() + 1)));
        self.components.extend(vector.unwrap_or_default());
        self.vector_ends.push(clamp_to_integer(self.components.len()));
    }
}
