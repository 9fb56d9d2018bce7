//! Runs the tasks of one step on all worker threads of the Tokio runtime.

use std::{
    future::poll_fn,
    iter,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::Poll,
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::{runner::TaskRunner, time_slice::TimeSlice};
use crate::{
    Error, Result, State,
    compiled::CompiledGraph,
    context::{ContextCache, RunScope},
    engine::step::{PendingTask, TaskResult},
    task_position::TaskPosition,
};

/// The data that the tasks of a parallel step share.
pub(crate) struct ParallelStep<S: State> {
    pub(crate) graph: Arc<CompiledGraph<S>>,
    pub(crate) scope: Arc<RunScope>,
    pub(crate) state: Arc<S>,
    /// The position of the first task of the step.
    pub(crate) position: TaskPosition,
}

/// A few Tokio tasks, the workers, that take the tasks of a step from a shared queue.
///
/// A worker polls each task once, and spawns it only if it is still pending. A step with thousands of short tasks thus
/// needs only a few spawns, while tasks that wait or compute still run concurrently.
struct WorkerPool<S: State> {
    step: ParallelStep<S>,
    queue: Arc<TaskQueue<S>>,
    /// Enforces `max_concurrency`.
    permits: Option<Arc<Semaphore>>,
    stop_token: CancellationToken,
    /// Notifies the driver of each recorded result, and closes when the pool is dropped. It is the last field, so that
    /// the pool's references to the state and the queue are dropped before the channel closes.
    progress_sender: mpsc::Sender<()>,
}

struct TaskQueue<S: State> {
    /// All tasks of the step.
    tasks: Vec<PendingTask>,
    /// The index of each task to run, and its result.
    results: Vec<(u32, Mutex<Option<TaskResult<S>>>)>,
    started_count: PaddedCounter,
    recorded_count: PaddedCounter,
}

/// A counter on its own cache line. All workers write it, which would otherwise slow their reads of adjacent fields.
#[derive(Default)]
#[repr(align(128))]
struct PaddedCounter(AtomicUsize);

/// The resources that a task borrows from its worker.
///
/// A task that completes on its first poll returns them for the next task. Workers then neither allocate a context nor
/// update a shared reference count for each task.
struct WorkerContext<S: State> {
    contexts: ContextCache,
    pool: Arc<WorkerPool<S>>,
}

/// Runs the `tasks` with these `indexes`. Returns `tasks`, and the index and result of each one that ran, in task order.
///
/// The result of a task that ends while others still run is saved at once, so that a crash does not repeat that task.
pub(crate) async fn run_parallel_step<S: State>(
    step: ParallelStep<S>,
    tasks: Vec<PendingTask>,
    indexes: Vec<u32>,
) -> Result<(Vec<PendingTask>, impl Iterator<Item = (u32, TaskResult<S>)>)> {
    let task_count = indexes.len();
    let scope = step.scope.clone();
    let queue = Arc::new(TaskQueue {
        tasks,
        results: indexes.into_iter().map(|index| (index, Mutex::default())).collect(),
        started_count: PaddedCounter::default(),
        recorded_count: PaddedCounter::default(),
    });
    let (progress_sender, mut progress_receiver) = mpsc::channel(1);
    let stop_token = scope.stop_token.child_token();
    let _cancel_on_drop = stop_token.clone().drop_guard();

    let max_concurrency = scope.config.max_concurrency().filter(|&limit| limit < task_count);
    let permits = max_concurrency.map(|limit| Arc::new(Semaphore::new(limit)));
    let thread_count = tokio::runtime::Handle::current().metrics().num_workers();
    let worker_count = thread_count.min(max_concurrency.unwrap_or(task_count));
    let pool = Arc::new(WorkerPool { step, queue: queue.clone(), permits, stop_token, progress_sender });
    for pool in iter::repeat_n(pool, worker_count) {
        tokio::spawn(pool.run_worker());
    }

    while progress_receiver.recv().await.is_some() {
        // The result of the last task is committed together with the step's checkpoint.
        if let Some(recorder) = &scope.recorder
            && queue.recorded_count.0.load(Ordering::Relaxed) < task_count
        {
            recorder.save().await?;
        }
    }

    let TaskQueue { tasks, mut results, .. } = Arc::into_inner(queue).ok_or(Error::Cancelled)?;
    if results.iter_mut().any(|(_, result)| result.get_mut().is_none()) {
        return Err(Error::Cancelled);
    }
    Ok((tasks, results.into_iter().filter_map(|(index, result)| Some((index, result.into_inner()?)))))
}

impl<S: State> WorkerPool<S> {
    async fn run_worker(self: Arc<Self>) {
        let mut idle_context = None;
        let mut time_slice = TimeSlice::new(self.step.scope.has_deadline);
        loop {
            let permit = match &self.permits {
                Some(permits) => permits.clone().acquire_owned().await.ok(),
                None => None,
            };
            let queue_index = self.queue.started_count.0.fetch_add(1, Ordering::Relaxed);
            if queue_index >= self.queue.results.len() || self.is_stopped() {
                return;
            }
            let context = idle_context
                .take()
                .unwrap_or_else(|| WorkerContext { contexts: ContextCache::default(), pool: self.clone() });
            let mut task = Box::pin(context.run_task(queue_index, permit));
            match poll_fn(|cx| Poll::Ready(task.as_mut().poll(cx))).await {
                Poll::Ready(context) => idle_context = Some(context),
                Poll::Pending => {
                    let stop_token = self.stop_token.clone();
                    tokio::spawn(async move { drop(stop_token.run_until_cancelled(task).await) });
                }
            }
            if time_slice.should_yield() {
                tokio::task::yield_now().await;
            }
        }
    }

    fn is_stopped(&self) -> bool {
        // Reading the token takes a lock. While the driver is alive, only the caller's token or a lost claim cancels it.
        let scope = &self.step.scope;
        let may_be_cancelled = scope.is_cancellable || scope.recorder.is_some();
        self.progress_sender.is_closed() || (may_be_cancelled && self.stop_token.is_cancelled())
    }
}

impl<S: State> WorkerContext<S> {
    async fn run_task(mut self, queue_index: usize, _permit: Option<OwnedSemaphorePermit>) -> Self {
        let WorkerPool { step, queue, progress_sender, .. } = &*self.pool;
        let (index, result_slot) = &queue.results[queue_index];
        let task = &queue.tasks[*index as usize];
        let position = TaskPosition { index: *index, ..step.position };
        let runner = TaskRunner::new(&step.graph, &step.scope, &step.state, task, position);
        let mut end_events = Vec::new();
        let result = runner.run(&mut self.contexts, &mut end_events).await;
        *result_slot.lock() = Some(runner.record_result(result));
        if step.scope.recorder.is_some() {
            queue.recorded_count.0.fetch_add(1, Ordering::Relaxed);
            // If the channel is full, the driver already has a notification to process.
            let _ = progress_sender.try_send(());
        }
        for event in end_events {
            Box::pin(step.scope.sinks.send(event)).await;
        }
        self
    }
}
