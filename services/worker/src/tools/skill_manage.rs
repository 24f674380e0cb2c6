//! The `skill_manage` tool. A change is made to the skill as the model has read it, and proposed whole.

use afterword_kit::Result;
use afterword_proto::{
    internal::v1::Proposal,
    v1::{EditAction, Skill, SkillFile},
};
use serde::Deserialize;

use super::{
    outcome::Outcome,
    toolbox::{Tool, Toolbox, Use, is_expected_to_stand, typed},
};

const DESCRIPTION: &str = "\
    Save a procedure that the user taught you, or that worked and will be needed again. Patch a \
    related skill rather than create another, and read it with skill_view first.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "action": { "type": "string", "enum": ["create", "patch", "write_file", "remove_file", "delete"] },
    "name": { "type": "string", "description": "Lower-case words joined by hyphens." },
    "description": { "type": "string", "description": "For create, or to change it in a patch: what it does and when to use it." },
    "content": { "type": "string", "description": "The instructions in Markdown, without front matter; or what replaces old_text; or the file's text." },
    "old_text": { "type": "string", "description": "For patch: text that the instructions have exactly once. Without it, content replaces them all." },
    "path": { "type": "string", "description": "For a file, such as references/hosts.md." },
    "evidence": { "type": "string", "description": "The user's words, or a tool call's argument that worked, copied exactly." }
  },
  "required": ["action", "name", "evidence"]
}"#;

#[derive(Deserialize)]
struct Arguments {
    action: Verb,
    name: String,
    description: Option<String>,
    content: Option<String>,
    old_text: Option<String>,
    path: Option<String>,
    evidence: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verb {
    Create,
    Patch,
    WriteFile,
    RemoveFile,
    Delete,
}

pub(super) fn tool() -> Tool {
    Tool {
        is_offered: |policy, _| !policy.learns_no_skills,
        runs_in: &[Use::Turn, Use::Review],
        needs_user: true,
        ..Tool::new("skill_manage", DESCRIPTION, SCHEMA, |toolbox, given| {
            typed(given, |arguments| run(toolbox, arguments))
        })
    }
}

async fn run(toolbox: &mut Toolbox<'_>, arguments: Arguments) -> Result<Outcome> {
    let read = toolbox.skills.get(&arguments.name);
    toolbox.sources.edit_ids.extend(read.map(|(_, edit_id)| edit_id.clone()));
    let unread = || Skill { name: arguments.name.clone(), ..Skill::default() };
    let (action, skill) = match (arguments.action, read.map(|(skill, _)| skill)) {
        (Verb::Create, _) => {
            let Arguments { description, content, .. } = &arguments;
            let (description, body) =
                (description.clone().unwrap_or_default(), content.clone().unwrap_or_default());
            (EditAction::Add, Skill { description, body, ..unread() })
        }
        (Verb::Delete, read) => (EditAction::Remove, read.cloned().unwrap_or_else(unread)),
        // Without a version, the owner refuses it as unread.
        (_, None) => (EditAction::Replace, unread()),
        (_, Some(read)) => match changed(toolbox, read.clone(), &arguments) {
            // Without a version it is a new skill that waits for approval.
            Ok(skill) if skill.version == 0 => (EditAction::Add, skill),
            Ok(skill) => (EditAction::Replace, skill),
            Err(why) => return Ok(Outcome::Malformed(why.to_owned())),
        },
    };
    let base_version = skill.version;
    let proposal = Proposal {
        action: action.into(),
        item: Some(skill.into()),
        base_version,
        quote: arguments.evidence,
        through_position: None,
    };
    let (outcome, edit) = toolbox.propose(proposal).await?;
    // The next patch builds on this one, also while this one waits.
    if let Some((edit, skill)) = edit.and_then(|edit| edit.skill().map(|skill| (edit, skill))) {
        let version = if is_expected_to_stand(&edit) { skill.version } else { base_version };
        toolbox.files_read.extend(arguments.path.map(|path| (arguments.name.clone(), path)));
        toolbox.skills.insert(arguments.name, (Skill { version, ..skill }, edit.edit_id));
    }
    Ok(outcome)
}

fn changed(
    toolbox: &Toolbox<'_>,
    mut skill: Skill,
    arguments: &Arguments,
) -> Result<Skill, &'static str> {
    let Arguments { action, name, description, content, old_text, path, .. } = arguments;
    if let Verb::Patch = action {
        // A model writes plain line ends, whatever the skill has.
        let line_end = if skill.body.contains("\r\n") { "\r\n" } else { "\n" };
        let [old_text, content] = &[old_text, content].map(|text| {
            text.as_ref().map(|text| text.replace("\r\n", "\n").replace('\n', line_end))
        });
        skill.body = match (old_text.as_deref().filter(|old| !old.is_empty()), content) {
            (None, content) => content.clone().filter(|new| !new.is_empty()).unwrap_or(skill.body),
            (Some(old), Some(new)) if skill.body.matches(old).count() == 1 => {
                skill.body.replace(old, new)
            }
            (Some(_), Some(_)) => {
                return Err("`old_text` must be in the instructions exactly once");
            }
            (Some(_), None) => return Err("`old_text` needs `content` to replace it"),
        };
        skill.description =
            description.clone().filter(|new| !new.is_empty()).unwrap_or(skill.description);
        return Ok(skill);
    }
    let path = path.clone().ok_or("`path` is missing")?;
    let old = skill.files.extract_if(.., |file| file.path == path).next();
    match (action, &old) {
        (Verb::RemoveFile, None) => return Err("the skill has no file at `path`"),
        (_, Some(_)) if !toolbox.files_read.contains(&(name.clone(), path.clone())) => {
            return Err("read that file with `skill_view` before you change it");
        }
        (Verb::RemoveFile, _) => {}
        _ => {
            let data = content.clone().ok_or("`content` is missing")?.into_bytes();
            let executable = old.is_some_and(|old| old.executable);
            skill.files.push(SkillFile { path, data, executable, ..SkillFile::default() });
        }
    }
    Ok(skill)
}
