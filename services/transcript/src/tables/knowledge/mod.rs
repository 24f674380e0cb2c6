//! A profile's knowledge: changesets, their edits, and the messages that those cite.
//!
//! No item is stored as such. It is its latest edit that stands, so any revision can be read again, and
//! an undo unlearns by hiding the cited rows.

pub(crate) mod changesets;
pub(crate) mod citations;
pub(crate) mod edits;
pub(crate) mod skills;

use afterword_kit::{ProfileName, Reason};
use afterword_proto::internal::v1::KnowledgeChange;

use super::sessions::SessionKey;
use crate::{
    db::{Connection, Sql},
    error::{Error, Result},
};

pub(crate) async fn revision(db: &mut Connection, profile: &ProfileName) -> Result<u64> {
    let sql = Sql::new("SELECT revision FROM knowledge WHERE profile = $1").bind(profile);
    sql.optional(db).await?.map_or(Ok(0), |row| row.get("revision"))
}

/// Keeps other writers of this profile's knowledge out until the transaction ends, and gives the revision.
pub(super) async fn lock(db: &mut Connection, profile: &ProfileName) -> Result<u64> {
    let sql = "INSERT INTO knowledge (profile, revision) VALUES ($1, 0)
               ON CONFLICT (profile) DO UPDATE SET revision = knowledge.revision RETURNING revision";
    Sql::new(sql).bind(profile).one(db).await?.get("revision")
}

async fn raise(db: &mut Connection, profile: &ProfileName) -> Result<()> {
    let sql = "UPDATE knowledge SET revision = revision + 1 WHERE profile = $1";
    Sql::new(sql).bind(profile).execute(db).await.map(drop)
}

/// Applies a change, if it was decided on the current revision. Its citations are of `session`'s rows.
pub(crate) async fn apply(
    db: &mut Connection,
    profile: &ProfileName,
    session: Option<SessionKey>,
    change: KnowledgeChange,
) -> Result<()> {
    let KnowledgeChange { base_revision, changeset, edits, rulings, corroborations } = change;
    if lock(db, profile).await? != base_revision {
        let message = "the profile's knowledge changed meanwhile; try again";
        return Err(Error::refused(Reason::KnowledgeConflict, message));
    }
    if changeset.is_none() && rulings.is_empty() && corroborations.is_empty() {
        return Ok(());
    }
    let revision = base_revision + 1;
    if let Some(changeset) = &changeset {
        changesets::insert(db, profile, revision, changeset).await?;
    }
    for edit in edits {
        edits::insert(db, profile, session, revision, edit).await?;
    }
    for (edit_id, ruling) in &rulings {
        edits::rule(db, profile, revision, edit_id, ruling).await?;
    }
    for more in corroborations {
        citations::insert(db, session, &more.edit_id, more.citation.unwrap_or_default()).await?;
    }
    raise(db, profile).await
}

/// Call it before rows are hidden or restored. If any is cited, those who keep a copy must read again.
pub(crate) async fn before_marking(
    db: &mut Connection,
    profile: &ProfileName,
    session: SessionKey,
    from_position: u64,
) -> Result<()> {
    lock(db, profile).await?;
    if citations::any_from(db, session, from_position).await? {
        raise(db, profile).await?;
    }
    Ok(())
}

/// Erases a session's quotes, and the edits that nothing else speaks for; but unless it is to `forget`, what
/// is applied stays. Call it while the session's messages still exist.
pub(crate) async fn erase_session(
    db: &mut Connection,
    profile: &ProfileName,
    (session, session_id): (SessionKey, &str),
    forget: bool,
) -> Result<()> {
    lock(db, profile).await?;
    if !forget {
        edits::release_from(db, profile, session).await?;
    }
    citations::erase_session(db, session).await?;
    if edits::erase_uncited(db, profile, session_id).await? {
        changesets::erase_empty(db, profile).await?;
        skills::erase_unused(db, profile).await?;
    }
    raise(db, profile).await
}
