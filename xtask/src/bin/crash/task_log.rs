//! Collects the workers' reports, and checks them against the final state of each thread.

use std::collections::HashMap;

use anyhow::{Context, Result};
use superstep::{Graph, MemoryCheckpointer, NodeName, ThreadId, ThreadStatus};

use crate::{
    observer::CommitObserver,
    report::{Report, ResultToken},
    worker,
    workload::{self, Order},
};

/// What the workers reported in one round.
#[derive(Default)]
pub(crate) struct TaskLog {
    /// The tasks by thread and task name.
    tasks: HashMap<ThreadId, HashMap<String, TaskHistory>>,
    /// How often a worker started a task that another worker had already saved, because the first worker had not yet
    /// detected the loss of its claim. This is allowed: fencing keeps the second result from being stored.
    pub(crate) stale_start_count: usize,
    /// A description of each violated guarantee.
    pub(crate) violations: Vec<String>,
}

#[derive(Default)]
struct TaskHistory {
    /// For each start of the task, the newest record that the starting process had committed.
    start_seqs: Vec<u64>,
    /// The oldest record that contains a result of the task.
    saved_seq: Option<u64>,
    /// The results that the database acknowledged or the engine returned. None of them may be lost.
    acknowledged_tokens: Vec<ResultToken>,
}

/// A thread after its last turn.
pub(crate) struct FinalState {
    tokens: Vec<ResultToken>,
    summary: ThreadSummary,
}

/// The properties of a finished thread that must be the same with and without injected faults.
#[derive(Debug, PartialEq)]
struct ThreadSummary {
    status: Option<ThreadStatus>,
    turn: u32,
    task_names: Vec<String>,
    answers: Vec<String>,
    /// The step number and the next nodes of each checkpoint.
    history: Vec<(i64, Vec<NodeName>)>,
}

impl TaskLog {
    pub(crate) fn add_report(&mut self, report: Report) {
        match report {
            Report::TaskStarted { thread, task_name, last_commit_seq } => {
                let task = self.get_task_mut(thread, &task_name);
                task.start_seqs.push(last_commit_seq);
                if task.saved_seq.is_some_and(|saved_seq| last_commit_seq < saved_seq) {
                    self.stale_start_count += 1;
                }
            }
            Report::ResultSaved { thread, token, record_seq } => {
                let task = self.get_task_mut(thread, token.task_name());
                task.saved_seq = Some(task.saved_seq.map_or(record_seq, |saved_seq| saved_seq.min(record_seq)));
                task.acknowledged_tokens.push(token);
            }
            Report::ResultReturned { thread, token } => {
                self.get_task_mut(thread, token.task_name()).acknowledged_tokens.push(token);
            }
            Report::CallFailed { thread, error } => {
                self.violations.push(format!("a call on `{thread}` failed: {error}"))
            }
            Report::RoundFinished => {}
        }
    }

    fn get_task_mut(&mut self, thread: ThreadId, task_name: &str) -> &mut TaskHistory {
        self.tasks.entry(thread).or_default().entry(task_name.to_owned()).or_default()
    }

    /// Adds a violation if `thread` ended differently from the fault-free `baseline`, lost an acknowledged result, or
    /// ran a task again in a process that had already read or written that task's result.
    pub(crate) fn check_thread(&mut self, thread: &ThreadId, final_state: Result<FinalState>, baseline: &FinalState) {
        let mut add_violation = |description: String| self.violations.push(format!("thread `{thread}` {description}"));
        let FinalState { tokens, summary } = match final_state {
            Ok(final_state) => final_state,
            Err(error) => return add_violation(format!("cannot be read: {error:#}")),
        };
        if summary != baseline.summary {
            add_violation(format!("ended as {summary:?}, but without faults it ends as {:?}", baseline.summary));
        }
        let tasks = self.tasks.entry(thread.clone()).or_default();
        if tasks.len() != baseline.task_count() {
            add_violation(format!("had {} of its {} tasks reported", tasks.len(), baseline.task_count()));
        }
        for (task_name, task) in tasks {
            if let Some(lost_token) = task.acknowledged_tokens.iter().find(|token| !tokens.contains(token)) {
                add_violation(format!("lost the acknowledged result {lost_token:?}"));
            }
            if let Some(saved_seq) = task.saved_seq
                && task.start_seqs.iter().any(|&start_seq| start_seq >= saved_seq)
            {
                add_violation(format!("ran `{task_name}` again after record {saved_seq} had saved it"));
            }
        }
    }

