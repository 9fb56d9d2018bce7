//! Sends queued writes as one statement, so that they share a round trip and a disk sync.

use std::{fmt, iter};

use futures_util::{StreamExt, future::join_all, stream};
use superstep_checkpoint::backend::PerRuntime;
use tokio::sync::{mpsc, oneshot};

use crate::{database::Postgres, error::Error};

/// The maximum number of writes in one statement.
pub(crate) const MAX_GROUP_SIZE: usize = 256;

/// A group takes no further writes once its payloads reach this size.
const MAX_GROUP_BYTES: usize = 4 << 20;

/// A conditional write that can share a statement with other writes of its type.
pub(crate) trait GroupedWrite: Sized + Send + Sync + 'static {
    /// The maximum number of concurrent statements. Writes queue up, and so form groups, only at this limit.
    const MAX_IN_FLIGHT: usize;

    /// Identifies the row that the write locks. Every group is sorted by this key, so two groups cannot deadlock.
    fn row_key(&self) -> &impl Ord;

    fn payload_size(&self) -> usize;

    /// Writes `group` in one statement, and returns for each write whether its condition held.
    fn write_group(postgres: &Postgres, group: &[Self]) -> impl Future<Output = Result<Vec<bool>, Error>> + Send;
}

/// A queue of writes, with one dispatcher task for each Tokio runtime that uses it.
pub(crate) struct WriteQueue<W>(PerRuntime<mpsc::UnboundedSender<QueuedWrite<W>>>);

struct QueuedWrite<W> {
    write: W,
    result_sender: oneshot::Sender<Result<bool, Error>>,
}

impl<W: GroupedWrite> WriteQueue<W> {
    /// Queues `write`, and returns whether its condition held. If it did not, nothing was written.
    ///
    /// # Cancel safety
    ///
    /// A queued write is still sent if this future is dropped.
    pub(crate) async fn submit_write(&self, postgres: &Postgres, write: W) -> Result<bool, Error> {
        let sender = self.0.get(|| {
            let (sender, receiver) = mpsc::unbounded_channel();
            tokio::spawn(dispatch_groups(postgres.clone(), receiver));
            sender
        });
        let (result_sender, result_receiver) = oneshot::channel();
        sender.send(QueuedWrite { write, result_sender }).map_err(|_| Error::RuntimeShutDown)?;
        result_receiver.await.map_err(|_| Error::RuntimeShutDown)?
    }
}

impl<W> Default for WriteQueue<W> {
    fn default() -> Self {
        Self(PerRuntime::default())
    }
}

impl<W> fmt::Debug for WriteQueue<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WriteQueue").finish_non_exhaustive()
    }
}

async fn dispatch_groups<W: GroupedWrite>(postgres: Postgres, mut receiver: mpsc::UnboundedReceiver<QueuedWrite<W>>) {
    let groups = stream::poll_fn(|context| {
        let first_write = receiver.poll_recv(context);
        first_write.map(|first_write| Some(collect_group(first_write?, &mut receiver)))
    });
    groups.for_each_concurrent(W::MAX_IN_FLIGHT, |group| execute_group(&postgres, group)).await;
}

/// Returns `first_write` and the writes that are already queued, up to the limits of a group.
fn collect_group<W: GroupedWrite>(
    first_write: QueuedWrite<W>,
    receiver: &mut mpsc::UnboundedReceiver<QueuedWrite<W>>,
) -> Vec<QueuedWrite<W>> {
    let mut total_bytes = first_write.write.payload_size();
    let mut group = vec![first_write];
    while group.len() < MAX_GROUP_SIZE
        && total_bytes < MAX_GROUP_BYTES
        && let Ok(queued) = receiver.try_recv()
    {
        total_bytes += queued.write.payload_size();
        group.push(queued);
    }
    group
}

/// Writes `group`, and sends each caller the result of its own write.
async fn execute_group<W: GroupedWrite>(postgres: &Postgres, mut group: Vec<QueuedWrite<W>>) {
    group.sort_by(|left, right| left.write.row_key().cmp(right.write.row_key()));
    let (writes, result_senders): (Vec<_>, Vec<_>) =
        group.into_iter().map(|queued| (queued.write, queued.result_sender)).unzip();
    let results = match W::write_group(postgres, &writes).await {
        Ok(applied_flags) => applied_flags.into_iter().map(Ok).collect(),
        // Nothing was written. Retrying each write in its own statement isolates the one that was rejected.
        Err(error) if writes.len() > 1 && error.is_rejection() => {
            let retry_results = join_all(writes.chunks(1).map(|write| W::write_group(postgres, write))).await;
            retry_results.into_iter().map(|applied_flags| Ok(applied_flags? == [true])).collect()
        }
        Err(error) => vec![Err(error); writes.len()],
    };
    for (result_sender, result) in iter::zip(result_senders, results) {
        _ = result_sender.send(result);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A write that consists only of its payload size.
    impl GroupedWrite for usize {
        const MAX_IN_FLIGHT: usize = 1;

        fn row_key(&self) -> &impl Ord {
            self
        }

        fn payload_size(&self) -> usize {
            *self
        }

        async fn write_group(_: &Postgres, group: &[Self]) -> Result<Vec<bool>, Error> {
            Ok(vec![true; group.len()])
        }
    }

    #[test]
    fn group_is_limited_by_count_and_bytes() {
        for (write_count, payload_size, expected_size) in [
            (1, 1, 1),
            (10, 1, 10),
            (MAX_GROUP_SIZE + 1, 1, MAX_GROUP_SIZE),
            (10, MAX_GROUP_BYTES / 2, 2),
            (10, MAX_GROUP_BYTES + 1, 1),
        ] {
            let (sender, mut receiver) = mpsc::unbounded_channel();
            for _ in 0..write_count {
                sender.send(QueuedWrite { write: payload_size, result_sender: oneshot::channel().0 }).unwrap();
            }
            let group = collect_group(receiver.try_recv().unwrap(), &mut receiver);
            assert_eq!(group.len(), expected_size, "{write_count} writes of {payload_size} bytes");
            assert_eq!(receiver.len(), write_count - expected_size);
        }
    }
}
