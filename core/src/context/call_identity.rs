//! Assigns call keys. A key depends on what the call is, so that it is the same in any order of the calls.

use serde::Serialize;
use smol_str::{SmolStr, format_smolstr};
use superstep_checkpoint::value;
use uuid::Uuid;

use super::{
    call_key::{CallKind, format_call_key, format_identity_key, parse_direct_call},
    call_registry::SubgraphTarget,
    current::find_current_task,
    graph_signature::GraphSignature,
    task_context::{ParentLink, TaskContext},
};
use crate::{Error, NodeError};

/// What identifies a subgraph that is called from the body of a node.
pub(crate) struct SubgraphIdentity<'a, F> {
    pub(crate) graph_name: &'a str,
    /// Distinguishes graphs that have the default name.
    pub(crate) signature: Option<GraphSignature>,
    pub(crate) target: SubgraphTarget,
    /// Computes the fingerprint of the input. It is called only if the task can be replayed.
    pub(crate) fingerprint_input: F,
}

impl TaskContext {
    /// Returns `true` if the pending step was planned by a release that wrote stored format 1. The calls of that step have
    /// no stored identity, so they are matched by name and call order until the step completes.
    #[doc(hidden)]
    pub fn has_positional_calls(&self) -> bool {
        self.run_scope().recorder.as_ref().is_some_and(|recorder| recorder.has_positional_calls())
    }

    /// Registers a durable task or a retry scope, which is identified by its `name` and its `key_fingerprint`.
    pub(super) fn register_named_call(
        self,
        kind: CallKind,
        name: &str,
        key_fingerprint: Option<Uuid>,
    ) -> Result<ParentLink, NodeError> {
        let positional_key = self.next_positional_key(kind, name);
        if self.has_positional_calls() {
            return Ok(self.link_call(kind, positional_key.clone(), positional_key));
        }
        // The leading character keeps a name from being counted as the identity of a keyed call.
        let (identity, call_key) = match key_fingerprint {
            Some(fingerprint) => {
                let identity = format_smolstr!("{name}#{}", fingerprint.simple());
                (format_smolstr!("k{identity}"), format_identity_key(self.call_key(), kind, 1, &identity))
            }
            None => (format_smolstr!("n{name}"), format_call_key(self.call_key(), kind, 1, name)),
        };
        if self.lazy_data().calls.lock().count_identity(kind, &identity) > 1 {
            return Err(describe_duplicate(kind, name, key_fingerprint).into());
        }
        Ok(self.link_call(kind, call_key, positional_key))
    }

