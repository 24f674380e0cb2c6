//! One pass of a review. It reads the transcript and proposes; it adds nothing to the conversation.

mod structured;
mod tools;
mod windows;

use afterword_kit::Result;
use afterword_proto::{internal::v1::Ended, v1::Memory};

use crate::{ReviewMode, attempt::Context, owner::Owner};

const FOCUS: &str = include_str!("../../prompts/review_focus.md");

/// `known` is the profile's memories now, which may be newer than those in the system prompt.
pub(crate) async fn run(
    context: &Context<'_>,
    owner: &mut Owner,
    focus: &str,
    known: &[Memory],
    steps: u32,
) -> Result<Ended> {
    let findings = match context.model.options.review_mode {
        ReviewMode::Tools => tools::review(context, owner, focus, known, steps).await?,
        ReviewMode::Structured => structured::review(context, owner, focus).await?,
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
