//! `Trim` and `Summarize` shorten the model request, but not the stored conversation.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::Result;
use superstep_core::MemoryCheckpointer;
use superstep_model::{Message, Role, ScriptedModel, Usage};
use superstep_prebuilt::{
    AgentBuilder, create_react_agent,
    middleware::{Summarize, Trim},
};

use crate::support::{add, create_add_call, create_looping_model, extract_results, format_messages};

const ROUND_COUNT: usize = 10;

/// Creates an agent whose model makes two calls in each of `ROUND_COUNT` rounds, and then answers.
fn create_two_call_agent() -> (ScriptedModel, AgentBuilder) {
    let model =
        ScriptedModel::new((0..ROUND_COUNT).map(|_| [create_add_call(1, 2), create_add_call(3, 4)])).then("Done.");
    (model.clone(), create_react_agent(model, [add()]).recursion_limit(99))
}

fn create_initial_messages() -> [(&'static str, &'static str); 4] {
    [("system", "Rules."), ("user", "hi"), ("ai", "Hello."), ("user", "Count.")]
}

fn create_summary_model() -> ScriptedModel {
    ScriptedModel::from_fn(|_| Message::assistant("They count.").with_usage(Usage::new(7, 3)))
}

#[tokio::test]
async fn trim_retains_system_messages_the_user_message_and_complete_rounds() -> Result<()> {
    for budget in 0..12 {
        let (model, agent) = create_two_call_agent();
        let agent = agent.middleware(Trim::to_tokens(budget).counter(|_| 1)).compile()?;
        assert_eq!(
            agent.invoke(create_initial_messages(), ()).await?.finished()?.messages.len(),
            4 + 3 * ROUND_COUNT + 1
        );

        for sent_messages in model.requests().into_iter().map(|request| request.messages) {
            // Called for its assertion that each call is followed by its result.
            extract_results(&sent_messages);
            assert!(sent_messages.len() <= budget.max(5), "{sent_messages:#?}");
            assert!(sent_messages.iter().any(|message| message.text() == "Count."), "{sent_messages:#?}");
            assert_eq!(sent_messages[0].text(), "Rules.");
            assert_eq!(sent_messages[1].role(), &Role::User);
        }
        assert_eq!(model.last_request().unwrap().messages.len(), 2 + 3 * (budget.max(5) - 2).div_euclid(3));
    }
    Ok(())
}

#[tokio::test]
async fn summary_shortens_only_the_request_and_keeps_calls_with_their_results() -> Result<()> {
    for threshold in 1..12 {
        let (model, agent) = create_two_call_agent();
        let summary_model = create_summary_model();
        let agent = agent.middleware(Summarize::new(summary_model.clone(), threshold).counter(|_| 1)).compile()?;

        let state = agent.invoke(create_initial_messages(), ()).await?.finished()?;
        assert_eq!(state.messages.len(), 4 + 3 * ROUND_COUNT + 1);
        assert_eq!(extract_results(&state.messages).len(), 2 * ROUND_COUNT);
        assert_eq!(state.turn.usage.total_tokens(), 10 * summary_model.calls() as u64);
        for sent_messages in model.requests().into_iter().map(|request| request.messages) {
            // Called for its assertion that each call is followed by its result.
            extract_results(&sent_messages);
            assert!(sent_messages.len() <= 2 + threshold.max(3), "{sent_messages:#?}");
            assert!(sent_messages[0].text() == "Rules.", "{sent_messages:#?}");
        }
        assert!(model.last_request().unwrap().messages[1].text().ends_with("They count."));
    }
    Ok(())
}

#[tokio::test]
async fn summary_is_generated_once_and_survives_a_restart() -> Result<()> {
    let checkpointer = MemoryCheckpointer::new();
    let model = ScriptedModel::from_fn(|_| "Yes.");
    let summary_model = create_summary_model();
    let summarize = Summarize::new(summary_model.clone(), 4).counter(|_| 1);
    let build_agent = || {
        create_react_agent(model.clone(), []).middleware(summarize.clone()).checkpointer(checkpointer.clone()).compile()
    };

    for input in ["1", "2", "3", "4"] {
        build_agent()?.invoke(input, "t").await?.finished()?;
    }
    assert_eq!(summary_model.calls(), 1);
    assert_eq!(
        format_messages(&model.last_request().unwrap().messages)[1..],
        ["user: 3", "assistant: Yes.", "user: 4"]
    );
    Ok(())
}

