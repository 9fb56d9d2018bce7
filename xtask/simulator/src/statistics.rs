//! Counts what the runs with faults executed, to show that the generator covers each construct and each fault.

use std::fmt;

macro_rules! define_events {
    ($($name:ident: $description:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Event {
            $(#[doc = $description] $name,)*
        }

        const DESCRIPTIONS: &[&str] = &[$($description,)*];
    };
}

define_events! {
    NamedTask: "durable task with a distinct name",
    KeyedTask: "durable task with a key",
    NestedTask: "durable task that contains other calls",
    ReorderedLoop: "loop with an unstable iteration order",
    Join: "concurrent branches in `join_all`",
    TryJoin: "concurrent branches in `try_join_all`",
    ErrorFallback: "fallback after a caught error",
    TimeoutFallback: "fallback after a timeout",
    TimerRace: "`select!` between a durable task and a timer",
    TaskRace: "`select!` between two durable tasks",
    NodeRetry: "retry under a node's policy",
    ScopeRetry: "retry in a retry scope",
    FixedInterrupt: "interrupt with a fixed payload",
    EqualInterrupt: "interrupt with the payload of an earlier one",
    AmountInterrupt: "interrupt with an amount that can change",
    TimestampInterrupt: "interrupt with an ignored timestamp",
    ParallelStep: "step with parallel nodes",
    SubgraphNode: "subgraph as a node",
    SubgraphCall: "subgraph call",
    SpawnedSubgraphCall: "subgraph call in `tokio::spawn`",
    AgentNode: "agent as a node",
    AgentCall: "agent call",
    ToolCall: "tool call",
    ToolApproval: "answer to a tool approval",
    Rejection: "answer that rejects",
    PartialResume: "resume that leaves an interrupt open",
    SupersededInterrupt: "interrupt that supersedes another",
    Effect: "side effect",
    RepeatedEffect: "unsaved side effect repeated with its idempotency key",
    CrashBeforeStorageCall: "fault: crash before a storage call",
    CrashAfterStorageCall: "fault: crash after a storage call",
    LostStorageRequest: "fault: lost storage request",
    LostStorageReply: "fault: lost storage reply",
    CrashAfterEffect: "fault: crash after a side effect",
    LostServiceRequest: "fault: error before a side effect",
    LostServiceReply: "fault: error after a side effect",
    ColdCache: "fault: restart with a cold cache",
    MiddlewareDeploy: "fault: deploy that adds middleware",
    AmountDeploy: "fault: deploy that changes the amount",
    Recovery: "`recover` after a crash",
    ResentRequest: "request sent again after a crash",
}

/// The number of times that each [`Event`] occurred.
#[derive(Clone)]
pub(crate) struct Statistics([u64; DESCRIPTIONS.len()]);

impl Statistics {
    pub(crate) fn count_event(&mut self, event: Event) {
        self.0[event as usize] += 1;
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for (count, other_count) in self.0.iter_mut().zip(other.0) {
            *count += other_count;
        }
    }
}

impl Default for Statistics {
    fn default() -> Self {
        Self([0; DESCRIPTIONS.len()])
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (count, description) in self.0.iter().zip(DESCRIPTIONS) {
            writeln!(f, "{count:>10}  {description}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(DESCRIPTIONS[*self as usize])
    }
}
