//! One profile's index, and how it follows the rows.
//!
//! Reading is in short steps, each of which is taken in whole or not at all. So a query that is given up leaves the
//! index sound, and the next goes on from there.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use afterword_kit::{micros, pool, transport::PAGE_BYTES};
use afterword_knowledge::recall::{Bag, Passage, Place, Shelf, Vector};
use afterword_proto::v1::RecallKind;
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    task::spawn_blocking,
};

use crate::{
    error::Result,
    store::Profile,
    tables::{
        recall::{
            texts::{self, ItemText, MessageText, SessionState},
            ticks::Marks,
            vectors,
        },
        sessions::SessionKey,
    },
};

const SESSIONS_PER_READ: usize = 256;
/// What one profile's messages may take when they are first read, and what they may grow to before that is done anew.
const FIRST_BYTES: usize = 1 << 30;
const GROWN_BYTES: usize = FIRST_BYTES / 4 * 5;

/// A name that is only ever compared. That of none is 0.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Name(u64);

impl Name {
    pub(super) const NONE: Self = Self(0);

    pub(super) fn of(name: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        if name.is_empty() { Self::NONE } else { Self(hasher.finish()) }
    }
}

#[derive(Clone)]
pub(super) struct Origin {
    pub(super) kind: RecallKind,
    pub(super) said_at: i64,
    pub(super) project: Name,
    pub(super) session_id: Name,
    pub(super) row: Row,
}

#[derive(Clone)]
pub(super) enum Row {
    Edit(Box<str>),
    Message { session: SessionKey, position: u64, message_id: Name },
}

/// What an index was made under. It is made anew if any of this changes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Basis {
    /// When its profile was created, which tells it from an earlier one of that name.
    pub(super) created_at: i64,
    pub(super) erased_in: u64,
    /// The model whose vectors it holds. The rows may have another's.
    pub(super) embedder: Option<i64>,
}

/// Each part has its own lock, so that a turn, which wants items, never waits for messages to be read.
#[derive(Clone, Default)]
pub(super) struct Index {
    pub(super) items: Arc<Mutex<Items>>,
    pub(super) messages: Arc<Mutex<Messages>>,
}

#[derive(Default)]
pub(super) struct Items {
    pub(super) basis: Basis,
    pub(super) shelf: Shelf<Origin>,
    /// By key: where its two texts are.
    places: HashMap<String, [Option<Place>; 2]>,
    cursor: (u64, String),
    /// Up to which the vectors have been read.
    tick: Option<u64>,
}

#[derive(Default)]
pub(super) struct Messages {
    basis: Basis,
    pub(super) shelf: Shelf<Origin>,
    sessions: HashMap<SessionKey, Shelved>,
    /// Up to which the vectors have been read.
    vectors_tick: Option<u64>,
    /// And the sessions.
    sessions_tick: Option<u64>,
}

#[derive(Default)]
struct Shelved {
    history: (String, u64),
    through: u64,
    /// By position.
    places: Vec<(u64, Place)>,
}

/// A large index takes a while to free.
pub(super) fn discard(old: impl Send + 'static) {
    drop(spawn_blocking(|| drop(old)));
}

/// Takes in one step off the runtime, and to its end even if the query is given up.
async fn shelve<I: Send + 'static, T: Send + 'static>(
    mut index: OwnedMutexGuard<I>,
    step: Vec<T>,
    add: impl Fn(&mut I, T) + Send + 'static,
) -> Result<OwnedMutexGuard<I>> {
    let add_all = move || {
        step.into_iter().for_each(|each| add(&mut index, each));
        index
    };
    Ok(spawn_blocking(add_all).await?)
}

