//! Maps MCP tool names to names that model providers accept. MCP also allows longer names and characters such as `.`.

use std::collections::HashMap;

use uuid::Uuid;

use crate::tool::{MAX_NAME_LENGTH, is_valid_name, sanitize_name};

/// The length that a name is truncated to, to leave room for `_` and a hash of 8 hexadecimal digits.
const HASHED_PREFIX_LENGTH: usize = MAX_NAME_LENGTH - 9;

/// Returns the name that the model sees for each of `server_names`, in the same order.
///
/// A name gets `prefix` and is sanitized. It also gets a hash suffix if it is empty or too long, or if sanitizing made
/// it collide with another name. The names are stored in threads, so they must not depend on the order of
/// `server_names`, and the hash must never change.
pub(crate) fn assign_tool_names<'a>(prefix: Option<&str>, server_names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let prefix = prefix.map(|prefix| format!("{prefix}_")).unwrap_or_default();
    let prefixed_names: Vec<_> = server_names.map(|name| format!("{prefix}{name}")).collect();
    let mut counts_by_sanitized_name = HashMap::<String, usize>::new();
    for name in &prefixed_names {
        *counts_by_sanitized_name.entry(sanitize_name(name)).or_default() += 1;
    }

    let mut tool_names = Vec::with_capacity(prefixed_names.len());
    for name in prefixed_names {
        let sanitized_name = sanitize_name(&name);
        let has_collision = sanitized_name != name && counts_by_sanitized_name[&sanitized_name] > 1;
        if is_valid_name(&sanitized_name) && !has_collision {
            tool_names.push(sanitized_name);
        } else {
            let (hash, ..) = Uuid::new_v5(&Uuid::NAMESPACE_OID, name.as_bytes()).as_fields();
            tool_names.push(format!("{sanitized_name:.HASHED_PREFIX_LENGTH$}_{hash:08x}"));
        }
    }
    tool_names
}
