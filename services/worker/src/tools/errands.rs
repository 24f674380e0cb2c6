//! The tools `delegate` and `schedule`. They make sessions and turns, so the session's owner carries them out.

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::{Errand, errand::Kind},
    v1::{Schedule, ToolCall},
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    outcome::Outcome,
    toolbox::{Tool, Toolbox, typed},
};
use crate::{
    mcp::{self, ToolPolicy},
    model::ModelOptions,
    owner::Owner,
    scope::Scope,
};

pub const ERRAND_TOOLS: [&str; 2] = [ToolCall::DELEGATE, ToolCall::SCHEDULE];

/// A window of under 8,192 tokens has better uses for its room.
const MIN_WINDOW_BYTES: usize = 8192 * crate::conversation::BYTES_PER_TOKEN;

const DELEGATE: &str = "\
Give a task to a subagent, and get its answer. It has your tools and sees nothing of this \
conversation, so tell it all that it needs. Calls that stand together run at once. Use it for \
long work that can be done apart.";

const DELEGATE_SCHEMA: &str = r#"{
  "type": "object",
  "properties": { "task": { "type": "string" } },
  "required": ["task"]
}"#;

const SCHEDULE: &str = "\
Have a prompt sent to you in this conversation later, once or regularly. Use it when the user \
asks for a reminder or a recurring job. They are asked to approve it.";

const SCHEDULE_SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "prompt": { "type": "string", "description": "What you are to do then." },
    "at": { "type": "string", "description": "Once, at this local time: YYYY-MM-DDTHH:MM." },
    "cron": { "type": "string", "description": "In place of at: five fields, in local time." }
  },
  "required": ["prompt"]
}"#;

#[derive(Deserialize)]
struct Delegation {
    task: String,
}

#[derive(Deserialize)]
struct Appointment {
    prompt: String,
    #[serde(default)]
    at: String,
    #[serde(default)]
    cron: String,
}

pub(super) fn tools() -> [Tool; 2] {
    let delegate = Tool::new(ToolCall::DELEGATE, DELEGATE, DELEGATE_SCHEMA, |toolbox, given| {
        Box::pin(delegate(toolbox.setting.owner, &toolbox.call, given))
    });
    let schedule = Tool::new(ToolCall::SCHEDULE, SCHEDULE, SCHEDULE_SCHEMA, |toolbox, given| {
        typed(given, |arguments| schedule(toolbox, arguments))
    });
    [
        Tool { is_offered: |policy, _| policy.parent.is_none(), ..delegate },
        Tool { needs_user: true, ..schedule },
    ]
}

pub(super) fn is_wanted(name: &str, scope: &Scope, model: &ModelOptions) -> bool {
    model.window_bytes() >= MIN_WINDOW_BYTES && scope.workspace.policy(name) != ToolPolicy::Deny
}

/// It needs no toolbox, so that several can run at once. A call that comes again gets the child that it has.
pub(super) async fn delegate(owner: &Owner, call: &ToolCall, given: Value) -> Result<Outcome> {
    typed(given, |Delegation { task }| send(owner, call, Kind::Delegate(task))).await
}

async fn schedule(toolbox: &Toolbox<'_>, arguments: Appointment) -> Result<Outcome> {
    let Appointment { prompt, at: written, cron } = arguments;
    let at = toolbox.calendar.read(&written);
    if at.is_none() && !written.is_empty() {
        return Ok(Outcome::Malformed("`at` must be such as 2027-03-05T09:00".to_owned()));
    }
    let time_zone = toolbox.calendar.zone().to_owned();
    let schedule = Schedule { prompt, at, cron, time_zone, ..Schedule::default() };
    send(toolbox.setting.owner, &toolbox.call, Kind::Schedule(schedule)).await
}

async fn send(owner: &Owner, call: &ToolCall, kind: Kind) -> Result<Outcome> {
    let done = owner.run_errand(Errand { call_id: call.call_id.clone(), kind: Some(kind) }).await?;
    Ok(Outcome::Outside(mcp::Output { text: done.text, failed: done.failed, images: Vec::new() }))
}
