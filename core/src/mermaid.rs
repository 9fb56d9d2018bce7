//! Renders a graph as a Mermaid flowchart.

use std::{
    fmt::{self, Display, Formatter, Write},
    iter::once,
};

use foldhash::HashMap;

use crate::{
    Graph, MAX_NESTING, NodeName, State,
    compiled::{NodeId, NodeTopology, Topology},
};

/// The CSS of each class. Fill and text colors are always set together, so that labels are legible on both light and
/// dark pages. The class names must differ from Mermaid's own, such as `marker` and `label`.
const STYLES: [(&str, &str); 7] = [
    ("step", "fill:#eef2ff,stroke:#6366f1,color:#1e1b4b"),
    ("terminal", "fill:#334155,stroke:#334155,color:#ffffff"),
    ("junction", "fill:#ffffff,stroke:#64748b,color:#334155"),
    ("worker", "fill:#ecfdf5,stroke:#059669,color:#064e3b"),
    ("deferred", "fill:#f8fafc,stroke:#6366f1,color:#1e1b4b,stroke-dasharray:5 3"),
    ("breakpoint", "fill:#fffbeb,stroke:#d97706,color:#78350f,stroke-width:2px"),
    ("nested", "fill:#94a3b81f,stroke:#94a3b8"),
];

impl<S: State, C, I, O> Graph<S, C, I, O> {
    /// Renders the graph and its subgraphs as a [Mermaid](https://mermaid.js.org) flowchart. Node names are escaped, so
    /// any name is safe.
    ///
    /// Edges are solid arrows, and the targets of routes and commands are dotted arrows. A route or a node that does
    /// not declare its targets, with [`route_among`](crate::StateGraph::route_among) or
    /// [`targets`](crate::NodeOptions::targets), has an arrow to "any node".
    ///
    /// ```
    /// use superstep_core::{START, State, StateGraph};
    /// # #[derive(State, Clone, Default)]
    /// # struct Chat {}
    ///
    /// let graph = StateGraph::<Chat>::new().node("reply", |_, _| async { Ok(()) }).edge(START, "reply").compile()?;
    ///
    /// assert!(graph.to_mermaid().contains(r#"("reply")"#));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn to_mermaid(&self) -> String {
        let mut flowchart = Flowchart { text: "flowchart TD\n".into(), ..Flowchart::default() };
        flowchart.write_graph(self.topology());
        for (class, style) in STYLES {
            if let Some(members) = flowchart.class_members.remove(class) {
                flowchart.write_line(format_args!("classDef {class} {style}"));
                flowchart.write_line(format_args!("class {} {class}", members.join(",")));
            }
        }
        flowchart.text
    }
}

/// A flowchart under construction.
///
/// Node names appear only in labels. Ids are generated from a counter, so a name can neither be parsed as a Mermaid
/// keyword nor collide with a name in another subgraph.
#[derive(Default)]
struct Flowchart {
    text: String,
    indent_level: usize,
    subgraph_depth: usize,
    next_id: usize,
    /// The ids of the shapes that have each class in [`STYLES`].
    class_members: HashMap<&'static str, Vec<String>>,
    /// The node in which each subgraph was rendered. A subgraph is rendered only once, because rendering every use
    /// could double the size of the output at each nesting level.
    rendered_subgraphs: HashMap<*const Topology, NodeName>,
}

/// The destination of an arrow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ArrowTarget {
    Node(NodeId),
    AnyNode,
}

