//! The conversion of MCP results into tool outputs.

use serde_json::{Value, json};
use superstep_model::{Media, Part};
use superstep_prebuilt::ToolOutput;

use crate::{call_tool, connect_over_http};

/// Returns the output of a call to which the server responds with `result`.
async fn get_output_for_result(result: Value) -> ToolOutput {
    call_tool(&connect_over_http().await.tools().await.unwrap(), "echo", result).await.unwrap()
}

fn create_text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[tokio::test]
async fn text_resources_and_images_reach_the_model_in_order() {
    let file = json!({"type": "resource", "resource": {"uri": "file:///a", "text": "two"}});
    let image = json!({"type": "image", "mimeType": "image/png", "data": "AAAA"});
    let link = json!({"type": "resource_link", "name": "b", "uri": "file:///b"});
    let output = get_output_for_result(json!({"content": [create_text_block("one"), file, image, link]})).await;

    let expected = [Part::from("one\ntwo"), Media::base64("image/png", "AAAA").into(), "[b](file:///b)".into()];
    assert_eq!(&*output.content().parts(), &expected[..]);
    assert_eq!(output.artifact(), None);
    assert!(!output.is_error());
}

#[tokio::test]
async fn structured_content_is_stored_as_an_artifact_and_sent_once() {
    for (content, expected_text) in [(json!([]), r#"{"sum":3}"#), (json!([create_text_block("3")]), "3")] {
        let output = get_output_for_result(json!({"content": content, "structuredContent": {"sum": 3}})).await;
        assert_eq!(output.text(), expected_text);
        assert_eq!(output.artifact(), Some(&json!({"structured_content": {"sum": 3}})));
    }
}

#[tokio::test]
async fn unsupported_media_goes_only_to_the_artifact() {
    let svg_image = json!({"type": "image", "mimeType": "image/svg+xml", "data": "AAAA"});
    let output = get_output_for_result(json!({"content": [svg_image]})).await;
    assert_eq!(*output.content().parts(), ["[left out: content of type image/svg+xml]".into()]);
    assert_eq!(output.artifact(), Some(&json!({"content": [svg_image]})));
}

#[tokio::test]
async fn tool_failure_is_an_error_output_and_protocol_failure_is_an_error() {
    let output = get_output_for_result(json!({"content": [create_text_block("no such city")], "isError": true})).await;
    assert_eq!(output.text(), "no such city");
    assert!(output.is_error());

    let error = call_tool(&connect_over_http().await.tools().await.unwrap(), "reject", json!({})).await.unwrap_err();
    assert!(error.to_string().ends_with("request rejected"), "{error}");
}
