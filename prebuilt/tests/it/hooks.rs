//! User-defined middleware and hook closures.

use std::sync::Arc;

use anyhow::Result;
use superstep_core::{NodeError, Runtime};
use superstep_model::{Message, ScriptedModel};
use superstep_prebuilt::{
    AgentState, Flow, Middleware, StopReason, ToolOutput, async_trait, create_react_agent,
    middleware::{ModelRequest, NextModel, NextTool, ToolRequest},
};

use crate::support::{EventLog, ShopState, add, create_add_call, create_call, extract_results, format_messages};

/// Records the name of each hook that runs.
struct HookLogger {
    name: &'static str,
    log: EventLog,
}

impl HookLogger {
    fn record_hook(&self, hook: &str) -> Flow {
        self.log.record_event(format!("{hook} {}", self.name));
        Flow::next()
    }
}

#[async_trait]
impl Middleware for HookLogger {
    async fn before_agent(&self, _: &Arc<AgentState>, _: &Runtime) -> Result<Flow, NodeError> {
        Ok(self.record_hook("begin"))
    }

    async fn before_model(&self, _: &Arc<AgentState>, _: &Runtime) -> Result<Flow, NodeError> {
        Ok(self.record_hook("before"))
    }

    async fn after_model(&self, _: &Arc<AgentState>, _: &Runtime) -> Result<Flow, NodeError> {
        Ok(self.record_hook("after"))
    }

    async fn after_agent(&self, _: &Arc<AgentState>, _: &Runtime) -> Result<Flow, NodeError> {
        Ok(self.record_hook("end"))
    }

    async fn wrap_model(&self, request: ModelRequest, next: NextModel) -> Result<Message, NodeError> {
        let _ = self.record_hook("model");
        next.run(request).await
    }

    async fn wrap_tool(&self, request: ToolRequest, next: NextTool) -> Result<ToolOutput, NodeError> {
        let _ = self.record_hook("tool");
        next.run(request).await
    }
}

#[tokio::test]
async fn first_middleware_is_outermost() -> Result<()> {
    let log = EventLog::default();
    let agent = create_react_agent(ScriptedModel::new([create_add_call(1, 2)]).then("3"), [add()]);
    agent
        .middleware(HookLogger { name: "A", log: log.clone() })
        .middleware(HookLogger { name: "B", log: log.clone() })
        .compile()?
        .invoke("go", ())
        .await?
        .finished()?;

    let model_step = "before A, before B, model A, model B, after B, after A";
    assert_eq!(
        log.events().join(", "),
        format!("begin A, begin B, {model_step}, tool A, tool B, {model_step}, end B, end A")
    );
    Ok(())
}

#[tokio::test]
async fn each_hook_sees_earlier_updates_and_each_update_applies_once() -> Result<()> {
    let append_cart_length =
        |state: Arc<ShopState>, _| async move { Ok(ShopState::update().cart([state.cart.len().to_string()])) };
    let agent = create_react_agent(ScriptedModel::new(["Hi."]), []).state::<ShopState>();
    let agent = agent
        .before_agent(append_cart_length)
        .before_model(append_cart_length)
        .after_model(append_cart_length)
        .after_agent(append_cart_length)
        .compile()?;
    assert_eq!(agent.invoke("go", ()).await?.finished()?.cart, ["0", "1", "2", "3"]);
    Ok(())
}

#[tokio::test]
async fn stop_closes_the_open_calls() -> Result<()> {
    let log = EventLog::default();
    let agent = create_react_agent(ScriptedModel::new([create_call("pay")]), [log.create_tool("pay")]);
    let agent = agent.after_model(|_, _| async { Ok(Flow::stop("closing time")) }).compile()?;

    let state = agent.invoke("go", ()).await?.finished()?;
    assert_eq!(extract_results(&state.messages), ["This call did not run: closing time."]);
    assert!(log.events().is_empty());
    assert_eq!(state.turn.stop_reason, Some(StopReason::Stopped("closing time".into())));
    Ok(())
}

#[tokio::test]
async fn jump_to_model_appends_its_message_after_the_closed_calls() -> Result<()> {
    let agent = create_react_agent(ScriptedModel::new([create_add_call(1, 2)]).then("3"), [add()]).after_model(
        |state, _| async move {
            let feedback = AgentState::update().messages([("user", "In your head.")]);
            Ok(if state.turn.model_calls == 1 { Flow::to_model().update(feedback) } else { Flow::next() })
        },
    );
    let state = agent.compile()?.invoke("go", ()).await?.finished()?;
    assert!(extract_results(&state.messages)[0].contains("did not run"));
    assert_eq!(format_messages(&state.messages)[3..], ["user: In your head.", "assistant: 3"]);
    Ok(())
}

#[tokio::test]
async fn hook_can_call_a_tool_before_the_model_call() -> Result<()> {
    let model = ScriptedModel::from_fn(|request| format!("It is {}.", extract_results(&request.messages)[0]));
    let agent = create_react_agent(model, [add()])
        .before_agent(|_, _| async { Ok(Flow::to_tools().update(Message::from(create_add_call(1, 2)).into())) });
    assert_eq!(agent.compile()?.invoke("go", ()).await?.finished()?.turn.answer()?, "It is 3.");
    Ok(())
}

#[tokio::test]
async fn after_agent_hook_can_continue_the_turn_or_rewrite_the_answer() -> Result<()> {
    let agent =
        create_react_agent(ScriptedModel::new(["", "The pin is 1234."]), []).after_agent(|state, _| async move {
            let reply = state.messages.last().ok_or("no reply")?.clone();
            Ok(match reply.text().replace("1234", "****") {
                text if text.is_empty() => Flow::to_model(),
                text => Flow::next().update(reply.with_content(text).into()),
            })
        });
    assert_eq!(agent.compile()?.invoke("go", ()).await?.finished()?.turn.answer()?, "The pin is ****.");
    Ok(())
}

#[tokio::test]
async fn cached_reply_is_appended_and_replaces_nothing() -> Result<()> {
    let cached_reply = Message::from(create_add_call(1, 2));
    let agent = create_react_agent(ScriptedModel::new(["3"]), [add()]).wrap_model(|request, next| async move {
        if request.state.turn.model_calls < 2 { Ok(cached_reply) } else { next.run(request).await }
    });
    assert_eq!(extract_results(&agent.compile()?.invoke("go", ()).await?.finished()?.messages), ["3", "3"]);
    Ok(())
}

#[tokio::test]
async fn reply_with_the_user_role_is_rejected() -> Result<()> {
    let agent = create_react_agent(ScriptedModel::new(["Hi."]), []).wrap_model(|_, _| async { Ok("Closed.".into()) });
    let error = agent.compile()?.invoke("go", ()).await.unwrap_err();
    assert!(error.to_string().contains("`Message::assistant`"), "{error}");
    Ok(())
}
