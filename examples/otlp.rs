//! Exports a run's spans to an OpenTelemetry collector, over OTLP and HTTP.
//!
//! Start a collector such as Jaeger, and pass its URL as an argument if it is not `http://localhost:4318/v1/traces`.

use anyhow::Result;
use clap::Parser;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use serde_json::json;
use superstep::{
    Graph, MemoryCheckpointer, RunnableConfig, START, StateGraph,
    model::{ChatModel, MessagesState, ScriptedModel, ToolCall},
    prebuilt::{create_react_agent, tool},
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

/// Exports the process's spans to `endpoint`. Shut the returned provider down before exiting, or buffered spans are lost.
fn install_exporter(endpoint: &str) -> Result<SdkTracerProvider> {
    // The `providers` feature selects no rustls crypto provider, and the exporter's HTTP client requires one.
    #[allow(deprecated, reason = "ring builds far faster than aws-lc, which an application can install instead")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(SpanExporter::builder().with_http().with_endpoint(endpoint).build()?)
        .with_resource(Resource::builder().with_service_name("trip-planner").build())
        .build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("superstep"));
    tracing_subscriber::registry().with(layer).with(Targets::new().with_default(Level::INFO)).try_init()?;
    Ok(provider)
}

/// Tomorrow's weather in a city.
#[tool]
async fn forecast(city: String) -> String {
    format!("{city}: sunny")
}

/// Builds a graph that runs a model node and an agent in parallel.
fn build_graph() -> Result<Graph<MessagesState>> {
    let forecaster = ScriptedModel::new([ToolCall::new("forecast", json!({"city": "Lisbon"}))]).then("Pack a hat.");
    let weather = create_react_agent(forecaster.with_name("forecaster"), [forecast()]).name("weather").compile()?;

    let guide = ScriptedModel::new(["See the castle."]).with_name("guide");
    let graph = StateGraph::<MessagesState>::new()
        .name("trip")
        .node(
            "sights",
            |chat, _| async move { Ok(MessagesState::update().messages([guide.invoke(&chat.messages).await?])) },
        )
        .node("weather", |chat, _| async move {
            let input = chat.messages.last().ok_or("the chat has no messages")?.text();
            let agent_state = weather.invoke(input, ()).await?.finished()?;
            Ok(MessagesState::update().messages([("assistant", agent_state.turn.answer()?)]))
        })
        .edge(START, "sights")
        .edge(START, "weather")
        .checkpointer(MemoryCheckpointer::new());
    Ok(graph.compile()?)
}

async fn plan_trip(config: RunnableConfig) -> Result<()> {
    let config = config.with_thread_id("trip-1").with_tag("demo").with_metadata("user_id", "u1");
    let input = MessagesState::update().messages([("user", "What should I do in Lisbon?")]);
    build_graph()?.invoke(input, config).await?.finished()?;
    Ok(())
}

#[derive(Parser)]
struct Args {
    /// The URL of the collector's trace endpoint.
    #[arg(default_value = "http://localhost:4318/v1/traces")]
    endpoint: String,
    /// Include messages, tool arguments and tool results in the spans.
    #[arg(long)]
    content: bool,
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let provider = install_exporter(&args.endpoint)?;
    plan_trip(RunnableConfig::new().with_trace_content(args.content)).await?;
    provider.force_flush()?;
    provider.shutdown()?;
    println!("sent one trace to {}", args.endpoint);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use axum::{Router, body::Bytes, routing::post};
    use opentelemetry_proto::tonic::{
        collector::trace::v1::ExportTraceServiceRequest,
        common::v1::any_value::Value,
        trace::v1::{Span, status::StatusCode},
    };
    use prost::Message;
    use tokio::net::TcpListener;

    use super::*;

    /// A mock collector on a loopback port that receives the process's spans.
    struct Collector {
        provider: SdkTracerProvider,
        requests: mpsc::Receiver<Bytes>,
    }

    impl Collector {
        async fn start() -> Result<Self> {
            let (sender, requests) = mpsc::channel();
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            let provider = install_exporter(&format!("http://{}/v1/traces", listener.local_addr()?))?;
            let app = Router::new().route("/v1/traces", post(async move |body: Bytes| sender.send(body).unwrap()));
            tokio::spawn(axum::serve(listener, app).into_future());
            Ok(Self { provider, requests })
        }

        /// Returns the spans that have ended since the last call.
        fn take_spans(&self) -> Result<Vec<Span>> {
            self.provider.force_flush()?;
            let requests = self.requests.try_iter().map(|body| ExportTraceServiceRequest::decode(body).unwrap());
            let scopes = requests.flat_map(|request| request.resource_spans).flat_map(|resource| resource.scope_spans);
            Ok(scopes.flat_map(|scope| scope.spans).collect())
        }
    }

    /// Returns, in sorted order, the path of each span: the names of its ancestors, followed by its own name.
    fn list_span_paths(spans: &[Span]) -> Vec<String> {
        fn format_path(span: &Span, spans: &[Span]) -> String {
            if span.parent_span_id.is_empty() {
                return span.name.clone();
            }
            let parent = spans
                .iter()
                .find(|candidate| candidate.span_id == span.parent_span_id && candidate.trace_id == span.trace_id);
            format!("{} > {}", format_path(parent.expect("a span's parent was not exported"), spans), span.name)
        }
        let mut paths: Vec<_> = spans.iter().map(|span| format_path(span, spans)).collect();
        paths.sort();
        paths
    }

