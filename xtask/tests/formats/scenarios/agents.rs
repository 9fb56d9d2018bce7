//! Agents that are paused in a batch of tool calls, in a sub-agent, and in model middleware.

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use superstep::{
    Graph, Resume, RetryPolicy, START, StateGraph,
    model::{FinishReason, Media, Message, Messages, Part, Reasoning, Role, ScriptedModel, ToolCall, Usage},
    prebuilt::{
        Agent, AgentBuilder, AgentState, NoArguments, StopReason, Tool, ToolOutput, create_react_agent,
        middleware::{Approval, ApprovalRequest, Decision, ModelRetry, Summarize, ToolRetry},
    },
};

use super::{Release, Session, assert_paused, collect_ids, compact_thread, get_interrupts};

const APPROVAL_THREAD: &str = "agent-approval";
const MIDDLEWARE_THREAD: &str = "agent-middleware";
const DISCARDED_THREAD: &str = "agent-discarded";
const SUB_AGENT_THREAD: &str = "agent-sub-agent";
const HANDOFF_THREAD: &str = "agent-handoff";
const END_TURN_THREAD: &str = "agent-end-turn";
const PENDING_SUMMARY_THREAD: &str = "agent-pending-summary";
const SUMMARY_THREAD: &str = "agent-summary";

/// The middleware around the tools, which is part of the call keys of everything inside them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum MiddlewareStack {
    ApprovalOnly,
    /// `Approval`, `ToolRetry`, and a `wrap_tool` hook that interrupts after the tool `lookup` has returned.
    RetryAndHook,
}

#[derive(Deserialize, JsonSchema)]
struct Amount {
    euros: u32,
}

fn create_call(id: &str, tool: &str, arguments: serde_json::Value) -> ToolCall {
    ToolCall::new(tool, arguments).with_id(id)
}

fn create_lookup_call() -> ToolCall {
    create_call("lookup-1", "lookup", json!({}))
}

fn create_refund_call(id: &str, euros: u32) -> ToolCall {
    create_call(id, "refund", json!({"euros": euros}))
}

/// A model that makes `calls` in the old release, and gives its final answer in the new one.
fn create_model(release: Release, calls: impl IntoIterator<Item = ToolCall>) -> ScriptedModel {
    if release == Release::New {
        return ScriptedModel::new([release.label_effect("answer")]);
    }
    let reasoning = Reasoning::new("Check first.").with_format("example", Some("signature".to_owned()));
    let reply = Message::assistant("Working on it.")
        .with_name("support")
        .with_reasoning([reasoning])
        .with_tool_calls(calls)
        .with_usage(Usage::new(20, 5))
        .with_finish_reason(FinishReason::ToolCalls);
    ScriptedModel::new([reply])
}

/// An agent whose tools `refund` and `transfer` need approval. After its approval, `transfer` interrupts again.
fn define_agent(release: Release, model: ScriptedModel) -> AgentBuilder {
    let lookup = Tool::new("lookup", "Finds the order.", move |NoArguments {}, _| async move {
        Ok(ToolOutput::new(release.label_effect("lookup")).with_artifact(json!({"order": 7})))
    });
    let refund = Tool::new("refund", "Refunds a sum.", move |Amount { euros }, _| async move {
        Ok(release.label_effect(&format!("refund {euros}")))
    });
    let transfer = Tool::new("transfer", "Transfers a sum.", move |Amount { euros }, rt| async move {
        let debit = rt.task("debit", async { Ok(release.label_effect(&format!("debit {euros}"))) }).await?;
        let account: String = rt.interrupt(rt.idempotency_key())?;
        Ok(format!("{debit} to {account} with key {}", rt.idempotency_key()))
    });
    create_react_agent(model, [lookup, refund, transfer]).middleware(Approval::for_tools(["refund", "transfer"]))
}

