//! Obtains the decision on a tool call from the `review_tool` hooks and the approval rules.

use super::{
    approval_rules::{ApprovalRules, request_approval, was_approval_requested},
    chain::{MiddlewareChain, check_not_paused},
    decision::Decision,
    requests::ToolRequest,
};
use crate::{
    error::ToolError,
    state::HasMessages,
    stored_names::{REVIEW_SCOPE, compute_fingerprint, format_request_name},
};

/// Returns the decision on the call, reusing the decision of an earlier attempt if the call is unchanged.
pub(super) async fn review_call<S: HasMessages, C: 'static>(
    chain: &MiddlewareChain<S, C>,
    request: ToolRequest<S, C>,
) -> Result<Decision, ToolError> {
    let has_rules = request.runtime.find_attachments::<Vec<ApprovalRules>>().next().is_some();
    if chain.middleware.is_empty() && !has_rules && !was_approval_requested(&request)? {
        return Ok(Decision::Approve);
    }
    if let Some((_, decision)) = request.reviews.lock().decisions.iter().find(|(call, _)| *call == request.call) {
        return Ok(decision.clone());
    }
    let call = request.call.clone();
    let reviews = request.reviews.clone();
    // A later attempt skips the review. The separate scope keeps the reviewers' interrupts and durable tasks from
    // shifting the call keys of the tool's own, which must be the same in every attempt.
    let decision = match request.anchor.clone() {
        Some(anchor) => {
            let name = format_request_name(REVIEW_SCOPE, compute_fingerprint(&call), 1);
            Box::pin(anchor.context.anchor_call(&name).enter(run_reviewers(chain, request))).await?
        }
        None => {
            let mut review_scope = request.runtime.retry_scope(REVIEW_SCOPE);
            Box::pin(review_scope.attempt(run_reviewers(chain, request))).await?
        }
    };
    reviews.lock().decisions.push((call, decision.clone()));
    Ok(decision)
}

/// Runs each reviewer in order, until one rejects the call. Later reviewers see the edits of earlier ones.
async fn run_reviewers<S: HasMessages, C: 'static>(
    chain: &MiddlewareChain<S, C>,
    mut request: ToolRequest<S, C>,
) -> Result<Decision, ToolError> {
    let mut final_decision = Decision::Approve;
    for middleware in &chain.middleware {
        let decision = middleware.review_tool(&request).await?;
        apply_decision(decision, &mut request, &mut final_decision)?;
        if matches!(final_decision, Decision::Reject { .. }) {
            return Ok(final_decision);
        }
    }

    // The rules of this chain and of the enclosing agents apply last, so that no hook can edit an approved call.
    let rule_sets: Vec<_> = request.runtime.find_attachments::<Vec<ApprovalRules>>().map(|(_, rules)| rules).collect();
    for rule_set in rule_sets {
        for rules in rule_set.iter() {
            let decision = rules.review_call(&request).await?;
            apply_decision(decision, &mut request, &mut final_decision)?;
            if matches!(final_decision, Decision::Reject { .. }) {
                return Ok(final_decision);
            }
        }
    }

    // A person's decision also applies if a deploy has removed the rule that requested it.
    if was_approval_requested(&request)? {
        let decision = request_approval(&request).await?;
        apply_decision(decision, &mut request, &mut final_decision)?;
    }
    Ok(final_decision)
}

/// Applies an edit to `request`, and makes an edit or a rejection the `final_decision`.
fn apply_decision<S, C>(
    decision: Decision,
    request: &mut ToolRequest<S, C>,
    final_decision: &mut Decision,
) -> Result<(), ToolError> {
    check_not_paused(&request.runtime)?;
    if let Decision::Edit { arguments } = &decision {
        request.call.arguments = arguments.to_string();
    }
    if decision != Decision::Approve {
        *final_decision = decision;
    }
    Ok(())
}
