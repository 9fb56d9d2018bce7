//! Validates the config of a call against its graph, and fills in the defaults.

use std::{
    any::{Any, TypeId},
    mem,
    sync::Arc,
};

use serde::Serialize;
use tracing::field::Empty;
use uuid::Uuid;

use crate::{
    ConfigError, NodeName, RunnableConfig, State,
    compiled::{Breakpoints, CompiledGraph, NodeId, Topology},
    config::{GraphLevel, LocalSettings},
    context::RunScope,
    engine::step::{GraphRole, MachineOptions},
    suggest::format_suggestion,
};

/// A call whose config is valid.
pub(super) struct ValidatedCall<S: State> {
    pub(super) graph: Arc<CompiledGraph<S>>,
    pub(super) scope: RunScope,
    /// The settings that apply to this call only. Nodes do not see them, and subgraphs do not inherit them.
    pub(super) local: LocalSettings,
    /// The breakpoints of the call. If `None`, the graph's own breakpoints apply.
    pub(super) breakpoints: Option<Breakpoints>,
    pub(super) configs: CallConfigs,
}

/// The two configs of a call, before they are merged.
pub(super) struct CallConfigs {
    /// The defaults from [`Graph::with_config`](crate::Graph::with_config).
    pub(super) bound: RunnableConfig,
    /// The config that the caller passed.
    pub(super) explicit: RunnableConfig,
}

impl<S: State> ValidatedCall<S> {
    /// Merges `configs` into the config that `scope` has inherited, and validates the result.
    pub(super) fn new(
        graph: Arc<CompiledGraph<S>>,
        mut scope: RunScope,
        configs: CallConfigs,
        level: GraphLevel,
    ) -> Result<Self, ConfigError> {
        let topology = &graph.topology;
        scope.config = scope.config.merge(configs.bound.clone()).merge(configs.explicit.clone());
        scope.config.settings().validate()?;
        validate_context_type(topology, &scope)?;
        let mut violations = Vec::new();
        graph.entry_policy.collect_violations(&scope.config, &mut violations);
        let resolved = topology.config.resolve(&scope.config, level, violations)?;

        let settings = scope.config.settings_mut();
        scope.settings = None;
        if let Some(resolved) = resolved {
            settings.configurable = resolved.visible;
            scope.settings = Some(resolved.parsed);
            scope.inherited_configurable = Some(resolved.inherited);
        }
        if let Some(max_limit) = graph.entry_policy.max_recursion_limit
            && max_limit < RunnableConfig::DEFAULT_RECURSION_LIMIT
        {
            settings.recursion_limit.get_or_insert(max_limit);
        }
        settings.run_name.get_or_insert_with(|| topology.name.clone());
        settings.run_id.get_or_insert_with(Uuid::new_v4);

        let local = mem::take(&mut settings.local);
        if let (GraphLevel::Root, Some(cancellation)) = (level, &local.cancellation) {
            scope.stop_token = cancellation.child_token();
            scope.is_cancellable = true;
        }
        // A run without a thread ignores its drain token.
        if graph.journal.is_some() || scope.recorder.is_some() {
            scope.sinks.set_drain_token(scope.config.settings().drain.as_ref());
        }
        scope.has_deadline |= local.deadline.is_some();
        scope.span = create_run_span(&scope.config);
        let breakpoints = resolve_breakpoints(topology, &local)?;
        Ok(Self { graph, scope, local, breakpoints, configs })
    }

    /// Returns the options of a step machine that runs this call in `role`.
    pub(super) fn machine_options(&self, role: GraphRole) -> MachineOptions {
        MachineOptions {
            role,
            breakpoints: self.breakpoints.clone(),
            recursion_limit: self.scope.config.recursion_limit(),
            is_durable: self.scope.recorder.is_some(),
        }
    }
}

/// A graph with the context type `()` accepts any context.
fn validate_context_type(topology: &Topology, scope: &RunScope) -> Result<(), ConfigError> {
    let expected = topology.context_type;
    if expected.id == TypeId::of::<()>() || scope.context.as_deref().map(Any::type_id) == Some(expected.id) {
        Ok(())
    } else {
        Err(ConfigError::MissingContext(expected.name))
    }
}

/// Returns the breakpoints of the call, or `None` if it sets none. A list that it does not set is the graph's.
fn resolve_breakpoints(topology: &Topology, local: &LocalSettings) -> Result<Option<Breakpoints>, ConfigError> {
    if local.interrupt_before.is_none() && local.interrupt_after.is_none() {
        return Ok(None);
    }
    let resolve_names = |setting, names: &Option<Vec<NodeName>>, default_nodes: &[NodeId]| match names {
        Some(names) => names.iter().map(|name| find_node(topology, setting, name)).collect(),
        None => Ok(default_nodes.to_vec()),
    };
    let before = resolve_names("interrupt_before", &local.interrupt_before, &topology.breakpoints.before)?;
    let after = resolve_names("interrupt_after", &local.interrupt_after, &topology.breakpoints.after)?;
    Ok(Some(Breakpoints::new(before, after)))
}

/// Looks up the node `name`, which the caller passed as `setting`.
pub(super) fn find_node(topology: &Topology, setting: &str, name: &str) -> Result<NodeId, ConfigError> {
    topology.node_ids.get(name).copied().ok_or_else(|| {
        let suggestion = format_suggestion(topology.find_closest_name(name));
        ConfigError::invalid(setting, format!("there is no node `{name}`{suggestion}"))
    })
}

fn create_run_span(config: &RunnableConfig) -> tracing::Span {
    fn format_json(value: impl Serialize) -> String {
        serde_json::to_string(&value).unwrap_or_default()
    }
    let name = config.run_name().unwrap_or_default();
    tracing::info_span!(
        "run",
        otel.name = format!("invoke_workflow {name}"),
        otel.status_code = Empty,
        error.type = Empty,
        gen_ai.agent.name = name,
        gen_ai.operation.name = "invoke_workflow",
        gen_ai.workflow.name = name,
        gen_ai.conversation.id = config.thread_id().map(display),
        superstep.run.id = config.run_id().map(display),
        superstep.run.tags = format_json(config.tags()),
        superstep.run.metadata = format_json(config.metadata()),
    )
}
