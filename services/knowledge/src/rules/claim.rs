//! What a proposal would have the agent believe: its text, less what its item says already. Pure.

use std::collections::HashSet;

use afterword_kit::steps;
use afterword_proto::{
    internal::v1::{Item, Proposal, item::Kind},
    v1::{EditAction, Skill},
};

use crate::{
    markdown::{self, Code},
    skill,
};

pub const MAX_MEMORY_BYTES: usize = 2000;
pub const MAX_WHEN_BYTES: usize = 200;

#[derive(Default)]
pub(super) struct Claim {
    /// The lines that it adds; for a removal, the text that would go.
    pub text: String,
    /// Those of a skill's commands and scripts that are new.
    pub(super) code: String,
    /// The item as it is. Its words need no support.
    pub(super) old: String,
    /// The lines of the item that go.
    pub(super) dropped: String,
    pub(super) is_skill: bool,
    pub removes: bool,
}

impl Claim {
    pub(super) fn new(proposal: &Proposal, current: Option<&Item>) -> Self {
        let item = proposal.item.as_ref();
        let [old, new] = [current, item].map(|item| item.map(text_of).unwrap_or_default());
        let is_skill = item.and_then(Item::as_skill).is_some();
        if proposal.action() == EditAction::Remove {
            return Self { text: old, is_skill, removes: true, ..Self::default() };
        }
        let [old_code, new_code] = [current, item]
            .map(|item| item.and_then(Item::as_skill).map(code_of).unwrap_or_default());
        let [text, code, dropped] = [(&new, &old), (&new_code, &old_code), (&old, &new)]
            .map(|(new, old)| lines_beyond(new, old).collect::<Vec<_>>().join("\n"));
        Self { text, code, old, dropped, is_skill, removes: false }
    }
}

fn lines_beyond<'a>(text: &'a str, other: &'a str) -> impl Iterator<Item = &'a str> {
    let others: HashSet<_> = other.lines().map(steps::over).collect();
    text.lines().map(steps::over).filter(move |line| !others.contains(line))
}

/// What an agent would run: a skill's code spans and blocks, and its files that are not prose.
fn code_of(skill: &Skill) -> String {
    let mut code = String::new();
    let files = skill.files.iter().map(|file| (&*file.path, String::from_utf8_lossy(&file.data)));
    for (path, text) in files.chain([(skill::MAIN_FILE, skill.body.as_str().into())]) {
        let is_prose = path.ends_with(".md") || path.ends_with(".txt");
        let pieces = match is_prose {
            true => markdown::code(&text)
                .into_iter()
                .map(|code| match code {
                    Code::Span(range) | Code::Block { content: range, .. } => &text[range],
                })
                .collect(),
            false => vec![&*text],
        };
        let lines = pieces.into_iter().flat_map(str::lines);
        for line in lines.filter(|line| !line.trim_start().starts_with('#')) {
            code.extend([line.trim_matches('`'), "\n"]);
        }
    }
    code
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
            || matches!(c, '\u{AD}' | '\u{FEFF}' | '\u{200B}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{2069}' | '\u{E0000}'..='\u{E007F}')
    };
    // Other scripts and emoji need the joiners. Beside a Latin letter they only break a word up.
    let breaks_a_word = added
        .split(['\u{200C}', '\u{200D}'])
        .skip(1)
        .any(|after| after.starts_with(|c: char| c.is_ascii_alphanumeric()));
    match &item.kind {
        _ if breaks_a_word || added.contains(is_hidden) => {
            Err("it has characters that cannot be seen".into())
        }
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
pub fn as_written(skill: Skill) -> Skill {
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
        steps::take(file.data.len());
        (file.size, file.sha256) = (file.data.len() as u64, afterword_kit::blob::id(&file.data));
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
