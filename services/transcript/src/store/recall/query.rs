//! From a request to its hits.

use afterword_embedder::{Model, Priority};
use afterword_kit::{
    ProfileName, Reason, micros, pool,
    text::{abridge, cut},
};
use afterword_knowledge::recall::{Query, Shelf, Vector, rank};
use afterword_proto::{
    MAX_QUERY_BYTES,
    internal::v1::{EditRecord, ReadAroundRequest, RecallRequest, RecallResponse},
    v1::{self, RecallHit, RecallKind},
};
use tokio::sync::OwnedMutexGuard;

use super::index::{Basis, Items, Messages, Name, Origin, Row};
use crate::{
    db::Connection,
    error::{Error, Result},
    store::{Profile, Store},
    tables::{
        recall::{texts, ticks},
        sessions,
    },
};

const MAX_HITS: usize = 100;

impl Store {
    pub(crate) async fn recall(
        &self,
        profile: Profile,
        request: RecallRequest,
    ) -> Result<RecallResponse> {
        let wanted = request.wanted.clone().unwrap_or_default();
        if !wanted.session_id.is_empty() {
            sessions::locate(&mut profile.db.reader().await?, &profile.name, &wanted.session_id)
                .await?;
        }
        let model = self.recall.model().await;
        let wants = |kind| wanted.kinds.is_empty() || wanted.kinds().any(|wanted| wanted == kind);
        let messages = match wants(RecallKind::Message) {
            true => Some(self.messages_index(&profile, model.as_deref()).await?),
            false => None,
        };
        let items = match wants(RecallKind::Memory) || wants(RecallKind::Skill) {
            true => Some(self.items_index(&profile, model.as_deref()).await?),
            false => None,
        };
        // Holding these, a profile has at most two queries in the embedder's queue.
        let text = cut(&wanted.query, MAX_QUERY_BYTES);
        let vector = match model.as_ref().filter(|_| !text.trim().is_empty()) {
            Some(model) => {
                model.embed(text, Priority::Query).await.ok().map(|exact| Vector::new(&exact))
            }
            None => None,
        };
        let (has_model, query) =
            (model.is_some(), Query::new(text, vector).selective(request.selective));
        let (admits, limit) =
            (filter(&request), usize::try_from(wanted.limit).unwrap_or(0).clamp(1, MAX_HITS));
        let search = move || {
            let shelves: Vec<&Shelf<_>> = items
                .iter()
                .map(|items| &items.shelf)
                .chain(messages.iter().map(|messages| &messages.shelf))
                .collect();
            let (hits, more) = rank(&shelves, &query, admits, limit);
            let pending = shelves.iter().map(|shelf| shelf.without_vectors());
            let found = v1::RecallResponse {
                hits: Vec::new(),
                index_pending: if has_model { pending.sum::<usize>() as u64 } else { 0 },
                by_meaning: has_model,
                more,
            };
            (
                Vec::from_iter(
                    hits.into_iter().map(|hit| (hit.passage.origin.row.clone(), hit.score)),
                ),
                found,
                query,
            )
        };
        let (ranked, mut found, query) = pool::run(&profile.name, search).await?;
        let (mut hits, items) =
            profile.read_aside(|db, name| Box::pin(read(db, name, ranked))).await?;
        let bytes = request.text_bytes as usize;
        let is_long = hits.iter().any(|hit| hit.text.len() > bytes);
        let shorten = move || {
            hits.iter_mut().for_each(|hit| hit.text = query.excerpt(&hit.text, bytes));
            hits
        };
        found.hits = if is_long { pool::run(&profile.name, shorten).await? } else { shorten() };
        Ok(RecallResponse { found: Some(found), items })
    }

    pub(crate) async fn read_around(
        &self,
        profile: Profile,
        request: ReadAroundRequest,
    ) -> Result<Vec<RecallHit>> {
        let model = self.recall.model().await;
        let (index, wanted) =
            (self.messages_index(&profile, model.as_deref()).await?, Name::of(&request.message_id));
        let find = move || {
            index.shelf.passages().find_map(|passage| match passage.origin.row {
                Row::Message { session, position, message_id } if message_id == wanted => {
                    Some((session, position))
                }
                Row::Message { .. } | Row::Edit(_) => None,
            })
        };
        let missing = || {
            Error::refused(
                Reason::MessageNotFound,
                "there is no such message, or it has been undone",
            )
        };
        let (place, count) =
            (pool::run(&profile.name, find).await?.ok_or_else(missing)?, request.neighbours);
        let read = profile.read_aside(move |db, name| {
            Box::pin(async move {
                let before = texts::hits(db, name, place, true, count).await?.into_iter().rev();
                Ok(Vec::from_iter(
                    before.chain(texts::hits(db, name, place, false, count + 1).await?),
                ))
            })
        });
        let mut messages = read.await?;
        messages.iter_mut().for_each(|hit| {
            hit.text = abridge(&hit.text, request.text_bytes as usize).into_owned()
        });
        Ok(messages)
    }

