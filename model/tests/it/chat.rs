//! Behaviour that `invoke` and `stream` add to every model, tested with the scripted model.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;
use superstep_model::{
    ChatModel, ChatRequest, ChunkWriter, Delta, FinishReason, Message, MessageChunk, Messages, ModelError,
    ModelErrorKind, ScriptedModel, ScriptedReply, ToolCall, async_trait,
};

#[tokio::test]
async fn stream_yields_text_chunks_then_the_complete_reply() {
    let model = ScriptedModel::new(["one two"]);
    let chunks: Vec<MessageChunk> = model.stream("hi").try_collect().await.unwrap();

    assert_eq!(chunks.iter().filter_map(MessageChunk::text).collect::<Vec<_>>(), ["one ", "two"]);
    let Delta::Done(reply) = chunks[2].delta() else { panic!("{chunks:?}") };
    assert_eq!(reply.text(), "one two");
    assert!(chunks.iter().all(|chunk| chunk.message_id() == reply.id()));
    assert_eq!(json!(chunks[0]), json!({"message_id": reply.id(), "type": "text", "data": "one "}));
}

#[tokio::test]
async fn stream_yields_the_error_after_earlier_chunks() {
    let error = ModelError::new(ModelErrorKind::BrokenOff, "disconnected");
    let model = ScriptedModel::new([ScriptedReply::chunks(["a", "b"]).then_fail(error)]);
    let items: Vec<_> = model.stream("hi").collect().await;

    let [Ok(first), Ok(second), Err(error)] = &items[..] else { panic!("{items:?}") };
    assert_eq!((first.text(), second.text()), (Some("a"), Some("b")));
    assert_eq!(error.to_string(), "model `scripted`: the reply is incomplete: disconnected");
}

#[tokio::test]
async fn reply_of_a_non_streaming_model_is_one_chunk() {
    struct NonStreamingModel;

    #[async_trait]
    impl ChatModel for NonStreamingModel {
        fn name(&self) -> &str {
            "non-streaming"
        }

        async fn generate(&self, _: &ChatRequest, _: &mut ChunkWriter) -> Result<Message, ModelError> {
            Ok(Message::assistant("all of it"))
        }
    }

    let model: Arc<dyn ChatModel> = Arc::new(NonStreamingModel);
    let chunks: Vec<MessageChunk> = model.stream("hi").try_collect().await.unwrap();
    assert_eq!(chunks.iter().map(MessageChunk::text).collect::<Vec<_>>(), [Some("all of it"), None]);
}

#[tokio::test]
async fn repeated_reply_gets_a_new_id() {
    let reply = Message::assistant("again");
    let model = ScriptedModel::from_fn(move |_| reply.clone());
    assert_ne!(model.invoke("a").await.unwrap().id(), model.invoke("b").await.unwrap().id());
}

#[tokio::test]
async fn token_limit_is_an_error_only_with_tool_calls() {
    let mark_truncated = |message: Message| message.with_finish_reason(FinishReason::Length);
    let model = ScriptedModel::new([
        mark_truncated(Message::assistant("half")),
        mark_truncated(ToolCall::new("pay", json!({})).into()),
    ]);

    assert_eq!(model.invoke("a").await.unwrap().finish_reason(), Some(&FinishReason::Length));
    let error = model.invoke("b").await.unwrap_err();
    assert_eq!((error.kind(), &*error.partial().unwrap().tool_calls()[0].name), (ModelErrorKind::Truncated, "pay"));
}

#[tokio::test]
async fn exhausted_script_returns_an_error() {
    let model = ScriptedModel::new(["only"]);
    model.invoke("a").await.unwrap();
    assert!(model.invoke("b").await.unwrap_err().to_string().contains("no reply for call 2"));
}

#[tokio::test]
async fn recorded_requests_share_the_history_and_are_bounded() {
    let model = ScriptedModel::from_fn(|request| request.messages.len().to_string());
    let mut history = Messages::from([Message::user("go")]);
    for _ in 0..150 {
        history.put(model.invoke(ChatRequest::new(&history).system("count")).await.unwrap());
    }

    let last = model.last_request().unwrap();
    assert_eq!((model.calls(), model.requests().len(), last.messages.len()), (150, 100, 150));
    assert_eq!(last.system.as_deref(), Some("count"));
    assert!(std::ptr::eq(&last.messages[0], &history[0]));
}