#[tokio::test]
async fn empty_summary_fails_the_run() -> Result<()> {
    let agent = create_two_call_agent().1.middleware(Summarize::new(ScriptedModel::new([" "]), 1)).compile()?;
    assert!(agent.invoke(create_initial_messages(), ()).await.unwrap_err().to_string().contains("empty summary"));
    Ok(())
}

#[tokio::test]
async fn token_counting_per_round_does_not_grow_with_the_history() -> Result<()> {
    let measure_counter_calls = async |rounds: u32, uses_summarize: bool| -> Result<usize> {
        let counter_calls = Arc::new(AtomicUsize::new(0));
        let shared_count = counter_calls.clone();
        let count_tokens = move |_: &Message| {
            shared_count.fetch_add(1, Relaxed);
            1
        };
        let agent = create_react_agent(create_looping_model(), [add()]).recursion_limit(2 * rounds + 1);
        let agent = if uses_summarize {
            agent.middleware(Summarize::new(create_summary_model(), 10).counter(count_tokens))
        } else {
            agent.middleware(Trim::to_tokens(10).counter(count_tokens))
        };
        agent.compile()?.invoke("go", ()).await?.finished()?;
        Ok(counter_calls.load(Relaxed))
    };
    for uses_summarize in [false, true] {
        assert!(
            measure_counter_calls(400, uses_summarize).await? < 5 * measure_counter_calls(100, uses_summarize).await?
        );
    }
    Ok(())
}

/// Returns 9 messages that end with a user message.
fn create_long_history() -> Vec<(&'static str, &'static str)> {
    [("user", "hi"), ("ai", "Hello.")].into_iter().cycle().take(9).collect()
}

#[tokio::test]
async fn trim_fits_the_request_in_a_fraction_of_the_context_window() -> Result<()> {
    // Each message has 10 tokens, as do the system prompt and the tools together.
    for (window, max_tokens, expected_count) in [(80, 1, 3), (120, 1, 5), (120, 80, 3), (200, 1, 9)] {
        let model = ScriptedModel::new(["Fine."]).with_context_window(window);
        let agent = create_react_agent(model.clone(), [add()]).request(|request| request.max_tokens(max_tokens));
        agent
            .middleware(Trim::to_context_window(0.5).counter(|_| 10))
            .compile()?
            .invoke(create_long_history(), ())
            .await?
            .finished()?;
        assert_eq!(model.requests()[0].messages.len(), expected_count, "window {window}, max_tokens {max_tokens}");
    }
    Ok(())
}

#[tokio::test]
async fn summarize_uses_the_context_windows_of_both_models() -> Result<()> {
    for (window, summary_window, expected_summary_count) in [(200, 999, 0), (180, 999, 1), (180, 60, 2)] {
        let model = ScriptedModel::new(["Fine."]).with_context_window(window);
        let summary_model = create_summary_model().with_context_window(summary_window);
        let summarize = Summarize::for_context_window(summary_model.clone(), 0.5).counter(|_| 10);
        create_react_agent(model, [])
            .middleware(summarize)
            .compile()?
            .invoke(create_long_history(), ())
            .await?
            .finished()?;
        assert_eq!(summary_model.requests().len(), expected_summary_count, "windows {window} and {summary_window}");
    }
    Ok(())
}

#[tokio::test]
async fn unknown_context_window_or_invalid_fraction_is_an_error() -> Result<()> {
    for (fraction, expected_text) in [(0.5, "is unknown"), (70.0, "`fraction` is 70"), (f64::NAN, "`fraction` is NaN")]
    {
        let agent = create_react_agent(ScriptedModel::new(["Fine."]), []).middleware(Trim::to_context_window(fraction));
        let error = agent.compile()?.invoke("hi", ()).await.unwrap_err();
        assert!(error.to_string().contains(expected_text), "{error}");
    }
    Ok(())
}
