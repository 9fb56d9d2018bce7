//! Calls the application until its program finishes, and restarts or redeploys it between the calls.

mod reviewer;

use std::{sync::Arc, time::Duration};

use superstep::{
    Graph, NodeError, Outcome, Resume, RunnableConfig, ThreadStatus,
    checkpoint::{Checkpointer, backend::Span},
};

use self::reviewer::Reviewer;
use crate::{
    application::{Context, GraphState, Receipts, Release, compile_root_graph},
    statistics::Event,
    violation::{Check, Violation},
    world::{FaultyCheckpointer, World, is_transient},
};

const THREAD_ID: &str = "thread";

/// Far more calls than the interrupts and faults of any program require.
const MAX_CALL_COUNT: usize = 200;

/// The virtual time after which a call counts as deadlocked.
const CALL_TIMEOUT: Duration = Duration::from_mins(10);

pub(crate) struct Client<'a> {
    world: &'a Arc<World>,
    /// The deployed release, followed by the later ones.
    releases: &'a [Arc<Release>],
    server: Server,
    reviewer: Reviewer,
    request_count: u32,
}

/// One process of the application.
struct Server {
    context: Context,
    checkpointer: Arc<FaultyCheckpointer>,
    graph: Graph<GraphState, Context>,
}

/// A call of the root graph. The strings are idempotency keys.
#[derive(Clone)]
enum Request {
    Invoke(String),
    Resume(Resume, String),
    Proceed,
    Recover,
}

impl<'a> Client<'a> {
    pub(crate) fn new(world: &'a Arc<World>, releases: &'a [Arc<Release>]) -> Self {
        let server = Server::start(world, &releases[0], 40);
        Self { world, releases, server, reviewer: Reviewer::default(), request_count: 0 }
    }

    /// Returns the receipts in the final state.
    pub(crate) async fn run_to_completion(mut self) -> Result<Receipts, Violation> {
        let mut request = Request::Invoke(self.create_request_key());
        for _ in 0..MAX_CALL_COUNT {
            let response = tokio::time::timeout(CALL_TIMEOUT, self.server.send_request(request.clone())).await;
            if let Some(violation) = self.world.lock_state().violation.take() {
                return Err(violation);
            }
            if !self.server.context.process.is_live() {
                request = self.handle_crash(request).await?;
                continue;
            }
            if matches!(request, Request::Resume(..)) {
                self.reviewer.confirm_answers();
            }
            request = match response.map_err(|_| Violation::new(Check::Finishes, "the run is deadlocked"))? {
                Ok(Outcome::Finished(finished)) => return self.check_stored_state(&finished.state).await,
                Ok(Outcome::Paused(paused)) if paused.interrupts.is_empty() => {
                    return Err(Violation::new(Check::Finishes, "the run paused without an interrupt"));
                }
                Ok(Outcome::Paused(paused)) => {
                    let answers = self.reviewer.answer_interrupts(self.world, &paused.interrupts)?;
                    Request::Resume(answers, self.create_request_key())
                }
                Err(error) if is_transient(&error) => {
                    self.server.context.process.write_trace(format_args!("client: received the error: {error}"));
                    Request::Proceed
                }
                Err(error) => return Err(Violation::new(Check::Finishes, format!("the run failed: {error}"))),
            };
            self.inject_restart();
        }
        Err(Violation::new(Check::Finishes, format!("the run did not finish within {MAX_CALL_COUNT} calls")))
    }

    /// Starts a new process, and returns the request that continues the thread after `request` got no response.
    async fn handle_crash(&mut self, request: Request) -> Result<Request, Violation> {
        self.server.checkpointer.expire_claim().await.map_err(convert_storage_error)?;
        if !self.inject_restart() {
            self.restart_server(self.server.context.amount);
        }
        let log = self.world.database.read(&THREAD_ID.into(), Span::default()).await.map_err(convert_storage_error)?;
        let mut state = self.world.lock_state();
        let Some(log) = log else { return Ok(request) };
        if matches!(request, Request::Invoke(_) | Request::Resume(..)) && state.schedule.choose_bool() {
            state.statistics.count_event(Event::ResentRequest);
            return Ok(request);
        }
        if log.row.status == ThreadStatus::Failed {
            return Ok(Request::Proceed);
        }
        state.statistics.count_event(Event::Recovery);
        Ok(Request::Recover)
    }

    /// May replace the process, with or without a deploy. Returns whether it did.
    fn inject_restart(&mut self) -> bool {
        let candidates: &[Event] = match self.releases {
            [_] => &[Event::ColdCache, Event::AmountDeploy],
            _ => &[Event::ColdCache, Event::AmountDeploy, Event::MiddlewareDeploy],
        };
        let mut amount = self.server.context.amount;
        let fault = self.world.lock_state().inject_fault(candidates);
        match fault {
            None => return false,
            Some(Event::MiddlewareDeploy) => self.releases = &self.releases[1..],
            Some(Event::AmountDeploy) => amount *= 10,
            Some(_) => {}
        }
        self.restart_server(amount);
        true
    }

    fn restart_server(&mut self, amount: u32) {
        self.server = Server::start(self.world, &self.releases[0], amount);
    }

    /// Checks that a process with a cold cache reads the state that the run returned.
    async fn check_stored_state(&self, returned: &GraphState) -> Result<Receipts, Violation> {
        let reader = compile_root_graph(&self.server.context, self.world.database.clone());
        let snapshot = reader.get_state(THREAD_ID).await.map_err(convert_storage_error)?;
        let stored_receipts = snapshot.map(|snapshot| snapshot.values.receipts.clone()).unwrap_or_default();
        if stored_receipts != returned.receipts {
            let message = format!("the run returned {:?}, but stored {stored_receipts:?}", returned.receipts);
            return Err(Violation::new(Check::FinalState, message));
        }
        Ok(stored_receipts)
    }

    fn create_request_key(&mut self) -> String {
        self.request_count += 1;
        format!("request-{}", self.request_count)
    }
}

impl Server {
    fn start(world: &Arc<World>, release: &Arc<Release>, amount: u32) -> Self {
        let context = Context { process: world.start_process(), release: release.clone(), amount };
        let checkpointer = Arc::new(FaultyCheckpointer::new(context.process.clone()));
        Self { graph: compile_root_graph(&context, checkpointer.clone()), context, checkpointer }
    }

    async fn send_request(&self, request: Request) -> Result<Outcome<GraphState>, NodeError> {
        let config = RunnableConfig::thread(THREAD_ID);
        let context = self.context.clone();
        let (method, run) = match request {
            Request::Invoke(key) => (
                "invoke",
                self.graph.invoke(GraphState::update(), config.with_idempotency_key(key).with_context(context)),
            ),
            Request::Resume(answers, key) => {
                ("resume", self.graph.resume(answers, config.with_idempotency_key(key).with_context(context)))
            }
            Request::Proceed => ("proceed", self.graph.proceed(config.with_context(context))),
            Request::Recover => ("recover", self.graph.recover(config.with_context(context))),
        };
        self.context.process.write_trace(format_args!("client: calls `{method}`"));
        Ok(run.await?)
    }
}

fn convert_storage_error(error: impl std::error::Error) -> Violation {
    Violation::new(Check::Finishes, format!("a storage call without faults failed: {error}"))
}