    fn get_attribute(spans: &[Span], span_name: &str, key: &str) -> Option<String> {
        let span = spans.iter().find(|span| span.name == span_name)?;
        match span.attributes.iter().find(|attribute| attribute.key == key)?.value.clone()?.value? {
            Value::StringValue(text) => Some(text),
            Value::IntValue(number) => Some(number.to_string()),
            other => panic!("attribute `{key}` is neither a string nor an integer: {other:?}"),
        }
    }

    /// A process has only one global subscriber, so all checks run in one test.
    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn collector_receives_span_tree() -> Result<()> {
        let collector = Collector::start().await?;
        assert_span_nesting_and_attributes(&collector).await?;
        assert_content_export_is_opt_in(&collector).await?;
        assert_failed_span_omits_error_message(&collector).await
    }

    async fn assert_span_nesting_and_attributes(collector: &Collector) -> Result<()> {
        let run_id = "0b9d2f0e-6c1a-4b53-9d0e-3f6a1c2b7e11";
        plan_trip(RunnableConfig::new().with_run_id(run_id.parse()?)).await?;
        let spans = collector.take_spans()?;

        assert_eq!(
            list_span_paths(&spans),
            [
                "invoke_workflow trip",
                "invoke_workflow trip > sights",
                "invoke_workflow trip > sights > chat guide",
                "invoke_workflow trip > weather",
                "invoke_workflow trip > weather > invoke_workflow weather",
                "invoke_workflow trip > weather > invoke_workflow weather > model",
                "invoke_workflow trip > weather > invoke_workflow weather > model",
                "invoke_workflow trip > weather > invoke_workflow weather > model > chat forecaster",
                "invoke_workflow trip > weather > invoke_workflow weather > model > chat forecaster",
                "invoke_workflow trip > weather > invoke_workflow weather > tools",
                "invoke_workflow trip > weather > invoke_workflow weather > tools > execute_tool forecast",
            ]
        );
        let expected = [
            ("invoke_workflow trip", "gen_ai.operation.name", "invoke_workflow"),
            ("invoke_workflow trip", "gen_ai.agent.name", "trip"),
            ("invoke_workflow trip", "gen_ai.workflow.name", "trip"),
            ("invoke_workflow trip", "gen_ai.conversation.id", "trip-1"),
            ("invoke_workflow trip", "superstep.run.id", run_id),
            ("invoke_workflow trip", "superstep.run.tags", r#"["demo"]"#),
            ("invoke_workflow trip", "superstep.run.metadata", r#"{"user_id":"u1"}"#),
            ("invoke_workflow weather", "superstep.run.id", run_id),
            ("sights", "langgraph_node", "sights"),
            ("sights", "langgraph_step", "1"),
            ("chat guide", "gen_ai.operation.name", "chat"),
            ("chat guide", "gen_ai.request.model", "guide"),
            ("chat guide", "gen_ai.provider.name", "scripted"),
            ("execute_tool forecast", "gen_ai.operation.name", "execute_tool"),
            ("execute_tool forecast", "gen_ai.tool.name", "forecast"),
            ("execute_tool forecast", "gen_ai.tool.type", "function"),
        ];
        for (span, key, value) in expected {
            assert_eq!(get_attribute(&spans, span, key).as_deref(), Some(value), "`{key}` of `{span}`");
        }
        Ok(())
    }

    async fn assert_content_export_is_opt_in(collector: &Collector) -> Result<()> {
        for trace_content in [false, true] {
            let mut config = RunnableConfig::new().with_value("api_key", "sk-do-not-show");
            if trace_content {
                config = config.with_trace_content(true);
            }
            plan_trip(config).await?;
            let exported = format!("{:?}", collector.take_spans()?);

            assert!(exported.contains("chat guide") && !exported.contains("sk-do-not-show"));
            for content in ["Lisbon", "castle", "sunny", "gen_ai.input.messages", "gen_ai.tool.call.arguments"] {
                assert_eq!(exported.contains(content), trace_content, "{content}");
            }
        }
        Ok(())
    }

    async fn assert_failed_span_omits_error_message(collector: &Collector) -> Result<()> {
        let graph = StateGraph::<MessagesState>::new()
            .node("fail", |_, _| async { Err::<(), _>("no trains to Lisbon".into()) })
            .edge(START, "fail");
        assert!(graph.compile()?.invoke(MessagesState::update(), ()).await.is_err());
        let spans = collector.take_spans()?;

        assert_eq!(list_span_paths(&spans), ["invoke_workflow graph", "invoke_workflow graph > fail"]);
        for span in &spans {
            assert_eq!(span.status.as_ref().map(|status| status.code()), Some(StatusCode::Error));
            assert_eq!(get_attribute(&spans, &span.name, "error.type").as_deref(), Some("Node"));
        }
        assert!(!format!("{spans:?}").contains("Lisbon"));
        Ok(())
    }
}
