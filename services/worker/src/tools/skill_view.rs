//! The `skill_view` tool.

use afterword_kit::{
    Result,
    text::{abridge, preview},
};
use afterword_knowledge::skill::MAIN_FILE;
use afterword_proto::{internal::v1::EditRecord, v1::Skill};
use afterword_workspace::Entry;
use serde::Deserialize;

use super::{
    outcome::Outcome,
    toolbox::{Tool, Toolbox, Use, typed},
};
use crate::{
    offer::Offer,
    workspace::{SKILLS, TEMPORARY},
};

const DESCRIPTION: &str = "\
    Read a skill's instructions, or one of its files.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "name": { "type": "string" },
    "path": { "type": "string", "description": "A file of the skill. Leave it out for the instructions." }
  },
  "required": ["name"]
}"#;

#[derive(Deserialize)]
struct Arguments {
    name: String,
    path: Option<String>,
}

pub(super) fn tool() -> Tool {
    Tool {
        runs_in: &[Use::Turn, Use::Review, Use::Side],
        is_read_only: true,
        // The model may go on to patch what it has read.
        answers_whole: true,
        heeds_names: true,
        ..Tool::new("skill_view", DESCRIPTION, SCHEMA, |toolbox, given| {
            typed(given, |arguments| run(toolbox, arguments))
        })
    }
}

async fn run(toolbox: &mut Toolbox<'_>, Arguments { name, path }: Arguments) -> Result<Outcome> {
    let Some((mut skill, edit_id)) = current(toolbox, &name).await? else {
        return Ok(Outcome::Refused(format!("there is no skill `{}`.", preview(&name, 80))));
    };
    toolbox.sources.edit_ids.push(edit_id.clone());
    match Offer::of(&skill) {
        Offer::WhenNamed if !toolbox.named.contains(&name) => {
            let why = format!("that skill is only for when the user names it, as with /{name}.");
            return Ok(Outcome::Refused(why));
        }
        Offer::Never => {
            return Ok(Outcome::Refused("that skill is for another operating system.".into()));
        }
        Offer::Always | Offer::WhenNamed => {}
    }
    let room = toolbox.asker.model.options.window_bytes() / 2;
    if let Some(path) = path.filter(|path| !path.is_empty() && path != MAIN_FILE) {
        let Some(file) = skill.files.iter().find(|file| file.path == path) else {
            return Ok(Outcome::Refused(
                "the skill has no such file; its instructions list them.".into(),
            ));
        };
        toolbox.files_read.insert((name, path));
        let text = str::from_utf8(&file.data).map(|text| abridge(text, room).into_owned());
        return Ok(Outcome::Done(
            text.unwrap_or_else(|_| format!("({} bytes that are not text)", file.size)),
        ));
    }

    let mut text = format!("{}\n\n{}", skill.description, abridge(skill.body.trim(), room));
    if !skill.files.is_empty() {
        let paths: Vec<_> = skill.files.iter().map(|file| &*file.path).collect();
        text = format!("{text}\n\nFiles: {}", abridge(&paths.join(", "), room / 4));
        if toolbox.find("shell").is_some() && lay_out(toolbox, &skill).await {
            text = format!("{text}\nA command finds them in {TEMPORARY}/{SKILLS}/{name}/");
        }
    }
    skill.files.iter_mut().for_each(|file| file.data = Vec::new());
    toolbox.skills.insert(name.clone(), (skill, edit_id));
    Ok(Outcome::Skill { name, text })
}

/// Copies a skill's files to where the session's commands can run them. Gives whether they are there.
async fn lay_out(toolbox: &Toolbox<'_>, skill: &Skill) -> bool {
    let (Ok(desk), skill) = (toolbox.setting.desk().await, skill.clone()) else { return false };
    let copied = desk.work(move |desk| {
        let folder = desk.temporary()?;
        for file in skill.files {
            let place = folder.locate(&format!("{SKILLS}/{}/{}", skill.name, file.path))?;
            for (path, entry) in folder.writes_for(&place, None, file.data) {
                folder.put(&path, Some(&Entry { mode: entry.mode | 0o100, ..entry }))?;
            }
        }
        Ok::<_, afterword_workspace::Error>(())
    });
    matches!(copied.await, Ok(Ok(())))
}

/// With its files' data, and with what this run has done to it; and the id of that edit.
async fn current(toolbox: &Toolbox<'_>, name: &str) -> Result<Option<(Skill, String)>> {
    let stored = toolbox.setting.knowledge().skill(name).await?;
    let stored = stored.and_then(|edit| Some((edit.skill()?, edit.edit_id)));
    let is_newer = |edit: &&EditRecord| {
        edit.item().as_skill().is_some_and(|skill| skill.name == name)
            && stored.as_ref().is_none_or(|(stored, _)| stored.version < edit.version())
    };
    let Some(edit) = toolbox.applied.iter().rfind(is_newer) else { return Ok(stored) };
    let Some(mut skill) = edit.skill() else { return Ok(None) };
    for file in skill.files.iter_mut().filter(|file| file.data.is_empty()) {
        let mut stored_files = stored.iter().flat_map(|(stored, _)| &stored.files);
        if let Some(same) = stored_files.find(|same| same.sha256 == file.sha256) {
            file.data.clone_from(&same.data);
        }
    }
    Ok(Some((skill, edit.edit_id.clone())))
}
