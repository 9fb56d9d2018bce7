//! An agent as a subgraph, as a tool and as the target of a handoff.

use anyhow::Result;
use serde_json::json;
use superstep_core::{Event, MemoryCheckpointer, Resume, Run, RunnableConfig, START, State, StateGraph, StreamMode};
use superstep_model::{Message, MessageEvent, ScriptedModel, ToolCall, Usage};
use superstep_prebuilt::{Agent, AgentState, NoArguments, Tool, ToolRuntime, create_react_agent, middleware::Approval};

use crate::support::{EventLog, User, add, create_call, create_looping_model, extract_results, format_messages};

/// Creates an agent that calls `search`, then calls `pay`, which requires approval, and then answers "Paid.".
fn create_cashier(log: &EventLog) -> Result<Agent<AgentState, User>> {
    let payment_log = log.clone();
    let pay = Tool::with_context("pay", "", |NoArguments {}, runtime: ToolRuntime<User>| async move {
        runtime.stream_writer().write("paying").await;
        Ok(payment_log.record_event(format!("pay for {}", runtime.context().0)))
    });
    let model = ScriptedModel::from_fn(|request| match request.messages.last().and_then(Message::name) {
        Some("pay") => Message::assistant("Paid.").with_usage(Usage::new(4, 1)),
        Some("search") => create_call("pay").into(),
        _ => create_call("search").into(),
    });
    let agent = create_react_agent(model, [pay, log.create_tool("search")]).context::<User>().name("cashier");
    Ok(agent.middleware(Approval::for_tools(["pay"])).compile()?)
}

fn create_delegation_call(task: &str) -> ToolCall {
    ToolCall::new("helper", json!({"task": task}))
}

/// Returns the streamed tokens and custom events of `run`, each prefixed with its subgraph path.
async fn collect_stream(run: Run<AgentState>) -> Result<Vec<String>> {
    let mut events = run.stream([StreamMode::Messages, StreamMode::Custom]);
    let mut streamed_texts = Vec::new();
    while let Some(event) = events.next().await.transpose()? {
        let custom_text = if let Event::Custom { data, .. } = &event { data.as_str() } else { None };
        streamed_texts.extend(event.token().or(custom_text).map(|text| format!("{}: {text}", event.path().join("/"))));
    }
    Ok(streamed_texts)
}

/// Runs the graph that `wrap_cashier` builds, and rebuilds it at the interrupt to simulate a restart.
///
/// Asserts that the context, the stream and the approval reach the cashier at `path`, and returns the final state.
async fn run_and_assert_propagation(
    path: &str,
    wrap_cashier: impl Fn(Agent<AgentState, User>, MemoryCheckpointer) -> Result<Agent<AgentState, User>>,
) -> Result<AgentState> {
    let checkpointer = MemoryCheckpointer::new();
    let log = EventLog::default();
    let build_graph = || wrap_cashier(create_cashier(&log)?, checkpointer.clone());
    let config = RunnableConfig::thread("t").with_context(User("u1"));

    let paused = build_graph()?.invoke("Pay.", &config).await?;
    let [interrupt] = paused.interrupts() else { panic!("{paused:?}") };
    assert_eq!(&*interrupt.path.join("/"), path);
    assert_eq!(interrupt.value["tool"], json!("pay"));

    let streamed_texts = collect_stream(build_graph()?.resume(Resume::answer(interrupt.id, true), &config)).await?;
    assert_eq!(streamed_texts[..2], [format!("{path}: paying"), format!("{path}: Paid.")]);
    assert_eq!(log.events(), ["search {}", "pay for u1"]);
    Ok(AgentState::clone(&build_graph()?.get_state("t").await?.unwrap().values))
}

#[tokio::test]
async fn context_streams_and_approvals_propagate_through_a_subgraph() -> Result<()> {
    let state = run_and_assert_propagation("checkout", |cashier, checkpointer| {
        Ok(StateGraph::new()
            .subgraph("checkout", cashier)
            .edge(START, "checkout")
            .checkpointer(checkpointer)
            .compile()?)
    });
    let state = state.await?;
    assert_eq!(state.turn.answer()?, "Paid.");
    assert_eq!(extract_results(&state.messages).len(), 2);
    assert_eq!(state.messages.len(), 6);
    Ok(())
}

#[tokio::test]
async fn context_streams_and_approvals_propagate_through_a_tool() -> Result<()> {
    let model = ScriptedModel::new([create_delegation_call("Pay.")]).then("Done.");
    let state = run_and_assert_propagation("tools", |cashier, checkpointer| {
        let agent = create_react_agent(model.clone(), [Tool::from_agent("helper", "", cashier)]);
        Ok(agent.context::<User>().checkpointer(checkpointer).compile()?)
    });
    let state = state.await?;
    assert_eq!(extract_results(&state.messages), ["Paid."]);
    assert_eq!(state.turn.usage, Usage::new(4, 1));
    Ok(())
}

