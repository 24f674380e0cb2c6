//! Exports and imports of what a profile has learned, with its history and its evidence, and of what it has erased.

use std::collections::HashSet;

use afterword_kit::{Error, Reason, Result, micros, now_micros, pool, timestamp};
use afterword_knowledge::{
    index::likeness,
    rules::{MAX_MEMORY_BYTES, MAX_WHEN_BYTES, as_written},
    skill,
};
use afterword_proto::{
    internal::v1::{
        self as internal, ChangesetEntry, ChangesetRecord, Citation, EditRecord, Item,
        ListEditsRequest, Ruling, item::Kind,
    },
    v1::*,
};
use prost_types::Timestamp;

use super::{Call, List, commit, input, paging};

/// Each is well above what the server itself makes.
const MAX_EDITS: usize = 4096;
const MAX_ERASURES: usize = 1000;
const MAX_REFERENCES: usize = 1024;
const MAX_DETAIL_BYTES: usize = 4 << 10;
const MAX_NAME_BYTES: usize = 400;
const MAX_QUOTE_BYTES: usize = 64 << 10;

pub(crate) async fn export(
    call: Call,
    request: ExportChangesetsRequest,
) -> Result<ExportChangesetsResponse> {
    let list = List::new(&call, &["whole changesets"]);
    let query = internal::ListChangesetsRequest {
        after_revision: Some(list.cursor(&request.page_token)?.unwrap_or_default()),
        limit: paging::limit(request.page_size)?,
        ..Default::default()
    };
    let page = call.store.changesets(query).await?;
    let next_page_token = list.token(page.more, page.entries.last().map(|entry| entry.revision));
    let changesets = page.entries.into_iter().filter_map(whole_changeset).collect();
    Ok(ExportChangesetsResponse { changesets, next_page_token })
}

pub(crate) async fn import(
    call: Call,
    request: ImportChangesetRequest,
) -> Result<ImportChangesetResponse> {
    let given = request.changeset.ok_or_else(|| missing("changeset"))?;
    let (changeset, edits) = pool::run(call.store.name(), || records(given)).await??;
    let query = internal::ListChangesetsRequest {
        changeset_id: changeset.changeset_id.clone(),
        limit: 1,
        ..Default::default()
    };
    let already_there = !call.store.changesets(query).await?.entries.is_empty();
    let needs = ListEditsRequest {
        item_keys: edits.iter().map(|edit| edit.item().key()).collect(),
        likenesses: edits.iter().map(|edit| likeness(edit.item())).collect(),
        ..Default::default()
    };
    commit(&call, changeset.author(), needs, |draft| {
        let (skipped, kept): (Vec<_>, Vec<_>) =
            edits.iter().cloned().partition(|edit| draft.clashes_with(edit));
        if !already_there {
            draft.import(changeset.clone(), kept)?;
        }
        let skipped_edit_ids = skipped.into_iter().map(|edit| edit.edit_id).collect();
        Ok(ImportChangesetResponse { already_there, skipped_edit_ids })
    })
    .await
}

pub(crate) async fn export_erasures(
    call: Call,
    request: ExportErasuresRequest,
) -> Result<ExportErasuresResponse> {
    let list = List::new(&call, &["erasures"]);
    let page = call
        .store
        .erasures(list.cursor(&request.page_token)?, paging::limit(request.page_size)?)
        .await?;
    let next_page_token = list.token(page.more, page.erasures.last().map(|last| last.hash));
    Ok(ExportErasuresResponse { erasures: page.erasures, next_page_token })
}

pub(crate) async fn import_erasures(
    call: Call,
    request: ImportErasuresRequest,
) -> Result<ImportErasuresResponse> {
    require_few("erasures", request.erasures.len(), MAX_ERASURES)?;
    // A time to come would keep the user from saying it anew.
    let dated = |one: Erasure| Ok((one.hash, time("erased_at", one.erased_at)?.min(now_micros())));
    let erasures = request.erasures.into_iter().map(dated).collect::<Result<_>>()?;
    let (change, response) =
        (internal::KnowledgeChange { erasures, ..Default::default() }, ImportErasuresResponse {});
    call.store.commit_knowledge(change, call.receipt(&response)).await?;
    Ok(response)
}

fn whole_changeset(entry: ChangesetEntry) -> Option<WholeChangeset> {
    let ChangesetRecord { changeset_id, author, session_id, run_id, created_at } =
        entry.changeset?;
    let edits = entry.steps.into_iter().filter_map(|step| whole_edit(step.edit?)).collect();
    let created_at = Some(timestamp(created_at));
    Some(WholeChangeset { changeset_id, author, session_id, run_id, created_at, edits })
}

fn whole_edit(edit: EditRecord) -> Option<WholeEdit> {
    let Ruling { outcome, version, ruled_at } = edit.ruling?;
    let evidence = |Citation { evidence, position, referent, .. }| WholeEvidence {
        evidence,
        position,
        referent,
    };
    Some(WholeEdit {
        edit_id: edit.edit_id,
        action: edit.action,
        item: Some(match edit.item?.kind? {
            Kind::Memory(memory) => whole_edit::Item::Memory(memory),
            Kind::Skill(skill) => whole_edit::Item::Skill(skill),
        }),
        outcome,
        withdrawn: edit.withdrawn,
        version,
        ruled_at: Some(timestamp(ruled_at)),
        reason: edit.reason,
        detail: edit.detail,
        opinion: edit.opinion,
        chore: edit.chore,
        author: edit.author,
        session_id: edit.session_id,
        before_edit_id: edit.before_edit_id,
        source_edit_ids: edit.source_edit_ids,
        forgets: edit.forgets,
        evidence: edit.citations.into_iter().map(evidence).collect(),
    })
}

