//! Builds the root graph of a program, and the graphs that it calls.

use std::{sync::Arc, time::Duration};

use superstep::{
    Graph, NodeError, Runtime, START, State, StateGraph, checkpoint::Checkpointer, model::Message, prebuilt::AgentState,
};

use super::{
    agents::{compile_plain_agent, compile_supervisor},
    context::{Context, Release, create_retry_policy},
    interpreter::run_block,
    model::{format_script, parse_receipts},
    values::{GraphState, SUBGRAPH_NODES, UnorderedMap},
};
use crate::{
    program::{BlockId, Node},
    statistics::Event,
};

const RELEASE_COUNT: usize = 3;

const NODE_ATTEMPT_COUNT: u32 = 2;

/// A lease is measured in real time. This one is long enough that a loaded machine does not cause an extra renewal.
const CLAIM_LEASE: Duration = Duration::from_mins(1);

type Builder = StateGraph<GraphState, Context>;

/// Compiles the versions of the application, oldest first.
pub(crate) fn compile_releases() -> Vec<Arc<Release>> {
    let compile_release = |version| Release {
        subgraph: compile_subgraph(None),
        plain_agent: compile_plain_agent(version),
        supervisor: compile_supervisor(version),
    };
    (0..RELEASE_COUNT).map(compile_release).map(Arc::new).collect()
}

/// Compiles the graph of the program that `context` runs. Each call returns a graph with an empty cache.
pub(crate) fn compile_root_graph(context: &Context, checkpointer: impl Checkpointer) -> Graph<GraphState, Context> {
    let mut builder = Builder::new().name("root").checkpointer(checkpointer).claim_lease(CLAIM_LEASE);
    let mut previous_names = vec![START.to_string()];
    for (step, nodes) in context.process.world.program.steps.iter().enumerate() {
        let names: Vec<_> = (0..nodes.len()).map(|index| format!("node-{step}-{index}")).collect();
        for (name, node) in names.iter().zip(nodes) {
            builder = add_node(builder, name, node, &context.release);
            for previous_name in &previous_names {
                builder = builder.edge(previous_name.as_str(), name.as_str());
            }
        }
        previous_names = names;
    }
    builder.compile().expect("a generated graph is valid")
}

fn add_node(builder: Builder, name: &str, node: &Node, release: &Release) -> Builder {
    match *node {
        Node::Function(block) => builder.node(name, move |_, rt| run_node(rt, block)),
        Node::FunctionWithRetryPolicy(block) => builder
            .node(name, move |_, rt| run_node(rt, block))
            .configure(name, |node| node.retry(create_retry_policy(NODE_ATTEMPT_COUNT))),
        Node::Subgraph(blocks) => builder.subgraph_with(
            name,
            release.subgraph.clone(),
            move |_| GraphState::update().blocks(UnorderedMap::from_blocks(blocks)),
            |state: &GraphState| GraphState::update().receipts(state.receipts.clone()),
        ),
        Node::SharedStateSubgraph(blocks) => builder.subgraph(name, compile_subgraph(Some(blocks))),
        Node::Agent(kind, ref script) => {
            let script = format_script(script);
            builder.subgraph_with(
                name,
                release.get_agent(kind).clone(),
                move |_| Message::user(script.as_str()),
                |state: &AgentState| GraphState::update().receipts(parse_receipts(state)),
            )
        }
    }
}

/// Compiles a graph whose nodes run `fixed_blocks`, or else the blocks in its input. The second node has a retry policy.
fn compile_subgraph(fixed_blocks: Option<[BlockId; 2]>) -> Graph<GraphState, Context> {
    let mut builder = Builder::new().name("subgraph");
    for (index, name) in SUBGRAPH_NODES.into_iter().enumerate() {
        builder = builder.node(name, move |state, rt| async move {
            let block = fixed_blocks.map(|blocks| blocks[index]).or(state.blocks.get_value(name));
            run_node(rt, block.ok_or("the subgraph's input has no block for this node")?).await
        });
    }
    let [first, second] = SUBGRAPH_NODES;
    builder
        .sequence([START, first, second])
        .configure(second, |node| node.retry(create_retry_policy(NODE_ATTEMPT_COUNT)))
        .compile()
        .expect("the subgraph is valid")
}

async fn run_node(rt: Runtime<Context>, block: BlockId) -> Result<<GraphState as State>::Update, NodeError> {
    let process = &rt.context().process;
    process.write_trace(format_args!("node `{}` starts block {block}, attempt {}", rt.node(), rt.attempt()));
    if rt.attempt() > 1 {
        process.count_event(Event::NodeRetry);
    }
    Ok(GraphState::update().receipts(run_block(&rt, block).await?))
}
