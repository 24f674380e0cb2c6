//! Vectors: which texts lack one, and their rows. Each write is guarded, so none outlives the text that it is of.

use afterword_kit::ProfileName;
use afterword_knowledge::recall::Vector;

use super::{
    texts::{self, vector},
    ticks,
};
use crate::{
    db::{Connection, Row, Sql},
    error::{Error, Result},
    tables::{knowledge::items, messages, sessions::SessionKey},
};

/// Texts to a write, so that one profile's backlog lets the next profile's turn come soon.
const BATCH: u32 = 16;
const TICKS_PER_READ: u64 = 256;

/// Texts to embed, and what their vectors are to be stored under.
pub(crate) struct Batch {
    /// An empty one gets no vector.
    pub(crate) texts: Vec<String>,
    owners: Owners,
}

enum Owners {
    /// Each with its key, its revision and its edit. Each has two texts.
    Items(Vec<(String, u64, String)>),
    Messages {
        session: SessionKey,
        instance_id: String,
        after: u64,
        through: u64,
        message_keys: Vec<i64>,
    },
}

/// Items first, and then the messages of the most recently active session that has any.
pub(crate) async fn wanted(db: &mut Connection, profile: &ProfileName) -> Result<Option<Batch>> {
    let sql = format!(
        "SELECT e.*, 0 AS withdrawn, i.revision AS item_revision FROM items i {} CROSS JOIN edits e
         WHERE i.profile = $1 AND i.unembedded = 1 AND e.edit_id = i.edit_id LIMIT $2",
        db.by_index("items_to_embed")
    );
    let (mut texts, mut owners) = (Vec::new(), Vec::new());
    for row in Sql::new(sql).bind(profile).bind(BATCH).all(db).await? {
        let edit = items::record(&row, true)?;
        texts.extend(texts::of_item(&edit));
        owners.push((row.get("item_key")?, row.get("item_revision")?, edit.edit_id));
    }
    match owners.is_empty() {
        true => wanted_messages(db, profile).await,
        false => Ok(Some(Batch { texts, owners: Owners::Items(owners) })),
    }
}

async fn wanted_messages(db: &mut Connection, profile: &ProfileName) -> Result<Option<Batch>> {
    let sql = "SELECT session_key, instance_id, embedded_through, last_position FROM sessions
               WHERE profile = $1 AND embedded_through < last_position ORDER BY updated_at DESC LIMIT 1";
    let Some(row) = Sql::new(sql).bind(profile).optional(db).await? else { return Ok(None) };
    let (session, after): (_, u64) = (SessionKey::read(&row)?, row.get("embedded_through")?);
    let through = row.get::<u64>("last_position")?.min(after + u64::from(BATCH));

    let (mut texts, mut message_keys) = (Vec::new(), Vec::new());
    let add = |row: &Row| {
        let message = messages::record(row)?;
        // One that is hidden gets its vector too, in case it is restored.
        if let Some(text) = texts::of_message(&message) {
            texts.push(afterword_kit::text::cut(&text, 4096).to_owned());
            message_keys.push(row.get("message_key")?);
        }
        Ok(true)
    };
    let sql = "SELECT * FROM messages WHERE session_key = $1 AND position > $2 AND position <= $3 ORDER BY position";
    Sql::new(sql).bind(session.get()).bind(after).bind(through).visit(db, add).await?;
    let owners = Owners::Messages {
        session,
        instance_id: row.get("instance_id")?,
        after,
        through,
        message_keys,
    };
    Ok(Some(Batch { texts, owners }))
}

/// Stores those of a batch's vectors whose texts are still as they were read. `vectors` has one for each text.
pub(crate) async fn put(
    db: &mut Connection,
    profile: ProfileName,
    embedder: i64,
    batch: Batch,
    vectors: Vec<Vec<u8>>,
) -> Result<()> {
    let tick = async |db: &mut Connection| match ticks::next(db, &profile).await? {
        marks if marks.embedder == embedder => Ok(marks.tick),
        _ => Err(Error::Unfit("the vectors are being made anew, or by another model".into())),
    };
    match batch.owners {
        Owners::Items(owners) => {
            let tick = tick(db).await?;
            for ((item_key, revision, edit_id), [own, when]) in
                owners.iter().zip(vectors.as_chunks().0)
            {
                let sql = "UPDATE items SET unembedded = 0 WHERE profile = $1 AND item_key = $2 AND revision = $3 AND edit_id = $4";
                if Sql::new(sql)
                    .bind(&profile)
                    .bind(item_key)
                    .bind(*revision)
                    .bind(edit_id)
                    .execute(db)
                    .await?
                    > 0
                {
                    let sql =
                        "INSERT INTO edit_vectors (edit_id, profile, tick, vector, when_vector)
                               VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
                    Sql::new(sql)
                        .bind(edit_id)
                        .bind(&profile)
                        .bind(tick)
                        .bind(&own[..])
                        .bind(&when[..])
                        .execute(db)
                        .await?;
                }
            }
        }
        Owners::Messages { session, instance_id, after, through, message_keys } => {
            let sql = "UPDATE sessions SET embedded_through = $4
                       WHERE session_key = $1 AND instance_id = $2 AND embedded_through = $3";
            if Sql::new(sql)
                .bind(session.get())
                .bind(&instance_id)
                .bind(after)
                .bind(through)
                .execute(db)
                .await?
                == 0
            {
                return Ok(());
            }
            let tick = tick(db).await?;
            for (message_key, vector) in message_keys.into_iter().zip(vectors) {
                let sql = "INSERT INTO message_vectors (message_key, profile, tick, vector)
                           VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
                Sql::new(sql)
                    .bind(message_key)
                    .bind(&profile)
                    .bind(tick)
                    .bind(vector)
                    .execute(db)
                    .await?;
            }
        }
    }
    Ok(())
}

