//! The folder of `afterword export --all`: first its sessions, then the changesets that cite them, and last what was erased.

use std::{collections::HashSet, fs, path::Path};

use afterword_client::{Client, v1::*};
use afterword_formats::{
    history::Sink,
    text_file::{self, Lines},
};
use anyhow::{Context, Result, ensure};

use super::{Importer, exported, schedules};
use crate::{
    archive::{CHANGESETS, ERASURES, FORMAT, MANIFEST, Manifest, SCHEDULES, SESSIONS},
    output,
};

pub(super) async fn import(importer: &mut Importer, folder: &Path) -> Result<()> {
    let manifest = manifest(folder)?;
    let listed =
        fs::read_dir(folder.join(SESSIONS)).into_iter().flatten().map(|file| Ok(file?.path()));
    let mut sessions = listed.collect::<Result<Vec<_>>>()?;
    // macOS puts a hidden file beside each on some disks.
    sessions.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".jsonl") && !name.starts_with('.')
    });
    sessions.sort();
    ensure!(
        sessions.len() as u64 >= manifest.sessions,
        "it has {} of its {} sessions; copy all of it, or lower `sessions` in {MANIFEST}",
        sessions.len(),
        manifest.sessions
    );
    importer.progress(sessions.len() as u64 + manifest.changesets, 0);
    let failed = importer.report.totals.failed;
    for path in &sessions {
        let outcome = exported::import(importer, path, false).await;
        importer.go_on(&path.display().to_string(), outcome)?;
        importer.progress(0, 1);
    }
    ensure!(
        importer.report.totals.failed == failed,
        "its memories and skills are left for later, since some would lack their evidence; mend the cause, and import it again"
    );
    if let Some(client) = &importer.client {
        settings(client, &importer.profile, &manifest).await?;
    }
    schedules::import(importer, entries(folder, SCHEDULES)?).await?;
    changesets(importer, &folder.join(CHANGESETS), &manifest).await?;
    for erasures in entries::<Erasure>(folder, ERASURES)?.chunks(1000) {
        let request = ImportErasuresRequest {
            profile: importer.profile.clone(),
            erasures: erasures.to_vec(),
            ..Default::default()
        };
        if let Some(client) = &importer.client {
            client.call(request).await.context(ERASURES)?;
        }
    }
    Ok(())
}

fn entries<T: prost::Name + Default>(folder: &Path, name: &'static str) -> Result<Vec<T>> {
    if !folder.join(name).exists() {
        return Ok(Vec::new());
    }
    let (mut lines, mut entries) = (Lines::open(&folder.join(name)).context(name)?, Vec::new());
    while let Some(line) = lines.next_line()? {
        let entry = line.and_then(|line| output::from_json(&line));
        entries.push(entry.with_context(|| format!("{name}, line {}", lines.place.line))?);
    }
    Ok(entries)
}

fn manifest(folder: &Path) -> Result<Manifest> {
    let text = text_file::read(&folder.join(MANIFEST)).with_context(|| {
        format!(
            "it is a folder, and no whole one of `afterword export --all`, for want of {MANIFEST}"
        )
    })?;
    let value: serde_json::Value = serde_json::from_str(&text).with_context(|| MANIFEST)?;
    ensure!(
        value["format"].as_u64().is_none_or(|format| format <= FORMAT.into()),
        "a newer Afterword wrote it; upgrade this one"
    );
    serde_json::from_value(value).with_context(|| MANIFEST)
}

/// What the profile has set itself stays.
async fn settings(client: &Client, profile: &str, manifest: &Manifest) -> Result<()> {
    let own = crate::commands::profile(client, profile).await?;
    let unless_set = |own: &str, given: &String| own.is_empty().then(|| given.clone());
    let request = UpdateProfileRequest {
        profile: profile.to_owned(),
        instructions: unless_set(&own.instructions, &manifest.instructions),
        time_zone: unless_set(&own.time_zone, &manifest.time_zone),
        require_learning_approval: manifest.require_learning_approval.then_some(true),
        ..Default::default()
    };
    Ok(client.call(request).await.map(drop)?)
}

/// Each rests on those before it, so the first that fails ends it.
async fn changesets(importer: &mut Importer, path: &Path, manifest: &Manifest) -> Result<()> {
    let (mut lines, mut count) = (Lines::open(path).with_context(|| CHANGESETS)?, 0);
    let mask = mask(&manifest.profile) ^ mask(&importer.profile);
    let mut left_out = HashSet::new();
    while let Some(line) = lines.next_line()? {
        let place = format!("{CHANGESETS}, line {}", lines.place.line);
        let mut changeset: WholeChangeset =
            line.and_then(|line| output::from_json(&line)).context(place.clone())?;
        rename(&mut changeset, mask);
        changeset.edits.retain(|edit| !left_out.contains(&item(edit)));
        store(importer, changeset, &mut left_out).await.context(place)?;
        importer.progress(0, 1);
        count += 1;
    }
    ensure!(
        count >= manifest.changesets,
        "{CHANGESETS} has {count} of its {} changesets; copy all of it, and import it again",
        manifest.changesets
    );
    Ok(())
}

async fn store(
    importer: &mut Importer,
    changeset: WholeChangeset,
    left_out: &mut HashSet<String>,
) -> Result<()> {
    if changeset.edits.is_empty() {
        return Ok(());
    }
    let profile = importer.profile.clone();
    let request = ImportChangesetRequest {
        profile,
        changeset: Some(changeset.clone()),
        ..Default::default()
    };
    let response = match &importer.client {
        Some(client) => client.call(request).await?,
        None => ImportChangesetResponse::default(),
    };
    let (skipped, stored): (Vec<_>, Vec<_>) =
        changeset.edits.iter().partition(|edit| response.skipped_edit_ids.contains(&edit.edit_id));
    for name in skipped.into_iter().map(item).filter(|name| left_out.insert(name.clone())) {
        importer.report.skip(&name, "the profile has another version of it, or has erased it");
    }
    let totals = &mut importer.report.totals;
    if response.already_there {
        totals.already_there += 1;
    } else if !stored.is_empty() {
        totals.changesets += 1;
        for edit in stored.iter().filter(|edit| edit.version == 1) {
            match edit.item {
                Some(whole_edit::Item::Skill(_)) => totals.skills += 1,
                _ => totals.memories += 1,
            }
        }
    }
    Ok(())
}

fn item(edit: &WholeEdit) -> String {
    match &edit.item {
        Some(whole_edit::Item::Skill(skill)) => format!("skill {}", skill.name),
        Some(whole_edit::Item::Memory(memory)) => format!("memory {}", memory.memory_id),
        None => String::new(),
    }
}

/// An id is unique in a store, which may have both profiles. So in one of another name its random end is another, the
/// same at each import, and the first again when it comes back.
fn rename(changeset: &mut WholeChangeset, mask: u32) {
    let edits = changeset.edits.iter_mut().flat_map(|edit| {
        [&mut edit.edit_id, &mut edit.before_edit_id].into_iter().chain(&mut edit.source_edit_ids)
    });
    for id in edits.chain([&mut changeset.changeset_id]) {
        let end = afterword_client::handle(id);
        if let Ok(number) = u32::from_str_radix(end, 16) {
            *id = format!("{}{:08x}", &id[..id.len() - end.len()], number ^ mask);
        }
    }
}

fn mask(profile: &str) -> u32 {
    u32::from_str_radix(&afterword_kit::blob::id(profile.as_bytes())[..8], 16).unwrap_or_default()
}
