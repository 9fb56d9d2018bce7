//! Finds the imports that form a cycle or violate a crate's [`Rules`].

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::{
    parse::{ModuleTree, Segments},
    resolve::{Target, resolve_path},
    rules::{ForbiddenNames, Order, Rules},
};

/// The imports between the children of one module, by importing child and imported child. Each value describes the
/// imports behind that edge, for error messages.
type SiblingGraph = BTreeMap<(String, String), BTreeSet<String>>;

/// Returns one message for each violation in `tree`.
pub(super) fn find_violations(tree: &ModuleTree, rules: &Rules) -> Vec<String> {
    let graphs = build_sibling_graphs(tree);
    let mut violations = Vec::new();
    for (parent, graph) in &graphs {
        violations.extend(find_cycles(parent, graph));
    }
    for order in rules.orders {
        violations.extend(check_order(tree, &graphs, order));
    }
    for rule in rules.forbidden_names {
        violations.extend(check_forbidden_names(tree, rule));
    }
    violations
}

/// Attributes each import to the two sibling modules that contain its ends, and groups the edges by their parent.
fn build_sibling_graphs(tree: &ModuleTree) -> BTreeMap<Segments, SiblingGraph> {
    let mut graphs = BTreeMap::<Segments, SiblingGraph>::new();
    for (importer, module) in &tree.modules {
        for reference in &module.references {
            let Target::Item { module_path: definer, name } = resolve_path(tree, importer, reference) else { continue };
            if name.ends_with("Error") || definer.last().is_some_and(|name| is_error_module(name)) {
                continue;
            }
            // The paths do not diverge if one module contains the other.
            let Some(depth) = importer.iter().zip(&definer).position(|(left, right)| left != right) else { continue };
            let graph = graphs.entry(importer[..depth].to_vec()).or_default();
            let imports = graph.entry((importer[depth].clone(), definer[depth].clone())).or_default();
            imports.insert(format!("{} uses `{}::{name}`", module.file.display(), definer.join("::")));
        }
    }
    graphs
}

/// Any module may import from an error module, so an error module has no position in an [`Order`].
fn is_error_module(name: &str) -> bool {
    name == "error" || name.ends_with("_error")
}

/// Reports the shortest cycle through each module that is in a cycle.
fn find_cycles(parent: &[String], graph: &SiblingGraph) -> Vec<String> {
    let importers: BTreeSet<&str> = graph.keys().map(|(importer, _)| importer.as_str()).collect();
    let mut reported_cycles = BTreeSet::new();
    let mut violations = Vec::new();
    for start in importers {
        if let Some(cycle) = find_shortest_cycle(graph, start)
            && reported_cycles.insert(BTreeSet::from_iter(cycle.clone()))
        {
            let mut message = format!("import cycle in `{}`: {}", format_module(parent), cycle.join(" -> "));
            for &[importer, imported] in cycle.array_windows() {
                message += &format_imports(&graph[&(importer.to_owned(), imported.to_owned())]);
            }
            violations.push(message);
        }
    }
    violations
}

/// Searches breadth-first. The returned path begins and ends with `start`.
fn find_shortest_cycle<'a>(graph: &'a SiblingGraph, start: &'a str) -> Option<Vec<&'a str>> {
    let mut visited = BTreeSet::new();
    let mut queue = VecDeque::from([vec![start]]);
    while let Some(path) = queue.pop_front() {
        for (importer, imported) in graph.keys() {
            if path.last() != Some(&importer.as_str()) || !visited.insert(imported) {
                continue;
            }
            let extended_path = [path.as_slice(), &[imported]].concat();
            if imported == start {
                return Some(extended_path);
            }
            queue.push_back(extended_path);
        }
    }
    None
}

/// Also reports modules that `order` omits or that do not exist, so that the declaration cannot become outdated.
fn check_order(tree: &ModuleTree, graphs: &BTreeMap<Segments, SiblingGraph>, order: &Order) -> Vec<String> {
    let parent_path = split_module_path(order.parent);
    let Some(parent) = tree.modules.get(&parent_path) else {
        return vec![format!("the rules name the module `{}`, which does not exist", order.parent)];
    };
    let mut violations = Vec::new();
    for name in order.layers.concat() {
        if !parent.children.contains(name) {
            violations.push(format!("the rules name the module `{}::{name}`, which does not exist", order.parent));
        }
    }

    let find_layer = |name: &str| order.layers.iter().position(|layer| layer.contains(&name));
    for name in &parent.children {
        if find_layer(name).is_none() && !is_error_module(name) {
            violations.push(format!("the module `{}::{name}` is missing from the declared order", order.parent));
        }
    }

    for ((importer, imported), imports) in graphs.get(&parent_path).into_iter().flatten() {
        if let (Some(importer_layer), Some(imported_layer)) = (find_layer(importer), find_layer(imported))
            && importer_layer < imported_layer
        {
            violations.push(format!(
                "in `{}`, `{importer}` imports from `{imported}`, which is in a later layer{}",
                order.parent,
                format_imports(imports)
            ));
        }
    }
    violations
}

fn check_forbidden_names(tree: &ModuleTree, rule: &ForbiddenNames) -> BTreeSet<String> {
    let restricted_path = split_module_path(rule.module);
    if !tree.modules.contains_key(&restricted_path) {
        return BTreeSet::from([format!("the rules name the module `{}`, which does not exist", rule.module)]);
    }
    let mut violations = BTreeSet::new();
    for (module_path, module) in &tree.modules {
        if !module_path.starts_with(&restricted_path) {
            continue;
        }
        for reference in &module.references {
            let segments = match resolve_path(tree, module_path, reference) {
                Target::External(segments) => segments,
                Target::Item { name, .. } => vec![name],
                Target::Module(_) => continue,
            };
            if let Some(name) = segments.iter().find(|segment| rule.names.contains(&segment.as_str())) {
                violations.insert(format!("{} uses `{name}`, but {}", module.file.display(), rule.reason));
            }
        }
    }
    violations
}

/// Splits a path that starts with `crate` into a key of [`ModuleTree::modules`].
fn split_module_path(path: &str) -> Segments {
    path.split("::").skip(1).map(str::to_owned).collect()
}

fn format_module(module_path: &[String]) -> String {
    [&["crate".to_owned()], module_path].concat().join("::")
}

fn format_imports(imports: &BTreeSet<String>) -> String {
    const MAX_LISTED: usize = 4;
    let mut text = String::new();
    for import in imports.iter().take(MAX_LISTED) {
        text += &format!("\n    {import}");
    }
    if imports.len() > MAX_LISTED {
        text += &format!(" (and {} more)", imports.len() - MAX_LISTED);
    }
    text
}