    async fn items_index(
        &self,
        profile: &Profile,
        model: Option<&Model>,
    ) -> Result<OwnedMutexGuard<Items>> {
        let items = self.recall.index(&profile.name).items.lock_owned().await;
        let (basis, marks) = self.basis(profile, model).await?;
        let items = Items::update(
            items,
            profile,
            Basis { erased_in: marks.items_erased_in, ..basis },
            marks,
        )
        .await?;
        self.recall.weigh(&profile.name, 0, items.shelf.bytes());
        Ok(items)
    }

    async fn messages_index(
        &self,
        profile: &Profile,
        model: Option<&Model>,
    ) -> Result<OwnedMutexGuard<Messages>> {
        let messages = self.recall.index(&profile.name).messages.lock_owned().await;
        let (basis, marks) = self.basis(profile, model).await?;
        let messages = Messages::update(messages, profile, basis, marks).await?;
        self.recall.weigh(&profile.name, 1, messages.shelf.bytes());
        Ok(messages)
    }

    async fn basis(
        &self,
        profile: &Profile,
        model: Option<&Model>,
    ) -> Result<(Basis, ticks::Marks)> {
        let created_at = self.get_profile(&profile.name).await?.created_at.map_or(0, micros);
        let marks = ticks::marks(&mut profile.db.reader().await?, &profile.name).await?;
        let embedder = model.map(Model::id).filter(|id| *id == marks.embedder);
        if model.is_some() && embedder.is_none() {
            // The vectors are another model's, which the embedder may not have found out yet.
            self.quiet.disturb(&profile.name);
        }
        Ok((Basis { created_at, erased_in: marks.erased_in, embedder }, marks))
    }
}

fn filter(request: &RecallRequest) -> impl Fn(&Origin) -> bool + use<> {
    let wanted = request.wanted.clone().unwrap_or_default();
    let kinds: Vec<_> = wanted.kinds().collect();
    let period = wanted.after.map_or(i64::MIN, micros)..wanted.before.map_or(i64::MAX, micros);
    let [project, session_id, excepted] =
        [&wanted.project, &wanted.session_id, &request.except_session_id]
            .map(|name| Name::of(name));
    let RecallRequest { only_shared_memories, except_from, .. } = *request;
    move |origin| {
        let takes_any_project =
            project == Name::NONE && !(only_shared_memories && origin.kind == RecallKind::Memory);
        let is_excepted = matches!(origin.row, Row::Message { position, .. } if origin.session_id == excepted && position >= except_from);
        (kinds.is_empty() || kinds.contains(&origin.kind))
            && period.contains(&origin.said_at)
            && (takes_any_project || [Name::NONE, project].contains(&origin.project))
            && [Name::NONE, origin.session_id].contains(&session_id)
            && !is_excepted
    }
}

/// Those that are still there, and the edits of the items among them.
async fn read(
    db: &mut Connection,
    profile: &ProfileName,
    ranked: Vec<(Row, f32)>,
) -> Result<(Vec<RecallHit>, Vec<EditRecord>)> {
    let (mut hits, mut items) = (Vec::new(), Vec::new());
    for (row, score) in ranked {
        let hit = match row {
            Row::Message { session, position, message_id } => {
                let found = texts::hits(db, profile, (session, position), false, 1).await?.pop();
                found.filter(|hit| Name::of(&hit.message_id) == message_id)
            }
            Row::Edit(edit_id) => {
                texts::current_edit(db, profile, &edit_id).await?.and_then(|edit| {
                    let v1::RecalledItem { memory_id, skill_name, text, said_at, .. } =
                        edit.recalled()?;
                    let kind =
                        if skill_name.is_empty() { RecallKind::Memory } else { RecallKind::Skill }
                            .into();
                    let v1::Memory { project, pinned, .. } = edit.memory().unwrap_or_default();
                    items.push(edit);
                    Some(RecallHit {
                        kind,
                        memory_id,
                        skill_name,
                        text,
                        said_at,
                        project,
                        pinned,
                        ..RecallHit::default()
                    })
                })
            }
        };
        hits.extend(hit.map(|hit| RecallHit { score, ..hit }));
    }
    Ok((hits, items))
}
