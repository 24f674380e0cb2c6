//! Erasing edits, and with them each place that repeats their text. Every such place is found by a link, so the
//! work grows with what is erased and not with the profile.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use afterword_kit::ProfileName;
use afterword_knowledge::{
    index::likeness,
    rules::{self, Erasure, Reach},
};
use afterword_proto::{
    handle,
    internal::v1::{EditRecord, Quoted},
    v1::EditOutcome,
};
use tokio::task::spawn_blocking;

use super::{
    REFUSED, Revision, changesets, citations, edits, items, keys, skills,
    sources::{self, Kin},
    unlearned,
};
use crate::{
    db::{Connection, Sql},
    error::Result,
    tables::{mentions, recall::forgotten, receipts, runs, sessions::SessionKey},
};

/// With any memory that does not stand and has the same words, or that a curation merged with it, split it from or split
/// it into.
pub(super) async fn of_item(
    db: &mut Connection,
    revision: &mut Revision<'_>,
    item_key: &str,
) -> Result<()> {
    let profile = revision.profile;
    refuse_if_carried_on(db, profile, item_key).await?;
    let (mut histories, mut unvisited) = (BTreeMap::new(), vec![(item_key.to_owned(), Kin::Heirs)]);
    while let Some((twin, reached_as)) = unvisited.pop() {
        if histories.contains_key(&twin)
            || twin != item_key && items::stands(db, profile, &twin).await?
        {
            continue;
        }
        let history = edits::of_item(db, profile, &twin).await?;
        // First, so that a copy which is dated by this is older than the erasure of the words.
        if history.iter().any(|edit| edit.item().as_memory().is_some()) {
            unlearned::insert_evidence(db, profile, &twin).await?;
        }
        for likeness in
            history.iter().filter(|edit| !edit.removes()).map(|edit| likeness(edit.item()))
        {
            unlearned::insert(db, profile, unlearned::now([likeness])).await?;
            if twin == item_key {
                let alike = keys::items_like(db, profile, likeness).await?;
                unvisited.extend(alike.into_iter().map(|key| (key, Kin::Heirs)));
            }
        }
        // The other parts of a whole have nothing of the erased one.
        for kin in
            [Kin::Sources].into_iter().chain((reached_as == Kin::Heirs).then_some(Kin::Heirs))
        {
            let found = sources::sharing_text(db, profile, &twin, kin).await?;
            unvisited.extend(found.into_iter().map(|key| (key, kin)));
        }
        histories.insert(twin, history);
    }
    for (item_key, history) in histories {
        // Or recall would find the same fact where it was said.
        if history.iter().any(|edit| edit.item().as_memory().is_some()) {
            forgotten::insert(db, profile, None, &item_key).await?;
        }
        let doomed = history.iter().map(|edit| edit.edit_id.clone()).collect();
        erase(db, revision, &item_key, history, doomed, Reach::Edits).await?;
    }
    Ok(())
}

/// Whoever erases a memory that a curation has replaced may mean its successors or not, and must not think that they are gone.
async fn refuse_if_carried_on(
    db: &mut Connection,
    profile: &ProfileName,
    item_key: &str,
) -> Result<()> {
    if items::stands(db, profile, item_key).await? {
        return Ok(());
    }
    let mut standing = BTreeSet::new();
    let (mut seen, mut unvisited) = (HashSet::new(), vec![item_key.to_owned()]);
    while let Some(key) = unvisited.pop() {
        if items::stands(db, profile, &key).await? {
            standing.insert(handle(&key).to_owned());
        } else if seen.insert(key.clone()) {
            unvisited.extend(sources::sharing_text(db, profile, &key, Kin::Heirs).await?);
        }
    }
    if standing.is_empty() {
        return Ok(());
    }
    let handles = Vec::from_iter(standing).join(" and ");
    let message = format!(
        "is of a memory that a curation has made into {handles}; erase what you mean of that, and it goes too"
    );
    Err(afterword_kit::Error::invalid("memory_id", message).into())
}

/// Erases a session's quotes, its refused proposals, and the edits that nothing else speaks for; but unless it is
/// to `forget`, what is applied stays. Call it while the session's messages still exist.
pub(crate) async fn of_session(
    db: &mut Connection,
    revision: &mut Revision<'_>,
    (session, session_id): (SessionKey, &str),
    forget: bool,
) -> Result<()> {
    let profile = revision.profile;
    if forget {
        unlearned::insert_session(db, profile, (session, session_id)).await?;
    }
    let cited = citations::items_from(db, session, 0).await?;
    citations::release(db, session, forget).await?;
    citations::erase_session(db, session).await?;
    for item_key in cited {
        let sql =
            "SELECT edit_id FROM edits e WHERE profile = $1 AND item_key = $2 AND anchored = 1
               AND NOT EXISTS (SELECT 1 FROM citations c WHERE c.edit_id = e.edit_id)";
        let uncited: Vec<String> =
            Sql::new(sql).bind(profile).bind(&item_key).column(db, "edit_id").await?;
        if !uncited.is_empty() {
            let history = edits::of_item(db, profile, &item_key).await?;
            let reach = if forget { Reach::Text } else { Reach::Edits };
            let doomed = HashSet::from_iter(uncited);
            for edit in history.iter().filter(|edit| forget && doomed.contains(&edit.edit_id)) {
                erase_confirmed(db, revision, edit).await?;
            }
            erase(db, revision, &item_key, history, doomed, reach).await?;
        }
        revision.revises(item_key);
    }
    let sql = Sql::new(format!(
        "SELECT edit_id FROM changesets c CROSS JOIN edits e
         WHERE c.profile = $1 AND c.session_id = $2 AND e.changeset_id = c.changeset_id AND e.outcome = {REFUSED}"
    ));
    let refused = sql.bind(profile).bind(session_id).column(db, "edit_id").await?;
    delete(db, refused).await
}

