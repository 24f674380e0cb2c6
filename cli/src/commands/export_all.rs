//! `afterword export --all`. The JSON files are the whole profile; the Markdown ones and the skills' folders are for people
//! and for other agents.

use std::{
    fs::{self, File, Permissions},
    io::{BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use afterword_client::{
    Error, List, Reason,
    v1::*,
    wording::{harmless, origin},
};
use afterword_formats::skill_folder;
use afterword_kit::{
    disk,
    text::{counted, cut},
};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{
    Remote,
    export::{Markdown, escaped},
    profile, sessions,
};
use crate::{
    archive::{CHANGESETS, ERASURES, FORMAT, MANIFEST, Manifest, SCHEDULES, SESSIONS},
    output,
};

const PRIVATE: u32 = 0o700;

pub(super) async fn run(remote: &Remote, folder: &Path) -> Result<()> {
    let settings = profile(&remote.client, &remote.profile).await?;
    prepare(folder).with_context(|| format!("cannot export into {}", folder.display()))?;
    // Before the sessions, so that those have every message which these cite.
    let request = ExportChangesetsRequest { profile: remote.profile(), ..Default::default() };
    let changesets = write_lines(remote, &folder.join(CHANGESETS), request).await?;
    let memories = memories(remote, &folder.join("memories.md")).await?;
    let skills = skills(remote, &folder.join("skills")).await?;
    let request = ListSchedulesRequest { profile: remote.profile(), ..Default::default() };
    let schedules = write_lines(remote, &folder.join(SCHEDULES), request).await?;
    let request = ExportErasuresRequest { profile: remote.profile(), ..Default::default() };
    write_lines(remote, &folder.join(ERASURES), request).await?;
    let sessions = all_sessions(remote, &folder.join(SESSIONS)).await?;
    let manifest = Manifest {
        format: FORMAT,
        profile: settings.name,
        instructions: settings.instructions,
        time_zone: settings.time_zone,
        require_learning_approval: settings.require_learning_approval,
        sessions,
        changesets,
    };
    // Whoever leaves may delete the profile next.
    rustix::fs::sync();
    let mut file = File::create_new(folder.join(MANIFEST))?;
    writeln!(file, "{}", serde_json::to_string_pretty(&manifest)?)?;
    file.sync_all()?;
    disk::sync(folder)?;
    output::line(&match remote.output.json {
        true => json!({"sessions": sessions, "memories": memories, "skills": skills, "changesets": changesets, "schedules": schedules}).to_string(),
        false => format!(
            "Exported {}, {}, {} and {} to {}",
            counted(sessions, "session", "sessions"),
            counted(memories, "memory", "memories"),
            counted(skills, "skill", "skills"),
            counted(changesets, "changeset", "changesets"),
            folder.display()
        ),
    })
}

fn prepare(folder: &Path) -> Result<()> {
    disk::create_private(folder)?;
    ensure!(folder.read_dir()?.next().is_none(), "it is not empty; name a new folder");
    fs::set_permissions(folder, Permissions::from_mode(PRIVATE))?;
    Ok(fs::create_dir(folder.join(SESSIONS))?)
}

fn create(path: &Path) -> Result<BufWriter<File>> {
    Ok(BufWriter::new(
        File::create_new(path).with_context(|| format!("cannot write {}", path.display()))?,
    ))
}

/// Gives how many entries the list has.
async fn write_lines(
    remote: &Remote,
    path: &Path,
    request: impl List<Entry: prost::Name>,
) -> Result<u64> {
    let mut file = create(path)?;
    let count = remote
        .walk(0, request, |one| Ok(writeln!(file, "{}", output::to_json(one, false)?)?))
        .await?;
    file.flush()?;
    Ok(count as u64)
}

async fn memories(remote: &Remote, path: &Path) -> Result<usize> {
    let request = ListMemoriesRequest { profile: remote.profile(), ..Default::default() };
    let mut file = create(path)?;
    writeln!(
        file,
        "# Memories\n\nThis page is for reading. An import takes them from {CHANGESETS}.\n"
    )?;
    let write = |memory: &Memory| Ok(writeln!(file, "{}", harmless(&entry(memory)))?);
    let count = remote.walk(0, request, write).await?;
    file.flush()?;
    Ok(count)
}

fn entry(memory: &Memory) -> String {
    let mut notes = vec![origin(memory.author(), memory.said_at, &memory.changeset_id)];
    notes.extend(memory.pinned.then(|| "pinned".to_owned()));
    notes.extend((!memory.project.is_empty()).then(|| format!("project {}", memory.project)));
    let quotes = memory.evidence.iter();
    notes.extend(quotes.map(|said| format!("“{}” in session {}", said.quote, said.session_id)));
    let notes: String = notes.iter().map(|note| format!("\n  - {}", escaped(note))).collect();
    format!("- {}{notes}", escaped(&memory.content))
}

async fn skills(remote: &Remote, folder: &Path) -> Result<usize> {
    let request = ListSkillsRequest { profile: remote.profile(), ..Default::default() };
    let mut names = Vec::new();
    remote
        .walk(0, request, |skill: &Skill| {
            names.push(skill.name.clone());
            Ok(())
        })
        .await?;
    fs::create_dir(folder)?;
    for name in &names {
        let request = GetSkillRequest {
            profile: remote.profile(),
            name: name.clone(),
            whole: true,
            version: 0,
        };
        let skill = remote.client.call(request).await?.skill.context("the server sent no skill")?;
        skill_folder::write(folder, &skill, false)?;
    }
    Ok(names.len())
}

async fn all_sessions(remote: &Remote, folder: &Path) -> Result<u64> {
    let mut sessions = sessions::matching(remote, |_| true).await?;
    // One that is talked in moves to the top, past a reading that has begun.
    sessions.extend(sessions::matching(remote, |_| true).await?);
    sessions.sort_by_key(|session| {
        (session.created_at.map(afterword_kit::micros), session.session_id.clone())
    });
    sessions.dedup_by(|one, other| one.session_id == other.session_id);
    let (bar, mut count) = (output::progress(sessions.len()), 0);
    for Session { session_id, .. } in sessions {
        let name = session_id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let path = folder.join(format!("{:06}-{}", count + 1, cut(&name, 60)));
        count += u64::from(session(remote, session_id, &path).await?);
        bar.inc(1);
    }
    Ok(count)
}

/// Gives whether it is still there.
async fn session(remote: &Remote, session_id: String, path: &Path) -> Result<bool> {
    let request = ExportSessionRequest { profile: remote.profile(), session_id };
    let mut responses =
        match remote.client.sessions().export_session(request).await.map_err(Error::from) {
            Err(error) if error.reason == Some(Reason::SessionNotFound) => return Ok(false),
            responses => responses?.into_inner(),
        };
    let (mut whole, mut page) =
        (create(&path.with_extension("jsonl"))?, create(&path.with_extension("md"))?);
    let mut document = Markdown::new(&mut page);
    while let Some(response) = responses.message().await? {
        writeln!(whole, "{}", output::to_json(&response, false)?)?;
        document.add(response)?;
    }
    document.flush()?;
    whole.flush()?;
    page.flush()?;
    Ok(true)
}
