//! Defining tools, validating them, and calling them without an agent.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use superstep_core::{RunnableConfig, Runtime};
use superstep_model::{ScriptedModel, ToolCall, ToolSpec};
use superstep_prebuilt::{
    InvalidCall, NoArguments, SetupError, Tool, ToolError, ToolHandler, ToolRuntime, create_react_agent,
    middleware::Approval, tool,
};
use superstep_store::{MemoryStore, StoreHandle};

use crate::support::{ShopState, User, add, create_add_call, extract_results};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Note {
    /// The text to save.
    text: String,
}

/// Uses every part of the `ToolRuntime`.
async fn save_note(text: &str, runtime: ToolRuntime<User>) -> Result<Value, ToolError> {
    runtime.store()?.put(["notes"], runtime.context().0, text).await?;
    runtime.stream_writer().write("saved").await;
    let language: String = runtime.config().get("language")?;
    Ok(json!([runtime.context().0, runtime.tool_call_id(), language, runtime.state::<ShopState>()?.cart]))
}

/// Saves a note.
#[tool(name = "note")]
async fn save_note_tool(
    /// The text to save.
    text: &str,
    runtime: ToolRuntime<User>,
) -> Result<Value, ToolError> {
    save_note(text, runtime).await
}

struct NoteHandler;

impl ToolHandler for NoteHandler {
    type Arguments = Note;
    type Context = User;
    type Output = Value;

    fn name(&self) -> &str {
        "note"
    }

    fn description(&self) -> &str {
        "Saves a note."
    }

    async fn call(&self, note: Note, runtime: ToolRuntime<User>) -> Result<Value, ToolError> {
        save_note(&note.text, runtime).await
    }
}

fn create_every_tool_kind() -> [Tool; 3] {
    let closure = |Note { text }, runtime| async move { save_note(&text, runtime).await };
    [save_note_tool(), Tool::with_context("note", "Saves a note.", closure), NoteHandler.into()]
}

fn create_config() -> RunnableConfig {
    RunnableConfig::new().with_value("language", "no")
}

const EXPECTED_OUTPUT: &str = r#"["u1","c1","no",["tea"]]"#;

#[test]
fn every_tool_kind_has_the_same_spec_without_the_runtime() {
    let schema = json!({
        "type": "object",
        "properties": {"text": {"type": "string", "description": "The text to save."}},
        "required": ["text"],
        "additionalProperties": false,
    });
    for tool in create_every_tool_kind() {
        assert_eq!(tool.name(), "note");
        assert_eq!(&*tool.spec().description, "Saves a note.");
        assert_eq!(tool.spec().parameters, schema);
    }
}

#[tokio::test]
async fn every_tool_kind_runs_on_a_test_runtime() -> Result<()> {
    for tool in create_every_tool_kind() {
        let store = StoreHandle::from(MemoryStore::new());
        let state = ShopState { cart: vec!["tea".into()], ..ShopState::default() };
        let (runtime, mut streamed) =
            Runtime::builder(User("u1")).config(create_config()).store(store.clone()).state(state).build_streaming();

        let output = tool.call(json!({"text": "hi"}), ToolRuntime::new(runtime, "c1")).await.unwrap();
        assert_eq!(output.text(), EXPECTED_OUTPUT);
        assert_eq!(streamed.custom()[0].as_str(), Some("saved"));
        assert_eq!(store.get::<String>(["notes"], "u1").await?.as_deref(), Some("hi"));
    }
    Ok(())
}

#[tokio::test]
async fn every_tool_kind_runs_in_an_agent_with_a_context_free_tool() -> Result<()> {
    for tool in create_every_tool_kind() {
        let model =
            ScriptedModel::new([[ToolCall::new("note", json!({"text": "hi"})).with_id("c1"), create_add_call(1, 2)]]);
        let agent = create_react_agent(model.then("Saved."), [tool, add()]).state::<ShopState>().context::<User>();
        let agent = agent.store(MemoryStore::new()).compile()?;

        let state = agent
            .invoke(ShopState::update().cart(["tea"]), create_config().with_context(User("u1")))
            .await?
            .finished()?;
        assert_eq!(extract_results(&state.messages), [EXPECTED_OUTPUT, "3"]);
    }
    Ok(())
}

