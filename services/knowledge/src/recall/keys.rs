//! What a text is found by: its words' stems, and the joints of its identifiers.
//!
//! Every word has a key as English, which for a word of another language is about its exact form. A text in another
//! language that has a stemmer also gets that one's keys, and a query looks under every language that has been seen.
//! So no language has to be told from a few words of a query, and a wrong guess at a text's loses no exact match.

use std::{
    collections::{BTreeMap, HashSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

use afterword_kit::text::cut;
use jiff::{Timestamp, tz::TimeZone};
use rust_stemmers::{Algorithm, Stemmer};
use whatlang::{Detector, Lang};

use super::Vector;
use crate::{
    sentences::sentence_indices,
    terms::{spans, term},
};

/// Of a longer text, only the beginning is found.
const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_QUERY_WORDS: usize = 64;
const BYTES_TO_TELL_A_LANGUAGE: usize = 200;

const LANGUAGES: [(Lang, Algorithm); 18] = [
    (Lang::Eng, Algorithm::English),
    (Lang::Ara, Algorithm::Arabic),
    (Lang::Dan, Algorithm::Danish),
    (Lang::Deu, Algorithm::German),
    (Lang::Ell, Algorithm::Greek),
    (Lang::Fin, Algorithm::Finnish),
    (Lang::Fra, Algorithm::French),
    (Lang::Hun, Algorithm::Hungarian),
    (Lang::Ita, Algorithm::Italian),
    (Lang::Nld, Algorithm::Dutch),
    (Lang::Nob, Algorithm::Norwegian),
    (Lang::Por, Algorithm::Portuguese),
    (Lang::Ron, Algorithm::Romanian),
    (Lang::Rus, Algorithm::Russian),
    (Lang::Spa, Algorithm::Spanish),
    (Lang::Swe, Algorithm::Swedish),
    (Lang::Tam, Algorithm::Tamil),
    (Lang::Tur, Algorithm::Turkish),
];
const ENGLISH: Language = Language(0);

/// English grammar. Another language's is left to weigh little by being everywhere.
static GRAMMAR: LazyLock<HashSet<&str>> = LazyLock::new(|| {
    "a about am an and any are as at be been being but by could d did do does doing for from had has have having he her \
     hers him his how i if in into is it its ll m me my of on or our re s she should so some such t than that the their \
     them then there these they this those to ve was we were what when where which who whom whose why with would you your"
        .split(' ')
        .collect()
});
/// Two of these spare a text the search for its language.
const ONLY_ENGLISH: [&str; 10] =
    ["the", "and", "you", "your", "that", "with", "this", "what", "have", "are"];

pub(super) type Key = u64;

/// A place in `LANGUAGES`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Language(usize);

impl Language {
    fn of(text: &str) -> Self {
        static DETECTOR: LazyLock<Detector> =
            LazyLock::new(|| Detector::with_allowlist(LANGUAGES.map(|(lang, _)| lang).into()));
        let opening = cut(text, BYTES_TO_TELL_A_LANGUAGE);
        let is_english =
            |word: &&str| ONLY_ENGLISH.iter().any(|english| english.eq_ignore_ascii_case(word));
        if opening.split(' ').filter(is_english).nth(1).is_some() {
            return ENGLISH;
        }
        let found = DETECTOR.detect_lang(opening);
        LANGUAGES.iter().position(|(lang, _)| Some(*lang) == found).map_or(ENGLISH, Self)
    }

    fn key(self, word: &Word<'_>) -> Key {
        let stemmer = Stemmer::create(LANGUAGES[self.0].1);
        match self {
            ENGLISH => hash((self, &*stemmer.stem(&word.term))),
            // The others' endings have accents.
            _ => hash((self, &*term(&stemmer.stem(&word.written.to_lowercase())))),
        }
    }
}

struct Word<'a> {
    written: &'a str,
    term: String,
}

enum Piece<'a> {
    Word(Word<'a>),
    /// Two words with only punctuation between, as in a path, or one with its marks, as C++ is.
    Joint(Key),
}

fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut previous = (0, String::new());
    spans(text, false).flat_map(move |span| {
        let (term, gap) =
            (term(&text[span.clone()]), text.get(previous.0..span.start).unwrap_or_default());
        let is_joined = (1..=3).contains(&gap.len()) && !gap.contains(|c| !"/\\._-:@".contains(c));
        let joint = is_joined.then(|| hash((&previous.1, gap, &term)));
        let marks = ["++", "#"].into_iter().find(|marks| text[span.end..].starts_with(marks));
        let joints = [joint, marks.map(|marks| hash((&term, marks)))]
            .into_iter()
            .flatten()
            .map(Piece::Joint);
        previous = (span.end, term.clone());
        let counts = !term.is_empty() && !GRAMMAR.contains(&*term);
        joints.chain(counts.then(|| Piece::Word(Word { written: &text[span], term })))
    })
}

