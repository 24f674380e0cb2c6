//! Hermes Agent's homes, with their profiles, memories and skills.
//!
//! What was imported once is left alone ever after, so that a memory which was deleted or erased here does not come back.

use std::{collections::HashSet, path::Path};

use afterword_client::{Reason, v1::*};
use afterword_formats::{
    history::{
        Sink,
        hermes::{self, Home},
    },
    skill_folder,
};
use afterword_kit::ProfileName;
use anyhow::Result;

use super::Importer;

/// The memories' texts and the skills' names that a profile has, or has had.
#[derive(Default)]
struct Known {
    memories: HashSet<String>,
    imported_skills: HashSet<String>,
}

pub(super) async fn import(importer: &mut Importer, path: &Path) -> Result<()> {
    if !path.is_dir() {
        return hermes::read(importer, path).await;
    }
    let root = Home::open(path)?;
    home(importer, &root).await?;
    for (name, profile) in root.profiles() {
        let import = async {
            importer.enter(ProfileName::parse(&name)?.as_str(), true).await?;
            home(importer, &profile).await
        };
        let outcome = import.await;
        importer.go_on(&profile.path().display().to_string(), outcome)?;
    }
    Ok(())
}

async fn home(importer: &mut Importer, home: &Home) -> Result<()> {
    if let Some(database) = home.database() {
        let outcome = hermes::read(importer, &database).await;
        importer.go_on(&database.display().to_string(), outcome)?;
    }
    let outcome = knowledge(importer, home).await;
    importer.go_on(&home.path().display().to_string(), outcome)
}

async fn knowledge(importer: &mut Importer, home: &Home) -> Result<()> {
    let mut known = known(importer).await?;
    for (path, target) in home.memory_files() {
        let outcome = memories(importer, &path, target, &mut known).await;
        importer.go_on(&path.display().to_string(), outcome)?;
    }

    let (skills, mut left_out) = (home.skills(), 0);
    let found = skill_folder::search(&skills.folder)?;
    for (path, why) in &found.left_out {
        importer.report.skip(&path.display().to_string(), why);
    }
    for folder in found.folders {
        let Some(read) = skills.read_own(&folder) else {
            left_out += 1;
            continue;
        };
        let outcome = async { skill(importer, &folder, read?, &known).await }.await;
        importer.go_on(&folder.display().to_string(), outcome)?;
    }
    if left_out > 0 {
        importer.report.skip(
            &format!("{left_out} of the skills in {}", skills.folder.display()),
            "they came with Hermes",
        );
    }
    Ok(())
}

async fn known(importer: &Importer) -> Result<Known> {
    let (mut known, Some(client)) = (Known::default(), &importer.client) else {
        return Ok(Known::default());
    };
    let request = ListChangesetsRequest { profile: importer.profile.clone(), ..Default::default() };
    let mut changesets = client.entries(request);
    while let Some(changeset) = changesets.next().await? {
        let is_import = changeset.author() == Author::Imported;
        for edit in changeset.edits {
            match (edit.outcome(), edit.item) {
                (_, Some(edit::Item::SkillName(name))) if is_import => {
                    known.imported_skills.insert(name)
                }
                (outcome, Some(edit::Item::MemoryId(_)))
                    if is_import || outcome == EditOutcome::Applied =>
                {
                    known.memories.insert(edit.content)
                }
                _ => false,
            };
        }
    }
    Ok(known)
}

async fn memories(
    importer: &mut Importer,
    path: &Path,
    target: MemoryTarget,
    known: &mut Known,
) -> Result<()> {
    for (number, content) in hermes::memories(path)? {
        if !known.memories.insert(content.clone()) {
            importer.report.totals.already_there += 1;
            continue;
        }
        let (profile, author) = (importer.profile.clone(), Author::Imported.into());
        let request = PutMemoryRequest {
            profile,
            content,
            target: target.into(),
            author,
            unless_erased: true,
            ..Default::default()
        };
        let outcome = match &importer.client {
            Some(client) => match client.call(request).await {
                Err(error) if error.reason == Some(Reason::KnowledgeConflict) => {
                    importer.report.skip(
                        &format!("{}, line {number}", path.display()),
                        "it has been erased here",
                    );
                    continue;
                }
                outcome => outcome.map(drop).map_err(Into::into),
            },
            None => Ok(()),
        };
        importer.report.totals.memories += u64::from(outcome.is_ok());
        importer.go_on(&format!("{}, line {number}", path.display()), outcome)?;
    }
    Ok(())
}

async fn skill(importer: &mut Importer, folder: &Path, skill: Skill, known: &Known) -> Result<()> {
    if known.imported_skills.contains(&skill.name) {
        importer.report.totals.already_there += 1;
        return Ok(());
    }
    let (profile, author) = (importer.profile.clone(), Author::Imported.into());
    let request = PutSkillRequest {
        profile,
        skill: Some(skill),
        author,
        expected_version: Some(0),
        unless_erased: true,
        ..Default::default()
    };
    if let Some(client) = &importer.client {
        match client.call(request).await {
            Err(error) if error.reason == Some(Reason::KnowledgeConflict) => {
                importer.report.skip(
                    &folder.display().to_string(),
                    "the profile has a skill of that name, or has erased one; `afterword skills import` replaces it",
                );
                return Ok(());
            }
            outcome => drop(outcome?),
        }
    }
    importer.report.totals.skills += 1;
    Ok(())
}