    pub(crate) fn count_saved_tasks(&self) -> usize {
        self.iter_tasks().filter(|(_, task)| task.saved_seq.is_some()).count()
    }

    /// Counts the task starts in excess of those that a fault-free run needs.
    pub(crate) fn count_repeated_starts(&self) -> usize {
        let mut repeated_count = 0;
        for (task_name, task) in self.iter_tasks() {
            // The `approve` node interrupts, so it starts a second time when it is resumed.
            let expected_count = if task_name.ends_with("/approve") { 2 } else { 1 };
            repeated_count += task.start_seqs.len().saturating_sub(expected_count);
        }
        repeated_count
    }

    fn iter_tasks(&self) -> impl Iterator<Item = (&String, &TaskHistory)> {
        self.tasks.values().flatten()
    }
}

impl FinalState {
    pub(crate) async fn load(graph: &Graph<Order>, thread: &ThreadId) -> Result<Self> {
        let snapshot = graph.get_state(thread).await?.context("the thread does not exist")?;
        let checkpoints = graph.get_state_history(thread).to_vec().await?;
        let Order { turn, tokens, answers } = Order::clone(&snapshot.values);
        let task_names = tokens.iter().map(|token| token.task_name().to_owned()).collect();
        let history = checkpoints.into_iter().map(|checkpoint| (checkpoint.step, checkpoint.next)).collect();
        Ok(Self { tokens, summary: ThreadSummary { status: snapshot.status, turn, task_names, answers, history } })
    }

    /// Runs the workload in memory without faults, and returns its final state.
    pub(crate) async fn compute_baseline() -> Result<Self> {
        let observer = CommitObserver::disabled();
        let graph = workload::build_graph(&observer)?.checkpointer(MemoryCheckpointer::new()).compile()?;
        let thread = "baseline".into();
        worker::run_all_turns(&graph, &observer, &thread).await?;
        Self::load(&graph, &thread).await
    }

    pub(crate) fn task_count(&self) -> usize {
        self.tokens.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TASK_NAME: &str = "turn1/plan";

    fn create_final_state(token: &ResultToken) -> FinalState {
        let task_names = vec![TASK_NAME.to_owned()];
        let summary = ThreadSummary { status: None, turn: 1, task_names, answers: Vec::new(), history: Vec::new() };
        FinalState { tokens: vec![token.clone()], summary }
    }

    #[test]
    fn lost_results_and_repeated_tasks_are_violations() {
        let stored_token = ResultToken::generate(TASK_NAME);
        let lost_token = ResultToken::generate(TASK_NAME);
        let started = |last_commit_seq| Report::TaskStarted {
            thread: "t".into(),
            task_name: TASK_NAME.to_owned(),
            last_commit_seq,
        };
        let saved = || Report::ResultSaved { thread: "t".into(), token: stored_token.clone(), record_seq: 2 };
        let returned = Report::ResultReturned { thread: "t".into(), token: lost_token.clone() };
        let cases = [
            (vec![started(1), saved()], None),
            (vec![started(1), saved(), started(1)], None),
            (
                vec![started(1), saved(), started(2)],
                Some("ran `turn1/plan` again after record 2 had saved it".to_owned()),
            ),
            (vec![started(1), returned], Some(format!("lost the acknowledged result {lost_token:?}"))),
            (vec![], Some("had 0 of its 1 tasks reported".to_owned())),
        ];
        for (reports, expected) in cases {
            let mut task_log = TaskLog::default();
            for report in reports {
                task_log.add_report(report);
            }
            task_log.check_thread(
                &"t".into(),
                Ok(create_final_state(&stored_token)),
                &create_final_state(&stored_token),
            );
            assert_eq!(task_log.violations, Vec::from_iter(expected.map(|text| format!("thread `t` {text}"))));
        }
    }
}
