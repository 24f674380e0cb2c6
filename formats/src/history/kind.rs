//! Tells whose history a path holds, by its first values, so that whoever gives it to the wrong reader is told the right one.

use std::{io::BufRead, path::Path};

use walkdir::WalkDir;

use super::{
    bundle::{self, Bundle},
    journal,
    object::Object,
    values::Values,
};

/// Of a file's values, and of a folder's files.
const LOOKS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Chatgpt,
    Claude,
    ClaudeCode,
    Codex,
    Hermes,
    Openai,
    Afterword,
}

impl Kind {
    /// `None` if it is nobody's, or cannot be read. Its reader says why.
    pub fn of(path: &Path) -> Option<Self> {
        if path.join("state.db").is_file() || bundle::starts_with(path, b"SQLite format").ok()? {
            return Some(Self::Hermes);
        }
        if path.join("changesets.jsonl").is_file() {
            return Some(Self::Afterword);
        }
        // A coding agent's own folder holds other programs' files too.
        let own = ["projects", "sessions"]
            .into_iter()
            .map(|name| path.join(name))
            .find(|folder| folder.is_dir() && !path.join("conversations.json").exists());
        let path = own.as_deref().unwrap_or(path);
        let mut bundle = Bundle::open(path).ok()?;
        if let Ok(lists) = bundle.conversations() {
            return Self::among(bundle.values(lists.first()?).ok()?);
        }
        let files = WalkDir::new(path).max_depth(5).sort_by_file_name().into_iter().flatten();
        let journals =
            files.filter(|file| file.path().extension().is_some_and(|end| end == "jsonl"));
        journals.take(LOOKS).find_map(|file| Self::among(journal::values(file.path()).ok()?))
    }

    fn among(mut values: Values<impl BufRead>) -> Option<Self> {
        let texts =
            std::iter::from_fn(|| values.next().ok()?).take(LOOKS).flat_map(|found| found.text);
        texts.into_iter().find_map(|text| Self::of_value(&Object::parse(&text).ok()?))
    }

    fn of_value(value: &Object<'_>) -> Option<Self> {
        let marks: [(Self, &[&str]); 8] = [
            (Self::Chatgpt, &["mapping"]),
            (Self::Claude, &["chat_messages"]),
            (Self::ClaudeCode, &["type", "sessionId", "message"]),
            (Self::Codex, &["type", "payload"]),
            (Self::Codex, &["record_type"]),
            (Self::Afterword, &["session_id", "extras"]),
            (Self::Openai, &["messages"]),
            (Self::Openai, &["role"]),
        ];
        let (kind, _) =
            marks.into_iter().find(|(_, names)| names.iter().all(|name| value.has(name)))?;
        Some(kind)
    }
}