/// Other agents' proposals that an edit bore out. They have its words, and no citation to go with.
async fn erase_confirmed(
    db: &mut Connection,
    revision: &mut Revision<'_>,
    edit: &EditRecord,
) -> Result<()> {
    for item_key in keys::items_like(db, revision.profile, likeness(edit.item())).await? {
        let history = edits::of_item(db, revision.profile, &item_key).await?;
        if history.iter().all(|other| other.outcome() == EditOutcome::Confirmed) {
            let doomed = history.iter().map(|other| other.edit_id.clone()).collect();
            erase(db, revision, &item_key, history, doomed, Reach::Edits).await?;
        }
    }
    Ok(())
}

async fn erase(
    db: &mut Connection,
    revision: &mut Revision<'_>,
    item_key: &str,
    history: Vec<EditRecord>,
    doomed: HashSet<String>,
    reach: Reach,
) -> Result<()> {
    let profile = revision.profile;
    let gone_wholly = doomed.len() == history.len();
    let plan = move || rules::erase(history, reach, |edit| doomed.contains(&edit.edit_id));
    // Not in the profile's share of the pool: its writes wait for this, and so would wait for its scans.
    let Erasure { changes, lost_terms, summarised } = spawn_blocking(plan).await?;

    // A refused proposal rests on nothing, so a word in common is all that can say where its text came from.
    let mut deleted = keys::refusals_with(db, profile, &lost_terms).await?;
    if gone_wholly {
        let sql = format!(
            "SELECT edit_id FROM edits WHERE profile = $1 AND item_key = $2 AND outcome = {REFUSED}"
        );
        deleted.extend(
            Sql::new(sql).bind(profile).bind(item_key).column::<String>(db, "edit_id").await?,
        );
    }
    // A turn's call stays linked to its edit when a second opinion refuses that.
    for edit_id in &deleted {
        mentions::erase(db, revision, edit_id).await?;
    }
    for (changeset_id, item) in &summarised {
        let run_id = changesets::run_id(db, changeset_id).await?;
        runs::redact(db, profile, &run_id, |summary| rules::summary_without(summary, item)).await?;
    }
    let (mut files, mut parts) = (BTreeSet::new(), Vec::new());
    for (old, new) in &changes {
        if reach == Reach::Text {
            parts.extend(sources::parts(db, &old.edit_id).await?);
        }
        if new.is_none() {
            redact_shared_quotes(db, &old.edit_id, item_key, &lost_terms).await?;
        }
        if new.as_ref().is_none_or(|new| new.item != old.item) {
            mentions::erase(db, revision, &old.edit_id).await?;
        }
        files.extend(skills::files_of(old));
        match new {
            Some(new) => edits::rewrite(db, profile, new).await?,
            None => deleted.push(old.edit_id.clone()),
        }
    }
    delete(db, deleted).await?;
    skills::erase_unused_files(db, profile, files).await?;
    receipts::WITHIN_PROFILE.erase_item(db, profile, item_key).await?;
    revision.revises(item_key.to_owned());
    revision.erases_edits();
    for part in parts.into_iter().filter(|part| rules::has_any_term(part.item(), &lost_terms)) {
        let item_key = part.item().key();
        let history = edits::of_item(db, profile, &item_key).await?;
        Box::pin(erase(db, revision, &item_key, history, [part.edit_id].into(), reach)).await?;
    }
    Ok(())
}

/// With any changeset that has no other edit.
async fn delete(db: &mut Connection, edit_ids: Vec<String>) -> Result<()> {
    let mut changeset_ids = BTreeSet::<String>::new();
    for edit_id in &edit_ids {
        forgotten::release(db, edit_id).await?;
        let sql = Sql::new("DELETE FROM edits WHERE edit_id = $1 RETURNING changeset_id");
        changeset_ids.extend(sql.bind(edit_id).column::<String>(db, "changeset_id").await?);
    }
    for changeset_id in &changeset_ids {
        changesets::delete_if_empty(db, changeset_id).await?;
    }
    Ok(())
}

/// One sentence may be the evidence of two items. The other's quote loses the words that only the erased one had.
async fn redact_shared_quotes(
    db: &mut Connection,
    edit_id: &str,
    item_key: &str,
    lost_terms: &BTreeSet<String>,
) -> Result<()> {
    let sql = "SELECT e.*, 0 AS withdrawn, c.lineage, c.quote FROM citations own CROSS JOIN citations c CROSS JOIN edits e
        WHERE own.edit_id = $1 AND (c.lineage = own.lineage OR c.referent = own.lineage
          OR c.lineage = own.referent OR c.referent = own.referent) AND e.edit_id = c.edit_id AND e.item_key <> $2";
    for row in Sql::new(sql).bind(edit_id).bind(item_key).all(db).await? {
        let (other, mut quoted) = (edits::record(&row)?, row.record::<Quoted>("quote")?);
        let referent = quoted.referent.as_mut().map(|referent| &mut referent.quote);
        for quote in referent.into_iter().chain([&mut quoted.quote]) {
            *quote = rules::quote_without(quote, lost_terms, other.item());
        }
        let sql = Sql::new("UPDATE citations SET quote = $3 WHERE edit_id = $1 AND lineage = $2");
        let sql = sql.bind(&other.edit_id).bind(row.get::<i64>("lineage")?);
        sql.bind_record(&quoted).execute(db).await?;
    }
    Ok(())
}
