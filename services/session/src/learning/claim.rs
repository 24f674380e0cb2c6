//! What a proposal would have the agent believe: its text, less what its item says already. Pure.

use std::collections::{BTreeSet, HashSet};

use afterword_kit::{skill, words::roots};
use afterword_proto::{
    internal::v1::{Item, Proposal, item::Kind},
    v1::{EditAction, Skill},
};
use sha2::{Digest, Sha256};

pub(crate) const MAX_MEMORY_BYTES: usize = 2000;

pub(super) struct Claim {
    /// For a removal, the text that would go.
    pub(super) text: String,
    /// The roots that need no support, because the item has them.
    pub(super) granted: BTreeSet<String>,
    pub(super) is_skill: bool,
    pub(super) removes: bool,
}

impl Claim {
    pub(super) fn new(proposal: &Proposal, current: Option<&Item>) -> Self {
        let item = proposal.item.as_ref();
        let (old, new) =
            (current.map(text_of).unwrap_or_default(), item.map(text_of).unwrap_or_default());
        let is_skill = item.and_then(Item::as_skill).is_some();
        if proposal.action() == EditAction::Remove {
            return Self { text: old, granted: BTreeSet::new(), is_skill, removes: true };
        }
        let old_lines: HashSet<_> = old.lines().collect();
        let added: Vec<_> = new.lines().filter(|line| !old_lines.contains(line)).collect();
        Self { text: added.join("\n"), granted: roots(&old), is_skill, removes: false }
    }
}

/// All of an item that a model can be shown, as far as its files have their data.
pub(super) fn text_of(item: &Item) -> String {
    let Some(skill) = item.as_skill() else { return item.gist().to_owned() };
    let files = skill
        .files
        .iter()
        .map(|file| format!("{}\n{}", file.path, String::from_utf8_lossy(&file.data)));
    [&skill.name, &skill.description, &skill.body]
        .into_iter()
        .cloned()
        .chain(files)
        .collect::<Vec<_>>()
        .join("\n")
}

/// Says how a proposed item breaks the limits. `added` is its claim's text.
pub(super) fn check_form(item: &Item, added: &str) -> Result<(), String> {
    // Zero-width and tag characters, and those that reorder text, would hide words from whoever approves.
    let is_hidden = |c: char| {
        c.is_control() && !c.is_whitespace()
            || matches!(c, '\u{200B}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{2069}' | '\u{E0000}'..='\u{E007F}')
    };
    match &item.kind {
        _ if added.contains(is_hidden) => Err("it has characters that cannot be seen".into()),
        Some(Kind::Memory(memory)) if (1..=MAX_MEMORY_BYTES).contains(&memory.content.len()) => {
            Ok(())
        }
        Some(Kind::Skill(skill)) if skill.body.trim().is_empty() => {
            Err("a skill needs `content`".into())
        }
        Some(Kind::Skill(skill)) => skill::check(skill),
        _ => Err(format!("`content` must be one statement, of up to {MAX_MEMORY_BYTES} bytes")),
    }
}

/// A skill with only what its writer decides, and with the hash of each file that has its data.
pub(crate) fn as_written(skill: Skill) -> Skill {
    let Skill {
        name,
        description,
        body,
        license,
        compatibility,
        allowed_tools,
        metadata,
        mut files,
        front_matter,
        ..
    } = skill;
    files.sort_by(|one, other| one.path.cmp(&other.path));
    for file in files.iter_mut().filter(|file| !file.data.is_empty() || file.sha256.is_empty()) {
        (file.size, file.sha256) = (file.data.len() as u64, Sha256::digest(&file.data).to_vec());
    }
    Skill {
        name,
        description,
        body,
        license,
        compatibility,
        allowed_tools,
        metadata,
        files,
        front_matter,
        ..Skill::default()
    }
}
