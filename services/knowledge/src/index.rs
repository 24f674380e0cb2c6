//! The keys that an edit is found by. They are hashes, so an index of them holds no text.

use std::collections::BTreeSet;

use afterword_proto::{
    internal::v1::{EditRecord, Item},
    v1::EditOutcome,
};
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

use crate::{terms::terms, words::roots};

fn key(word: &str) -> i64 {
    shortened(Sha256::new_with_prefix(word))
}

pub(crate) fn shortened(hash: Sha256) -> i64 {
    let [a, b, c, d, e, f, g, h, ..]: [u8; 32] = hash.finalize().into();
    i64::from_be_bytes([a, b, c, d, e, f, g, h])
}

/// The same for any two memories that may say the same, and for any two skills of one name.
pub fn likeness(item: &Item) -> i64 {
    if item.as_skill().is_some() {
        return key(&item.key());
    }
    let text = item.gist().nfkc().collect::<String>().to_lowercase();
    let roots = Vec::from_iter(roots(&text));
    key(&format!("{}{}", Item::MEMORIES, roots.join(" ")))
}

/// What is kept of a session that was deleted to be forgotten.
pub fn forgotten_session(session_id: &str) -> i64 {
    key(&format!("session/{session_id}"))
}

/// The same only for the same text.
pub fn fingerprint(text: &str) -> i64 {
    key(text)
}

/// A term's in a refused edit. Only an erasure looks for those, and it need not read past any others.
pub fn refusal_key(term: &str) -> i64 {
    !key(term)
}

/// An edit's likeness; or every term that a refused one keeps.
pub fn keys(edit: &EditRecord) -> BTreeSet<i64> {
    let item = edit.item();
    let text = [item.as_skill().map_or("", |skill| &skill.name), item.gist()].join("\n");
    if edit.outcome() == EditOutcome::Refused {
        let terms = terms(&text, false).chain(terms(&edit.detail, false));
        return terms.map(|term| refusal_key(&term)).collect();
    }
    (!edit.removes()).then(|| likeness(item)).into_iter().collect()
}
