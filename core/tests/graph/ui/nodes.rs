use std::{num::ParseIntError, rc::Rc, sync::Arc};

use superstep_core::{NodeError, Runtime, State, StateGraph};

#[derive(State, Clone, Default)]
struct Ticket {
    approved: bool,
}

async fn without_runtime(_: Arc<Ticket>) -> Result<(), NodeError> {
    Ok(())
}

async fn by_value(_: Ticket, _: Runtime) -> Result<(), NodeError> {
    Ok(())
}

async fn not_send(_: Arc<Ticket>, _: Runtime) -> Result<(), NodeError> {
    let local = Rc::new(1);
    std::future::ready(()).await;
    drop(local);
    Ok(())
}

async fn with_other_error(_: Arc<Ticket>, _: Runtime) -> Result<(), ParseIntError> {
    Ok(())
}

fn main() {
    let graph = StateGraph::<Ticket>::new;
    let _ = graph().node("a", without_runtime);
    //~ ERROR[E0593]
    let _ = graph().node("a", by_value);
    //~ ERROR[E0631]
    let _ = graph().node("a", |_, _| async { Ok(Ticket::default()) });
    //~ ERROR[E0277] a node of a graph over `Ticket` cannot return `Ticket`
    //~ LABEL this node returns `Ok` of `Ticket`
    //~ NOTE return `Ok(Ticket::update().some_field(value))`, `Ok(Command::new().goto(…))` or `Ok(())`
    let _ = graph().node("a", |_, _| async { Ticket::update() });
    //~ ERROR[E0277] this function returns `TicketUpdate`, and must return `Result<_, NodeError>`
    let _ = graph().node("a", with_other_error);
    //~ ERROR[E0277] this function returns `Result<(), ParseIntError>`, and must return `Result<_, NodeError>`
    //~ NOTE for another error type, such as `anyhow::Error`, pass `convert_error(function)`, or `convert_handler_error(function)` to `on_error`
    let _ = graph().node("a", not_send);
    //~ ERROR
    let _ = graph().route("a", |_, _| async { "b" });
    //~ ERROR[E0277] a route cannot return `{*}`
    //~ NOTE return a node's name (`&'static str` or `String`), `END`, `send(worker, payload)`, a `Vec` of those, or a `Result<_, NodeError>` of any of them; routes are not `async`
}
