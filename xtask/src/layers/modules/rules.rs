//! The declared module order of each crate, and the names that some modules must not use.

/// What a crate's modules must satisfy in addition to having no import cycles.
#[derive(Default)]
pub(super) struct Rules {
    pub(super) orders: &'static [Order],
    pub(super) forbidden_names: &'static [ForbiddenNames],
}

/// The order of one module's children.
pub(super) struct Order {
    /// The path of the parent module, starting with `crate`.
    pub(super) parent: &'static str,
    /// Every child except the error modules, lowest layer first. A module may import from earlier layers and, as long
    /// as no cycle results, from its own layer.
    pub(super) layers: &'static [&'static [&'static str]],
}

/// Crates and types that a module and its descendants must not use.
pub(super) struct ForbiddenNames {
    /// The path of the module, starting with `crate`.
    pub(super) module: &'static str,
    /// Each name is compared with every segment of a path, after imports and aliases are resolved.
    pub(super) names: &'static [&'static str],
    /// The end of the error message, after "but".
    pub(super) reason: &'static str,
}

pub(super) fn get_rules(package: &str) -> Rules {
    match package {
        "superstep-checkpoint" => CHECKPOINT,
        "superstep-core" => CORE,
        "superstep-prebuilt" => PREBUILT,
        _ => Rules::default(),
    }
}

const CHECKPOINT: Rules = Rules {
    orders: &[
        Order {
            parent: "crate",
            layers: &[&["ids"], &["backend", "value"], &["log"], &["memory", "encrypted", "threads"], &["suite"]],
        },
        Order {
            parent: "crate::log",
            layers: &[
                &["format"],
                &["retry", "segment", "tail_digest", "thread_lock"],
                &["loaded_thread", "cache", "history", "maintenance", "renewer", "sweeper"],
                &["journal"],
                &["writer"],
            ],
        },
    ],
    forbidden_names: &[],
};

const CORE: Rules = Rules {
    orders: &[
        Order {
            parent: "crate",
            layers: &[
                // Utilities and identifiers.
                &["__private", "blocking", "catch_panic", "path", "runtime_shutdown", "suggest", "task_position"],
                // The state, and the values that nodes and callers exchange with the engine.
                &["collections", "state", "erased_value", "target", "command", "node_result", "outcome", "resume"],
                &["stream", "config", "observe"],
                // Reading and writing a thread's log.
                &["stored_state", "recorder"],
                &["context"],
                &["compiled"],
                &["engine"],
                // The public API for running, inspecting and building graphs.
                &["run", "graph", "inspect", "json", "builder", "mermaid", "entrypoint"],
            ],
        },
        Order { parent: "crate::engine", layers: &[&["step"], &["record"], &["task"], &["run"]] },
    ],
    forbidden_names: &[ForbiddenNames {
        module: "crate::engine::step",
        names: &["tokio", "tokio_util", "Instant", "SystemTime", "Writer", "Recorder"],
        reason: "`engine::step` must be synchronous and must not read a clock or write to the log",
    }],
};

const PREBUILT: Rules = Rules {
    orders: &[Order {
        parent: "crate",
        layers: &[
            &["stored_names", "state", "turn", "history", "schema", "truncate", "usage"],
            &["tool"],
            &["middleware"],
            &["tool_node"],
            &["agent"],
            &["mcp", "__private"],
        ],
    }],
    forbidden_names: &[],
};
