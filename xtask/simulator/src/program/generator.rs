//! Generates a program from a random number generator.

use fastrand::Rng;

use super::{
    AgentKind, BlockId, Competitor, EffectId, EffectRule, FailureMode, GroupKind, Identity, Node, Payload, Program,
    Script, ScriptedCall, Statement, Task, ToolKind,
};

/// The largest number of statements that are chosen freely. The blocks that remain after that get a single task.
const MAX_STATEMENT_BUDGET: u32 = 8;

const MAX_DEPTH: u32 = 3;

#[derive(Clone, Copy)]
enum Construct {
    Task,
    Approval,
    Fallback,
    Race,
    Group,
    NestedTask,
    RetryScope,
    Subgraph,
    Agent,
}

const LEAF_CONSTRUCTS: [Construct; 4] = [Construct::Task, Construct::Approval, Construct::Fallback, Construct::Race];

const COMPOUND_CONSTRUCTS: [Construct; 6] = [
    Construct::Group,
    Construct::Group,
    Construct::NestedTask,
    Construct::RetryScope,
    Construct::Subgraph,
    Construct::Agent,
];

struct Generator {
    rng: Rng,
    program: Program,
    /// Each program uses a random subset of the constructs, which makes it likelier to combine the same few repeatedly.
    leaf_constructs: Vec<Construct>,
    compound_constructs: Vec<Construct>,
    statement_budget: u32,
}

/// The position of the code that is being generated.
#[derive(Clone, Copy, Default)]
struct Scope {
    depth: u32,
    is_in_supervisor: bool,
}

impl Program {
    pub(crate) fn generate(mut rng: Rng) -> Self {
        let mut generator = Generator {
            leaf_constructs: LEAF_CONSTRUCTS.into_iter().filter(|_| rng.u8(..3) > 0).collect(),
            compound_constructs: COMPOUND_CONSTRUCTS.into_iter().filter(|_| rng.bool()).collect(),
            // The smaller of two draws favours small programs, which run faster and give shorter traces.
            statement_budget: rng.u32(1..=MAX_STATEMENT_BUDGET).min(rng.u32(1..=MAX_STATEMENT_BUDGET)),
            program: Self::default(),
            rng,
        };
        for _ in 0..generator.choose_node_count() {
            let nodes = (0..generator.choose_node_count()).map(|_| generator.generate_node()).collect();
            generator.program.steps.push(nodes);
        }
        generator.program
    }
}

impl Generator {
    /// Returns the number of nodes in sequence or in parallel.
    fn choose_node_count(&mut self) -> usize {
        if self.rng.u8(..10) == 0 { 2 } else { 1 }
    }

    fn generate_node(&mut self) -> Node {
        let scope = Scope::default();
        match self.rng.u8(..10) {
            0..5 => Node::Function(self.generate_block(scope)),
            5..7 => Node::FunctionWithRetryPolicy(self.generate_block(scope)),
            7 => Node::Subgraph(self.generate_subgraph(scope)),
            8 => Node::SharedStateSubgraph(self.generate_subgraph(scope)),
            _ => {
                let kind = self.choose_agent_kind(scope);
                Node::Agent(kind, self.generate_script(kind, scope))
            }
        }
    }

    fn generate_block(&mut self, scope: Scope) -> BlockId {
        let mut statements = vec![self.generate_statement(scope)];
        while self.statement_budget > 0 && statements.len() < 3 && self.rng.bool() {
            statements.push(self.generate_statement(scope));
        }
        self.add_block(statements)
    }

    fn generate_optional_block(&mut self, scope: Scope) -> BlockId {
        if self.statement_budget > 0 && self.rng.bool() { self.generate_block(scope) } else { self.add_block(vec![]) }
    }

    fn generate_statement(&mut self, scope: Scope) -> Statement {
        let inner = Scope { depth: scope.depth + 1, ..scope };
        match self.choose_construct(scope) {
            Construct::Task => Statement::Task(self.generate_task(EffectRule::Unconditional)),
            Construct::Approval => {
                let payload = self.choose(&[Payload::Fixed, Payload::Amount, Payload::Timestamp]);
                let task_count = if payload == Payload::Amount { 1 } else { self.choose(&[1, 1, 1, 2, 3]) };
                Statement::Approval(payload, (0..task_count).map(|_| self.generate_guarded_task()).collect())
            }
            Construct::Fallback => self.generate_fallback(),
            Construct::Race => {
                let effect = self.add_effect(EffectRule::Unconditional);
                Statement::Race(effect, self.choose(&[Competitor::Timer, Competitor::Lookup]))
            }
            Construct::Group => {
                let kind = self.choose(&[GroupKind::ReorderedLoop, GroupKind::Join, GroupKind::TryJoin]);
                Statement::Group(kind, (0..self.choose(&[2, 2, 3])).map(|_| self.generate_block(inner)).collect())
            }
            Construct::NestedTask => Statement::NestedTask(self.generate_block(inner)),
            Construct::RetryScope => Statement::RetryScope(self.generate_block(inner)),
            Construct::Subgraph if self.rng.u8(..3) == 0 => Statement::SpawnedSubgraph(self.generate_subgraph(inner)),
            Construct::Subgraph => Statement::Subgraph(self.generate_subgraph(inner)),
            Construct::Agent => {
                let kind = self.choose_agent_kind(scope);
                Statement::Agent(kind, self.generate_script(kind, inner))
            }
        }
    }