impl Flowchart {
    fn write_graph(&mut self, topology: &Topology) {
        let first_id = self.next_id;
        self.next_id += topology.nodes.len();
        let format_id = |node: NodeId| format!("n{}", first_id + node);
        let user_nodes = (0..topology.nodes.len()).filter(|&node| node != topology.start && node != topology.end);
        // `START` is written first, because Mermaid begins its layout at the first node.
        let arrows_by_source: Vec<_> = once(topology.start)
            .chain(user_nodes.clone())
            .map(|node| (node, collect_arrows(topology, &topology.nodes[node])))
            .collect();

        self.write_shape(&format_id(topology.start), "terminal", r#"(["start"])"#);
        for node in user_nodes {
            self.write_node(&format_id(node), topology, node);
        }
        let mut all_arrows = arrows_by_source.iter().flat_map(|(_, arrows)| arrows);
        if all_arrows.any(|&(target, _)| target == ArrowTarget::Node(topology.end))
            || topology.joins.iter().any(|join| join.target == topology.end)
        {
            self.write_shape(&format_id(topology.end), "terminal", r#"(["end"])"#);
        }

        for (source, arrows) in &arrows_by_source {
            for &(target, arrow) in arrows {
                let target_id = match target {
                    ArrowTarget::Node(node) => format_id(node),
                    ArrowTarget::AnyNode => self.write_junction(r#">"any node"]"#),
                };
                self.write_line(format_args!("{} {arrow} {target_id}", format_id(*source)));
            }
        }
        for join in &topology.joins {
            let join_id = self.write_junction(r#"{{"join"}}"#);
            for &source in &join.sources {
                self.write_line(format_args!("{} --- {join_id}", format_id(source)));
            }
            self.write_line(format_args!("{join_id} --> {}", format_id(join.target)));
        }
    }

    fn write_node(&mut self, id: &str, topology: &Topology, node_id: NodeId) {
        let node = &topology.nodes[node_id];
        let pauses_before = topology.breakpoints.pauses_before(once(node_id));
        let pauses_after = topology.breakpoints.pauses_after(once(node_id));
        let is_worker = node.payload_check.is_some();
        let possible_notes = [
            (is_worker, "one for each send"),
            (node.is_deferred, "deferred"),
            (pauses_before, "pause before"),
            (pauses_after, "pause after"),
        ];
        let mut notes: Vec<_> =
            possible_notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| (*note).to_owned()).collect();
        let mut nested_subgraphs = Vec::new();
        for subgraph in &node.subgraphs {
            match self.rendered_subgraphs.get(&(&raw const **subgraph)) {
                Some(first_user) => notes.push(format!("subgraph as in {}", Label(first_user))),
                None if self.subgraph_depth >= MAX_NESTING => notes.push("subgraph nested too deep to run".into()),
                None => {
                    self.rendered_subgraphs.insert(&raw const **subgraph, node.name.clone());
                    nested_subgraphs.push(&**subgraph);
                }
            }
        }

        let name = Label(&node.name);
        let notes = notes.join(", ");
        if !nested_subgraphs.is_empty() {
            // The title of a Mermaid subgraph must fit on one line.
            let title = if notes.is_empty() { name.to_string() } else { format!("{name} ({notes})") };
            self.write_box(id, &title, |flowchart| flowchart.write_subgraphs(&nested_subgraphs));
            return;
        }
        let label = if notes.is_empty() { name.to_string() } else { format!("{name}<br>({notes})") };
        let class = if pauses_before || pauses_after {
            "breakpoint"
        } else if is_worker {
            "worker"
        } else if node.is_deferred {
            "deferred"
        } else {
            "step"
        };
        let (open, close) = if is_worker { ("[[", "]]") } else { ("(", ")") };
        self.write_shape(id, class, &format!("{open}\"{label}\"{close}"));
    }

    /// Writes the subgraphs of one node. If there are several, each gets its own box.
    fn write_subgraphs(&mut self, subgraphs: &[&Topology]) {
        self.subgraph_depth += 1;
        if let [subgraph] = subgraphs {
            self.write_graph(subgraph);
        } else {
            for subgraph in subgraphs {
                let id = self.allocate_id();
                self.write_box(&id, &Label(&subgraph.name).to_string(), |flowchart| flowchart.write_graph(subgraph));
            }
        }
        self.subgraph_depth -= 1;
    }

    fn write_box(&mut self, id: &str, title: &str, write_contents: impl FnOnce(&mut Self)) {
        self.class_members.entry("nested").or_default().push(id.into());
        self.write_line(format_args!("subgraph {id} [\"{title}\"]"));
        self.indent_level += 1;
        self.write_line("direction LR");
        write_contents(self);
        self.indent_level -= 1;
        self.write_line("end");
    }

    /// Writes a shape that does not represent a node, and returns its id.
    fn write_junction(&mut self, shape: &str) -> String {
        let id = self.allocate_id();
        self.write_shape(&id, "junction", shape);
        id
    }

    fn write_shape(&mut self, id: &str, class: &'static str, shape: &str) {
        self.class_members.entry(class).or_default().push(id.into());
        self.write_line(format_args!("{id}{shape}"));
    }

    fn allocate_id(&mut self) -> String {
        self.next_id += 1;
        format!("n{}", self.next_id - 1)
    }

    fn write_line(&mut self, line: impl Display) {
        self.text += &format!("{}{line}\n", "    ".repeat(self.indent_level + 1));
    }
}

/// Returns the target and the Mermaid syntax of each arrow that leaves `node`, except for joins.
///
/// A node without any outgoing connection gets an arrow to `END`.
fn collect_arrows(topology: &Topology, node: &NodeTopology) -> Vec<(ArrowTarget, &'static str)> {
    let mut arrows: Vec<_> = node.edges.iter().map(|&target| (ArrowTarget::Node(target), "-->")).collect();
    let mut add_conditional_arrows = |declared_targets: &Option<Vec<NodeId>>, arrow: &'static str| {
        let Some(targets) = declared_targets else {
            arrows.push((ArrowTarget::AnyNode, arrow));
            return;
        };
        for &target in targets {
            let is_worker = topology.nodes[target].payload_check.is_some();
            arrows.push((ArrowTarget::Node(target), if is_worker { "-. send .->" } else { arrow }));
        }
    };
    for declared_targets in &node.route_targets {
        add_conditional_arrows(declared_targets, "-.->");
    }
    if node.returns_commands || node.command_targets.is_some() {
        add_conditional_arrows(&node.command_targets, "-. goto .->");
    }
    if arrows.is_empty() && node.joins.is_empty() {
        arrows.push((ArrowTarget::Node(topology.end), "-->"));
    }
    arrows.sort_unstable();
    arrows.dedup();
    arrows
}

/// Formats a name with entity codes for every character that Mermaid, Markdown or HTML could interpret.
///
/// Spaces are escaped too, because Mermaid parses any line that contains `direction TB` as that statement.
struct Label<'a>(&'a str);

impl Display for Label<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let write_entity = |f: &mut Formatter<'_>, c: char| write!(f, "#{};", u32::from(c));
        for (offset, c) in self.0.char_indices() {
            let is_within_word = || {
                self.0[..offset].ends_with(char::is_alphanumeric)
                    && self.0[offset + 1..].starts_with(char::is_alphanumeric)
            };
            match c {
                '_' | '-' if is_within_word() => f.write_char(c)?,
                _ if c.is_alphanumeric() => f.write_char(c)?,
                _ if c.is_control() => c.escape_default().try_for_each(|c| write_entity(f, c))?,
                _ => write_entity(f, c)?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Label;

    #[test]
    fn label_escapes_everything_except_words() {
        let cases = [
            ("fetch_page-2", "fetch_page-2"),
            ("_a_", "#95;a#95;"),
            ("a b", "a#32;b"),
            ("<é\">", "#60;é#34;#62;"),
            ("\n", "#92;#110;"),
        ];
        for (name, expected) in cases {
            assert_eq!(Label(name).to_string(), expected);
        }
    }
}
