//! Routes a server's progress notifications to the tool calls that they report on.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use rmcp::{
    RoleClient,
    model::{
        ClientJsonRpcMessage, ClientRequest, GetMeta, NumberOrString, ProgressNotificationParam, ProgressToken,
        ServerJsonRpcMessage, ServerNotification,
    },
    transport::Transport,
};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use uuid::Uuid;

/// The number of notifications that are buffered for a call whose stream consumer is slow. Further ones are dropped.
const BUFFER_CAPACITY: usize = 256;

/// The progress of an MCP tool call. It is sent to the run's `custom` stream, and serializes with
/// `"type": "mcp_progress"`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "mcp_progress")]
#[non_exhaustive]
pub struct McpProgress {
    /// The id of the tool call.
    #[serde(rename = "tool_call_id")]
    pub tool_call_id: String,
    /// The amount of completed work, in a unit that the server chooses.
    #[serde(rename = "progress")]
    pub progress: f64,
    /// The total amount of work, if the server knows it.
    #[serde(rename = "total")]
    pub total: Option<f64>,
    /// The server's description of the current state.
    #[serde(rename = "message")]
    pub message: Option<String>,
}

impl McpProgress {
    pub(super) fn new(tool_call_id: &str, notification: ProgressNotificationParam) -> Self {
        let ProgressNotificationParam { progress, total, message, .. } = notification;
        Self { tool_call_id: tool_call_id.to_owned(), progress, total, message }
    }
}

/// The calls in progress on one connection, by progress token.
#[derive(Clone, Default)]
pub(super) struct ProgressRouter(Arc<Mutex<HashMap<ProgressToken, mpsc::Sender<ProgressNotificationParam>>>>);

/// Receives the notifications for `token` until it is dropped.
pub(super) struct ProgressSubscription {
    pub(super) token: ProgressToken,
    pub(super) receiver: mpsc::Receiver<ProgressNotificationParam>,
    router: ProgressRouter,
}

impl ProgressRouter {
    pub(super) fn subscribe(&self) -> ProgressSubscription {
        let token = ProgressToken(NumberOrString::String(Uuid::new_v4().to_string().into()));
        let (sender, receiver) = mpsc::channel(BUFFER_CAPACITY);
        self.0.lock().insert(token.clone(), sender);
        ProgressSubscription { token, receiver, router: self.clone() }
    }
}

impl Drop for ProgressSubscription {
    fn drop(&mut self) {
        self.router.0.lock().remove(&self.token);
    }
}

/// A transport that passes progress notifications to a [`ProgressRouter`].
///
/// rmcp's own handler cannot do this: it runs each notification in a separate task, so notifications can be reordered
/// or arrive after the result, and `call_tool` does not reveal the token that it generates.
pub(super) struct ProgressTransport<T> {
    pub(super) inner: T,
    pub(super) router: ProgressRouter,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for ProgressTransport<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        // The subscription's token, which is in the call's parameters, replaces the token that rmcp generated.
        if let ClientJsonRpcMessage::Request(envelope) = &mut message
            && let ClientRequest::CallToolRequest(call) = &mut envelope.request
            && let Some(token) = call.params.meta.take().and_then(|meta| meta.get_progress_token())
        {
            envelope.request.get_meta_mut().set_progress_token(token);
        }
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let message = self.inner.receive().await?;
        if let ServerJsonRpcMessage::Notification(envelope) = &message
            && let ServerNotification::ProgressNotification(notification) = &envelope.notification
            && let Some(sender) = self.router.0.lock().get(&notification.params.progress_token)
        {
            // Waiting for a full buffer would block the responses of all other calls.
            let _ = sender.try_send(notification.params.clone());
        }
        Some(message)
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.inner.close()
    }
}