fn build_approval_agent(session: &Session, stack: MiddlewareStack) -> Result<Agent> {
    let calls = [
        create_lookup_call(),
        create_refund_call("refund-1", 10),
        create_refund_call("refund-2", 20),
        create_call("transfer-1", "transfer", json!({"euros": 300})),
        create_call("invalid-1", "unknown_tool", json!({})),
    ];
    let mut agent = define_agent(session.release, create_model(session.release, calls));
    if stack == MiddlewareStack::RetryAndHook {
        agent = agent.middleware(ToolRetry::new(RetryPolicy::new(2))).wrap_tool(|request, next| async move {
            let runtime = request.runtime.clone();
            let needs_audit = request.call.name == "lookup";
            let output = next.run(request).await?;
            if needs_audit {
                runtime.interrupt::<bool>("Audit?")?;
            }
            Ok(output)
        });
    }
    Ok(agent.checkpointer(session.checkpointer.clone()).compile()?)
}

fn collect_tool_results(messages: &Messages) -> Vec<&str> {
    messages.iter().filter(|message| *message.role() == Role::Tool).map(Message::text).collect()
}

/// Leaves a batch with a finished, a rejected and an invalid call, an open approval, and an edited call that is paused.
pub(super) async fn write_approval(session: &mut Session, thread: &str, stack: MiddlewareStack) -> Result<()> {
    let agent = build_approval_agent(session, stack)?;
    let content: Vec<Part> = vec![
        "Refund this order.".into(),
        Media::bytes("application/pdf", b"%PDF").with_name("invoice.pdf").into(),
        Media::image_url("https://example.com/parcel.png").into(),
    ];
    let outcome = agent.invoke([Message::system("Be brief."), Message::user(content)], thread).await?;
    let [.., first_refund, _, transfer] = outcome.interrupts() else { panic!("expected three approvals: {outcome:?}") };
    let answers = Resume::answer(first_refund.id, Decision::reject("too late"))
        .and(transfer.id, Decision::edit(json!({"euros": 30})));
    assert_paused(agent.resume(answers, thread).await?);
    if stack == MiddlewareStack::RetryAndHook {
        compact_thread(&agent, thread).await?;
    }
    session.record_snapshots(&agent, thread).await
}

pub(super) async fn resume_approval(session: &mut Session, thread: &str, stack: MiddlewareStack) -> Result<()> {
    let agent = build_approval_agent(session, stack)?;
    session.assert_snapshots(&agent, thread).await?;
    let interrupts = get_interrupts(&agent, thread).await?;
    let [audits @ .., refund, account] = &interrupts[..] else { panic!("expected two interrupts: {interrupts:?}") };
    assert_eq!(audits.len(), usize::from(stack == MiddlewareStack::RetryAndHook));
    assert_eq!(refund.question::<ApprovalRequest>()?.tool_call_id, "refund-2");

    // The node runs again from its start, and must derive the stored ids for the interrupts that are still open.
    let outcome = agent.resume(Resume::answer(account.id, "savings"), thread).await?;
    assert_eq!(collect_ids(outcome.interrupts()), collect_ids(&interrupts[..interrupts.len() - 1]));
    let mut answers = Resume::answer(refund.id, Decision::Approve);
    for audit in audits {
        answers = answers.and(audit.id, true);
    }
    let state = agent.resume(answers, thread).await?.finished()?;

    let results = collect_tool_results(&state.messages);
    let [lookup, rejected, approved, edited, invalid] = results[..] else {
        panic!("expected five results: {results:?}")
    };
    assert_eq!(lookup, "lookup by old");
    assert!(rejected.ends_with("too late"), "{rejected}");
    assert_eq!(approved, "refund 20 by new");
    let idempotency_key: String = account.question()?;
    assert!(edited.ends_with(&format!("debit 30 by old to savings with key {idempotency_key}")), "{edited}");
    assert!(invalid.contains("unknown_tool"), "{invalid}");
    assert_eq!(state.messages[3].artifact(), Some(&json!({"order": 7})));
    assert_eq!(state.turn.answer()?, "answer by new");
    assert_eq!(state.turn.model_calls, 2);
    assert_eq!(state.turn.usage, Usage::new(20, 5));
    Ok(())
}

