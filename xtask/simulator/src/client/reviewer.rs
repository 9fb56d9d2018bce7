//! Answers interrupts, and checks that no answer is lost.

use serde::Deserialize;
use superstep::{Interrupt, Resume, checkpoint::InterruptId, prebuilt::middleware::ApprovalRequest};

use crate::{
    application::{Answer, Question, ToolArguments},
    program::EffectId,
    statistics::Event,
    violation::{Check, Violation},
    world::World,
};

#[derive(Default)]
pub(super) struct Reviewer {
    sent_answers: Vec<SentAnswer>,
}

struct SentAnswer {
    interrupt_id: InterruptId,
    subject: Subject,
    answer: Answer,
    /// Whether a call that carried the answer has returned without a crash.
    is_confirmed: bool,
    is_in_flight: bool,
}

/// The part of an interrupt's payload that the reviewer decides on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Subject {
    effect: EffectId,
    amount: u32,
    is_tool_call: bool,
}

impl Reviewer {
    /// Answers at least one of `interrupts`.
    pub(super) fn answer_interrupts(&mut self, world: &World, interrupts: &[Interrupt]) -> Result<Resume, Violation> {
        let mut open_interrupts = Vec::new();
        for interrupt in interrupts {
            open_interrupts.push((parse_subject(interrupt)?, interrupt));
        }
        open_interrupts.sort_by_key(|&(subject, _)| subject);
        let mut state = world.lock_state();
        state.schedule.shuffle_items(&mut open_interrupts);
        if open_interrupts.len() > 1 && state.schedule.choose_bool() {
            state.statistics.count_event(Event::PartialResume);
            open_interrupts.pop();
        }
        for sent in &mut self.sent_answers {
            sent.is_in_flight = false;
        }

        let mut answers = Vec::new();
        for (subject, interrupt) in open_interrupts {
            let answer = self.select_answer(world, interrupt.id, subject)?;
            state.write_trace(format_args!("client: {answer:?}"));
            state.effect_log.record_decision(answer.effect, answer.amount);
            if !answer.is_approved {
                state.statistics.count_event(Event::Rejection);
            }
            if interrupt.supersedes.is_some() {
                state.statistics.count_event(Event::SupersededInterrupt);
            }
            if subject.is_tool_call {
                state.statistics.count_event(Event::ToolApproval);
                answers.push((interrupt.id, serde_json::json!(answer.is_approved)));
            } else {
                answers.push((interrupt.id, serde_json::json!(answer)));
            }
        }
        Ok(answers.into_iter().collect())
    }

    /// Records that the call with the latest answers has returned, so they must have been stored.
    pub(super) fn confirm_answers(&mut self) {
        for sent in &mut self.sent_answers {
            sent.is_confirmed |= sent.is_in_flight;
        }
    }

    fn select_answer(
        &mut self,
        world: &World,
        interrupt_id: InterruptId,
        subject: Subject,
    ) -> Result<Answer, Violation> {
        let Subject { effect, amount, .. } = subject;
        let build_violation = || {
            Violation::new(Check::NoLostAnswer, format!("effect {effect} with amount {amount} was asked about again"))
        };
        if let Some(sent) = self.sent_answers.iter_mut().find(|sent| sent.interrupt_id == interrupt_id) {
            if sent.subject != subject {
                let message = format!("{:?} and {subject:?} have the same interrupt id", sent.subject);
                return Err(Violation::new(Check::OwnApproval, message));
            }
            sent.is_in_flight = true;
            return if sent.is_confirmed { Err(build_violation()) } else { Ok(sent.answer) };
        }
        // Equal payloads belong to consecutive effects.
        let earlier_count = self.sent_answers.iter().filter(|sent| sent.subject == subject).count();
        if earlier_count >= world.program.count_interrupts(effect) {
            return Err(build_violation());
        }
        let effect = effect + earlier_count;
        let answer = Answer { effect, amount, is_approved: !world.program.is_rejected(effect) };
        self.sent_answers.push(SentAnswer { interrupt_id, subject, answer, is_confirmed: false, is_in_flight: true });
        Ok(answer)
    }
}

fn parse_subject(interrupt: &Interrupt) -> Result<Subject, Violation> {
    if let Ok(Question { effect, amount, .. }) = interrupt.question() {
        return Ok(Subject { effect, amount, is_tool_call: false });
    }
    match interrupt.question().and_then(|request: ApprovalRequest| ToolArguments::deserialize(request.arguments)) {
        Ok(arguments) => Ok(Subject { effect: arguments.effect, amount: 0, is_tool_call: true }),
        Err(_) => Err(Violation::new(Check::Finishes, format!("unknown interrupt payload {}", interrupt.value))),
    }
}
