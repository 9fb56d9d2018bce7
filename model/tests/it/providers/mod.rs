//! Tests each provider protocol against a strict mock server on the loopback interface.

mod agents;
mod anthropic;
mod embeddings;
mod failures;
mod finish_reasons;
mod gemini;
mod histories;
mod hosted;
mod keys;
mod live;
mod mock;
mod mock_rules;
mod openai;
mod oracle;
mod random_threads;
mod responses;
mod schemas;
mod settings;
mod support;
mod tls;
mod tool_calls;