/// New input closes the batch with the results and notices that the old release stored as fallback updates.
async fn discard_approval(session: &mut Session) -> Result<()> {
    let agent = build_approval_agent(session, MiddlewareStack::ApprovalOnly)?;
    session.assert_snapshots(&agent, DISCARDED_THREAD).await?;
    let state = agent.invoke("Cancel that.", DISCARDED_THREAD).await?.finished()?;

    let results = collect_tool_results(&state.messages);
    assert_eq!(results.len(), 5);
    assert_eq!(results[0], "lookup by old");
    assert!(results[2].contains("not completed"), "{}", results[2]);
    assert_eq!(state.messages[3].metadata("left_over"), Some(&json!(true)));
    assert_eq!(state.turn.answer()?, "answer by new");
    Ok(())
}

/// A supervisor whose only tool is a sub-agent that waits for the approval of a refund, and that sub-agent's model.
fn build_supervisor(session: &Session) -> Result<(Agent, ScriptedModel)> {
    let calls = [create_lookup_call(), create_refund_call("refund-1", 10)];
    let clerk_model = create_model(session.release, calls);
    let clerk = define_agent(session.release, clerk_model.clone()).name("clerk");
    let model = create_model(session.release, [create_call("clerk-1", "clerk", json!({"task": "Refund order 7."}))]);
    let supervisor = create_react_agent(model, [Tool::from_agent("clerk", "Handles refunds.", clerk.compile()?)]);
    Ok((supervisor.checkpointer(session.checkpointer.clone()).compile()?, clerk_model))
}

/// A graph of two agents. The first has finished a handoff call, and waits for the approval of a refund.
fn build_handoff_graph(session: &Session) -> Result<Graph<AgentState>> {
    let calls = [create_call("handoff-1", "transfer_to_billing", json!({})), create_refund_call("refund-1", 10)];
    let triage = define_agent(session.release, create_model(session.release, calls))
        .name("triage")
        .tools([Tool::handoff("billing", "For invoices.")]);
    let billing = create_react_agent(ScriptedModel::new([session.release.label_effect("billing")]), []).name("billing");
    let graph = StateGraph::<AgentState>::new()
        .subgraph("triage", triage.compile()?)
        .subgraph("billing", billing.compile()?)
        .edge(START, "triage");
    Ok(graph.checkpointer(session.checkpointer.clone()).compile()?)
}

/// An agent that has finished a call which ends the turn, and waits for the approval of a refund.
fn build_end_turn_agent(session: &Session) -> Result<Agent> {
    let release = session.release;
    let close = Tool::new("close", "Closes the ticket.", move |NoArguments {}, _| async move {
        Ok(ToolOutput::new(release.label_effect("close")).end_turn())
    });
    let calls = [create_call("close-1", "close", json!({})), create_refund_call("refund-1", 10)];
    Ok(define_agent(release, create_model(release, calls))
        .tools([close])
        .checkpointer(session.checkpointer.clone())
        .compile()?)
}

/// An agent that summarizes above four messages and interrupts after each model call, and its model.
fn build_summarizing_agent(session: &Session) -> Result<(Agent, ScriptedModel)> {
    let release = session.release;
    let model = ScriptedModel::from_fn(move |_| release.label_effect("reply"));
    let summary_model = ScriptedModel::from_fn(move |_| release.label_effect("summary"));
    let agent = create_react_agent(model.clone(), [])
        .middleware(Summarize::new(summary_model, 4).counter(|_| 1))
        .middleware(ModelRetry::new(RetryPolicy::new(2)))
        .wrap_model(|request, next| async move {
            let runtime = request.runtime.clone();
            let reply = next.run(request).await?;
            runtime.interrupt::<bool>("Send the reply?")?;
            Ok(reply)
        });
    Ok((agent.checkpointer(session.checkpointer.clone()).compile()?, model))
}