    fn choose_construct(&mut self, scope: Scope) -> Construct {
        if self.statement_budget == 0 {
            return Construct::Task;
        }
        self.statement_budget -= 1;
        let is_compound = self.statement_budget > 0 && scope.depth < MAX_DEPTH && self.rng.bool();
        let constructs = if is_compound { &self.compound_constructs } else { &self.leaf_constructs };
        self.rng.choice(constructs).copied().unwrap_or(Construct::Task)
    }

    fn generate_fallback(&mut self) -> Statement {
        let (effect, fallback) = if self.rng.u8(..3) == 0 {
            let task = self.generate_guarded_task();
            (task.0, Statement::Approval(Payload::Fixed, vec![task]))
        } else {
            let task = self.generate_task(EffectRule::Unconditional);
            (task.0, Statement::Task(task))
        };
        let mode = self.choose(&[FailureMode::Error, FailureMode::Timeout]);
        let failing_block = self.add_block(vec![Statement::FailingTask(effect, mode)]);
        let wrapper = match self.rng.u8(..6) {
            0 => Some(Statement::NestedTask(failing_block)),
            1 => Some(Statement::RetryScope(failing_block)),
            2 => Some(Statement::Subgraph([failing_block, self.add_block(vec![])])),
            _ => None,
        };
        let primary = wrapper.map_or(failing_block, |wrapper| self.add_block(vec![wrapper]));
        Statement::Fallback { mode, primary, fallback: self.add_block(vec![fallback]) }
    }

    fn generate_subgraph(&mut self, scope: Scope) -> [BlockId; 2] {
        [self.generate_block(scope), self.generate_optional_block(scope)]
    }

    /// A supervisor never calls another one, because both would ask for approval of the same tool call.
    fn choose_agent_kind(&mut self, scope: Scope) -> AgentKind {
        if scope.is_in_supervisor || self.rng.bool() { AgentKind::Plain } else { AgentKind::Supervisor }
    }

    fn generate_script(&mut self, kind: AgentKind, mut scope: Scope) -> Script {
        scope.is_in_supervisor |= kind == AgentKind::Supervisor;
        let mut script = Script::new();
        for _ in 0..self.choose(&[1, 1, 1, 2]) {
            script.push((0..self.choose(&[1, 1, 2])).map(|_| self.generate_call(kind, scope)).collect());
        }
        script
    }

    fn generate_call(&mut self, kind: AgentKind, scope: Scope) -> ScriptedCall {
        let is_supervisor = kind == AgentKind::Supervisor;
        let (tool, rule) = match self.rng.u8(..8) {
            0 if is_supervisor => return ScriptedCall::Delegate(self.generate_script(AgentKind::Plain, scope)),
            1..3 if is_supervisor => (ToolKind::Retried, EffectRule::Unconditional),
            3..6 if scope.is_in_supervisor => (ToolKind::Guarded, self.choose_decision()),
            _ => (ToolKind::Plain, EffectRule::Unconditional),
        };
        ScriptedCall::Tool { tool, body: self.generate_optional_block(scope), effect: self.add_effect(rule) }
    }

    fn generate_guarded_task(&mut self) -> Task {
        let rule = self.choose_decision();
        self.generate_task(rule)
    }

    fn generate_task(&mut self, rule: EffectRule) -> Task {
        Task(self.add_effect(rule), self.choose(&[Identity::Name, Identity::NumberKey, Identity::MapKey]))
    }

    fn choose_decision(&mut self) -> EffectRule {
        self.choose(&[EffectRule::Approved, EffectRule::Approved, EffectRule::Rejected])
    }

    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn add_effect(&mut self, rule: EffectRule) -> EffectId {
        self.program.effects.push(rule);
        self.program.effects.len() - 1
    }

    fn add_block(&mut self, statements: Vec<Statement>) -> BlockId {
        self.program.blocks.push(statements);
        self.program.blocks.len() - 1
    }
}
