//! The phrases that `cues` goes by, and how a text is searched for them.

use afterword_kit::steps;
use unicode_segmentation::UnicodeSegmentation;

type Cues = &'static [&'static str];

const ENGLISH: Cues = &[
    "the", "and", "you", "your", "my", "our", "it", "this", "that", "with", "what", "how", "have",
    "are", "please", "i'm", "don't", "can", "always", "never", "from", "but", "not", "would",
    "should", "these", "into", "about", "there", "which", "just", "then",
];
/// Other languages have these too, so they count only beside one of the above.
const ALSO_ENGLISH: Cues =
    &["i", "a", "an", "is", "me", "we", "in", "on", "to", "of", "for", "all", "use", "do"];
pub(super) const SELF: Cues = &[
    "i", "i'm", "im", "i've", "ive", "i'd", "my", "me", "we", "we're", "we've", "our", "us",
    "office", "team", "company",
];
pub(super) const STANDING: Cues = &[
    "always",
    "never",
    "ever",
    "every",
    "everything",
    "all",
    "whenever",
    "stop",
    "quit",
    "default",
    "future",
    "forward",
    "remember",
    "generally",
    "usually",
    "anymore",
    "now on",
];
pub(super) const FOR_GOOD: Cues = &["ever", "never", "always", "now on", "in future", "every time"];
pub(super) const POINTING_BACK: Cues = &["them", "those", "like that", "that way", "do that"];
pub(super) const FORBIDDING: Cues = &["no", "don't", "dont", "never", "do not"];
pub(super) const PASSING: Cues = &[
    "today",
    "tonight",
    "tomorrow",
    "yesterday",
    "right now",
    "for now",
    "just now",
    "this time",
    "this one",
    "this once",
    "this morning",
    "this afternoon",
    "this evening",
    "this week",
    "this weekend",
    "this trip",
    "hoy",
    "esta vez",
    "aujourd'hui",
    "cette fois",
    "heute",
    "diesmal",
    "hoje",
    "dessa vez",
    "oggi",
    "сегодня",
    "今 天",
    "这 次",
    "今 日",
    "今 回",
];
const OPENERS: Cues = &["and", "but", "so", "oh", "ok", "also", "btw", "since", "anyway", "then"];
pub(super) const ASKING: Cues = &[
    "what", "what's", "whats", "how's", "hows", "which", "how", "why", "where", "who", "should",
    "could", "would", "can", "is", "are", "does", "will", "any", "do i", "do you", "do we",
];
pub(super) const SUPPOSING: Cues =
    &["if i", "if we", "if my", "suppose", "supposing", "imagine", "what if", "say i"];
pub(super) const FICTION: Cues = &[
    "role play",
    "roleplay",
    "pretend",
    "let's play",
    "in character",
    "a scene",
    "you play",
    "i'll play",
    "improv",
    "make believe",
];
pub(super) const END_OF_FICTION: Cues =
    &["end scene", "out of character", "stop playing", "game over", "seriously"];

/// In lower case, each between two spaces.
pub(super) struct Words(pub(super) String);

impl Words {
    pub(super) fn of(text: &str) -> Self {
        let plain = steps::over(text).to_lowercase().replace('’', "'");
        Self(plain.unicode_words().fold(" ".to_owned(), |words, word| words + word + " "))
    }

    pub(super) fn count(&self) -> usize {
        self.0.split_whitespace().count()
    }

    pub(super) fn is_english(&self) -> bool {
        let common =
            self.0.split(' ').filter(|word| ENGLISH.contains(word) || ALSO_ENGLISH.contains(word));
        self.has(ENGLISH) && common.count() * 6 >= self.count()
    }

    pub(super) fn has(&self, cues: Cues) -> bool {
        cues.iter().any(|cue| steps::over(&self.0).contains(&format!(" {cue} ")))
    }

    /// After any "and", "so" and the like.
    pub(super) fn begins_with(&self, cues: Cues) -> bool {
        let words: Vec<_> =
            self.0.split_whitespace().skip_while(|word| OPENERS.contains(word)).collect();
        cues.iter().any(|cue| words.starts_with(&cue.split(' ').collect::<Vec<_>>()))
    }
}
