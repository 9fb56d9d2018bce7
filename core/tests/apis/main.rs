//! The JSON API, JSON schemas, Mermaid diagrams and `entrypoint` workflows.

mod entrypoint;
mod json;
mod mermaid;
mod schemas;
