//! `afterword skills`.

use std::{collections::HashMap, path::Path};

use afterword_client::{
    v1::*,
    wording::{evidence_lines, indented, made_by, origin},
};
use afterword_formats::skill_folder;
use afterword_kit::text::{counted, preview};
use afterword_knowledge::skill;
use anyhow::{Result, ensure};

use super::Remote;
use crate::{
    args::{SkillAction, Skills},
    failure::Failure,
    output,
};

pub(super) async fn run(remote: &Remote, args: Skills) -> Result<()> {
    match args.action.unwrap_or(SkillAction::List) {
        SkillAction::List => {
            if each(remote, |skill| remote.output.item(skill, list_entry)).await? == 0 {
                output::note("No skills yet; `afterword skills import DIR` brings some in.");
            }
            Ok(())
        }
        SkillAction::Show { name, version } => {
            remote.output.item(&get(remote, name, version.unwrap_or(0)).await?, describe)
        }
        SkillAction::Import { dir } => import(remote, &dir).await,
        SkillAction::Export { dir, names, force } => export(remote, &dir, names, force).await,
        SkillAction::Delete { name, erase } => {
            let request = DeleteSkillRequest {
                profile: remote.profile(),
                name: name.clone(),
                erase,
                ..Default::default()
            };
            let deleted = remote.client.knowledge().delete_skill(request).await?.into_inner();
            remote.output.item(&deleted, |deleted| {
                if erase {
                    return format!("Erased skill {name}");
                }
                format!(
                    "Deleted skill {name}; `afterword changes revert {}` brings it back.",
                    deleted.changeset_id
                )
            })
        }
    }
}

async fn each(remote: &Remote, visit: impl FnMut(&Skill) -> Result<()>) -> Result<usize> {
    let request = ListSkillsRequest { profile: remote.profile(), ..Default::default() };
    remote.walk(0, request, visit).await
}

async fn get(remote: &Remote, name: String, version: u32) -> Result<Skill> {
    let request = GetSkillRequest { profile: remote.profile(), name, version, whole: true };
    Ok(remote.client.knowledge().get_skill(request).await?.into_inner().skill.unwrap_or_default())
}

fn list_entry(skill: &Skill) -> String {
    format!("{}\n  {}", heading(skill), preview(&skill.description, 300))
}

fn heading(skill: &Skill) -> String {
    let (by, uses) = (made_by(skill.author()), counted(skill.use_count, "time", "times"));
    let manual = if skill::is_manual(skill) { ", only when you name it" } else { "" };
    let systems = skill::systems(skill)
        .map(|systems| format!(", only on {}", Vec::from_iter(systems).join(" or ")))
        .unwrap_or_default();
    format!("{} (version {}, {by}, used {uses}{manual}{systems})", skill.name, skill.version)
}

fn describe(skill: &Skill) -> String {
    let mut lines = vec![heading(skill), format!("  {}", indented(&skill.description))];
    lines.extend(evidence_lines(&skill.evidence));
    lines.push(format!("  {}", origin(skill.author(), skill.updated_at, &skill.changeset_id)));
    lines.extend(
        skill.files.iter().map(|file| format!("  file: {} ({} bytes)", file.path, file.size)),
    );
    format!("{}\n\n{}", lines.join("\n"), skill.body.trim())
}

/// One folder that cannot be read does not stop the others.
async fn import(remote: &Remote, dir: &Path) -> Result<()> {
    let found = skill_folder::find(dir)?;
    for (path, why) in &found.left_out {
        output::note(&format!("{}: left out: {why}", path.display()));
    }
    ensure!(!found.folders.is_empty(), "no skill was found in or below {}", dir.display());
    let (mut names, mut failed) = (HashMap::new(), 0);
    for folder in &found.folders {
        let skill = match read_new(folder, &mut names) {
            Ok(Some(skill)) => Some(skill),
            Ok(None) => continue,
            Err(error) => {
                failed += 1;
                output::note(&format!("{}: not imported: {error:#}", folder.display()));
                continue;
            }
        };
        let request = PutSkillRequest {
            profile: remote.profile(),
            skill,
            author: Author::Imported.into(),
            ..Default::default()
        };
        remote.output.item(
            remote.client.knowledge().put_skill(request).await?.get_ref(),
            |put| {
                let Skill { name, version, .. } = put.skill.clone().unwrap_or_default();
                match put.changeset_id.as_str() {
                    "" => format!("Unchanged: {name}"),
                    changeset_id => {
                        format!("Imported {name} as version {version}, changeset {changeset_id}")
                    }
                }
            },
        )?;
    }
    let all = counted(found.folders.len(), "skill", "skills");
    ensure!(failed == 0, Failure::Partial(format!("{failed} of {all} could not be imported")));
    Ok(())
}

/// `None` for a copy of an earlier one: a repository often has one for each agent.
fn read_new<'a>(folder: &'a Path, names: &mut HashMap<String, &'a Path>) -> Result<Option<Skill>> {
    let (skill, notes) = skill_folder::read(folder)?;
    let first = *names.entry(skill.name.clone()).or_insert(folder);
    if first != folder {
        ensure!(
            skill_folder::read(first)?.0 == skill,
            "its name, `{}`, is also that of {}; rename one",
            skill.name,
            first.display()
        );
        output::note(&format!(
            "{}: left out: it is a copy of {}",
            folder.display(),
            first.display()
        ));
        return Ok(None);
    }
    notes.iter().for_each(|note| output::note(&format!("{}: {note}", folder.display())));
    Ok(Some(skill))
}

async fn export(remote: &Remote, dir: &Path, mut names: Vec<String>, force: bool) -> Result<()> {
    if names.is_empty() {
        each(remote, |skill| {
            names.push(skill.name.clone());
            Ok(())
        })
        .await?;
    }
    let (total, mut failed) = (names.len(), 0);
    for name in names {
        let mut skill = get(remote, name, 0).await?;
        match skill_folder::write(dir, &skill, force) {
            Ok(folder) => {
                skill.files.iter_mut().for_each(|file| file.data = Vec::new());
                remote.output.item(&skill, |_| format!("Wrote {}", folder.display()))?;
                if skill::is_manual(&skill) && skill.metadata.contains_key(skill::MANUAL) {
                    output::note(&format!(
                        "{}: `{}` is under `metadata`, as the specification requires; other agents may want it at the top",
                        skill.name,
                        skill::MANUAL
                    ));
                }
            }
            Err(error) => {
                failed += 1;
                output::note(&format!("{}: not exported: {error:#}", skill.name));
            }
        }
    }
    if total == 0 {
        output::note("There are no skills to export.");
    }
    let all = counted(total, "skill", "skills");
    ensure!(failed == 0, Failure::Partial(format!("{failed} of {all} could not be exported")));
    Ok(())
}
