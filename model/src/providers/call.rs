//! One model call, which can take several HTTP requests: retries, reduced requests and continuations.

use std::time::Instant;

use futures_util::StreamExt;

use super::{
    codecs::{Decoder, EncodedRequest, apply_merge_patch, encode_request},
    endpoint::ResolvedEndpoint,
    events::{Event, read_events},
    output::{build_message, compile_validator, stream_deferred_output, stream_delta, validate_output},
    prepare::{PreparedRequest, Reductions, Target, Toolset, Turn, prepare_request},
    reply::{Reply, ReplyStatus},
    retry::RetryBudget,
    transport::send_request,
};
use crate::{Block, ChatRequest, ChunkWriter, Cost, FinishReason, Message, ModelError, ModelErrorKind, Origin, Usage};

const MAX_CONTINUATIONS: usize = 10;

pub(super) struct Call<'a> {
    pub(super) request: &'a ChatRequest,
    pub(super) endpoint: &'a ResolvedEndpoint<'a>,
    pub(super) target: &'a Target<'a>,
    pub(super) calculate_cost: &'a (dyn Fn(&Reply) -> Option<Cost> + Sync),
}

impl Call<'_> {
    pub(super) async fn run(&self, chunks: &mut ChunkWriter) -> Result<Message, ModelError> {
        let validated_schema = self.request.response_schema.as_deref().filter(|schema| schema.validates_reply);
        let validator = validated_schema.map(compile_validator).transpose()?;
        let mut reductions = Reductions::default();
        let mut prepared = prepare_request(self.request, self.target, reductions)?;
        let mut retry_budget = RetryBudget::new(self.endpoint.config.max_retries);
        // The replies that the provider has paused, followed by the last reply.
        let mut replies = Vec::new();

        let result = loop {
            let encoded = self.encode(&mut prepared, &replies);
            let (reply, status) = self.request_reply(&encoded, &prepared.toolset, chunks).await;
            if let ReplyStatus::Failed(error) = &status
                && !chunks.has_streamed()
            {
                if let Some(reduced) = self.reduce_request(&mut reductions, error, &encoded, &replies) {
                    self.record_discarded_usage(self.calculate_usage(&reply), chunks);
                    chunks.report_retry(error);
                    prepared = reduced;
                    continue;
                }
                if let Some(delay) = retry_budget.next_delay(error) {
                    self.record_discarded_usage(self.calculate_usage(&reply), chunks);
                    chunks.report_retry(error);
                    tokio::time::sleep(delay).await;
                    continue;
                }
            }
            replies.push(reply);
            match status {
                ReplyStatus::Finished(reason) => break Ok(reason),
                ReplyStatus::Failed(error) => break Err(error),
                ReplyStatus::Paused if replies.len() <= MAX_CONTINUATIONS => {}
                ReplyStatus::Paused => {
                    let message = format!("the reply is still paused after {MAX_CONTINUATIONS} continuations");
                    break Err(ModelError::new(ModelErrorKind::Other, message));
                }
            }
        };

        let message = self.join_replies(replies, &prepared.toolset);
        let message = match result {
            // The only call was to the output tool.
            Ok(FinishReason::ToolCalls) if message.tool_calls().is_empty() => {
                message.with_finish_reason(FinishReason::Stop)
            }
            Ok(reason) => message.with_finish_reason(reason),
            Err(error) if message.content().is_empty() && message.tool_calls().is_empty() => {
                self.record_discarded_usage(message.usage(), chunks);
                return Err(error);
            }
            Err(error) => return Err(error.with_partial(message)),
        };
        if let Some(validator) = &validator {
            validate_output(&message, validator)?;
        }
        if message.finish_reason() != Some(&FinishReason::Refusal) {
            stream_deferred_output(&message, &prepared.toolset, chunks).await;
        }
        Ok(message)
    }

    /// Encodes the request that continues `paused_replies`, or the first request if there are none.
    fn encode(&self, prepared: &mut PreparedRequest, paused_replies: &[Reply]) -> EncodedRequest {
        let continuation_token = paused_replies.last().and_then(|reply| reply.continuation_token.as_deref());
        let turn_count = prepared.turns.len();
        if !paused_replies.is_empty() && continuation_token.is_none() {
            let blocks = paused_replies.iter().flat_map(|reply| &reply.blocks);
            let blocks = blocks.filter(|block| !matches!(block, Block::Text { text, .. } if text.trim().is_empty()));
            prepared.turns.push(Turn::Assistant(blocks.cloned().collect()));
        }
        let mut encoded = encode_request(prepared, self.target);
        prepared.turns.truncate(turn_count);
        if let Some(token) = continuation_token {
            encoded.body["continuationToken"] = token.into();
        }
        apply_merge_patch(&mut encoded.body, &self.request.extra);
        encoded
    }

    /// Escalates `reductions` until the request differs from the one that was `rejected` with `error`.
    fn reduce_request(
        &self,
        reductions: &mut Reductions,
        error: &ModelError,
        rejected: &EncodedRequest,
        paused_replies: &[Reply],
    ) -> Option<PreparedRequest> {
        loop {
            *reductions = reductions.escalate(error)?;
            let mut prepared = prepare_request(self.request, self.target, *reductions).ok()?;
            if self.encode(&mut prepared, paused_replies) != *rejected {
                return Some(prepared);
            }
        }
    }

    /// Sends `encoded` once, and streams the reply to `chunks`.
    async fn request_reply(
        &self,
        encoded: &EncodedRequest,
        toolset: &Toolset,
        chunks: &mut ChunkWriter,
    ) -> (Reply, ReplyStatus) {
        let mut reply = Reply::default();
        let mut decoder = Decoder::new(self.target);
        let read_reply = async {
            let mut events = read_events(send_request(self.endpoint, self.target.protocol, encoded).await?).await?;
            while !reply.has_end_marker
                && let Some(event) = events.next().await
            {
                chunks.first_chunk_time.get_or_insert_with(Instant::now);
                match event? {
                    Event::Json(event) => decoder.decode_event(&event, &mut reply),
                    Event::EndMarker => reply.has_end_marker = true,
                }
                for delta in reply.deltas.drain(..) {
                    stream_delta(delta, toolset, chunks).await;
                }
            }
            Ok(())
        };
        let stream_error = read_reply.await.err();
        decoder.finish(&mut reply);
        reply.remove_repeated_calls();
        let status = reply.determine_status(stream_error);
        (reply, status)
    }

    /// Returns the usage of `reply` with its cost.
    fn calculate_usage(&self, reply: &Reply) -> Option<Usage> {
        reply.usage.map(|usage| Usage { cost: (self.calculate_cost)(reply), ..usage })
    }

    /// Meters `usage` that is in neither the returned message nor the error's partial reply, which the caller meters.
    fn record_discarded_usage(&self, usage: Option<Usage>, chunks: &ChunkWriter) {
        if let Some(usage) = usage {
            chunks.record_model_usage(self.target.model, usage);
        }
    }

    fn join_replies(&self, replies: Vec<Reply>, toolset: &Toolset) -> Message {
        let mut origin = Origin::new(self.target.provider.spec().name, self.target.model);
        let mut total_usage: Option<Usage> = None;
        let mut blocks = Vec::new();
        for reply in replies {
            if let Some(usage) = self.calculate_usage(&reply) {
                *total_usage.get_or_insert_default() += usage;
            }
            origin.response_model = reply.response_model;
            origin.response_id = reply.response_id;
            blocks.extend(reply.blocks);
        }
        let message = build_message(blocks, toolset).with_origin(origin);
        match total_usage {
            Some(usage) => message.with_usage(usage),
            None => message,
        }
    }
}
