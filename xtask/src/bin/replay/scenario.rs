//! The JSON format of a scenario, which `xtask/conformance/README.md` defines.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

/// A graph, the calls to make on one thread, and the trace that LangGraph produced for them.
#[derive(Deserialize)]
pub(crate) struct Scenario {
    pub(crate) id: u64,
    pub(crate) graph: GraphSpec,
    pub(crate) calls: Vec<Call>,
    #[serde(rename = "expect")]
    pub(crate) expected_trace: Option<Value>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct GraphSpec {
    pub(crate) nodes: Vec<NodeSpec>,
    pub(crate) edges: Vec<(String, String)>,
    pub(crate) joins: Vec<(Vec<String>, String)>,
    pub(crate) routes: Vec<(String, RouteSpec)>,
    pub(crate) interrupt_before: Vec<String>,
    pub(crate) interrupt_after: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeSpec {
    pub(crate) name: String,
    #[serde(rename = "worker")]
    pub(crate) is_worker: bool,
    #[serde(rename = "emit")]
    pub(crate) emits_event: bool,
    #[serde(rename = "fails")]
    pub(crate) failure_count: u32,
    #[serde(rename = "attempts")]
    pub(crate) max_attempts: Option<u32>,
    #[serde(rename = "asks")]
    pub(crate) interrupt_count: u32,
    pub(crate) child: Option<GraphSpec>,
    #[serde(rename = "add")]
    pub(crate) addend: Option<i64>,
    #[serde(rename = "inc")]
    pub(crate) increments_n: bool,
    pub(crate) tag: Option<String>,
    #[serde(rename = "reset")]
    pub(crate) overwrites_log: bool,
    pub(crate) goto: Option<RouteSpec>,
    #[serde(rename = "defer")]
    pub(crate) is_deferred: bool,
}

/// Selects `then_targets` while the state's `total` is less than `threshold`, and `else_targets` else_targets.
#[derive(Clone, Deserialize)]
pub(crate) struct RouteSpec {
    #[serde(rename = "below")]
    pub(crate) threshold: i64,
    #[serde(rename = "then")]
    pub(crate) then_targets: Vec<TargetSpec>,
    #[serde(rename = "else")]
    pub(crate) else_targets: Vec<TargetSpec>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub(crate) enum TargetSpec {
    Node(String),
    Send {
        #[serde(rename = "send")]
        worker: String,
        #[serde(rename = "arg")]
        argument: i64,
    },
}

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub(crate) enum Call {
    Invoke {
        input: UpdateSpec,
        limit: u32,
        user: String,
    },
    Resume {
        answers: BTreeMap<String, Value>,
        limit: u32,
        user: String,
    },
    /// Calls `Graph::proceed`.
    Continue {
        limit: u32,
        user: String,
    },
    Fork {
        #[serde(rename = "back")]
        history_index: usize,
        limit: u32,
        user: String,
    },
    Update {
        values: UpdateSpec,
        as_node: String,
    },
}

/// The values that a call writes to the state.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpdateSpec {
    pub(crate) total: i64,
    pub(crate) log: Vec<String>,
}
