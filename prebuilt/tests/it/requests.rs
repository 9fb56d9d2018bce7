//! The contents of model requests.

use anyhow::Result;
use superstep_core::RunnableConfig;
use superstep_model::ScriptedModel;
use superstep_prebuilt::create_react_agent;

use crate::support::{EventLog, User, create_call, extract_results};

#[tokio::test]
async fn system_prompt_is_sent_but_not_stored() -> Result<()> {
    let model = ScriptedModel::from_fn(|request| request.system.as_deref().unwrap_or_default().to_owned());
    let create_agent = || create_react_agent(model.clone(), []).context::<User>().system_prompt("Be brief.");
    let dynamic_agent =
        create_agent().dynamic_prompt(|_, runtime| async move { Ok(format!("Serve {}.", runtime.context().0)) });

    for (agent, expected_prompt) in [(create_agent(), "Be brief."), (dynamic_agent, "Serve u1.")] {
        let state = agent.compile()?.invoke("hi", RunnableConfig::new().with_context(User("u1"))).await?.finished()?;
        assert_eq!(state.turn.answer()?, expected_prompt);
        assert_eq!(state.messages.len(), 2);
    }
    Ok(())
}

#[tokio::test]
async fn model_and_temperature_are_selected_for_each_call() -> Result<()> {
    let create_named_model = |name| ScriptedModel::from_fn(move |request| format!("{name} {:?}", request.temperature));
    let agent = create_react_agent(create_named_model("small"), []).request(|request| request.temperature(0.0));
    let agent = agent.prepare_request(move |request| {
        if let Some(temperature) = request.runtime.config().get_or("temperature", None)? {
            request.chat.temperature = Some(temperature);
            request.set_model(create_named_model("large"));
        }
        Ok(())
    });
    let agent = agent.compile()?;

    let state = agent.invoke("hi", RunnableConfig::new().with_value("temperature", 0.5)).await?.finished()?;
    assert_eq!(state.turn.answer()?, "large Some(0.5)");
    assert_eq!(agent.invoke("hi", ()).await?.finished()?.turn.answer()?, "small Some(0.0)");
    Ok(())
}

#[tokio::test]
async fn tool_removed_from_the_request_does_not_run() -> Result<()> {
    for (user, expected_result) in
        [("admin", "wipe done"), ("guest", "Error: there is no tool `wipe`; the tools are: [search]")]
    {
        let log = EventLog::default();
        let model = ScriptedModel::new([create_call("wipe")]).then("Done.");
        let agent = create_react_agent(model, [log.create_tool("search"), log.create_tool("wipe")]).context::<User>();
        let agent = agent.prepare_request(|request| {
            let is_admin = request.runtime.context().0 == "admin";
            request.retain_tools(|name| is_admin || name != "wipe");
            Ok(())
        });

        let state = agent.compile()?.invoke("go", RunnableConfig::new().with_context(User(user))).await?.finished()?;
        assert_eq!(extract_results(&state.messages), [expected_result]);
        assert_eq!(log.events().len(), usize::from(user == "admin"));
    }
    Ok(())
}
