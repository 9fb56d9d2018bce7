//! Executes the statements of a program inside a node or a tool.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all, try_join_all},
};
use superstep::{NodeError, Runtime, model::Message};
use tokio::task::JoinHandle;

use super::{
    context::Context,
    model::{format_script, parse_receipts},
    values::{Answer, GraphState, Question, Receipts, SUBGRAPH_NODES, UnorderedMap},
};
use crate::{
    program::{BlockId, Competitor, EffectId, FailureMode, GroupKind, Identity, Payload, Statement, Task},
    statistics::Event,
    violation::{Check, Violation},
    world::{EffectRequest, Schedule, is_declined, is_transient},
};

const SCOPE_ATTEMPT_COUNT: u32 = 3;

type Result<T = Receipts> = std::result::Result<T, NodeError>;

/// Aborts its Tokio task when it is dropped, so that a call does not run concurrently with its own replay.
struct SpawnedCall(JoinHandle<Result>);

impl SpawnedCall {
    async fn wait_for_result(mut self) -> Result {
        (&mut self.0).await?
    }
}

impl Drop for SpawnedCall {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs the statements of `block`, and returns their receipts in program order.
pub(super) fn run_block(rt: &Runtime<Context>, block: BlockId) -> BoxFuture<'_, Result> {
    Box::pin(async move {
        let mut receipts = Receipts::new();
        for statement in &rt.context().process.world.program.blocks[block] {
            receipts.extend(run_statement(rt, statement).await?);
        }
        Ok(receipts)
    })
}

fn run_statement<'a>(rt: &'a Runtime<Context>, statement: &'a Statement) -> BoxFuture<'a, Result> {
    let process = &rt.context().process;
    match *statement {
        Statement::Task(task) => run_task(rt, task, 0).boxed(),
        Statement::FailingTask(effect, mode) => Box::pin(async move {
            rt.task_with_key("primary", effect, process.attempt_primary(effect, mode)).await?;
            Ok(Receipts::new())
        }),
        Statement::Approval(payload, ref tasks) => run_approval(rt, payload, tasks).boxed(),
        Statement::Fallback { mode, primary, fallback } => run_with_fallback(rt, mode, primary, fallback).boxed(),
        Statement::Race(effect, competitor) => run_race(rt, effect, competitor).boxed(),
        Statement::Group(kind, ref blocks) => run_group(rt, kind, blocks).boxed(),
        Statement::NestedTask(block) => {
            process.count_event(Event::NestedTask);
            rt.task_with_key("nested", block, run_block(rt, block)).boxed()
        }
        Statement::RetryScope(block) => run_retry_scope(rt, block).boxed(),
        Statement::Subgraph(blocks) => {
            process.count_event(Event::SubgraphCall);
            call_subgraph(rt.clone(), blocks).boxed()
        }
        Statement::SpawnedSubgraph(blocks) => {
            process.count_event(Event::SpawnedSubgraphCall);
            SpawnedCall(tokio::spawn(call_subgraph(rt.clone(), blocks))).wait_for_result().boxed()
        }
        Statement::Agent(kind, ref script) => Box::pin(async move {
            process.count_event(Event::AgentCall);
            // The message has a new generated id in each execution.
            let run = rt.context().release.get_agent(kind).invoke(Message::user(format_script(script)), rt);
            Ok(parse_receipts(&*run.await?.finished()?))
        }),
    }
}

async fn run_task(rt: &Runtime<Context>, Task(effect, identity): Task, amount: u32) -> Result {
    let process = &rt.context().process;
    process.count_event(if matches!(identity, Identity::Name) { Event::NamedTask } else { Event::KeyedTask });
    let future = perform_effect(rt, effect, 0, amount);
    let receipt = match identity {
        Identity::Name => rt.task(&format!("charge {effect}"), future).await?,
        Identity::NumberKey => rt.task_with_key("charge", effect, future).await?,
        Identity::MapKey => {
            let key = UnorderedMap(vec![("effect".into(), effect), ("tenant".into(), 1)]);
            rt.task_with_key("charge", shuffle_map(rt, key), future).await?
        }
    };
    Ok(check_receipt(rt, effect, receipt))
}

async fn perform_effect(rt: &Runtime<Context>, effect: EffectId, branch: u8, amount: u32) -> Result<String> {
    let request = EffectRequest { effect, branch, amount, idempotency_key: rt.idempotency_key().as_u128() };
    rt.context().process.perform_effect(request).await
}

fn check_receipt(rt: &Runtime<Context>, effect: EffectId, receipt: String) -> Receipts {
    rt.context().process.with_world(|state| {
        state.write_trace(format_args!("effect {effect}: task returns {receipt}"));
        let result = state.effect_log.record_task_result(effect, &receipt);
        state.record_check(result);
    });
    vec![receipt]
}

async fn run_approval(rt: &Runtime<Context>, payload: Payload, tasks: &[Task]) -> Result {
    static NEXT_TIMESTAMP: AtomicU64 = AtomicU64::new(0);

    let Context { process, amount, .. } = rt.context();
    let amount = if payload == Payload::Amount { *amount } else { 0 };
    let question = Question { effect: tasks[0].0, amount, timestamp: None };
    let mut receipts = Receipts::new();
    for &task in tasks {
        process.write_trace(format_args!("effect {}: interrupt with amount {amount}", task.0));
        process.count_event(match payload {
            _ if task.0 != question.effect => Event::EqualInterrupt,
            Payload::Fixed => Event::FixedInterrupt,
            Payload::Amount => Event::AmountInterrupt,
            Payload::Timestamp => Event::TimestampInterrupt,
        });
        let answer: Answer = if payload == Payload::Timestamp {
            let timestamp = Some(NEXT_TIMESTAMP.fetch_add(1, Relaxed));
            rt.interrupt_ignoring(Question { timestamp, ..question }, ["/timestamp"])?
        } else {
            rt.interrupt(question)?
        };
        if (answer.effect, answer.amount) != (task.0, amount) {
            let message = format!("the interrupt for effect {} with amount {amount} returned {answer:?}", task.0);
            process.with_world(|state| state.record_check(Err(Violation::new(Check::OwnResult, message))));
        }
        if answer.is_approved {
            receipts.extend(run_task(rt, task, amount).await?);
        }
    }
    Ok(receipts)
}

