//! The model of a fault run. What it does follows from how a prompt ends.

use std::time::Duration;

use afterword_harness::model::Request;

use super::checker::words;
use crate::{delegation::delegate, prelude::*};

const LOOK: &str = " Look it up.";
const ASK: &str = " Ask first.";
const HAND_ON: &str = " Hand it on.";
/// A prompt has one of these.
pub(super) const ERRANDS: [&str; 8] = ["", "", "", "", LOOK, LOOK, ASK, HAND_ON];
/// The prompt of the schedules that recur.
pub(super) const TICK: &str = "Tick.";

pub(super) fn answer(request: &Request) -> Reply {
    let pause = Duration::from_millis(60);
    if request.follows_calls() {
        return Reply::text("Done").pause(pause).and_text(".");
    }
    let texts = request.texts();
    let word =
        texts.iter().rev().find_map(|text| words(text).last()).unwrap_or_default().to_owned();
    if request.is_for_review() {
        // Two edits that belong together.
        let add = |verb: &str| {
            let said = format!("I {verb} {word}{verb}");
            json!({"action": "add", "target": "user", "content": said, "evidence": said})
                .to_string()
        };
        return Reply::default()
            .and_call("memory", &add("grow"))
            .and_call("memory", &add("sell"))
            .pause(pause);
    }
    let prompt = request.last_text();
    let arguments = |step: u8| json!({"prompt": prompt, "step": step}).to_string();
    match ERRANDS.into_iter().rfind(|errand| prompt.ends_with(errand)) {
        Some(LOOK) => Reply::default()
            .and_call("kit__echo", &arguments(1))
            .and_call("kit__echo", &arguments(2)),
        Some(ASK) => Reply::default()
            .and_call("kit__asked", &arguments(1))
            .and_call("kit__echo", &arguments(2)),
        Some(HAND_ON) => delegate(
            &[LOOK, ASK]
                .map(|errand| format!("For {word}.{errand}"))
                .each_ref()
                .map(String::as_str),
        ),
        _ => Reply::text("About ").pause(pause).and_text(&word).pause(pause).and_text("."),
    }
}
