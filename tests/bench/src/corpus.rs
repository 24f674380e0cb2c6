//! The workload's text: messages of 200 bytes, whose words follow Zipf's law. It is the same in every run.

use std::{collections::HashSet, path::Path};

use anyhow::Result;
use fastrand::Rng;

pub(crate) const MESSAGE_BYTES: usize = 200;
const VOCABULARY: usize = 5_000;
const RARE_RANK: usize = 4_000;

/// The user says the even messages, and the assistant the odd ones.
pub(crate) struct Corpus {
    words: Vec<String>,
    messages: Vec<String>,
}

impl Corpus {
    /// A shorter corpus is the start of a longer one.
    pub(crate) fn generate(messages: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let mut seen = HashSet::new();
        let words: Vec<String> =
            std::iter::repeat_with(|| (0..rng.usize(3..=9)).map(|_| rng.lowercase()).collect())
                .filter(|word: &String| seen.insert(word.clone()))
                .take(VOCABULARY)
                .collect();

        let (mut total, mut thresholds) = (0.0, Vec::new());
        for rank in 1..=VOCABULARY {
            total += 1.0 / rank as f64;
            thresholds.push(total);
        }
        let message = |_| {
            let mut text = String::with_capacity(MESSAGE_BYTES + 10);
            while text.len() < MESSAGE_BYTES {
                let draw = rng.f64() * total;
                text.push_str(&words[thresholds.partition_point(|&threshold| threshold < draw)]);
                text.push(' ');
            }
            text.truncate(MESSAGE_BYTES - 1);
            text + "."
        };
        let messages = (0..messages).map(message).collect();
        Self { words, messages }
    }

    pub(crate) fn message(&self, index: usize) -> &str {
        &self.messages[index % self.messages.len()]
    }

    pub(crate) fn prompt(&self, turn: usize) -> &str {
        self.message(turn * 2)
    }

    pub(crate) fn reply(&self, turn: usize) -> &str {
        self.message(turn * 2 + 1)
    }

    pub(crate) fn span(&self, first: usize, count: usize) -> impl Iterator<Item = &str> {
        (first..first + count).map(|index| self.message(index))
    }

    pub(crate) fn common_word(&self) -> &str {
        &self.words[0]
    }

    pub(crate) fn rare_word(&self) -> &str {
        &self.words[RARE_RANK]
    }

    /// How many of the first `messages` have this word.
    pub(crate) fn count_matches(&self, word: &str, messages: usize) -> usize {
        let has_word = |text: &&str| text.split([' ', '.']).any(|found| found == word);
        self.span(0, messages).filter(has_word).count()
    }

    /// Writes it as JSON, for the peers.
    pub(crate) fn save(&self, file: &Path) -> Result<()> {
        let json = serde_json::json!({
            "common": self.common_word(),
            "rare": self.rare_word(),
            "messages": self.messages,
        });
        Ok(std::fs::write(file, json.to_string())?)
    }
}
