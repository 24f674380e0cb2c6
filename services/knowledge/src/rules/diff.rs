//! An edit as a unified diff. Pure.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use afterword_kit::steps;
use afterword_proto::{
    internal::v1::Item,
    v1::{MemoryTarget, Skill, SkillFile},
};
use similar::TextDiff;

use crate::skill::MAIN_FILE;

/// For each file, since the shortest diff takes quadratic time. After this it is still right, and only longer than need be.
const PATIENCE: Duration = Duration::from_millis(50);

/// Of a skill's files, those that differ must have their data.
pub fn diff(before: Option<&Item>, after: Option<&Item>) -> String {
    let mut files = BTreeMap::<String, [Option<Cow<'_, str>>; 2]>::new();
    for (side, item) in [before, after].into_iter().enumerate() {
        for (path, text) in item.map(texts).unwrap_or_default() {
            files.entry(path).or_default()[side] = Some(text);
        }
    }
    // A memory's `when` is shown only where nothing else tells the two apart.
    if let [Some(old), Some(new)] = [before, after].map(|item| item?.as_memory())
        && (&old.content, old.target) == (&new.content, new.target)
        && old.when != new.when
    {
        for (text, memory) in files.values_mut().flatten().zip([old, new]) {
            if let Some(text) = text.as_mut().filter(|_| !memory.when.is_empty()) {
                *text = format!("{text}when: {}\n", memory.when).into();
            }
        }
    }
    let changed = files.into_iter().filter(|(_, [old, new])| old != new);
    changed
        .map(|(path, [old, new])| {
            let name = |side: &Option<_>| if side.is_some() { &*path } else { "/dev/null" };
            let header = format!("--- {}\n+++ {}\n", name(&old), name(&new));
            let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
            let lines = TextDiff::configure()
                .timeout(PATIENCE)
                .diff_lines(steps::over(&old), steps::over(&new));
            format!("{header}{}", lines.unified_diff().missing_newline_hint(false))
        })
        .collect()
}

fn texts(item: &Item) -> Vec<(String, Cow<'_, str>)> {
    let Some(skill) = item.as_skill() else {
        let is_note = item.as_memory().is_some_and(|memory| memory.target() == MemoryTarget::Notes);
        let path = if is_note { "notes" } else { "user" };
        return vec![(path.to_owned(), format!("{}\n", item.gist()).into())];
    };
    let path = |path: &str| format!("{}/{path}", skill.name);
    let files = skill.files.iter().map(|file| (path(&file.path), content(file)));
    [(path(MAIN_FILE), main_text(skill).into())].into_iter().chain(files).collect()
}

/// The fields as lines to compare, which is not yet YAML.
fn main_text(skill: &Skill) -> String {
    let fields = [
        ("description", &skill.description),
        ("license", &skill.license),
        ("compatibility", &skill.compatibility),
        ("allowed-tools", &skill.allowed_tools),
    ];
    let fields =
        fields.into_iter().chain(skill.metadata.iter().map(|(key, value)| (&**key, value)));
    let lines: String = fields
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| format!("{key}: {value}\n"))
        .collect();
    format!("{lines}---\n{}", skill.body)
}

fn content(file: &SkillFile) -> Cow<'_, str> {
    let text = str::from_utf8(&file.data)
        .ok()
        .filter(|text| text.len() as u64 == file.size && !text.contains('\0'));
    let described = || {
        let hash = afterword_kit::text::cut(&file.sha256, 16);
        format!("({} bytes, sha256 {hash}…)\n", file.size).into()
    };
    let text = text.map_or_else(described, Cow::Borrowed);
    if file.executable { format!("(executable)\n{text}").into() } else { text }
}
