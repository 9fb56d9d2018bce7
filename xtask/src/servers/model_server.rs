//! llama.cpp, serving a small real model. The first use installs about 1.3 GB.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use rustix::process::Signal;

use super::{
    directory::ServerDirectory,
    install::{install_from_conda, install_once},
    port::find_free_port,
    process::ServerProcess,
    python::install_python_environment,
};
use crate::command::run_quietly;

const CONVERTER_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/llm/to_gguf.py");
const MODEL_FILE: &str = "model.gguf";

/// A llama.cpp server with one model.
#[derive(Debug)]
pub struct ModelServer {
    /// The server's process.
    pub process: ServerProcess,
    port: u16,
}

impl ModelServer {
    /// Serves SmolLM2-135M-Instruct over OpenAI's and Anthropic's protocols. The server accepts any model name.
    pub fn start_chat() -> Result<Self> {
        let flags = ["--ctx-size", "4096", "--jinja", "--chat-template", include_str!("../../llm/tools.jinja")];
        Self::start(&install_model("chat-model", "HuggingFaceTB/SmolLM2-135M-Instruct")?, &flags)
    }

    /// Serves all-MiniLM-L6-v2, whose embeddings have 384 dimensions, over OpenAI's protocol.
    pub fn start_embeddings() -> Result<Self> {
        Self::start(&install_model("embedding-model", "sentence-transformers/all-MiniLM-L6-v2")?, &["--embeddings"])
    }

    /// The base URL of the API.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    fn start(model_file: &Path, flags: &[&str]) -> Result<Self> {
        // The CPU build is requested because the default build may depend on gigabytes of GPU libraries.
        let program = install_from_conda("llama.cpp", &["llama.cpp=*=cpu*"])?.join("bin/llama-server");
        let directory = ServerDirectory::new()?;
        let port = find_free_port()?;
        let mut command = directory.create_command(program);
        command.args(["--host", "127.0.0.1", "--port", &port.to_string(), "--parallel", "1", "--offline"]);
        command.args(flags).arg("--model").arg(model_file).env("HOME", directory.path());
        Ok(Self { process: ServerProcess::start(directory, command, "server is listening", Signal::KILL)?, port })
    }
}

/// Downloads the model in the Hugging Face `repository`, converts it to GGUF in the cache entry `name`, and returns the
/// path of the converted file.
fn install_model(name: &str, repository: &str) -> Result<PathBuf> {
    let convert_model = |directory: &Path| {
        let download_directory = directory.join("downloads");
        fs::create_dir_all(&download_directory)?;
        let mut python = Command::new(install_python_environment(&["llm/requirements.txt"])?);
        python.arg(CONVERTER_SCRIPT).arg(repository).arg(directory.join(MODEL_FILE));
        run_quietly(python.env("HF_HUB_CACHE", &download_directory))?;
        fs::remove_dir_all(download_directory)?;
        Ok(())
    };
    Ok(install_once(name, convert_model)?.join(MODEL_FILE))
}
