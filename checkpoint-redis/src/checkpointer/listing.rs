//! Lists threads by merging the sorted indexes of all shards.

use std::collections::VecDeque;

use futures_util::future::try_join_all;
use superstep_checkpoint::backend::{ThreadQuery, ThreadRow};

use super::script::{self, RowReply, SHARD_COUNT};
use crate::{database::Redis, error::Error};

/// The maximum number of index members that one script call scans, because a script blocks all other clients.
const MAX_CHUNK_SIZE: usize = 512;

pub(super) async fn list_threads(redis: &Redis, query: &ThreadQuery) -> Result<Vec<ThreadRow>, Error> {
    let status = match query.status {
        Some(status) => script::encode_status(status)?,
        None => "all".to_owned(),
    };
    let start_id = query.after.as_ref().map_or(String::new(), |after| build_successor_id(after.as_str()));
    // Ids are distributed evenly, so slightly more than `limit / SHARD_COUNT` rows from each shard usually fill a page.
    let chunk_size = (query.limit / SHARD_COUNT as usize * 3 / 2 + 4).min(MAX_CHUNK_SIZE);
    let mut cursors: Vec<_> = (0..SHARD_COUNT)
        .map(|shard| ShardCursor { shard, chunk_size, next_id: Some(start_id.clone()), buffer: VecDeque::new() })
        .collect();

    let mut rows = Vec::new();
    while rows.len() < query.limit {
        let empty_cursors = cursors.iter_mut().filter(|cursor| cursor.needs_refill());
        try_join_all(empty_cursors.map(|cursor| cursor.refill_buffer(redis, &status))).await?;

        let first_ids =
            cursors.iter().enumerate().filter_map(|(index, cursor)| Some((&cursor.buffer.front()?.id, index)));
        let Some((_, min_index)) = first_ids.min() else { break };
        rows.extend(cursors[min_index].buffer.pop_front());
    }
    Ok(rows)
}

/// Returns the smallest id that sorts after `id`.
fn build_successor_id(id: &str) -> String {
    format!("{id}\0")
}

struct ShardCursor {
    shard: u32,
    /// The number of index members that the next call scans. It doubles after each call.
    chunk_size: usize,
    /// The id at which the next call starts, or `None` at the end of the shard.
    next_id: Option<String>,
    buffer: VecDeque<ThreadRow>,
}

impl ShardCursor {
    fn needs_refill(&self) -> bool {
        self.buffer.is_empty() && self.next_id.is_some()
    }

    /// Scans until it has a row or reaches the end of the shard. A chunk may contain no thread that matches.
    async fn refill_buffer(&mut self, redis: &Redis, status: &str) -> Result<(), Error> {
        while self.needs_refill() {
            let mut call = script::build_shard_call(redis, "list", self.shard);
            call.arg(&self.next_id).arg(status).arg(self.chunk_size);
            let (rows, last_id): (Vec<RowReply>, Option<String>) = redis.invoke_script(&call).await?;
            self.buffer = rows.into_iter().map(script::decode_row).collect::<Result<_, _>>()?;
            self.next_id = last_id.as_deref().map(build_successor_id);
            self.chunk_size = (self.chunk_size * 2).min(MAX_CHUNK_SIZE);
        }
        Ok(())
    }
}