fn hash(value: impl Hash) -> Key {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// A text's keys, each with how often it has it.
pub struct Bag {
    pub(super) counts: BTreeMap<Key, u32>,
    /// In words that count.
    pub(super) length: u32,
    pub(super) language: Language,
}

impl Bag {
    pub fn of(text: &str) -> Self {
        let text = cut(text, MAX_TEXT_BYTES);
        let mut bag = Self { counts: BTreeMap::new(), length: 0, language: Language::of(text) };
        for piece in pieces(text) {
            let keys = match piece {
                Piece::Joint(key) => [Some(key), None],
                Piece::Word(word) => {
                    bag.length += 1;
                    [
                        Some(ENGLISH.key(&word)),
                        (bag.language != ENGLISH).then(|| bag.language.key(&word)),
                    ]
                }
            };
            keys.into_iter().flatten().for_each(|key| *bag.counts.entry(key).or_default() += 1);
        }
        bag
    }

    /// Has it be found by its day too, as in "what happened on 8 May 2023?" or "2023-05-08".
    #[must_use]
    pub fn dated(mut self, micros: i64) -> Self {
        if let Ok(time) = Timestamp::from_microsecond(micros) {
            let day = time.to_zoned_datetime(TimeZone::UTC).date();
            let (in_words, in_digits) = (day.strftime("%-d %B %Y").to_string(), day.to_string());
            let words = in_words
                .split(' ')
                .map(|word| ENGLISH.key(&Word { written: "", term: term(word) }));
            let joints = pieces(&in_digits).filter_map(|piece| match piece {
                Piece::Joint(key) => Some(key),
                Piece::Word(_) => None,
            });
            for key in words.chain(joints) {
                self.counts.entry(key).or_insert(1);
            }
        }
        self
    }
}

pub struct Query {
    text: String,
    pub(super) vector: Option<Vector>,
    pub(super) is_selective: bool,
}

impl Query {
    /// Without a vector, it ranks by words alone.
    pub fn new(text: &str, vector: Option<Vector>) -> Self {
        Self { text: text.to_owned(), vector, is_selective: false }
    }

    /// A selective query leaves out what shares no word with it, and is far less near than the nearest.
    pub fn selective(self, is_selective: bool) -> Self {
        Self { is_selective, ..self }
    }

    /// For each of its distinct words and joints: the keys that it has in any of these languages.
    pub(super) fn keys(&self, languages: &[Language]) -> Vec<Vec<Key>> {
        let keys = |piece| match piece {
            Piece::Joint(key) => vec![key],
            Piece::Word(word) => {
                let others = languages.iter().filter(|language| **language != ENGLISH);
                [&ENGLISH].into_iter().chain(others).map(|language| language.key(&word)).collect()
            }
        };
        let mut seen = HashSet::new();
        pieces(&self.text)
            .map(keys)
            .filter(|keys| seen.insert(keys[0]))
            .take(MAX_QUERY_WORDS)
            .collect()
    }

    /// Up to `bytes` of `text`: all, or from the sentence that has the most of the query's words. `…` marks a cut.
    pub fn excerpt(&self, text: &str, bytes: usize) -> String {
        if text.len() <= bytes {
            return text.to_owned();
        }
        let wanted: HashSet<_> = self.keys(&[]).into_iter().flatten().collect();
        let key = |piece| match piece {
            Piece::Joint(key) => key,
            Piece::Word(word) => ENGLISH.key(&word),
        };
        // A long sentence, such as a log, is taken in parts.
        let parts = sentence_indices(cut(text, MAX_TEXT_BYTES)).flat_map(|(start, sentence)| {
            (0..sentence.len()).step_by(bytes / 2 + 1).map(move |at| {
                let at = sentence.floor_char_boundary(at);
                (start + at, cut(&sentence[at..], bytes))
            })
        });
        let shared = |part| {
            pieces(part).map(key).filter(|key| wanted.contains(key)).collect::<HashSet<_>>().len()
        };
        let best = parts.map(|(start, part)| (std::cmp::Reverse(shared(part)), start)).min();
        let start = best.map_or(0, |(_, start)| start);
        let shown = cut(&text[start..], bytes);
        let mark = |is_cut| if is_cut { "…" } else { "" };
        format!("{}{shown}{}", mark(start > 0), mark(start + shown.len() < text.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of a query's words and joints a text has.
    fn shared(query: &str, text: &str) -> usize {
        let bag = Bag::of(text);
        let keys = Query::new(query, None).keys(&[bag.language]);
        keys.iter().filter(|keys| keys.iter().any(|key| bag.counts.contains_key(key))).count()
    }

    #[test]
    fn forms_of_a_word_match() {
        for (query, text) in [
            ("migration", "We ran the migrations."),
            ("Katze", "Ich habe zwei Katzen, und beide schlafen den ganzen Tag."),
            ("migración", "Mañana vamos a ejecutar todas las migraciones de la base."),
            ("migracion", "Mañana vamos a ejecutar la migración de la base."),
            ("собака", "Я каждый день гуляю с собакой в парке."),
            ("maison", "Nous avons visité plusieurs maisons dans le quartier."),
        ] {
            assert_eq!(shared(query, text), 1, "{query}");
        }
    }

    #[test]
    fn scripts_without_spaces_match() {
        assert_eq!(
            [shared("台北", "我住在台北市"), shared("東京", "来月東京に引っ越します")],
            [3, 3]
        );
    }

    #[test]
    fn an_identifier_matches_best_as_a_whole() {
        assert_eq!(shared("billing/invoice.py", "see src/billing/invoice.py:42"), 5);
        assert_eq!(shared("billing/invoice.py", "the invoice for billing, in py"), 3);
        assert_eq!([shared("C++", "I write C++"), shared("C++", "I write C#")], [2, 1]);
    }

    #[test]
    fn an_excerpt_begins_at_the_best_sentence() {
        let text = format!(
            "{}The heat pump came. {}",
            "Some filler here. ".repeat(50),
            "More. ".repeat(50)
        );
        assert_eq!(Query::new("heat pumps", None).excerpt(&text, 19), "…The heat pump came.…");
    }

    #[test]
    fn keys_and_excerpts_are_linear() {
        afterword_linear::check(|text| {
            (Bag::of(text).length, Query::new(text, None).excerpt(text, 100))
        });
    }
}