pub(super) async fn write_threads(session: &mut Session) -> Result<()> {
    write_approval(session, APPROVAL_THREAD, MiddlewareStack::ApprovalOnly).await?;
    write_approval(session, MIDDLEWARE_THREAD, MiddlewareStack::RetryAndHook).await?;
    write_approval(session, DISCARDED_THREAD, MiddlewareStack::ApprovalOnly).await?;

    for (thread, agent) in
        [(SUB_AGENT_THREAD, build_supervisor(session)?.0), (END_TURN_THREAD, build_end_turn_agent(session)?)]
    {
        assert_paused(agent.invoke("Refund this order.", thread).await?);
        session.record_snapshots(&agent, thread).await?;
    }
    let graph = build_handoff_graph(session)?;
    assert_paused(graph.invoke("Refund this order.", HANDOFF_THREAD).await?);
    session.record_snapshots(&graph, HANDOFF_THREAD).await?;

    let (agent, _) = build_summarizing_agent(session)?;
    for thread in [PENDING_SUMMARY_THREAD, SUMMARY_THREAD] {
        assert_paused(
            agent.invoke([("user", "1"), ("ai", "2"), ("user", "3"), ("ai", "4"), ("user", "5")], thread).await?,
        );
        if thread == SUMMARY_THREAD {
            agent.resume(Resume::value(true), thread).await?.finished()?;
        }
        session.record_snapshots(&agent, thread).await?;
    }
    Ok(())
}

pub(super) async fn resume_threads(session: &mut Session) -> Result<()> {
    resume_approval(session, APPROVAL_THREAD, MiddlewareStack::ApprovalOnly).await?;
    resume_approval(session, MIDDLEWARE_THREAD, MiddlewareStack::RetryAndHook).await?;
    discard_approval(session).await?;

    let (supervisor, clerk_model) = build_supervisor(session)?;
    session.assert_snapshots(&supervisor, SUB_AGENT_THREAD).await?;
    let state = supervisor.resume(Resume::value(true), SUB_AGENT_THREAD).await?.finished()?;
    assert_eq!(collect_tool_results(&state.messages), ["answer by new"]);
    let clerk_request = clerk_model.last_request().context("the sub-agent's model was not called")?;
    assert_eq!(collect_tool_results(&clerk_request.messages), ["lookup by old", "refund 10 by new"]);
    assert_eq!(clerk_model.calls(), 1);

    let agent = build_end_turn_agent(session)?;
    session.assert_snapshots(&agent, END_TURN_THREAD).await?;
    let state = agent.resume(Resume::value(true), END_TURN_THREAD).await?.finished()?;
    assert_eq!(state.turn.stop_reason, Some(StopReason::EndedByTool));
    assert_eq!(state.turn.answer()?, "close by old");

    let graph = build_handoff_graph(session)?;
    session.assert_snapshots(&graph, HANDOFF_THREAD).await?;
    let state = graph.resume(Resume::value(true), HANDOFF_THREAD).await?.finished()?;
    assert_eq!(collect_tool_results(&state.messages)[1], "refund 10 by new");
    assert_eq!(state.turn.answer()?, "billing by new");

    let (agent, model) = build_summarizing_agent(session)?;
    session.assert_snapshots(&agent, PENDING_SUMMARY_THREAD).await?;
    let state = agent.resume(Resume::value(true), PENDING_SUMMARY_THREAD).await?.finished()?;
    assert_eq!(state.turn.answer()?, "reply by old");
    assert_eq!(state.messages[5].metadata("summary").context("the reply has no summary")?["text"], "summary by old");
    assert_eq!(model.calls(), 0);

    session.assert_snapshots(&agent, SUMMARY_THREAD).await?;
    assert_paused(agent.invoke("6", SUMMARY_THREAD).await?);
    let request = model.last_request().context("the model was not called")?;
    assert!(request.messages[0].text().ends_with("summary by old"), "{:?}", request.messages);
    assert_eq!(request.messages.len(), 4);
    Ok(())
}
