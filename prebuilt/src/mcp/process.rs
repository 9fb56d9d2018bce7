//! The command that starts an MCP server as a child process.

use std::{env, ffi::OsString, path::PathBuf, process::Command};

/// The environment variables that a server inherits: those that a program needs to start and to locate its files.
///
/// The other variables are not passed on, because they may contain secrets.
const INHERITED_VARIABLES: &[&str] = if cfg!(windows) {
    &[
        "APPDATA",
        "COMSPEC",
        "HOMEDRIVE",
        "HOMEPATH",
        "LOCALAPPDATA",
        "PATH",
        "PATHEXT",
        "PROCESSOR_ARCHITECTURE",
        "PROGRAMFILES",
        "SYSTEMDRIVE",
        "SYSTEMROOT",
        "TEMP",
        "USERNAME",
        "USERPROFILE",
    ]
} else {
    &["HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER"]
};

/// A copy of a [`Command`] that implements `Clone`, so that the server can be restarted.
#[derive(Clone)]
pub(super) struct ProcessSpec {
    pub(super) program: PathBuf,
    arguments: Vec<OsString>,
    /// The variables to set, or to remove if the value is `None`.
    environment: Vec<(OsString, Option<OsString>)>,
    working_directory: Option<PathBuf>,
}

impl From<&Command> for ProcessSpec {
    fn from(command: &Command) -> Self {
        Self {
            program: command.get_program().into(),
            arguments: command.get_args().map(Into::into).collect(),
            environment: command.get_envs().map(|(name, value)| (name.into(), value.map(Into::into))).collect(),
            working_directory: command.get_current_dir().map(Into::into),
        }
    }
}

impl ProcessSpec {
    pub(super) fn build_command(&self) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(&self.program);
        command.args(&self.arguments);
        // rmcp terminates the process from a Tokio task, which never runs if the Tokio runtime is shutting down.
        command.kill_on_drop(true);
        command.env_clear();
        for name in INHERITED_VARIABLES {
            if let Some(value) = env::var_os(name) {
                command.env(name, value);
            }
        }
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(working_directory) = &self.working_directory {
            command.current_dir(working_directory);
        }
        command
    }
}
