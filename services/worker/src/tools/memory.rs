//! The `memory` tool. A call is only a proposal: the session's owner decides it.

use afterword_kit::Result;
use afterword_proto::{
    handle,
    internal::v1::{EditRecord, Proposal},
    v1::{EditAction, Memory, MemoryTarget},
};
use serde::Deserialize;

use super::{
    outcome::Outcome,
    toolbox::{Tool, Toolbox, Use, is_expected_to_stand, typed},
};

const DESCRIPTION: &str = "\
    Change your long-term memory, which you are shown in later conversations. Use it for \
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
      "description": "For add and replace: one short fact that makes sense on its own, in the user's language. Add nothing."
    },
    "when": {
      "type": "string",
      "description": "For add and replace: the kinds of request in which it matters, as 5 to 12 words that such requests would have. For a diet: recipes, dinner, restaurants, groceries, snacks."
    },
    "pinned": {
      "type": "boolean",
      "description": "Only for what must hold in every conversation, such as an allergy or a standing rule."
    },
    "scope": {
      "type": "string",
      "enum": ["everywhere", "project"],
      "description": "project: it holds only for this conversation's project."
    },
    "id": { "type": "string", "description": "For replace and remove: the memory's id." },
    "evidence": {
      "type": "string",
      "description": "The user's own words that say this, agree to it or take it back, copied exactly from one of their messages."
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
    when: Option<String>,
    pinned: Option<bool>,
    scope: Option<Scope>,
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

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Scope {
    Everywhere,
    Project,
}

pub(super) fn tool() -> Tool {
    Tool {
        runs_in: &[Use::Turn, Use::Review],
        needs_user: true,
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
    let (memory_id, knowledge) = (arguments.id.unwrap_or_default(), toolbox.setting.knowledge());
    let (old, base_version) = match action {
        EditAction::Add => Default::default(),
        _ => named(toolbox, &memory_id).await?,
    };
    let project = match arguments.scope {
        Some(Scope::Everywhere) => "",
        Some(Scope::Project) => knowledge.project,
        None if action == EditAction::Add && target == MemoryTarget::Notes => knowledge.project,
        None => &old.project,
    }
    .to_owned();
    let only_places = arguments.scope.is_some() || arguments.pinned.is_some();
    let memory = Memory {
        memory_id: old.memory_id,
        target: target.into(),
        project,
        content: arguments.content.unwrap_or(if only_places { old.content } else { String::new() }),
        pinned: arguments.pinned.unwrap_or(old.pinned),
        when: arguments.when.unwrap_or(old.when),
        ..Memory::default()
    };
    let proposal = Proposal {
        action: action.into(),
        base_version,
        item: Some(memory.into()),
        quote: arguments.evidence,
        through_position: None,
    };
    let (outcome, edit) = toolbox.propose(proposal).await?;
    if let Some(edit) = edit.filter(is_expected_to_stand) {
        toolbox.memory_versions.insert(edit.item().name().to_owned(), edit.version());
    }
    Ok(outcome)
}

/// The memory that an id or a handle names, as it is now, and the version of it that the model has been shown.
async fn named(toolbox: &Toolbox<'_>, id: &str) -> Result<(Memory, u32)> {
    let knowledge = toolbox.setting.knowledge();
    let is_handle = handle(id) == id && afterword_kit::id::check("id", id).is_ok();
    let mut ids: Vec<_> =
        toolbox.memory_versions.keys().filter(|shown| handle(shown) == id).cloned().collect();
    if is_handle && ids.is_empty() {
        ids = knowledge.ids(id).await?;
    }
    let memory_id = if let [whole] = &ids[..] { whole } else { id };
    let held = toolbox
        .applied
        .iter()
        .filter_map(EditRecord::memory)
        .rfind(|held| held.memory_id == memory_id);
    let now = match held {
        None => knowledge.memory(memory_id, None).await?,
        held => held,
    };
    let in_core =
        knowledge.memory(memory_id, Some(toolbox.snapshot)).await?.map(|memory| memory.version);
    let shown = toolbox.memory_versions.get(memory_id).copied().max(in_core);
    Ok((
        now.unwrap_or_else(|| Memory { memory_id: memory_id.to_owned(), ..Memory::default() }),
        shown.unwrap_or(0),
    ))
}