async fn run_with_fallback(rt: &Runtime<Context>, mode: FailureMode, primary: BlockId, fallback: BlockId) -> Result {
    let process = &rt.context().process;
    match mode {
        FailureMode::Error => match run_block(rt, primary).await {
            Err(error) if is_declined(&error) => process.count_event(Event::ErrorFallback),
            result => return result,
        },
        FailureMode::Timeout => tokio::select! {
            biased;
            result = run_block(rt, primary) => return result,
            () = process.sleep_for(Schedule::choose_timeout) => process.count_event(Event::TimeoutFallback),
        },
    }
    process.write_trace(format_args!("block {primary} falls back to block {fallback}"));
    run_block(rt, fallback).await
}

/// Either branch may win, but a replay must select the branch that has already acted.
async fn run_race(rt: &Runtime<Context>, effect: EffectId, competitor: Competitor) -> Result {
    let process = &rt.context().process;
    let run_lookup = |branch: u8| {
        rt.task_with_key("lookup", (effect, branch), async move {
            process.sleep_for(Schedule::choose_service_latency).await;
            Ok(branch)
        })
    };
    // An unbiased `select!` polls in an order that no seed controls, so the schedule chooses the order instead.
    let branch = match competitor {
        Competitor::Timer => {
            process.count_event(Event::TimerRace);
            tokio::select! {
                biased;
                branch = run_lookup(0) => branch?,
                () = process.sleep_for(Schedule::choose_timeout) => 1,
            }
        }
        Competitor::Lookup => {
            process.count_event(Event::TaskRace);
            let first_branch = u8::from(process.with_world(|state| state.schedule.choose_bool()));
            tokio::select! {
                biased;
                branch = run_lookup(first_branch) => branch?,
                branch = run_lookup(1 - first_branch) => branch?,
            }
        }
    };
    process.write_trace(format_args!("effect {effect}: branch {branch} is selected"));
    let receipt = rt.task_with_key("order", (effect, branch), perform_effect(rt, effect, branch, 0)).await?;
    Ok(check_receipt(rt, effect, receipt))
}

async fn run_group(rt: &Runtime<Context>, kind: GroupKind, blocks: &[BlockId]) -> Result {
    let process = &rt.context().process;
    let mut indices: Vec<usize> = (0..blocks.len()).collect();
    process.with_world(|state| state.schedule.shuffle_items(&mut indices));
    let run_branch = |index: usize| async move {
        process.sleep_for(Schedule::choose_service_latency).await;
        process.write_trace(format_args!("{kind:?} starts block {}", blocks[index]));
        run_block(rt, blocks[index]).await.map(|receipts| (index, receipts))
    };
    let branches: Vec<_> = indices.into_iter().map(run_branch).collect();
    let mut results = Vec::new();
    match kind {
        GroupKind::ReorderedLoop => {
            process.count_event(Event::ReorderedLoop);
            for branch in branches {
                results.push(branch.await?);
            }
        }
        GroupKind::Join => {
            process.count_event(Event::Join);
            for result in join_all(branches).await {
                results.push(result?);
            }
        }
        GroupKind::TryJoin => {
            process.count_event(Event::TryJoin);
            results = try_join_all(branches).await.inspect_err(|_| process.record_cancellation())?;
        }
    }
    results.sort_unstable();
    Ok(results.into_iter().flat_map(|(_, receipts)| receipts).collect())
}

async fn run_retry_scope(rt: &Runtime<Context>, block: BlockId) -> Result {
    let process = &rt.context().process;
    let mut scope = rt.retry_scope_with_key("retry", block);
    for _ in 1..SCOPE_ATTEMPT_COUNT {
        match scope.attempt(run_block(rt, block)).await {
            Err(error) if is_transient(&error) && !rt.is_paused() => {
                process.count_event(Event::ScopeRetry);
                process.write_trace(format_args!("a retry scope retries block {block}"));
            }
            result => return result,
        }
    }
    scope.attempt(run_block(rt, block)).await
}

async fn call_subgraph(rt: Runtime<Context>, blocks: [BlockId; 2]) -> Result {
    let input = GraphState::update().blocks(shuffle_map(&rt, UnorderedMap::from_blocks(blocks)));
    let output = rt.context().release.subgraph.invoke(input, &rt).await?.finished()?;
    if output.blocks.get_value(SUBGRAPH_NODES[0]) != Some(blocks[0]) {
        let message = format!("the subgraph call for blocks {blocks:?} returned the state for {:?}", output.blocks);
        rt.context().process.with_world(|state| state.record_check(Err(Violation::new(Check::OwnResult, message))));
    }
    Ok(output.receipts.clone())
}

fn shuffle_map(rt: &Runtime<Context>, mut map: UnorderedMap) -> UnorderedMap {
    rt.context().process.with_world(|state| state.schedule.shuffle_items(&mut map.0));
    map
}
