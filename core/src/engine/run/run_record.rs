//! The part of a call's config that the thread stores, and what it requires of later calls that continue the work.

use bytes::Bytes;
use superstep_checkpoint::{
    ThreadId,
    log::{RunRecord, decode_metadata},
    value,
};
use uuid::Uuid;

use super::validate::ValidatedCall;
use crate::{
    ConfigError, JsonMap, NodeName, Result, State,
    compiled::{Breakpoints, NodeId, Topology},
    config::{LocalSettings, MAX_METADATA_BYTES},
};

/// Builds the record of a call that starts new work.
pub(super) fn build_run_record<S: State>(call: &ValidatedCall<S>) -> Result<RunRecord> {
    let config = &call.scope.config;
    Ok(RunRecord {
        id: config.run_id().unwrap_or_default(),
        name: config.settings().run_name.clone(),
        tags: config.tags().to_vec(),
        metadata: if config.metadata().is_empty() { Bytes::new() } else { encode_metadata(config.metadata())? },
        config_keys: call.configs.explicit.configurable().keys().cloned().collect(),
        bound_keys: call.configs.bound.configurable().keys().cloned().collect(),
        recursion_limit: call.configs.explicit.settings().recursion_limit,
        interrupt_before: call.local.interrupt_before.clone(),
        interrupt_after: call.local.interrupt_after.clone(),
        idempotency_key: hash_idempotency_key(&call.local),
        request_digest: None,
        owner: Some(call.graph.topology.name.clone()),
    })
}

/// Builds the record of a call on the work of the `previous` run. It keeps the config keys that the work started with.
pub(super) fn build_continuation_record<S: State>(call: &ValidatedCall<S>, previous: &RunRecord) -> Result<RunRecord> {
    Ok(RunRecord {
        config_keys: previous.config_keys.clone(),
        bound_keys: previous.bound_keys.clone(),
        ..build_run_record(call)?
    })
}

/// Copies the recursion limit and the breakpoints of the `previous` run into `run`, except those that `run` sets itself.
pub(super) fn inherit_limits(run: &mut RunRecord, previous: &RunRecord) {
    run.recursion_limit = run.recursion_limit.or(previous.recursion_limit);
    if run.interrupt_before.is_none() {
        run.interrupt_before.clone_from(&previous.interrupt_before);
    }
    if run.interrupt_after.is_none() {
        run.interrupt_after.clone_from(&previous.interrupt_after);
    }
}

/// Fails unless `call` provides every `configurable` key that the work of the `previous` run started with.
///
/// The values are never stored, so the remaining nodes would otherwise run without them. A key that a deploy has removed
/// from the config schema is not required.
pub(super) fn validate_config_keys<S: State>(call: &ValidatedCall<S>, previous: &RunRecord) -> Result<(), ConfigError> {
    let explicit = call.configs.explicit.configurable();
    let bound = call.configs.bound.configurable();
    let no_longer_bound =
        previous.bound_keys.iter().filter(|key| !bound.contains_key(*key) && !previous.config_keys.contains(key));
    let mut missing_keys = Vec::new();
    for key in previous.config_keys.iter().chain(no_longer_bound) {
        if call.graph.topology.config.accepts_key(key) && !explicit.contains_key(key) {
            missing_keys.push(key.clone());
        }
    }
    if missing_keys.is_empty() { Ok(()) } else { Err(ConfigError::KeysNotRepeated(missing_keys)) }
}

/// Returns the breakpoints that `run` sets, or `None` if it sets none. Nodes that a deploy has removed are ignored.
pub(super) fn restore_breakpoints(topology: &Topology, run: &RunRecord) -> Option<Breakpoints> {
    if run.interrupt_before.is_none() && run.interrupt_after.is_none() {
        return None;
    }
    let resolve_names = |names: &Option<Vec<NodeName>>, default_nodes: &[NodeId]| match names {
        Some(names) => names.iter().filter_map(|name| topology.find_node_or_alias(name)).collect(),
        None => default_nodes.to_vec(),
    };
    let before = resolve_names(&run.interrupt_before, &topology.breakpoints.before);
    let after = resolve_names(&run.interrupt_after, &topology.breakpoints.after);
    Some(Breakpoints::new(before, after))
}

/// Returns the digest of the call's idempotency key, which is what the thread stores.
pub(super) fn hash_idempotency_key(local: &LocalSettings) -> Option<Uuid> {
    local.idempotency_key.as_ref().map(|key| Uuid::new_v5(&Uuid::nil(), key.as_bytes()))
}

/// Merges the metadata of a run into the thread's `stored` metadata, by key. Returns `None` if nothing changes.
pub(super) fn merge_thread_metadata(
    thread: &ThreadId,
    stored: &Bytes,
    run_metadata: &JsonMap,
) -> Result<Option<Bytes>> {
    if run_metadata.is_empty() {
        return Ok(None);
    }
    let mut metadata = decode_metadata(thread, stored)?;
    metadata.extend(run_metadata.clone());
    let merged = encode_metadata(&metadata)?;
    // A thread that an older release filled beyond the limit can continue, as long as its metadata does not grow.
    if merged.len() > MAX_METADATA_BYTES.max(stored.len()) {
        let problem = format!(
            "the thread's merged metadata would have {} bytes, and the limit is {MAX_METADATA_BYTES}; reuse keys \
             between runs, or set large entries to null",
            merged.len()
        );
        return Err(ConfigError::invalid("metadata", problem).into());
    }
    Ok(if merged == stored { None } else { Some(merged) })
}

fn encode_metadata(metadata: &JsonMap) -> Result<Bytes, ConfigError> {
    value::encode(metadata).map_err(|error| ConfigError::invalid("metadata", error))
}
