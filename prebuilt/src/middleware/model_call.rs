//! Passes a model call through the middleware chain to the model.

use std::sync::Arc;

use serde_json::Value;
use superstep_core::NodeError;
use superstep_model::{ChatModel, Message};

use super::{
    call_anchor::{CallAnchor, CallCounter},
    chain::{MiddlewareChain, ModelRoute, NextModel, check_not_paused},
    request_changes::{ReceivedRequest, RequestChanges},
    requests::ModelRequest,
};
use crate::{
    state::HasMessages,
    stored_names::{MODEL_TASK, OFFERED_TOOLS_KEY, REPLY_PREFIX, format_request_name},
};

impl<S: HasMessages, C: 'static> MiddlewareChain<S, C> {
    /// Sends `request` through all the middleware to the model. The reply is saved if a hook may act after the call.
    pub(crate) async fn call_model(self: &Arc<Self>, request: ModelRequest<S, C>) -> Result<Message, NodeError> {
        check_not_paused(&request.runtime)?;
        let runtime = request.runtime.clone();
        if self.uses_anchored_calls(&runtime) {
            let mut call = runtime.anchor_call(MODEL_TASK);
            if self.acts_after_calls {
                call = call.save_result();
            }
            let send_request = async {
                let route = ModelRoute { anchor: Some(CallAnchor::from_current_context()?), ..ModelRoute::default() };
                self.send_model_request(route, request).await
            };
            return Box::pin(call.run(send_request)).await;
        }
        let send_request = self.send_model_request(ModelRoute::default(), request);
        if self.acts_after_calls { Box::pin(runtime.task(MODEL_TASK, send_request)).await } else { send_request.await }
    }

    /// Sends `request` to the next middleware on `route`, or to the model.
    async fn send_model_request(
        self: &Arc<Self>,
        mut route: ModelRoute,
        request: ModelRequest<S, C>,
    ) -> Result<Message, NodeError> {
        let Some(middleware) = self.middleware.get(route.next_index) else {
            return match &route.anchor {
                Some(anchor) => Box::pin(invoke_anchored_model(anchor, &route, request)).await,
                None => invoke_model(request).await,
            };
        };
        route.next_index += 1;
        let next = NextModel {
            chain: self.clone(),
            route,
            hook_acts_after_calls: middleware.acts_after_calls(),
            received_request: ReceivedRequest::new(&request),
            calls: CallCounter::default(),
        };
        middleware.wrap_model(request, next).await
    }
}

impl<S: HasMessages, C: 'static> NextModel<S, C> {
    /// Sends `request` through the remaining middleware to the model, and returns the reply.
    ///
    /// If the node runs again after an interrupt, the model's recorded reply is used, and the model is not called. A
    /// reply belongs to the changes that `wrap_model` hooks made to its request, so different requests can be sent in
    /// any order, and a request that is changed in a different way gets a new reply. To put a value such as the time in
    /// the request, use [`dynamic_prompt`](crate::AgentBuilder::dynamic_prompt) or
    /// [`prepare_request`](crate::AgentBuilder::prepare_request), whose changes are ignored.
    ///
    /// # Errors
    ///
    /// Returns the model's [`ModelError`](superstep_model::ModelError), or the error of an inner middleware.
    pub async fn run(&self, request: ModelRequest<S, C>) -> Result<Message, NodeError> {
        let changes = self.received_request.find_changes(&request)?;
        self.send_request(request, changes).await
    }

    /// Like [`run`](Self::run), but the changes to `request` do not make it a different call. It is for a hook that
    /// sends no further request after a reply.
    pub(crate) async fn run_as_same_call(&self, request: ModelRequest<S, C>) -> Result<Message, NodeError> {
        self.send_request(request, RequestChanges::default()).await
    }

    /// Passes `request` on for a middleware that has no `wrap_model` hook.
    pub(super) async fn forward_request(&self, request: ModelRequest<S, C>) -> Result<Message, NodeError> {
        self.chain.send_model_request(self.route.clone(), request).await
    }

    async fn send_request(&self, request: ModelRequest<S, C>, changes: RequestChanges) -> Result<Message, NodeError> {
        check_not_paused(&request.runtime)?;
        let runtime = request.runtime.clone();
        let mut route = self.route.clone();
        route.saves_reply |= self.hook_acts_after_calls;
        route.changes = route.changes.merge(changes);
        let inner_hooks = Box::pin(self.chain.send_model_request(route, request));
        match &self.route.anchor {
            Some(anchor) => anchor.run_inner_hooks(&self.calls, changes.compute_request_id(), inner_hooks).await,
            None if self.hook_acts_after_calls => runtime.task(MODEL_TASK, inner_hooks).await,
            None => inner_hooks.await,
        }
    }
}

/// Returns the recorded reply to the request, or else calls the model.
async fn invoke_anchored_model<S, C>(
    anchor: &CallAnchor,
    route: &ModelRoute,
    request: ModelRequest<S, C>,
) -> Result<Message, NodeError> {
    let request_id = route.changes.compute_request_id();
    let attempt = anchor.calls.start_attempt(request_id);
    let mut call = anchor.context.anchor_call(&format_request_name(REPLY_PREFIX, request_id, attempt.call_number));
    if route.saves_reply {
        call = call.save_result();
    }
    let reply = call.run(invoke_model(request)).await?;
    attempt.finish_call();
    Ok(reply)
}

/// Calls the model. If the reply calls a tool that was not in the request, the reply's metadata lists the tools that
/// were, so that the tool node can reject that call.
async fn invoke_model<S, C>(request: ModelRequest<S, C>) -> Result<Message, NodeError> {
    let offered_tools = request.chat.tools.clone();
    let reply = request.model.invoke(request.chat).await?;
    let is_offered = |name: &str| offered_tools.iter().any(|tool| tool.name == name);
    if reply.tool_calls().iter().all(|call| is_offered(&call.name)) {
        return Ok(reply);
    }
    let offered_names: Value = offered_tools.iter().map(|tool| tool.name.as_str()).collect();
    Ok(reply.with_metadata(OFFERED_TOOLS_KEY, offered_names))
}