fn records(given: WholeChangeset) -> Result<(ChangesetRecord, Vec<EditRecord>)> {
    let WholeChangeset { changeset_id, author, session_id, run_id, created_at, edits } = given;
    input::id("changeset_id", &changeset_id)?;
    input::choice::<Author>("author", author)?;
    input::label("session_id", &session_id)?;
    input::label("run_id", &run_id)?;
    require_few("edits", edits.len(), MAX_EDITS)?;
    require_unique("edits.edit_id", edits.iter().map(|edit| &edit.edit_id))?;
    let edits = edits.into_iter().map(|edit| record(&changeset_id, edit)).collect::<Result<_>>()?;
    let created_at = time("created_at", created_at)?;
    Ok((ChangesetRecord { changeset_id, author, session_id, run_id, created_at }, edits))
}

fn record(changeset_id: &str, edit: WholeEdit) -> Result<EditRecord> {
    input::id("edit_id", &edit.edit_id)?;
    input::label("session_id", &edit.session_id)?;
    input::text("detail", &edit.detail, MAX_DETAIL_BYTES)?;
    input::choice::<Author>("author", edit.author)?;
    input::choice::<EditReason>("reason", edit.reason)?;
    input::choice::<Opinion>("opinion", edit.opinion)?;
    input::choice::<Chore>("chore", edit.chore)?;
    require_few("evidence", edit.evidence.len(), MAX_REFERENCES)?;
    require_few("source_edit_ids", edit.source_edit_ids.len(), MAX_REFERENCES)?;
    require_unique("source_edit_ids", &edit.source_edit_ids)?;
    let action: EditAction = input::choice("action", edit.action)?;
    let outcome: EditOutcome = input::choice("outcome", edit.outcome)?;
    match outcome {
        EditOutcome::Unspecified | EditOutcome::Withdrawn => return Err(missing("outcome")),
        EditOutcome::Applied if edit.version == 0 => return Err(missing("version")),
        _ => {}
    }
    let is_refused = outcome == EditOutcome::Refused;
    let item = item(edit.item, !is_refused && action != EditAction::Remove)?;
    if item.name().contains('\0') || !is_refused && item.name().is_empty() {
        return Err(missing("item"));
    }
    let ruled_at = time("ruled_at", edit.ruled_at)?;
    Ok(EditRecord {
        edit_id: edit.edit_id,
        changeset_id: changeset_id.to_owned(),
        author: edit.author,
        session_id: edit.session_id,
        action: edit.action,
        item: Some(item),
        before_edit_id: edit.before_edit_id,
        reason: edit.reason,
        detail: edit.detail,
        ruling: Some(Ruling { outcome: edit.outcome, version: edit.version, ruled_at }),
        citations: edit.evidence.into_iter().map(citation).collect::<Result<_>>()?,
        opinion: edit.opinion,
        forgets: edit.forgets,
        chore: edit.chore,
        source_edit_ids: edit.source_edit_ids,
        withdrawn: edit.withdrawn,
        ..EditRecord::default()
    })
}

/// Of one that is refused or removed, little more than its name is kept, and it need not be `whole`.
fn item(given: Option<whole_edit::Item>, whole: bool) -> Result<Item> {
    let (item, times) = match given.ok_or_else(|| missing("item"))? {
        whole_edit::Item::Memory(memory) => {
            let check = if whole { input::required_text } else { input::text };
            check("content", &memory.content, MAX_MEMORY_BYTES)?;
            input::text("when", &memory.when, MAX_WHEN_BYTES)?;
            input::project(&memory.project)?;
            input::choice::<MemoryTarget>("target", memory.target)?;
            input::label("memory_id", &memory.memory_id)?;
            let times = [memory.created_at, memory.updated_at, memory.said_at];
            (Memory { evidence: Vec::new(), ..memory }.into(), times)
        }
        whole_edit::Item::Skill(given) => {
            let (created_at, updated_at) = (given.created_at, given.updated_at);
            let written = as_written(given);
            let skill = if whole {
                skill::check(&written).map_err(|fault| Error::new(Reason::InvalidField, fault))?;
                written
            } else {
                input::text("name", &written.name, MAX_NAME_BYTES)?;
                input::text("description", &written.description, MAX_MEMORY_BYTES)?;
                Skill { name: written.name, description: written.description, ..Skill::default() }
            };
            (Skill { created_at, updated_at, ..skill }.into(), [created_at, updated_at, None])
        }
    };
    times.into_iter().flatten().try_for_each(|at| time("item", Some(at)).map(drop))?;
    Ok(item)
}

fn citation(WholeEvidence { evidence, position, referent }: WholeEvidence) -> Result<Citation> {
    for said in evidence.iter().chain(&referent) {
        input::label("evidence.session_id", &said.session_id)?;
        input::label("evidence.message_id", &said.message_id)?;
        input::text("evidence.quote", &said.quote, MAX_QUOTE_BYTES)?;
    }
    Ok(Citation { evidence, position, referent, said_at: 0 })
}

fn time(field: &str, given: Option<Timestamp>) -> Result<i64> {
    input::time(field, given)?.map(micros).ok_or_else(|| missing(field))
}

fn require_few(field: &str, count: usize, most: usize) -> Result<()> {
    let message = || format!("`{field}` has {count} entries, and may have {most}");
    if count <= most { Ok(()) } else { Err(Error::new(Reason::TooLarge, message())) }
}

fn require_unique<'a>(field: &str, ids: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let mut seen = HashSet::new();
    ids.into_iter().try_for_each(|id| match seen.insert(input::id(field, id)?) {
        true => Ok(()),
        false => Err(Error::invalid(field, "repeats an earlier one; make each unique")),
    })
}

fn missing(field: &str) -> Error {
    Error::invalid(field, "is missing; send it as it was exported")
}
