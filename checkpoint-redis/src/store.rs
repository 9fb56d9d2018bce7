//! The [`Store`] implementation.

mod script;

use std::{ops::Range, sync::Arc};

use redis::FromRedisValue;
use superstep_checkpoint::CheckpointError;
use superstep_store::{
    Store, StoreError, async_trait,
    backend::{Hit, Outcome, Probe, Ranking, Record, Scan, VectorSpace, Write, all_paths},
};

use self::script::{MAX_SCAN_COUNT, ScriptCall, StoreKeys};
use crate::{database::Redis, error::Error};

/// A [`Store`] that stores items in Redis, without any Redis module. A write is one script call.
///
/// Durability depends on the server's `appendfsync` setting. On a cluster, all of the store's keys are in one slot, so
/// that batches are atomic.
///
/// ```no_run
/// use superstep_checkpoint_redis::RedisStore;
/// use superstep_store::StoreHandle;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let store = StoreHandle::new(RedisStore::connect("redis://localhost").await?);
/// store.put(["users", "u1"], "age", 36).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct RedisStore {
    redis: Redis,
    keys: Arc<StoreKeys>,
}

impl RedisStore {
    /// Connects to `url` with the default options, and creates a store.
    ///
    /// # Errors
    ///
    /// The errors of [`Redis::connect`] and [`Redis::store`].
    pub async fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        match Redis::connect(url).await {
            Ok(redis) => redis.store().await,
            Err(error @ CheckpointError::Unavailable { .. }) => Err(StoreError::Unavailable(error.into())),
            Err(error) => Err(StoreError::Backend(error.into())),
        }
    }

    async fn invoke_script<T: FromRedisValue>(&self, call: &ScriptCall) -> Result<T, StoreError> {
        self.redis.invoke_script(call).await.map_err(to_store_error)
    }

    /// Calls the script's `operation` on successive parts of `range`, and passes each result to `handle_result`, until
    /// the range ends or there have been `limit` results. The scanning operations skip items that lack a fragment.
    async fn run_range_operation<T: FromRedisValue>(
        &self,
        operation: &str,
        range: &Range<String>,
        limit: usize,
        fragments: &[String],
        mut handle_result: impl FnMut(T) -> Result<(), StoreError>,
    ) -> Result<(), StoreError> {
        let mut remaining_count = limit;
        let mut next_path = Some(range.start.clone());
        while remaining_count > 0
            && let Some(start_path) = next_path
        {
            let mut call = self.keys.build_call(operation);
            call.arg(start_path).arg(&range.end).arg(remaining_count.min(MAX_SCAN_COUNT)).arg(fragments);
            let (continuation, results): (Option<String>, Vec<T>) = self.invoke_script(&call).await?;
            next_path = continuation;
            remaining_count = remaining_count.saturating_sub(results.len());
            for result in results {
                handle_result(result)?;
            }
        }
        Ok(())
    }
}

fn to_store_error(error: Error) -> StoreError {
    if error.is_transient() { StoreError::Unavailable(error.into()) } else { StoreError::Backend(error.into()) }
}

impl Redis {
    /// Creates a store on these connections.
    ///
    /// # Errors
    ///
    /// If a later release of Superstep has changed the store's format, or one of the store's keys is missing.
    pub async fn store(&self) -> Result<RedisStore, StoreError> {
        let store = RedisStore { redis: self.clone(), keys: StoreKeys::new(self.prefix()).into() };
        // Any call validates the stored format and keys, so this reports those errors early.
        store.vector_space().await?;
        Ok(store)
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn read(&self, paths: &[String]) -> Result<Vec<Option<Record>>, StoreError> {
        let records: Vec<Option<String>> = self.invoke_script(self.keys.build_call("read").arg(paths)).await?;
        records.iter().map(|encoded| encoded.as_deref().map(script::decode_record).transpose()).collect()
    }

    async fn write(&self, writes: &[Write]) -> Result<Outcome, StoreError> {
        let call = self.keys.build_write_call(writes, self.redis.resend_window());
        let conflict_index: Option<usize> = self.invoke_script(&call).await?;
        Ok(conflict_index.map_or(Outcome::Applied, Outcome::Conflict))
    }

    async fn scan(&self, scan: &Scan) -> Result<Vec<(String, Record)>, StoreError> {
        let mut items = Vec::new();
        let push_item = |(path, encoded): (String, String)| {
            items.push((path, script::decode_record(&encoded)?));
            Ok(())
        };
        self.run_range_operation("scan", &scan.range, scan.limit, scan.filter.fragments(), push_item).await?;
        Ok(items)
    }

    async fn nearest(&self, scan: &Scan, probe: &Probe) -> Result<Vec<Hit>, StoreError> {
        let mut ranking = Ranking::new(probe, scan.limit);
        let rank_item = |(path, encoded, vector): (String, String, Vec<u8>)| {
            let score = probe.score_bytes(&vector)?;
            if ranking.wants(score, &path) {
                let record = script::decode_record(&encoded)?;
                if scan.filter.matches(&record.json)? {
                    ranking.add(Hit { score, path, record });
                }
            }
            Ok(())
        };
        self.run_range_operation("scan_vectors", &scan.range, usize::MAX, scan.filter.fragments(), rank_item).await?;
        Ok(ranking.finish())
    }

    async fn namespaces(&self, range: &Range<String>, limit: usize) -> Result<Vec<String>, StoreError> {
        let mut paths = Vec::new();
        let push_path = |path| {
            paths.push(path);
            Ok(())
        };
        self.run_range_operation("list_namespaces", range, limit, &[], push_path).await?;
        Ok(paths)
    }

    async fn clear(&self, range: &Range<String>) -> Result<usize, StoreError> {
        let mut total_count = 0;
        let add_count = |batch_count: usize| {
            total_count += batch_count;
            Ok(())
        };
        self.run_range_operation("clear", range, usize::MAX, &[], add_count).await?;
        Ok(total_count)
    }

    async fn sweep(&self, limit: usize) -> Result<usize, StoreError> {
        self.invoke_script(self.keys.build_call("sweep").arg(limit)).await
    }

    async fn vector_space(&self) -> Result<Option<VectorSpace>, StoreError> {
        let encoded: Option<String> = self.invoke_script(&self.keys.build_call("get_or_init_space")).await?;
        encoded.as_deref().map(script::decode_vector_space).transpose()
    }

    async fn init_vector_space(&self, space: &VectorSpace) -> Result<VectorSpace, StoreError> {
        let mut call = self.keys.build_call("get_or_init_space");
        call.arg(script::encode_vector_space(space));
        script::decode_vector_space(&self.invoke_script::<String>(&call).await?)
    }

    async fn drop_vectors(&self) -> Result<(), StoreError> {
        self.run_range_operation("drop_vectors", &all_paths(), usize::MAX, &[], |()| Ok(())).await
    }
}
