//! `afterword memory`.

use afterword_client::{
    v1::*,
    wording::{evidence_lines, indented, origin},
};
use anyhow::{Result, ensure};

use super::{Remote, changes, recall};
use crate::{
    args::{self, MemoryAction, MemoryFilter, Placing, Target},
    output,
};

pub(super) async fn run(remote: &Remote, args: args::Memory) -> Result<()> {
    let blank = PutMemoryRequest { profile: remote.profile(), ..Default::default() };
    let of = |memory_id: String| {
        ensure!(!memory_id.is_empty(), "the id is empty; `afterword memory` lists them");
        Ok(PutMemoryRequest { memory_id, ..blank.clone() })
    };
    let pin = |ids: Vec<String>, pinned| -> Result<Vec<_>> {
        ids.into_iter().map(|id| Ok(PutMemoryRequest { pinned: Some(pinned), ..of(id)? })).collect()
    };
    let puts = match args.action.unwrap_or(MemoryAction::List(MemoryFilter::default())) {
        MemoryAction::List(filter) => return list(remote, filter).await,
        MemoryAction::Search { query, limit } => {
            let (profile, query, kinds) =
                (remote.profile(), query.join(" "), vec![RecallKind::Memory.into()]);
            return recall::print(
                remote,
                RecallRequest { profile, query, kinds, limit, ..Default::default() },
            )
            .await;
        }
        MemoryAction::Add { content, target, pin, placing: Placing { project, when } } => {
            let target = match target {
                Target::User => MemoryTarget::User,
                Target::Notes => MemoryTarget::Notes,
            };
            vec![PutMemoryRequest {
                content,
                target: target.into(),
                pinned: Some(pin),
                project,
                when,
                ..blank.clone()
            }]
        }
        MemoryAction::Edit { id, content, placing: Placing { project, when } } => {
            vec![PutMemoryRequest {
                content: content.unwrap_or_default(),
                project,
                when,
                ..of(id)?
            }]
        }
        MemoryAction::Pin { ids } => pin(ids, true)?,
        MemoryAction::Unpin { ids } => pin(ids, false)?,
        MemoryAction::Delete { ids, erase } => return delete(remote, ids, erase).await,
    };
    for put in puts {
        let memory = remote.client.knowledge().put_memory(put).await?.into_inner().memory;
        remote.output.item(&memory.unwrap_or_default(), describe)?;
    }
    Ok(())
}

async fn delete(remote: &Remote, ids: Vec<String>, erase: bool) -> Result<()> {
    let verb = if erase { "Erased" } else { "Deleted" };
    for id in ids {
        let request = DeleteMemoryRequest {
            profile: remote.profile(),
            memory_id: id.clone(),
            erase,
            ..Default::default()
        };
        let deleted = remote.client.knowledge().delete_memory(request).await?.into_inner();
        remote.output.item(&deleted, |_| format!("{verb} memory {id}"))?;
    }
    Ok(())
}

async fn list(remote: &Remote, MemoryFilter { pinned, project }: MemoryFilter) -> Result<()> {
    let request = ListMemoriesRequest { profile: remote.profile(), ..Default::default() };
    let is_wanted = |memory: &Memory| {
        (memory.pinned || !pinned) && project.as_ref().is_none_or(|name| *name == memory.project)
    };
    let (mut memories, mut is_empty) = (remote.client.entries(request), true);
    while let Some(memory) = memories.find(is_wanted).await? {
        remote.output.item(&memory, describe)?;
        is_empty = false;
    }
    if is_empty {
        output::note(match pinned || project.is_some() {
            true => "No memory is like that.",
            false => "No memories yet; `afterword refine` learns them from a conversation.",
        });
    }
    changes::note_pending(remote).await
}

fn describe(memory: &Memory) -> String {
    let target = if memory.target() == MemoryTarget::Notes { "notes" } else { "user" };
    let mut lines = vec![indented(&memory.content)];
    lines.extend(evidence_lines(&memory.evidence));
    let labelled = [("project", &memory.project), ("when", &memory.when)].into_iter();
    lines.extend(
        labelled
            .filter(|(_, text)| !text.is_empty())
            .map(|(label, text)| format!("  {label}: {}", indented(text))),
    );
    lines.push(format!("  {}", origin(memory.author(), memory.updated_at, &memory.changeset_id)));
    let pinned = if memory.pinned { ", pinned" } else { "" };
    lines
        .push(format!("  id: {} ({target}, version {}{pinned})", memory.memory_id, memory.version));
    lines.join("\n")
}