#[tokio::test]
async fn context_streams_and_approvals_propagate_through_a_handoff() -> Result<()> {
    let model = ScriptedModel::new([create_call("transfer_to_checkout")]);
    let state = run_and_assert_propagation("checkout", |cashier, checkpointer| {
        let triage = create_react_agent(model.clone(), [Tool::handoff("checkout", "")]).compile()?;
        let graph = StateGraph::new().subgraph("triage", triage).subgraph("checkout", cashier);
        Ok(graph.edge(START, "triage").checkpointer(checkpointer).compile()?)
    });
    let state = state.await?;
    assert_eq!(state.turn.answer()?, "Paid.");
    assert_eq!(state.turn.agent.as_deref(), Some("cashier"));
    assert_eq!(extract_results(&state.messages)[0], "Handed to checkout.");
    assert_eq!(state.turn.model_calls, 4);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn parallel_calls_of_one_agent_pause_independently() -> Result<()> {
    let log = EventLog::default();
    let model = ScriptedModel::new([[create_delegation_call("One."), create_delegation_call("Two.")]]).then("Done.");
    let agent = create_react_agent(model, [Tool::from_agent("helper", "", create_cashier(&log)?)]).context::<User>();
    let agent = agent.checkpointer(MemoryCheckpointer::new()).compile()?;
    let config = RunnableConfig::thread("t").with_context(User("u1"));

    let paused = agent.invoke("go", &config).await?;
    let [first, second] = paused.interrupts() else { panic!("{paused:?}") };
    assert_eq!(agent.resume(Resume::answer(second.id, true), &config).await?.interrupts()[0].id, first.id);
    agent.resume(Resume::answer(first.id, false), &config).await?.finished()?;
    assert_eq!(log.events(), ["search {}", "search {}", "pay for u1"]);
    Ok(())
}

#[tokio::test]
async fn caller_receives_an_error_when_an_agent_stops_early() -> Result<()> {
    let helper = create_react_agent(create_looping_model(), [add()]).recursion_limit(3).compile()?;
    let model = ScriptedModel::new([create_delegation_call("Count.")]).then("Sorry.");
    let agent = create_react_agent(model, [Tool::from_agent("helper", "", helper)]).compile()?;

    let result = agent.invoke("go", ()).await?.finished()?.messages[2].clone();
    assert!(result.is_error());
    assert!(result.text().contains("recursion limit"));
    assert!(result.text().ends_with("So far, 3."));
    Ok(())
}

#[tokio::test]
async fn only_the_first_handoff_of_a_reply_takes_effect() -> Result<()> {
    let build_agent_with_answer = |text| create_react_agent(ScriptedModel::new([text]), []).compile();
    let model = ScriptedModel::new([[create_call("transfer_to_b"), create_call("transfer_to_a")]]);
    let triage = create_react_agent(model, [Tool::handoff("a", ""), Tool::handoff("b", "")]).compile()?;
    let graph = StateGraph::<AgentState>::new().subgraph("triage", triage).edge(START, "triage");
    let graph =
        graph.subgraph("a", build_agent_with_answer("A.")?).subgraph("b", build_agent_with_answer("B.")?).compile()?;

    let state = graph.invoke("go", ()).await?.finished()?;
    let expected = ["tool: Handed to b.", "tool: Not handed to a: the work went to b.", "assistant: B."];
    assert_eq!(format_messages(&state.messages)[2..], expected);
    Ok(())
}

#[tokio::test]
async fn agents_run_in_parallel_on_one_state() -> Result<()> {
    let create_helper = |text| {
        create_react_agent(
            ScriptedModel::new([create_call("search")]).then(text),
            [EventLog::default().create_tool("search")],
        )
    };
    let graph = StateGraph::<AgentState>::new().subgraph("a", create_helper("A.").compile()?);
    let graph = graph.subgraph("b", create_helper("B.").compile()?).edge(START, "a").edge(START, "b").compile()?;

    let state = graph.invoke("go", ()).await?.finished()?;
    assert_eq!(extract_results(&state.messages).len(), 2);
    assert_eq!(state.messages[3].text(), "A.");
    assert_eq!(state.turn.answer()?, "B.");
    Ok(())
}

#[tokio::test]
async fn subgraph_with_maps_text_to_agent_input() -> Result<()> {
    #[derive(State, Clone, Default)]
    struct QuizState {
        answer: String,
    }

    let model = ScriptedModel::new(["Oslo"]);
    let agent = create_react_agent(model.clone(), []).compile()?;
    let graph = StateGraph::<QuizState>::new()
        .subgraph_with(
            "ask",
            agent,
            |_| "Norway's capital?",
            |state| QuizState::update().answer(state.turn.partial_answer()),
        )
        .edge(START, "ask")
        .compile()?;

    assert_eq!(graph.invoke(QuizState::update(), ()).await?.finished()?.answer, "Oslo");
    assert_eq!(model.requests()[0].messages[0].text(), "Norway's capital?");
    Ok(())
}
