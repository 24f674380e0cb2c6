//! One pass of a review. It reads the transcript and proposes; it adds nothing to the conversation.

mod sentences;
mod structured;
mod tools;
mod windows;

use std::sync::Arc;

use afterword_kit::Result;
use afterword_proto::internal::v1::{Ended, MessageRecord};

use crate::{ReviewMode, context::Context};

const FOCUS: &str = include_str!("../../prompts/review_focus.md");

pub(crate) async fn run(
    context: &Context<'_>,
    messages: &[Arc<MessageRecord>],
    focus: &str,
) -> Result<Ended> {
    let findings = match context.model.options.review_mode {
        ReviewMode::Tools => tools::review(context, messages, focus).await?,
        ReviewMode::Structured => structured::review(context, messages, focus).await?,
    };
    Ok(Ended { findings: Some(findings), ..Ended::default() })
}

fn with_focus(instruction: &str, focus: &str) -> String {
    let instruction = instruction.trim_end();
    if focus.is_empty() {
        instruction.to_owned()
    } else {
        format!("{instruction}\n\n{FOCUS}{focus}")
    }
}
