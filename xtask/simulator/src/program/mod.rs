//! The syntax tree of a generated program.
//!
//! Every program is valid: its outcome does not depend on the schedule or on the faults.

mod expected;
mod generator;

use std::fmt;

use serde::{Deserialize, Serialize};

/// An index into [`Program::effects`].
pub(crate) type EffectId = usize;

/// An index into [`Program::blocks`].
pub(crate) type BlockId = usize;

#[derive(Default)]
pub(crate) struct Program {
    /// The nodes of the root graph, by step.
    pub(crate) steps: Vec<Vec<Node>>,
    /// Sequences of statements. Each one is used in exactly one position.
    pub(crate) blocks: Vec<Vec<Statement>>,
    pub(crate) effects: Vec<EffectRule>,
}

/// The condition under which a side effect may happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EffectRule {
    Unconditional,
    /// The side effect needs an approval, and the client gives it.
    Approved,
    /// The side effect needs an approval, and the client refuses it.
    Rejected,
}

#[derive(Debug)]
pub(crate) enum Node {
    Function(BlockId),
    FunctionWithRetryPolicy(BlockId),
    /// A subgraph with its own state. It has one node for each block.
    Subgraph([BlockId; 2]),
    /// A subgraph that shares the state of the root graph.
    SharedStateSubgraph([BlockId; 2]),
    Agent(AgentKind, Script),
}

#[derive(Debug)]
pub(crate) enum Statement {
    Task(Task),
    /// A durable task that fails or never completes. Only the `primary` block of a `Fallback` contains it.
    FailingTask(EffectId, FailureMode),
    /// Raises an interrupt for each task in turn, all with equal payloads, and runs the tasks that are approved. The
    /// tasks have consecutive effect ids.
    Approval(Payload, Vec<Task>),
    /// Runs `fallback` after `primary` has failed or timed out.
    Fallback {
        mode: FailureMode,
        primary: BlockId,
        fallback: BlockId,
    },
    /// Selects between a lookup and a competitor. The winner determines which of two tasks performs the side effect.
    Race(EffectId, Competitor),
    Group(GroupKind, Vec<BlockId>),
    NestedTask(BlockId),
    RetryScope(BlockId),
    Subgraph([BlockId; 2]),
    SpawnedSubgraph([BlockId; 2]),
    Agent(AgentKind, Script),
}

/// A durable task that performs one side effect.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Task(pub(crate) EffectId, pub(crate) Identity);

/// What distinguishes a durable task from the others.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Identity {
    Name,
    NumberKey,
    /// A map whose entries are in a different order in each execution.
    MapKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureMode {
    Error,
    Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Payload {
    Fixed,
    /// Contains the current amount, which a deploy can change.
    Amount,
    /// Contains a timestamp that is different in each execution, and is marked as ignored.
    Timestamp,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Competitor {
    Timer,
    Lookup,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum GroupKind {
    /// Runs the blocks one at a time, in a different order in each execution.
    ReorderedLoop,
    /// Runs the blocks concurrently, and waits for all of them.
    Join,
    /// Runs the blocks concurrently, and drops the others when one fails or pauses.
    TryJoin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AgentKind {
    /// Has no middleware until a deploy adds some.
    Plain,
    /// Has `Approval` and `ToolRetry`, and a plain agent as a tool.
    Supervisor,
}

/// The tool calls that an agent's model makes, by round.
pub(crate) type Script = Vec<Vec<ScriptedCall>>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ScriptedCall {
    /// The tool runs `body`, and then performs `effect` outside any durable task.
    Tool { tool: ToolKind, body: BlockId, effect: EffectId },
    /// Calls the plain agent.
    Delegate(Script),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum ToolKind {
    /// An error fails the run.
    Plain,
    /// A supervisor's `Approval` guards the tool, also in the agents that the supervisor calls.
    Guarded,
    /// A supervisor's `ToolRetry` retries the tool.
    Retried,
}

impl Program {
    pub(crate) fn count_statements(&self) -> usize {
        self.steps.iter().map(Vec::len).sum::<usize>() + self.blocks.iter().map(Vec::len).sum::<usize>()
    }

    /// Returns the number of equal interrupts whose payloads name `effect`.
    pub(crate) fn count_interrupts(&self, effect: EffectId) -> usize {
        for statement in self.blocks.iter().flatten() {
            if let Statement::Approval(_, tasks) = statement
                && tasks[0].0 == effect
            {
                return tasks.len();
            }
        }
        1
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, nodes) in self.steps.iter().enumerate() {
            writeln!(f, "step {index}: {nodes:?}")?;
        }
        for (block, statements) in self.blocks.iter().enumerate().rev() {
            writeln!(f, "block {block}: {statements:?}")?;
        }
        writeln!(f, "effects: {:?}", self.effects)
    }
}
