//! `cargo xtask test`: runs every test, with the servers that some of them need.

use anyhow::{Result, ensure};
use xtask::{
    command::{create_cargo_command, run_command},
    servers::{self, ModelServer},
};

#[derive(clap::Args)]
pub(crate) struct TestOptions {
    /// Also runs the tests that need a real model or a reference MCP server; the first time, this installs about 1.3 GB
    #[arg(long)]
    live: bool,
    /// Instead of the tests, checks these hosted models with your API keys, at two short requests each. For example:
    /// `--hosted openai:gpt-6-luna,anthropic:claude-sonnet-5-5`
    #[arg(long, value_name = "MODELS", conflicts_with_all = ["live", "arguments"])]
    hosted: Option<String>,
    /// Arguments for `cargo test`, such as `-p superstep-checkpoint-redis cluster`
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<String>,
}

/// The only test that calls hosted providers.
const HOSTED_TEST: &str = "hosted_models_call_a_tool_and_return_structured_output";

pub(crate) fn run_tests(options: &TestOptions) -> Result<()> {
    if let Some(model_names) = &options.hosted {
        return check_hosted_models(model_names);
    }
    let postgres = servers::get_or_start_postgres()?;
    let redis = servers::get_or_start_redis()?;
    let model_servers =
        if options.live { Some((ModelServer::start_chat()?, ModelServer::start_embeddings()?)) } else { None };

    let mut cargo = create_cargo_command();
    cargo.args(build_cargo_arguments(&options.arguments)).args(["--skip", HOSTED_TEST]);
    cargo.env("POSTGRES_URL", &postgres.url).env("REDIS_URL", &redis.url);
    if let Some((chat_server, embedding_server)) = &model_servers {
        cargo.env("SUPERSTEP_TEST_MCP_PYTHON", servers::install_python_environment(&["llm/mcp-requirements.txt"])?);
        cargo.env("SUPERSTEP_TEST_CHAT_URL", chat_server.url());
        cargo.env("SUPERSTEP_TEST_EMBED_URL", embedding_server.url());
    } else {
        // Tests that need a real model are in modules named `live`.
        cargo.args(["--skip", "live::"]);
    }
    ensure!(cargo.status()?.success(), "some tests failed");
    Ok(())
}

fn check_hosted_models(model_names: &str) -> Result<()> {
    let mut cargo = create_cargo_command();
    cargo.args(["test", "--all-features", "--package", "superstep-model", "--test", "it", HOSTED_TEST]);
    run_command(cargo.args(["--", "--ignored", "--nocapture"]).env("SUPERSTEP_TEST_HOSTED_MODELS", model_names))
}

/// Merges this task's own arguments with `user_arguments`, in which `--` separates Cargo's from the test binaries'.
fn build_cargo_arguments(user_arguments: &[String]) -> Vec<&str> {
    let mut groups = user_arguments.splitn(2, |argument| argument == "--");
    let cargo_arguments = groups.next().unwrap_or_default();
    let test_arguments = groups.next().unwrap_or_default();

    let mut arguments = vec!["test", "--all-features", "--no-fail-fast"];
    if !cargo_arguments.iter().any(|argument| argument.starts_with("-p") || argument.starts_with("--package")) {
        arguments.push("--workspace");
    }
    arguments.extend(cargo_arguments.iter().map(String::as_str));
    // Tests that need a server are marked `#[ignore]`.
    arguments.extend(["--", "--include-ignored"]);
    arguments.extend(test_arguments.iter().map(String::as_str));
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn user_arguments_are_split_between_cargo_and_test_binaries() {
        let cases = [
            ("", "--workspace -- --include-ignored"),
            ("-p xtask crash", "-p xtask crash -- --include-ignored"),
            ("--package=xtask", "--package=xtask -- --include-ignored"),
            ("cluster -- --nocapture", "--workspace cluster -- --include-ignored --nocapture"),
        ];
        for (input, expected) in cases {
            let user_arguments: Vec<_> = input.split_whitespace().map(str::to_owned).collect();
            let expected = format!("test --all-features --no-fail-fast {expected}");
            assert_eq!(build_cargo_arguments(&user_arguments).join(" "), expected);
        }
    }
}