#[tokio::test]
async fn model_cannot_set_the_injected_runtime() {
    /// Returns the id of the current user.
    #[tool]
    async fn whoami(runtime: ToolRuntime<User>) -> &'static str {
        runtime.context().0
    }
    #[derive(Deserialize, JsonSchema)]
    struct LenientArguments {}
    let lenient = Tool::with_context("whoami", "", |LenientArguments {}, runtime: ToolRuntime<User>| async move {
        Ok(runtime.context().0)
    });
    let create_runtime = || ToolRuntime::new(Runtime::builder(User("u1")).build(), "c1");

    for forged_arguments in [json!({"user_id": "admin"}), json!({"runtime": {"context": "admin"}})] {
        assert!(whoami().call(forged_arguments.clone(), create_runtime()).await.unwrap_err().is::<InvalidCall>());
        assert_eq!(lenient.call(forged_arguments, create_runtime()).await.unwrap().text(), "u1");
    }
}

#[tokio::test]
async fn arguments_are_validated_against_the_schema_and_then_the_type() {
    /// Books a table.
    #[tool]
    async fn book(
        #[schemars(range(min = 1, max = 8))] guests: u32,
        names: &[String],
        r#type: Option<String>,
        #[serde(default)] outside: bool,
    ) -> String {
        format!("{guests} {names:?} {type:?} {outside}")
    }
    let call_tool = async |tool: Tool, arguments| tool.call(arguments, ToolRuntime::default()).await;

    let output = call_tool(book(), json!({"guests": 2.0, "names": ["A"]})).await.unwrap();
    assert_eq!(output.text(), r#"2 ["A"] None false"#);
    for (tool, arguments, expected_error) in [
        (book(), json!({"guests": 9, "names": []}), "`guests`: value is greater than the maximum of 8"),
        (book(), json!({"guests": 2, "names": [7]}), "`names/0`"),
        (book(), json!({"guests": 2}), r#""names" is a required property"#),
        (book(), json!([2]), "object"),
        (add(), json!({"a": 1e300, "b": 1}), "a"),
    ] {
        let error = call_tool(tool, arguments).await.unwrap_err();
        assert!(error.is::<InvalidCall>(), "{error}");
        assert!(error.to_string().contains(expected_error), "{error}");
    }
}

#[test]
fn compile_reports_all_tool_errors_together() {
    let not_an_object = Tool::new("scalar", "", |n: u32, _| async move { Ok(n) });
    let invalid_name = Tool::new("look up", "", |NoArguments {}, _| async { Ok(()) });
    let agent =
        create_react_agent(ScriptedModel::new(["hi"]), [add(), add(), not_an_object, invalid_name, save_note_tool()]);

    let error = superstep_core::Error::from(agent.middleware(Approval::for_tools(["ad"])).compile().unwrap_err());
    let Some(SetupError::Invalid(messages)) = error.find() else { panic!("{error}") };
    let expected = ["two tools are named `add`", "use a struct", "\"look up\"", "needs the context", "no tool `ad`"];
    assert_eq!(messages.len(), expected.len(), "{messages:#?}");
    assert!(messages.iter().zip(expected).all(|(message, expected)| message.contains(expected)), "{messages:#?}");
}

#[test]
fn schema_cannot_refer_to_another_document() {
    let schema = json!({"type": "object", "properties": {"a": {"$ref": "other.json"}}});
    let error = Tool::dynamic(ToolSpec::new("external", "", schema), |_, _| async { Ok(()) }).unwrap_err();
    assert!(error.to_string().contains("tool `external`: the JSON Schema is invalid"), "{error}");
}

#[test]
fn changing_the_state_type_after_adding_hooks_is_an_error() {
    let agent = create_react_agent(ScriptedModel::new(["hi"]), []).before_model(|_, _| async { Ok(()) });
    assert!(agent.state::<ShopState>().compile().unwrap_err().to_string().contains("before adding middleware"));
}

#[tokio::test]
async fn deserialization_error_names_the_renamed_tool() {
    /// Sends a request.
    #[tool]
    async fn ping(address: std::net::Ipv4Addr) -> String {
        address.to_string()
    }

    let error = ping().named("probe").call(json!({"address": "x"}), ToolRuntime::default()).await.unwrap_err();
    assert!(error.to_string().starts_with("invalid arguments for `probe`"), "{error}");
}
