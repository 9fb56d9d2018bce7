//! Computes the outcome of a program without Superstep, to check the undisturbed run.

use super::{BlockId, EffectId, EffectRule, Node, Program, Script, ScriptedCall, Statement};

impl Program {
    /// Returns the side effects that must happen, in the order in which the final state lists their receipts.
    pub(crate) fn list_expected_effects(&self) -> Vec<EffectId> {
        let mut effects = Vec::new();
        for node in self.steps.iter().flatten() {
            match node {
                Node::Function(block) | Node::FunctionWithRetryPolicy(block) => {
                    self.visit_blocks(&[*block], &mut effects)
                }
                Node::Subgraph(blocks) | Node::SharedStateSubgraph(blocks) => self.visit_blocks(blocks, &mut effects),
                Node::Agent(_, script) => self.visit_script(script, &mut effects),
            }
        }
        effects
    }

    fn visit_blocks(&self, blocks: &[BlockId], effects: &mut Vec<EffectId>) {
        for statement in blocks.iter().flat_map(|&block| &self.blocks[block]) {
            match statement {
                Statement::Task(task) => effects.push(task.0),
                Statement::FailingTask(..) => {}
                Statement::Approval(_, tasks) => {
                    effects.extend(tasks.iter().map(|task| task.0).filter(|&effect| !self.is_rejected(effect)));
                }
                Statement::Race(effect, _) => effects.push(*effect),
                Statement::Fallback { fallback: block, .. }
                | Statement::NestedTask(block)
                | Statement::RetryScope(block) => self.visit_blocks(&[*block], effects),
                Statement::Group(_, blocks) => self.visit_blocks(blocks, effects),
                Statement::Subgraph(blocks) | Statement::SpawnedSubgraph(blocks) => self.visit_blocks(blocks, effects),
                Statement::Agent(_, script) => self.visit_script(script, effects),
            }
        }
    }

    fn visit_script(&self, script: &Script, effects: &mut Vec<EffectId>) {
        for call in script.iter().flatten() {
            match call {
                ScriptedCall::Tool { effect, .. } if self.is_rejected(*effect) => {}
                ScriptedCall::Tool { body, effect, .. } => {
                    self.visit_blocks(&[*body], effects);
                    effects.push(*effect);
                }
                ScriptedCall::Delegate(script) => self.visit_script(script, effects),
            }
        }
    }

    pub(crate) fn is_rejected(&self, effect: EffectId) -> bool {
        self.effects[effect] == EffectRule::Rejected
    }
}
