//! The [`Checkpointer`] implementation.

mod listing;
mod script;

use futures_util::future::{join_all, try_join_all};
use superstep_checkpoint::{
    CheckpointError, Checkpointer, ThreadId, async_trait,
    backend::{ClaimId, Commit, Life, Log, Record, Renewal, Span, ThreadQuery, ThreadRow},
};

use self::script::{MAX_SEQ, RowReply, SHARD_COUNT};
use crate::{database::Redis, error::Error};

/// The version of the key layout. Must equal `FORMAT_VERSION` in the script.
const KEY_FORMAT_VERSION: u32 = 1;

/// A [`Checkpointer`] that stores each thread in one Redis key. A commit is one script call.
///
/// Durability depends on the server's `appendfsync` setting. With `always`, a commit is synced to disk before it
/// returns.
///
/// ```no_run
/// use superstep_checkpoint_redis::RedisCheckpointer;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let checkpointer = RedisCheckpointer::connect("redis://localhost").await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct RedisCheckpointer {
    redis: Redis,
}

impl RedisCheckpointer {
    /// Connects to `url` with the default options, and creates a checkpointer.
    ///
    /// # Errors
    ///
    /// The errors of [`Redis::connect`] and [`Redis::checkpointer`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, CheckpointError> {
        Redis::connect(url).await?.checkpointer().await
    }

    /// Returns a function for `map_err` that converts the script's error replies about `thread`, and adds `action` and
    /// the server's address to any other error.
    fn wrap_error(&self, action: &'static str, thread: Option<&ThreadId>) -> impl FnOnce(Error) -> CheckpointError {
        move |error| {
            if let Some(format) = error.get_reply_detail("FORMAT")
                && let Ok(stored_version) = format.parse()
            {
                CheckpointError::NewerFormat { found: stored_version, supported: KEY_FORMAT_VERSION }
            } else if let Some(thread) = thread
                && let Some(detail) = error.get_reply_detail("DAMAGED")
            {
                CheckpointError::damaged(thread, detail)
            } else {
                error.into_checkpoint_error(format!("{action} in {}", self.redis.server_label()))
            }
        }
    }

    async fn read_log(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, Error> {
        let mut call = script::build_thread_call(&self.redis, "read", thread);
        match span.known {
            Some(known) => call.arg(&known.life.0[..]).arg(known.seq),
            None => call.arg("").arg(0),
        };
        call.arg(span.through.unwrap_or(MAX_SEQ));
        let reply: Option<(RowReply, u64, Vec<Vec<u8>>)> = self.redis.invoke_script(&call).await?;
        let Some((row, last_seq, records_newest_first)) = reply else { return Ok(None) };

        let mut records = Vec::with_capacity(records_newest_first.len());
        for (seq, encoded) in (0..=last_seq).rev().zip(records_newest_first) {
            records.push(script::decode_record(seq, encoded)?);
        }
        records.reverse();
        Ok(Some(Log { row: script::decode_row(row)?, records }))
    }

    /// Returns `false`, having written nothing, if `commit` fails the fencing check.
    async fn write_commit(&self, commit: &Commit) -> Result<bool, Error> {
        let first_seq = commit.records.first().map_or(commit.after, |record| record.seq);
        let last_seq = commit.records.last().map_or(commit.after, |record| record.seq);
        if last_seq > MAX_SEQ {
            return Err(Error::Invalid(format!("record number {last_seq} exceeds the maximum, 2^53 - 1")));
        }
        // The script recognizes a call that the driver has resent by this random token.
        let call_token = ClaimId::random();
        let mut call = script::build_thread_call(&self.redis, "commit", &commit.thread);
        call.arg(&call_token.0[..]).arg(&commit.life.0[..]).arg(commit.after).arg(first_seq).arg(last_seq);
        call.arg(&commit.claim.0[..]).arg(script::encode_status(commit.status)?);
        call.arg(script::encode_millis(commit.lease));
        match commit.ttl {
            Some(ttl) => call.arg(script::encode_millis(ttl)),
            None => call.arg(""),
        };
        if let Some(metadata) = &commit.metadata {
            call.arg("metadata").arg(&**metadata);
        }
        for record in &commit.records {
            call.arg(record.seq).arg(script::encode_record(record));
        }
        self.redis.invoke_script(&call).await
    }

    async fn renew_claim(&self, renewal: &Renewal) -> Result<bool, Error> {
        let mut call = script::build_thread_call(&self.redis, "renew", &renewal.thread);
        call.arg(&renewal.claim.0[..]).arg(script::encode_millis(renewal.lease));
        self.redis.invoke_script(&call).await
    }

    async fn sweep_shard(&self, shard: u32) -> Result<usize, Error> {
        let call = script::build_shard_call(&self.redis, "sweep", shard);
        let mut total_count = 0;
        loop {
            match self.redis.invoke_script::<usize>(&call).await? {
                0 => return Ok(total_count),
                batch_count => total_count += batch_count,
            }
        }
    }
}

