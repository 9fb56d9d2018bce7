use superstep_core::{Graph, RunnableConfig, Runtime, State};

#[derive(State, Clone, Default)]
struct Ticket {
    approved: bool,
}

struct App;

fn invoke_with_wrong_context(graph: Graph<Ticket, App>) {
    let _ = graph.invoke(Ticket::update(), "thread");
    //~ ERROR[E0277] this graph needs a context of type `App`, and `&str` does not carry one
    //~ LABEL no `App` here
    //~ NOTE pass `RunnableConfig::new().with_context(value)` with a value of type `App`; inside a node, pass `&runtime`
    //~ NOTE a graph whose context is `()` takes a config, a thread id or `()`; inside a node, `()` inherits the run's config
    let _ = graph.invoke(Ticket::update(), RunnableConfig::new());
    //~ ERROR[E0277] this graph needs a context of type `App`, and `RunnableConfig` does not carry one
    //~ LABEL no `App` here
    //~ NOTE pass `RunnableConfig::new().with_context(value)` with a value of type `App`; inside a node, pass `&runtime`
    //~ NOTE a graph whose context is `()` takes a config, a thread id or `()`; inside a node, `()` inherits the run's config
    let _ = graph.invoke(Ticket::update(), RunnableConfig::new().with_context(7u32));
    //~ ERROR[E0277] this graph needs a context of type `App`, and `Call<u32>` does not carry one
    //~ LABEL no `App` here
    //~ NOTE pass `RunnableConfig::new().with_context(value)` with a value of type `App`; inside a node, pass `&runtime`
    //~ NOTE a graph whose context is `()` takes a config, a thread id or `()`; inside a node, `()` inherits the run's config
}

fn invoke_from_node(child: Graph<Ticket>, runtime: Runtime<App>) {
    let _ = child.invoke(Ticket::update(), &runtime);
    //~ ERROR[E0277] this graph needs a context of type `()`, and `&Runtime<App>` does not carry one
    //~ LABEL no `()` here
    //~ NOTE pass `RunnableConfig::new().with_context(value)` with a value of type `()`; inside a node, pass `&runtime`
    //~ NOTE a graph whose context is `()` takes a config, a thread id or `()`; inside a node, `()` inherits the run's config
}

fn main() {}