impl Items {
    /// `marks` must have been read before this is called.
    pub(super) async fn update(
        mut index: OwnedMutexGuard<Self>,
        profile: &Profile,
        basis: Basis,
        marks: Marks,
    ) -> Result<OwnedMutexGuard<Self>> {
        if index.basis != basis || index.shelf.is_worn() {
            discard(std::mem::replace(&mut *index, Self { basis, ..Self::default() }));
        }
        let with_vectors = basis.embedder.is_some();
        let since = *index.tick.get_or_insert(marks.tick);
        loop {
            let cursor = index.cursor.clone();
            let page = profile
                .read_aside(move |db, name| {
                    Box::pin(async move { texts::items_after(db, name, &cursor).await })
                })
                .await?;
            if page.is_empty() {
                break;
            }
            let analyse = |item: ItemText| {
                let texts = item.edit.as_ref().map(texts::of_item).unwrap_or_default();
                (texts.map(|text| (!text.is_empty()).then(|| Bag::of(&text))), item)
            };
            let page =
                pool::run(&profile.name, move || Vec::from_iter(page.into_iter().map(analyse)))
                    .await?;
            index = shelve(index, page, move |index, (bags, item)| {
                index.replace(item, bags, with_vectors)
            })
            .await?;
        }
        for span in vectors::spans(since, marks.tick).filter(|_| with_vectors) {
            let page = profile
                .read_aside(move |db, name| Box::pin(vectors::of_edits(db, name, span)))
                .await?;
            page.into_iter()
                .for_each(|(item_key, edit_id, vectors)| index.embed(&item_key, &edit_id, vectors));
            index.tick = Some(span.1);
        }
        Ok(index)
    }

    fn replace(
        &mut self,
        ItemText { cursor, edit, made_in, vectors }: ItemText,
        bags: [Option<Bag>; 2],
        with_vectors: bool,
    ) {
        self.places
            .remove(&cursor.1)
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|place| self.shelf.remove(place));
        if let Some((edit, shown)) =
            edit.and_then(|edit| edit.recalled().map(|shown| (edit, shown)))
        {
            let memory = edit.item().as_memory();
            let origin = Origin {
                kind: if memory.is_some() { RecallKind::Memory } else { RecallKind::Skill },
                said_at: shown.said_at.map_or(0, micros),
                project: memory.map_or(Name::NONE, |memory| Name::of(&memory.project)),
                session_id: Name::of(&edit.session_id),
                row: Row::Edit(edit.edit_id.as_str().into()),
            };
            // Above any message's, and the greater for the newer.
            let identity = 1 << 63 | made_in << 28 | Name::of(&cursor.1).0 >> 36;
            let mut places = [None; 2];
            for ((bag, vector), place) in bags.into_iter().zip(vectors).zip(&mut places) {
                let passage = Passage {
                    origin: origin.clone(),
                    identity,
                    session: None,
                    vector: vector.filter(|_| with_vectors),
                };
                *place = bag.map(|bag| self.shelf.push(passage, &bag, None));
            }
            self.places.insert(cursor.1.clone(), places);
        }
        self.cursor = cursor;
    }

    fn embed(&mut self, item_key: &str, edit_id: &str, vectors: [Option<Vector>; 2]) {
        let places = self.places.get(item_key).copied().unwrap_or_default();
        for (place, vector) in
            places.into_iter().zip(vectors).filter_map(|(place, vector)| place.zip(vector))
        {
            if self
                .shelf
                .get(place)
                .is_some_and(|own| matches!(&own.origin.row, Row::Edit(id) if **id == *edit_id))
            {
                self.shelf.set_vector(place, vector);
            }
        }
    }
}