impl Redis {
    /// Creates a checkpointer on these connections.
    ///
    /// # Errors
    ///
    /// If the server's ACL does not permit this user to run scripts on keys with the configured prefix.
    pub async fn checkpointer(&self) -> Result<RedisCheckpointer, CheckpointError> {
        let checkpointer = RedisCheckpointer { redis: self.clone() };
        // An empty read checks the permissions, and loads the script.
        checkpointer.read(&"".into(), Span { known: None, through: Some(0) }).await?;
        Ok(checkpointer)
    }
}

#[async_trait]
impl Checkpointer for RedisCheckpointer {
    async fn read(&self, thread: &ThreadId, span: Span) -> Result<Option<Log>, CheckpointError> {
        self.read_log(thread, span).await.map_err(self.wrap_error("read a thread", Some(thread)))
    }

    async fn commit(&self, commit: &Commit) -> Result<(), CheckpointError> {
        let is_accepted =
            self.write_commit(commit).await.map_err(self.wrap_error("save a step", Some(&commit.thread)))?;
        if is_accepted { Ok(()) } else { Err(CheckpointError::Conflict { thread: commit.thread.clone() }) }
    }

    async fn renew(&self, claims: &[Renewal]) -> Result<Vec<bool>, CheckpointError> {
        // `try_join_all` would cancel the other calls when one node is down, and so let their leases expire.
        let results = join_all(claims.iter().map(|renewal| self.renew_claim(renewal))).await;
        results.into_iter().collect::<Result<_, _>>().map_err(self.wrap_error("renew claims", None))
    }

    async fn compact(&self, thread: &ThreadId, life: Life, snapshot: &Record) -> Result<(), CheckpointError> {
        let mut call = script::build_thread_call(&self.redis, "compact", thread);
        call.arg(&life.0[..]).arg(snapshot.seq).arg(script::encode_record(snapshot));
        self.redis.invoke_script(&call).await.map_err(self.wrap_error("prune a thread", Some(thread)))
    }

    async fn list(&self, query: &ThreadQuery) -> Result<Vec<ThreadRow>, CheckpointError> {
        listing::list_threads(&self.redis, query).await.map_err(self.wrap_error("list threads", None))
    }

    async fn delete(&self, thread: &ThreadId) -> Result<bool, CheckpointError> {
        let call = script::build_thread_call(&self.redis, "delete", thread);
        let existed: Option<bool> =
            self.redis.invoke_script(&call).await.map_err(self.wrap_error("delete a thread", Some(thread)))?;
        existed.ok_or_else(|| CheckpointError::Conflict { thread: thread.clone() })
    }

    async fn sweep(&self) -> Result<usize, CheckpointError> {
        let shard_counts = try_join_all((0..SHARD_COUNT).map(|shard| self.sweep_shard(shard))).await;
        Ok(shard_counts.map_err(self.wrap_error("remove expired threads", None))?.into_iter().sum())
    }
}