/// Says that the vectors are of no model, and deletes some. Returns whether there were any.
pub(crate) async fn discard(db: &mut Connection, profile: ProfileName) -> Result<bool> {
    ticks::erased(db, &profile, true).await?;
    Sql::new("UPDATE knowledge SET embedder = 0 WHERE profile = $1")
        .bind(&profile)
        .execute(db)
        .await?;
    let mut deleted = 0;
    for (table, key) in [("edit_vectors", "edit_id"), ("message_vectors", "message_key")] {
        let some = format!(
            "SELECT {key} FROM {table} WHERE profile = $1 LIMIT {}",
            crate::tables::ROWS_PER_TRIM
        );
        deleted += Sql::new(format!("DELETE FROM {table} WHERE {key} IN ({some})"))
            .bind(&profile)
            .execute(db)
            .await?;
    }
    Ok(deleted > 0)
}

/// Has every text wait for a vector of this model. Call it once all others have been discarded.
pub(crate) async fn begin(db: &mut Connection, profile: ProfileName, embedder: i64) -> Result<()> {
    ticks::erased(db, &profile, true).await?;
    let sql = "UPDATE items SET unembedded = 1 WHERE profile = $1 AND edit_id IS NOT NULL AND unembedded = 0";
    Sql::new(sql).bind(&profile).execute(db).await?;
    let sql = Sql::new("UPDATE knowledge SET embedder = $2 WHERE profile = $1");
    sql.bind(&profile).bind(embedder).execute(db).await.map(drop)
}

/// The part of `begin` that locks sessions' rows, and so must not hold the profile's lock.
pub(crate) async fn rewind(db: &mut Connection, profile: ProfileName) -> Result<()> {
    let sql = Sql::new(
        "UPDATE sessions SET embedded_through = 0 WHERE profile = $1 AND embedded_through > 0",
    );
    sql.bind(&profile).execute(db).await.map(drop)
}

/// The ticks after one, up to another, in steps that each read few rows.
pub(crate) fn spans(after: u64, through: u64) -> impl Iterator<Item = (u64, u64)> {
    std::iter::successors(Some(after), |after| Some(after + TICKS_PER_READ))
        .take_while(move |after| *after < through)
        .map(move |after| (after, through.min(after + TICKS_PER_READ)))
}

/// Those that were written in a span of ticks, by their items' keys and their edits.
pub(crate) async fn of_edits(
    db: &mut Connection,
    profile: &ProfileName,
    (after, through): (u64, u64),
) -> Result<Vec<(String, String, [Option<Vector>; 2])>> {
    let sql = "SELECT e.item_key, e.edit_id, v.vector, v.when_vector FROM edit_vectors v CROSS JOIN edits e
               WHERE v.profile = $1 AND v.tick > $2 AND v.tick <= $3 AND e.edit_id = v.edit_id";
    let read = |row: &Row| {
        Ok((
            row.get("item_key")?,
            row.get("edit_id")?,
            [vector(row, "vector")?, vector(row, "when_vector")?],
        ))
    };
    Sql::new(sql).bind(profile).bind(after).bind(through).all(db).await?.iter().map(read).collect()
}

/// The same, by their sessions and positions.
pub(crate) async fn of_messages(
    db: &mut Connection,
    profile: &ProfileName,
    (after, through): (u64, u64),
) -> Result<Vec<(SessionKey, u64, Option<Vector>)>> {
    let sql = "SELECT m.session_key, m.position, v.vector FROM message_vectors v CROSS JOIN messages m
               WHERE v.profile = $1 AND v.tick > $2 AND v.tick <= $3 AND m.message_key = v.message_key";
    let read =
        |row: &Row| Ok((SessionKey::read(row)?, row.get("position")?, vector(row, "vector")?));
    Sql::new(sql).bind(profile).bind(after).bind(through).all(db).await?.iter().map(read).collect()
}
