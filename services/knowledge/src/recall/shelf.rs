//! An index of passages in memory. It holds keys and vectors, and no text.

use std::collections::{BTreeSet, HashMap};

use super::{
    Bag, Vector,
    keys::{Key, Language},
};

/// A posting has a passage's place above so many bits, and below them how often it has the key.
const COUNT_BITS: u32 = 4;

/// Where a passage is on its shelf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub(super) u32);

pub struct Passage<T> {
    /// Where its text is to be found.
    pub origin: T,
    /// The same for passages of which one hit is enough, such as a message and a fork's copy of it.
    pub identity: u64,
    /// No one session may take all of the hits.
    pub session: Option<i64>,
    pub vector: Option<Vector>,
}

pub(super) struct Slot<T> {
    /// `None` once it is removed.
    pub(super) passage: Option<Passage<T>>,
    pub(super) length: u32,
    /// The messages before and after it.
    pub(super) neighbours: [Option<Place>; 2],
}

pub struct Shelf<T> {
    pub(super) slots: Vec<Slot<T>>,
    postings: HashMap<Key, Vec<u32>>,
    pub(super) languages: BTreeSet<Language>,
    removed: usize,
    bytes: usize,
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Self {
            slots: Vec::new(),
            postings: HashMap::new(),
            languages: BTreeSet::new(),
            removed: 0,
            bytes: 0,
        }
    }
}

impl<T> Shelf<T> {
    /// `after` is the message before it, which it lends its words to and borrows from.
    pub fn push(&mut self, passage: Passage<T>, bag: &Bag, after: Option<Place>) -> Place {
        let place = Place(self.slots.len().try_into().unwrap_or(u32::MAX));
        for (key, count) in &bag.counts {
            let postings = self.postings.entry(*key).or_insert_with(|| {
                self.bytes += size_of::<(Key, Vec<u32>)>() * 2;
                Vec::new()
            });
            postings.push(place.0 << COUNT_BITS | (*count).min((1 << COUNT_BITS) - 1));
        }
        if let Some(before) = after {
            self.slots[before.0 as usize].neighbours[1] = Some(place);
        }
        self.languages.insert(bag.language);
        let vector = passage.vector.as_ref().map_or(0, Vector::bytes);
        self.bytes += size_of::<Slot<T>>() + bag.counts.len() * size_of::<u32>() + vector;
        self.slots.push(Slot {
            passage: Some(passage),
            length: bag.length,
            neighbours: [after, None],
        });
        place
    }

    /// Its neighbours must go too.
    pub fn remove(&mut self, place: Place) {
        self.removed += usize::from(self.slots[place.0 as usize].passage.take().is_some());
    }

    pub fn get(&self, place: Place) -> Option<&Passage<T>> {
        self.slots.get(place.0 as usize)?.passage.as_ref()
    }

    pub fn passages(&self) -> impl Iterator<Item = &Passage<T>> {
        self.slots.iter().filter_map(|slot| slot.passage.as_ref())
    }

    pub fn set_vector(&mut self, place: Place, vector: Vector) {
        if let Some(passage) = &mut self.slots[place.0 as usize].passage {
            self.bytes += if passage.vector.is_none() { vector.bytes() } else { 0 };
            passage.vector = Some(vector);
        }
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether so much has been removed that it had better be made anew.
    pub fn is_worn(&self) -> bool {
        self.removed > self.slots.len() / 2 + 1000
    }

    /// The two messages on each side of one, and the weight at which it shares words with each. An answer often has
    /// none of the words of its question.
    pub(super) fn around(&self, slot: &Slot<T>) -> impl Iterator<Item = (usize, f32)> {
        let side = |side: usize| {
            let next = slot.neighbours[side];
            let beyond = next.and_then(|next| self.slots[next.0 as usize].neighbours[side]);
            [(next, 0.5), (beyond, 0.25)]
        };
        [side(0), side(1)]
            .into_iter()
            .flatten()
            .filter_map(|(place, weight)| Some((place?.0 as usize, weight)))
    }

    /// The index of each slot that has had a key, and how often.
    pub(super) fn having(&self, key: Key) -> impl Iterator<Item = (usize, u32)> {
        let postings = self.postings.get(&key).into_iter().flatten();
        postings.map(|posting| ((posting >> COUNT_BITS) as usize, posting % (1 << COUNT_BITS)))
    }
}
