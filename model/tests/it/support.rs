//! Helpers shared by the test modules.

use std::{
    io::{Seek, Write},
    path::Path,
    process::Command,
    sync::Arc,
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use superstep_core::{Activity, Phase, RunnableConfig, START, StateGraph};
use superstep_model::{ChatModel, Message, MessagesState, MessagesStateUpdate};

/// Encodes `message` as a checkpoint does, and decodes it again.
pub(crate) fn round_trip_checkpoint(message: &Message) -> Message {
    let mut bytes = Vec::new();
    message.serialize(&mut rmp_serde::Serializer::new(&mut bytes).with_struct_map().with_human_readable()).unwrap();
    superstep_core::state::decode(&bytes).unwrap()
}

pub(crate) fn build_chat_graph(model: impl ChatModel + Clone + 'static) -> StateGraph<MessagesState> {
    StateGraph::<MessagesState>::new()
        .node(
            "chat",
            |state, _| async move { Ok(MessagesState::update().messages([model.invoke(&state.messages).await?])) },
        )
        .edge(START, "chat")
}

pub(crate) fn build_user_input() -> MessagesStateUpdate {
    MessagesState::update().messages([("user", "hi")])
}

pub(crate) fn record_model_phases(phases: &Arc<Mutex<Vec<Phase>>>) -> RunnableConfig {
    let phases = Arc::clone(phases);
    RunnableConfig::new().with_callback(move |event| {
        if event.activity == Activity::Model {
            phases.lock().push(event.phase);
        }
    })
}

/// Runs `script` from `xtask/oracle` with `input` on its standard input, and parses its standard output.
pub(crate) async fn run_oracle(script: &'static str, input: Value) -> Value {
    let run_script = move || {
        let python = xtask::servers::install_python_environment(&["oracle/requirements.txt"]).unwrap();
        let mut input_file = tempfile::tempfile().unwrap();
        input_file.write_all(input.to_string().as_bytes()).unwrap();
        input_file.rewind().unwrap();
        let script_path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../xtask/oracle").join(script);
        // An empty environment keeps the user's API keys, base URLs and proxies away from the SDKs.
        xtask::command::capture_stdout(Command::new(python).arg(script_path).env_clear().stdin(input_file)).unwrap()
    };
    serde_json::from_str(&tokio::task::spawn_blocking(run_script).await.unwrap()).unwrap()
}
