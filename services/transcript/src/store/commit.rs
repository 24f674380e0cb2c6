//! The guarded write: a session's row, messages, runs, events, learning and receipt, all or none.

use afterword_kit::{Head, ProfileName, Reason};
use afterword_proto::internal::v1::{CommitRequest, CommitResponse, Rewind};

use crate::{
    db::{Connection, Engine},
    error::{Error, Result},
    fence::{self, Mismatch},
    tables::{
        blobs, compactions, events, grants,
        knowledge::{self, Revision, citations, erasure, stamp},
        mentions::{self, Anchor},
        messages,
        recall::{forgotten, recalled, ticks},
        receipts, runs, search, sessions,
    },
};

pub(super) async fn apply(
    db: &mut Connection,
    engine: Engine,
    profile: &ProfileName,
    commit: CommitRequest,
) -> Result<CommitResponse> {
    let session = commit.session.unwrap_or_default();
    let next = Head::from(session.head.clone());
    let base = commit.base.map(|base| Head::from(Some(base)));
    if next.instance_id.is_empty() || base.as_ref().is_some_and(|base| !follows(&next, base)) {
        return Err(afterword_kit::Error::invalid("session.head", "must follow `base`").into());
    }

    let written = match &base {
        Some(base) => sessions::advance(db, profile, base, &session).await?,
        None => sessions::insert(db, profile, &session).await?,
    };
    let Some((key, mut knowledge_snapshot)) = written else {
        return explain(db, profile, &session.session_id, base.as_ref(), &next).await;
    };

    if commit.erase {
        let mut revision = Revision::begin(db, profile).await?;
        let own = (key, session.session_id, next.instance_id);
        for (key, id, instance_id) in sessions::children(db, key, 0).await?.into_iter().chain([own])
        {
            search::erase_session(db, engine, profile, key).await?;
            receipts::erase_session(db, key).await?;
            erasure::of_session(db, &mut revision, (key, &id), commit.forget).await?;
            blobs::erase_session(db, profile, key).await?;
            sessions::delete(db, key).await?;
            mentions::erase(db, &mut revision, &instance_id).await?;
        }
        revision.erases();
        revision.finish(db).await?;
        receipts::WITHIN_PROFILE.insert(db, profile, commit.receipt.as_ref(), None).await?;
        return Ok(CommitResponse { knowledge_snapshot });
    }
    match commit.fork {
        Some(fork) => {
            let mut revision = Revision::begin(db, profile).await?;
            let fork_id =
                fork.session.as_ref().map(|fork| fork.session_id.clone()).unwrap_or_default();
            Box::pin(apply(
                db,
                engine,
                profile,
                CommitRequest { receipt: commit.receipt, ..*fork },
            ))
            .await?;
            let fork = sessions::locate(db, profile, &fork_id).await?.key;
            mentions::fork(db, &mut revision, key, fork).await?;
            recalled::fork(db, key, fork).await?;
            forgotten::fork(db, key, fork).await?;
            revision.finish(db).await?;
        }
        None => {
            receipts::WITHIN_PROFILE.insert(db, profile, commit.receipt.as_ref(), Some(key)).await?
        }
    }

    if let Some(child) = commit.child {
        let child_id =
            child.session.as_ref().map(|child| child.session_id.clone()).unwrap_or_default();
        Box::pin(apply(db, engine, profile, *child)).await?;
        let child = sessions::locate(db, profile, &child_id).await?.key;
        sessions::set_parent(db, child, key, session.last_position).await?;
    }
    if let Some(change) = commit.knowledge {
        let mut revision = Revision::begin(db, profile).await?;
        knowledge::apply(db, &mut revision, Some(key), change).await?;
        revision.finish(db).await?;
    }
    if let Some(rewind) = commit.rewind.as_ref().or(commit.restore.as_ref()) {
        let mut revision = Revision::begin(db, profile).await?;
        if let Some(foreseen) = commit.withdraws
            && foreseen.changeset_ids
                != citations::resting_on(db, key, rewind.from_position).await?
        {
            return Err(knowledge::conflict());
        }
        let whole = Rewind { from_position: 0, prompt_position: 0, ..rewind.clone() };
        let children = sessions::children(db, key, rewind.from_position).await?;
        for (key, rewind) in children.iter().map(|child| (child.0, &whole)).chain([(key, rewind)]) {
            match commit.rewind {
                Some(_) => messages::rewind(db, key, rewind).await?,
                None => messages::restore(db, key, rewind).await?,
            }
        }
        ticks::changed(db, profile, key).await?;
        for item_key in citations::items_from(db, key, rewind.from_position).await? {
            revision.revises(item_key);
        }
        revision.finish(db).await?;
    }
    let first_position = commit.messages.first().map(|message| message.position);
    messages::insert(db, key, commit.messages).await?;
    if let Some(sources) = &commit.sources {
        let call = first_position.map_or(Anchor::Open(&sources.open_call_id), Anchor::Result);
        let mut revision = Revision::begin(db, profile).await?;
        mentions::insert(db, &mut revision, key, call, sources).await?;
        revision.finish(db).await?;
    }
    if let Some(recollection) = commit.recollection {
        // So that no edit is erased just as it is referred to.
        stamp::lock(db, profile).await?;
        recalled::insert(db, profile, key, recollection).await?;
    }
    blobs::keep(db, profile, key, commit.blobs).await?;
    for turn_id in &commit.forgotten_turn_ids {
        forgotten::insert_for_good(db, key, turn_id).await?;
    }
    for grant in &commit.grants {
        grants::insert(db, profile, key, grant).await?;
    }
    for compaction in &commit.compactions {
        compactions::insert(db, key, compaction).await?;
    }
    for run in commit.runs {
        runs::put(db, key, run).await?;
    }
    events::insert(db, key, commit.events).await?;
    if !commit.used_skill.is_empty() {
        knowledge::skills::count_use(db, profile, &commit.used_skill).await?;
    }
    if commit.refresh_knowledge {
        knowledge_snapshot = stamp::get(db, profile).await?.revision;
        sessions::set_knowledge_snapshot(db, key, knowledge_snapshot).await?;
    }
    Ok(CommitResponse { knowledge_snapshot })
}

