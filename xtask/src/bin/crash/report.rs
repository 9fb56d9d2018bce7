//! The messages that a worker process sends to the coordinator, as lines of JSON on its standard output.

use serde::{Deserialize, Serialize};
use superstep::ThreadId;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// A task started. `last_commit_seq` is the newest record that this process had committed to the thread.
    TaskStarted { thread: ThreadId, task_name: String, last_commit_seq: u64 },
    /// The database acknowledged the record `record_seq`, which contains `token`.
    ResultSaved { thread: ThreadId, token: ResultToken, record_seq: u64 },
    /// The engine returned `token` to its caller, which implies that the token is durable.
    ResultReturned { thread: ThreadId, token: ResultToken },
    /// A call failed with an error that an injected fault does not explain.
    CallFailed { thread: ThreadId, error: String },
    /// Every thread of the round has finished.
    RoundFinished,
}

impl Report {
    pub(crate) fn send(&self) {
        println!("{}", serde_json::json!(self));
    }
}

/// The unique result of one execution of a task: `<<TASK_NAME=RANDOM>>`, where every task name starts with `turn`.
///
/// A token can be found in the raw bytes of a record, so the test determines what was saved without trusting the
/// engine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ResultToken(String);

impl ResultToken {
    pub(crate) fn generate(task_name: &str) -> Self {
        Self(format!("<<{task_name}={:x}>>", fastrand::u64(..)))
    }

    /// Returns every token that occurs in `bytes`.
    pub(crate) fn find_all(bytes: &[u8]) -> Vec<Self> {
        let mut tokens = Vec::new();
        for suffix in String::from_utf8_lossy(bytes).split("<<turn").skip(1) {
            if let Some((content, _)) = suffix.split_once(">>") {
                tokens.push(Self(format!("<<turn{content}>>")));
            }
        }
        tokens
    }

    pub(crate) fn task_name(&self) -> &str {
        self.0.trim_start_matches('<').split('=').next().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_are_found_in_binary_data() {
        let tokens = [ResultToken::generate("turn1/plan"), ResultToken::generate("turn2/ship/effect")];
        let bytes =
            [b"\xff\x00", tokens[0].0.as_bytes(), b"\xc1", tokens[1].0.as_bytes(), b"<<turn3/truncated"].concat();
        assert_eq!(ResultToken::find_all(&bytes), tokens);
        assert_eq!(tokens[1].task_name(), "turn2/ship/effect");
    }
}