impl Messages {
    /// As for [`Items`].
    pub(super) async fn update(
        mut index: OwnedMutexGuard<Self>,
        profile: &Profile,
        basis: Basis,
        marks: Marks,
    ) -> Result<OwnedMutexGuard<Self>> {
        if index.basis != basis || index.shelf.is_worn() || index.shelf.bytes() >= GROWN_BYTES {
            discard(std::mem::replace(&mut *index, Self { basis, ..Self::default() }));
        }
        let with_vectors = basis.embedder.is_some();
        let (vectors_tick, since) =
            (*index.vectors_tick.get_or_insert(marks.tick), index.sessions_tick);
        let mut due =
            profile.read_aside(move |db, name| Box::pin(texts::sessions(db, name, since))).await?;
        due.retain(|session| index.lacks(session));
        // In a profile that is too large, it is the sessions that have been quiet the longest that are not found.
        while !due.is_empty() && index.shelf.bytes() < since.map_or(FIRST_BYTES, |_| GROWN_BYTES) {
            let next = due.split_off(due.len().saturating_sub(SESSIONS_PER_READ));
            let next: Vec<_> =
                next.into_iter().map(|session| (index.through(&session), session)).collect();
            let (read, unread) =
                profile.read_aside(move |db, _| Box::pin(read_some(db, next))).await?;
            due.extend(unread);
            let analyse = |(session, messages, through): Read| {
                let bags: Vec<_> = messages
                    .iter()
                    .map(|message| Bag::of(&message.text).dated(message.said_at))
                    .collect();
                (session, messages.into_iter().zip(bags), through)
            };
            let read =
                pool::run(&profile.name, move || Vec::from_iter(read.into_iter().map(analyse)))
                    .await?;
            let unfinished =
                read.iter().filter(|(session, _, through)| *through < session.last_position);
            due.extend(unfinished.map(|(session, ..)| session.clone()));
            index = shelve(index, read, move |index, (session, messages, through)| {
                index.extend(&session, messages, through, with_vectors)
            })
            .await?;
        }
        index.sessions_tick = Some(marks.tick);
        for span in vectors::spans(vectors_tick, marks.tick).filter(|_| with_vectors) {
            for (session, position, vector) in profile
                .read_aside(move |db, name| Box::pin(vectors::of_messages(db, name, span)))
                .await?
            {
                let places =
                    index.sessions.get(&session).map_or(&[][..], |shelved| &shelved.places);
                if let (Ok(found), Some(vector)) =
                    (places.binary_search_by_key(&position, |(own, _)| *own), vector)
                {
                    let place = places[found].1;
                    index.shelf.set_vector(place, vector);
                }
            }
            index.vectors_tick = Some(span.1);
        }
        Ok(index)
    }

    /// Whether some of a session has to be read. One whose history was rewritten is taken off, to be read anew.
    fn lacks(&mut self, session: &SessionState) -> bool {
        if self.sessions.get(&session.key).is_some_and(|shelved| shelved.history != session.history)
        {
            let places =
                self.sessions.remove(&session.key).into_iter().flat_map(|shelved| shelved.places);
            places.for_each(|(_, place)| self.shelf.remove(place));
        }
        self.through(session) < session.last_position
    }

    fn through(&self, session: &SessionState) -> u64 {
        self.sessions.get(&session.key).map_or(0, |shelved| shelved.through)
    }

    fn extend(
        &mut self,
        session: &SessionState,
        messages: impl Iterator<Item = (MessageText, Bag)>,
        through: u64,
        with_vectors: bool,
    ) {
        let shelved = self.sessions.entry(session.key).or_default();
        (shelved.history, shelved.through) = (session.history.clone(), through);
        let (project, session_id) = (Name::of(&session.project), Name::of(&session.session_id));
        for (MessageText { position, message_id, lineage, said_at, vector, .. }, bag) in messages {
            let row =
                Row::Message { session: session.key, position, message_id: Name::of(&message_id) };
            let passage = Passage {
                origin: Origin { kind: RecallKind::Message, said_at, project, session_id, row },
                identity: lineage.unsigned_abs(),
                session: Some(session.key.get()),
                vector: vector.filter(|_| with_vectors),
            };
            let after = shelved.places.last().map(|(_, place)| *place);
            shelved.places.push((position, self.shelf.push(passage, &bag, after)));
        }
    }
}

/// A session's next messages, and the position that they reach to.
type Read = (SessionState, Vec<MessageText>, u64);

/// Reads on in sessions from the last one back, each after its position, until a page is full. Gives back the rest.
async fn read_some(
    db: &mut crate::db::Connection,
    mut sessions: Vec<(u64, SessionState)>,
) -> Result<(Vec<Read>, Vec<SessionState>)> {
    let (mut read, mut bytes) = (Vec::new(), 0);
    while let Some((after, session)) = sessions.pop_if(|_| bytes < PAGE_BYTES / 4) {
        let (messages, through) = texts::messages_after(db, &session, after).await?;
        bytes +=
            messages.iter().map(|message| message.text.len() + size_of_val(message)).sum::<usize>();
        read.push((session, messages, through));
    }
    Ok((read, sessions.into_iter().map(|(_, session)| session).collect()))
}