fn follows(next: &Head, base: &Head) -> bool {
    (&next.instance_id, next.epoch) == (&base.instance_id, base.epoch)
        && next.commit_count.checked_sub(base.commit_count) == Some(1)
        && next.revision >= base.revision
        && next.event_seq >= base.event_seq
}

/// Answers a commit whose guard did not hold, which is a success only if it has landed before.
async fn explain(
    db: &mut Connection,
    profile: &ProfileName,
    id: &str,
    base: Option<&Head>,
    next: &Head,
) -> Result<CommitResponse> {
    let landed = |stored: &sessions::Located| CommitResponse {
        knowledge_snapshot: stored.knowledge_snapshot,
    };
    let (stored, base) = match (sessions::locate(db, profile, id).await, base) {
        (Ok(stored), None) if stored.head.instance_id == next.instance_id => {
            return Ok(landed(&stored));
        }
        // If it is not the id that is taken, it is the source key.
        (Ok(_) | Err(Error::Refused(_)), None) => {
            let message = format!(
                "session `{id}` exists in profile `{profile}`; use it, or choose another id"
            );
            return Err(Error::refused(Reason::SessionExists, message));
        }
        (Ok(stored), Some(base)) => (stored, base),
        (Err(error), _) => return Err(error),
    };
    match fence::explain(&stored.head, base, next) {
        Mismatch::AlreadyLanded => Ok(landed(&stored)),
        Mismatch::Replaced | Mismatch::Fenced => Err(owner_moved()),
        Mismatch::Stale => {
            let message = "the session changed after this write was planned; read it and try again";
            Err(Error::refused(Reason::RevisionConflict, message))
        }
    }
}

pub(super) fn owner_moved() -> Error {
    let message = "another node owns this session now; try again, with the same `request_id`";
    Error::refused(Reason::OwnerMoved, message)
}
