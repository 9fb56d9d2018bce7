//! Erases the type parameters of a graph and of its runs.

use std::any::Any;

use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use schemars::{JsonSchema, Schema};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use superstep_checkpoint::Threads;

use super::{
    HistoryQuery, JsonStream,
    convert::{build_done_event, outcome_to_json, output_to_json, parse_input, to_json},
    run::ErasedRun,
};
use crate::{
    Call, CheckpointId, Error, Event, Graph, NodeName, Outcome, Result, Resume, Run, RunnableConfig, State,
    StreamModes, Update, config::CallParts, engine::Request,
};

/// Selects the `Graph` method that starts a run, and holds its argument.
pub(super) enum RunRequest {
    Input(Value),
    Resume(Resume),
    Proceed,
    Recover,
    Fork(CheckpointId),
}

/// The methods of a [`Graph`], without its type parameters. Each `call` must contain a context of the type that the
/// graph was compiled for.
pub(super) trait ErasedGraph: Send + Sync {
    fn create_run(&self, request: RunRequest, call: CallParts) -> Result<Box<dyn ErasedRun>>;
    fn update_state(
        &self,
        node: Option<NodeName>,
        update: Value,
        call: CallParts,
    ) -> BoxFuture<'_, Result<CheckpointId>>;
    fn get_state(&self, config: RunnableConfig) -> BoxFuture<'_, Result<Option<Value>>>;
    fn get_state_history(&self, config: RunnableConfig, query: HistoryQuery) -> JsonStream;
    fn threads(&self) -> Result<Threads>;
    fn name(&self) -> &str;
    fn input_schema(&self) -> Schema;
    fn output_schema(&self) -> Schema;
    fn config_schema(&self) -> Schema;
    fn to_mermaid(&self) -> String;
}

impl<S, C, I, O> ErasedGraph for Graph<S, C, I, O>
where
    S: State,
    I: DeserializeOwned + JsonSchema + 'static,
    O: Serialize + JsonSchema + Send + Sync + 'static,
{
    fn create_run(&self, request: RunRequest, call: CallParts) -> Result<Box<dyn ErasedRun>> {
        let call = to_typed_call::<C>(call);
        Ok(Box::new(match request {
            RunRequest::Input(input) => {
                let input = parse_input::<I>(input).map_err(Error::Input)?;
                // The conversion of a custom input type is the program's own code, so it may write read-only fields.
                if let Some(update) = (&input as &dyn Any).downcast_ref() {
                    S::JSON_INPUT_RULES.check_update(update).map_err(|error| Error::Input(error.into()))?;
                }
                let mut update = self.update_from(input);
                (S::JSON_INPUT_RULES.sanitize_update)(&mut update);
                self.create_run(Request::Invoke(update), call)
            }
            RunRequest::Resume(answers) => self.resume(answers, call),
            RunRequest::Proceed => self.proceed(call),
            RunRequest::Recover => self.recover(call),
            RunRequest::Fork(checkpoint) => self.fork(checkpoint, call),
        }))
    }

    fn update_state(
        &self,
        node: Option<NodeName>,
        update: Value,
        call: CallParts,
    ) -> BoxFuture<'_, Result<CheckpointId>> {
        Box::pin(async move {
            let mut update = S::Update::from_json(update)?;
            S::JSON_INPUT_RULES.check_update(&update)?;
            (S::JSON_INPUT_RULES.sanitize_update)(&mut update);
            let call = to_typed_call::<C>(call);
            match node {
                Some(node) => self.update_state_as(node, update, call).await,
                None => self.update_state(update, call).await,
            }
        })
    }

    fn get_state(&self, config: RunnableConfig) -> BoxFuture<'_, Result<Option<Value>>> {
        Box::pin(async move { self.get_state(config).await?.map(to_json).transpose() })
    }

    fn get_state_history(&self, config: RunnableConfig, query: HistoryQuery) -> JsonStream {
        let HistoryQuery { before, limit, source, metadata } = query;
        let mut history = self.get_state_history(config);
        if let Some(before) = before {
            history = history.before(before);
        }
        if let Some(limit) = limit {
            history = history.limit(limit);
        }
        if let Some(source) = source {
            history = history.source(source);
        }
        for (key, value) in metadata {
            history = history.metadata(key, value);
        }
        JsonStream::new(history.map(|snapshot| to_json(snapshot?)))
    }

    fn threads(&self) -> Result<Threads> {
        self.threads()
    }

    fn name(&self) -> &str {
        self.name()
    }

    fn input_schema(&self) -> Schema {
        self.input_schema()
    }

    fn output_schema(&self) -> Schema {
        self.output_schema()
    }

    fn config_schema(&self) -> Schema {
        self.config_schema()
    }

    fn to_mermaid(&self) -> String {
        self.to_mermaid()
    }
}

impl<S: State, O: Serialize + Send + Sync + 'static> ErasedRun for Run<S, O> {
    fn detached(self: Box<Self>) -> Box<dyn ErasedRun> {
        Box::new(Run::detached(*self))
    }

    fn into_outcome(self: Box<Self>) -> BoxFuture<'static, Result<Outcome<Value>>> {
        self.map(|outcome| outcome_to_json::<S, O>(outcome?)).boxed()
    }

    fn into_stream(self: Box<Self>, modes: StreamModes) -> JsonStream {
        JsonStream::new(self.stream(modes).map(|event| match event? {
            Event::Values { step, state } => {
                let mut event = json!({"type": "values", "step": step});
                event["state"] = output_to_json::<S, O>(&state)?;
                Ok(event)
            }
            Event::Done(outcome) => build_done_event(outcome_to_json::<S, O>(outcome)?),
            event => to_json(event),
        }))
    }
}

fn to_typed_call<C>(parts: CallParts) -> Call<C> {
    Call::new(parts.config, parts.context)
}
