//! The `memory` tool. A call is only a proposal: the session's owner decides it.

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::Proposal,
    v1::{EditAction, EditOutcome, Memory, MemoryTarget},
};
use serde::Deserialize;

use super::{
    outcome::Outcome,
    toolbox::{Tool, Toolbox, Use, typed},
};

const DESCRIPTION: &str = "\
    Change your long-term memory, which you are shown in every later conversation. Use it for \
    lasting facts about the user and how they want you to work, not for one-off tasks, passing \
    moods or general knowledge. If a new fact contradicts a memory, replace that one.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "action": { "type": "string", "enum": ["add", "replace", "remove"] },
    "target": {
      "type": "string",
      "enum": ["user", "notes"],
      "description": "user: about the user. notes: about their projects, tools and surroundings."
    },
    "content": {
      "type": "string",
      "description": "For add and replace: one short fact that makes sense on its own. Keep to the user's words and language, and add nothing."
    },
    "id": { "type": "string", "description": "For replace and remove: the memory's id." },
    "evidence": {
      "type": "string",
      "description": "The user's own words that say this, copied exactly from one of their messages."
    }
  },
  "required": ["action", "evidence"]
}"#;

#[derive(Deserialize)]
struct Arguments {
    action: Verb,
    target: Option<Target>,
    content: Option<String>,
    id: Option<String>,
    evidence: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Add,
    Replace,
    Remove,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Target {
    User,
    Notes,
}

pub(super) fn tool() -> Tool {
    Tool {
        runs_in: &[Use::Turn, Use::Review],
        ..Tool::new("memory", DESCRIPTION, SCHEMA, |toolbox, given| {
            typed(given, |arguments| run(toolbox, arguments))
        })
    }
}

async fn run(toolbox: &mut Toolbox<'_>, arguments: Arguments) -> Result<Outcome> {
    let action = match arguments.action {
        Verb::Add => EditAction::Add,
        Verb::Replace => EditAction::Replace,
        Verb::Remove => EditAction::Remove,
    };
    let target = match arguments.target {
        Some(Target::User) => MemoryTarget::User,
        Some(Target::Notes) => MemoryTarget::Notes,
        None => MemoryTarget::Unspecified,
    };
    let (memory_id, content) =
        (arguments.id.unwrap_or_default(), arguments.content.unwrap_or_default());
    let base_version = match toolbox.memory_versions.get(&memory_id) {
        _ if action == EditAction::Add => 0,
        Some(version) => *version,
        None => {
            let shown = toolbox.setting.knowledge().memory_at(&memory_id, toolbox.snapshot).await?;
            shown.map_or(0, |memory| memory.version)
        }
    };
    let memory = Memory { memory_id, target: target.into(), content, ..Memory::default() };
    let proposal = Proposal {
        action: action.into(),
        base_version,
        item: Some(memory.into()),
        quote: arguments.evidence,
    };
    let (outcome, edit) = toolbox.propose(proposal).await?;
    if let Some(edit) = edit.filter(|edit| edit.outcome() == EditOutcome::Applied) {
        toolbox.memory_versions.insert(edit.item().name().to_owned(), edit.version());
    }
    Ok(outcome)
}
