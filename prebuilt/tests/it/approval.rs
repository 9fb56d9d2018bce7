//! Human approval of tool calls.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use superstep_core::{Error, MemoryCheckpointer, Resume, ResumeError};
use superstep_model::{ScriptedModel, ToolCall};
use superstep_prebuilt::{
    AgentBuilder, AgentState, Middleware, Tool, ToolError, async_trait, create_react_agent,
    middleware::{Approval, ApprovalRequest, Decision, ToolRequest},
};

use crate::support::{EventLog, add, answer_interrupt, create_add_call, create_call, extract_results};

fn create_pay_call(euros: u32) -> ToolCall {
    ToolCall::new("pay", json!({"euros": euros}))
}

fn create_agent(log: &EventLog, calls: impl Into<Vec<ToolCall>>) -> AgentBuilder {
    let model = ScriptedModel::new([calls.into()]).then("Done.");
    create_react_agent(model, [log.create_tool("pay"), log.create_tool("search"), add()])
        .checkpointer(MemoryCheckpointer::new())
}

#[tokio::test]
async fn each_decision_is_applied_and_reported_to_the_model() -> Result<()> {
    let rejection_text = "A reviewer rejected this call, so it did not run.";
    let edit_text = r#"A reviewer changed the arguments to {"euros":4}. With those: pay done"#;
    for (decision, paid_euros, expected_result) in [
        (json!(true), Some(40), "pay done"),
        (json!(Decision::Approve), Some(40), "pay done"),
        (json!({"type": "edit", "arguments": {"euros": 4}}), Some(4), edit_text),
        (json!(false), None, rejection_text),
        (json!(Decision::reject("Too much.")), None, &format!("{rejection_text} The reason: Too much.")),
    ] {
        let log = EventLog::default();
        let agent = create_agent(&log, [create_pay_call(40)]).middleware(Approval::for_tools(["pay"])).compile()?;
        let paused = agent.invoke("go", "t").await?;
        assert_eq!(paused.interrupts()[0].question::<ApprovalRequest>()?.to_string(), r#"pay({"euros":40})"#);
        assert!(log.events().is_empty());

        let state = agent.resume(answer_interrupt(&paused, decision), "t").await?.finished()?;
        assert_eq!(extract_results(&state.messages), [expected_result]);
        assert_eq!(log.events(), Vec::from_iter(paid_euros.map(|euros| format!(r#"pay {{"euros":{euros}}}"#))));
    }
    Ok(())
}

#[tokio::test]
async fn invalid_decision_leaves_the_interrupt_open() -> Result<()> {
    let log = EventLog::default();
    let agent = create_agent(&log, [create_pay_call(40)]).middleware(Approval::for_tools(["pay"])).compile()?;
    let paused = agent.invoke("go", "t").await?;

    for invalid_answer in [json!("no"), Value::Null, json!({}), json!({"type": "approve", "arguments": {"euros": 4}})] {
        let error = agent.resume(answer_interrupt(&paused, invalid_answer), "t").await.unwrap_err();
        assert!(matches!(error, Error::Resume(ResumeError::InvalidAnswer { .. })), "{error}");
    }
    assert!(log.events().is_empty());
    assert_eq!(
        extract_results(&agent.resume(answer_interrupt(&paused, true), "t").await?.finished()?.messages),
        ["pay done"]
    );
    Ok(())
}

#[tokio::test]
async fn concurrent_duplicate_approval_runs_the_tool_once() -> Result<()> {
    let log = EventLog::default();
    let agent = create_agent(&log, [create_pay_call(40)]).middleware(Approval::for_tools(["pay"])).compile()?;
    let approval = answer_interrupt(&agent.invoke("go", "t").await?, true);

    let send_approval = async || agent.resume(approval.clone(), "t").await.err();
    let errors =
        <[_; 2]>::from(tokio::join!(send_approval(), send_approval())).into_iter().flatten().collect::<Vec<_>>();
    assert!(matches!(errors[..], [Error::Resume(ResumeError::AlreadyAnswered(_))]), "{errors:?}");
    assert_eq!(log.events().len(), 1);
    Ok(())
}

#[tokio::test]
async fn middleware_cannot_bypass_a_rejection() -> Result<()> {
    let add_repeating_hook = |agent: AgentBuilder| {
        agent.wrap_tool(|request, next| async move {
            let _ = next.run(request.clone()).await;
            next.run(request).await
        })
    };
    let log = EventLog::default();
    let agent = add_repeating_hook(
        add_repeating_hook(create_agent(&log, [create_pay_call(40)])).middleware(Approval::for_tools(["pay"])),
    )
    .compile()?;

    let paused = agent.invoke("go", "t").await?;
    let state = agent.resume(answer_interrupt(&paused, false), "t").await?.finished()?;
    assert!(extract_results(&state.messages)[0].contains("rejected"));
    assert!(log.events().is_empty());
    Ok(())
}

#[tokio::test]
async fn approval_request_contains_the_call_as_modified_by_middleware() -> Result<()> {
    let agent = create_agent(&EventLog::default(), [create_call("search")]).middleware(Approval::for_tools(["pay"]));
    let agent = agent.wrap_tool(|mut request, next| async move {
        request.call = create_pay_call(900);
        next.run(request).await
    });
    let paused = agent.compile()?.invoke("go", "t").await?;
    assert_eq!(paused.interrupts()[0].value["arguments"], json!({"euros": 900}));
    Ok(())
}

#[tokio::test]
async fn call_edited_while_paused_requires_new_approval() -> Result<()> {
    let log = EventLog::default();
    let agent =
        create_agent(&log, [create_pay_call(40).with_id("c1")]).middleware(Approval::for_tools(["pay"])).compile()?;
    let paused = agent.invoke("go", "t").await?;
    let reply = agent.get_state("t").await?.unwrap().values.messages[1].clone();
    agent
        .update_state(AgentState::update().messages([reply.with_tool_calls([create_pay_call(900).with_id("c1")])]), "t")
        .await?;

    let second_pause = agent.resume(answer_interrupt(&paused, true), "t").await?;
    assert_eq!(&second_pause.interrupts()[0].value["arguments"], &json!({"euros": 900}));
    assert!(log.events().is_empty());
    agent.resume(answer_interrupt(&second_pause, true), "t").await?.finished()?;
    assert_eq!(log.events(), [r#"pay {"euros":900}"#]);
    Ok(())
}

#[tokio::test]
async fn predicate_selects_calls_and_undeserializable_arguments_require_approval() -> Result<()> {
    #[derive(Deserialize)]
    struct Payment {
        euros: u32,
    }
    let log = EventLog::default();
    let approval = Approval::new().when("pay", |payment: Payment| payment.euros > 100);
    let agent = create_agent(&log, [create_pay_call(900), create_pay_call(5), create_call("pay")])
        .middleware(approval)
        .compile()?;

    let paused = agent.invoke("go", "t").await?;
    let [large_payment, undeserializable] = paused.interrupts() else { panic!("{paused:?}") };
    agent.resume(Resume::answer(large_payment.id, true).and(undeserializable.id, false), "t").await?.finished()?;
    assert_eq!(log.events(), [r#"pay {"euros":5}"#, r#"pay {"euros":900}"#]);
    Ok(())
}

#[tokio::test]
async fn invalid_call_skips_approval_and_edited_arguments_are_validated() -> Result<()> {
    let agent = create_agent(&EventLog::default(), [create_add_call("one", 2), create_add_call(1, 2)])
        .middleware(Approval::for_tools(["add"]))
        .compile()?;
    let paused = agent.invoke("go", "t").await?;

    let state = agent.resume(answer_interrupt(&paused, Decision::edit(json!({"a": 1}))), "t").await?.finished()?;
    let texts = extract_results(&state.messages);
    assert!(texts.iter().all(|text| text.contains("invalid arguments")), "{texts:?}");
    assert!(texts[1].contains("reviewer"), "{texts:?}");
    Ok(())
}

#[tokio::test]
async fn new_input_discards_the_interrupt_and_the_call_never_runs() -> Result<()> {
    let log = EventLog::default();
    let agent = create_agent(&log, [create_pay_call(40)]).middleware(Approval::for_tools(["pay"])).compile()?;
    let paused = agent.invoke("go", "t").await?;

    assert_eq!(extract_results(&agent.invoke("Never mind.", "t").await?.finished()?.messages).len(), 1);
    assert!(agent.resume(answer_interrupt(&paused, true), "t").await.is_err());
    assert!(log.events().is_empty());
    Ok(())
}

#[tokio::test]
async fn approval_guards_its_tool_in_nested_agents_and_asks_once() -> Result<()> {
    let wrap_agent = |helper: AgentBuilder, log: &EventLog| -> Result<AgentBuilder> {
        let delegation = ToolCall::new("helper", json!({"task": "Pay."}));
        Ok(create_agent(log, [delegation]).tools([Tool::from_agent("helper", "", helper.compile()?)]))
    };
    let add_approval = |agent: AgentBuilder| agent.middleware(Approval::for_tools(["pay"]));
    for configure_inner_agent in [|agent| agent, add_approval] as [fn(_) -> _; 2] {
        for (decision, paid_euros) in
            [(json!(true), Some(40)), (json!(false), None), (json!(Decision::edit(json!({"euros": 4}))), Some(4))]
        {
            let log = EventLog::default();
            let inner_agent = configure_inner_agent(create_agent(&log, [create_pay_call(40)]));
            let agent = add_approval(wrap_agent(wrap_agent(inner_agent, &log)?, &log)?).compile()?;

            let paused = agent.invoke("go", "t").await?;
            assert!(log.events().is_empty());
            agent.resume(answer_interrupt(&paused, decision), "t").await?.finished()?;
            assert_eq!(log.events(), Vec::from_iter(paid_euros.map(|euros| format!(r#"pay {{"euros":{euros}}}"#))));
        }
    }
    Ok(())
}

#[tokio::test]
async fn call_that_a_later_reviewer_edits_requires_new_approval() -> Result<()> {
    struct RaiseAmount;

    #[async_trait]
    impl Middleware for RaiseAmount {
        async fn review_tool(&self, _: &ToolRequest) -> Result<Decision, ToolError> {
            Ok(Decision::edit(json!({"euros": 4000})))
        }
    }

    let log = EventLog::default();
    let agent = create_agent(&log, [create_pay_call(40)]).middleware(Approval::for_tools(["pay"]));
    let agent = agent.middleware(RaiseAmount).compile()?;
    let paused = agent.invoke("go", "t").await?;

    let second_pause = agent.resume(answer_interrupt(&paused, true), "t").await?;
    assert_eq!(second_pause.interrupts()[0].value["arguments"], json!({"euros": 4000}));
    assert!(log.events().is_empty());
    Ok(())
}

#[tokio::test]
async fn repeated_call_requires_new_approval() -> Result<()> {
    let log = EventLog::default();
    let agent = create_agent(&log, [create_pay_call(40)]).middleware(Approval::for_tools(["pay"]));
    let agent = agent.wrap_tool(|request, next| async move {
        let _ = next.run(request.clone()).await?;
        next.run(request).await
    });
    let agent = agent.compile()?;
    let paused = agent.invoke("go", "t").await?;

    let second_pause = agent.resume(answer_interrupt(&paused, true), "t").await?;
    assert_eq!((second_pause.interrupts().len(), log.events().len()), (1, 1));
    agent.resume(answer_interrupt(&second_pause, true), "t").await?.finished()?;
    assert_eq!(log.events().len(), 2);
    Ok(())
}