    /// Returns the one of a subgraph's former names, its `aliases`, under which this context has a stored call.
    pub(crate) fn find_stored_graph_alias<'a>(&self, aliases: &'a [SmolStr]) -> Option<&'a SmolStr> {
        let recorder = self.run_scope().recorder.as_ref()?;
        aliases.iter().find(|alias| {
            recorder.find_subgraph_keys(self.position(), self.call_key()).iter().any(|key| {
                let identity = parse_direct_call(key, self.call_key(), CallKind::Subgraph);
                let rest = identity.and_then(|identity| identity.strip_prefix(alias.as_str()));
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('#'))
            })
        })
    }

    /// Registers the call of a graph that was added as the node of this task. The task makes no other call.
    pub(crate) fn register_node_subgraph(self, graph_name: &str) -> ParentLink {
        let call_key = self.next_positional_key(CallKind::Subgraph, graph_name);
        self.link_call(CallKind::Subgraph, call_key.clone(), call_key)
    }

    /// Registers a call of a subgraph from the body of a node. Calls with equal identities are interchangeable, and are
    /// numbered in call order.
    pub(crate) fn register_subgraph_call(
        self,
        subgraph: SubgraphIdentity<'_, impl FnOnce() -> Uuid>,
    ) -> Result<ParentLink, Error> {
        let kind = CallKind::Subgraph;
        let positional_key = self.next_positional_key(kind, subgraph.graph_name);
        if !self.can_replay() || self.has_positional_calls() {
            return Ok(self.link_call(kind, positional_key.clone(), positional_key));
        }
        let mut identity = format_smolstr!("{}#{}", subgraph.graph_name, (subgraph.fingerprint_input)().simple());
        if let Some(signature) = &subgraph.signature {
            identity = self.find_stored_identity(&identity, signature);
        }
        let mut calls = self.lazy_data().calls.lock();
        if calls.subgraph_targets.get(&identity).is_some_and(|target| *target != subgraph.target) {
            return Err(Error::Misuse(format!(
                "two calls of a graph named `{}` have equal input, but differ in the compiled graph or in `configurable`, \
                 so replay could not tell them apart; give each graph its own `name`, or make each call inside \
                 `rt.task_with_key(name, key, future)`",
                subgraph.graph_name
            )));
        }
        calls.subgraph_targets.insert(identity.clone(), subgraph.target);
        let ordinal = calls.count_identity(kind, &identity);
        if find_current_task().is_none() {
            calls.detached_subgraphs.push(identity.clone());
        }
        drop(calls);
        let call_key = format_identity_key(self.call_key(), kind, ordinal, &identity);
        Ok(self.link_call(kind, call_key, positional_key))
    }

    /// Appends `signature` to `base_identity`. If the thread has the call under the signature of an earlier release of the
    /// graph, that signature is used instead, so that the call continues after a deploy.
    fn find_stored_identity(&self, base_identity: &str, signature: &GraphSignature) -> SmolStr {
        let prefix = format_smolstr!("{base_identity}#");
        let own_identity = format_smolstr!("{prefix}{signature}");
        let mut stored_identities: Vec<SmolStr> = Vec::new();
        if let Some(recorder) = &self.run_scope().recorder {
            // All signatures have the same length, so the keys of the candidates differ only in their signatures.
            let first_key = format_identity_key(self.call_key(), CallKind::Subgraph, 1, &own_identity);
            let key_prefix = &first_key[..first_key.len() - GraphSignature::TEXT_LENGTH];
            for key in recorder.find_subgraph_keys(self.position(), key_prefix) {
                stored_identities
                    .extend(parse_direct_call(&key, self.call_key(), CallKind::Subgraph).map(SmolStr::new));
            }
        }

        let mut calls = self.lazy_data().calls.lock();
        if let Some(identity) = calls.stored_identities.get(&own_identity) {
            return identity.clone();
        }
        let mut identity = &own_identity;
        if !stored_identities.contains(&own_identity) {
            let is_unclaimed = |stored: &&SmolStr| !calls.stored_identities.values().any(|claimed| claimed == *stored);
            let is_earlier_release = |stored: &&SmolStr| signature.shares_most_nodes_with(&stored[prefix.len()..]);
            identity = stored_identities.iter().filter(is_earlier_release).find(is_unclaimed).unwrap_or(identity);
        }
        let identity = identity.clone();
        calls.stored_identities.insert(own_identity, identity.clone());
        identity
    }

    /// Counts a call of this `kind` and `name`, and returns the key that depends on its position among such calls.
    pub(super) fn next_positional_key(&self, kind: CallKind, name: &str) -> SmolStr {
        let ordinal = self.lazy_data().calls.lock().count_name(kind, name);
        format_call_key(self.call_key(), kind, ordinal, name)
    }

    pub(super) fn link_call(self, kind: CallKind, call_key: SmolStr, sort_key: SmolStr) -> ParentLink {
        let mut calls = self.lazy_data().calls.lock();
        let call_number = calls.failures.add_call(call_key.clone());
        let child_index = calls.child_count;
        if matches!(kind, CallKind::DurableTask | CallKind::RetryScope) {
            calls.child_count += 1;
        }
        drop(calls);
        ParentLink { context: self, call_key, sort_key, call_number, child_index }
    }
}

/// Computes the fingerprint of the key of the durable task or retry scope `name`.
pub(super) fn fingerprint_key(name: &str, key: &impl Serialize) -> Result<Uuid, NodeError> {
    value::fingerprint(key)
        .map_err(|error| Error::Misuse(format!("the key of `{name}` cannot be serialized: {error}")).into())
}

fn describe_duplicate(kind: CallKind, name: &str, key_fingerprint: Option<Uuid>) -> Error {
    let (description, fix) = match kind {
        CallKind::RetryScope => ("retry scope", format!("rt.retry_scope_with_key({name:?}, key)")),
        _ => ("durable task", format!("rt.task_with_key({name:?}, key, future)")),
    };
    let with_same_key = if key_fingerprint.is_some() { " with the same key" } else { "" };
    Error::Misuse(format!(
        "the {description} `{name}` was called twice{with_same_key}, so replay could not tell the calls apart; give each \
         call its own key, such as an item's id, with `{fix}`, or retry a failed call inside `rt.retry_scope(name)`"
    ))
}
