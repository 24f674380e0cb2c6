//! The form of a skill: its limits, paths that stay in their folder, and what its metadata says of its use.

use std::collections::BTreeSet;

use afterword_kit::{steps, text::preview};
use afterword_proto::v1::Skill;
use prost::Message;
use unicode_normalization::{char::is_combining_mark, is_nfkc};

/// The file that holds a skill's front matter and body.
pub const MAIN_FILE: &str = "SKILL.md";
/// Of a whole skill, which travels as one message. Published ones come with fonts, of several megabytes.
pub const MAX_BYTES: usize = 16 << 20;
/// Of the body and the front matter.
pub const MAX_TEXT_BYTES: usize = 256 << 10;
/// Beside the main one.
pub const MAX_FILES: usize = 2000;
/// Of a file's path in its skill.
pub const MAX_PATH_BYTES: usize = 240;
/// The key in `metadata` that makes a skill manual, if it is true.
pub const MANUAL: &str = "disable-model-invocation";
/// The key that does so if it is false. Codex has it in a file of its own, from which an import copies it.
pub const CODEX_IMPLICIT: &str = "openai.allow_implicit_invocation";

/// Of a description, and of `compatibility`. Published skills go well beyond the specification's limits.
const MAX_FIELD_CHARS: usize = 16 << 10;

pub fn is_name(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() && !is_combining_mark(c))
    };
    name.chars().count() <= 64
        && name.split('-').all(is_word)
        && name.to_lowercase() == name
        && is_nfkc(name)
}

/// Whether a path names a file below the skill's folder, on any system.
pub fn is_path(path: &str) -> bool {
    // Windows drops a name's final dots and spaces, which would make `.. ` the parent.
    let is_part = |part: &str| !part.is_empty() && !part.ends_with(['.', ' ']);
    path.len() <= MAX_PATH_BYTES
        && path.split('/').all(is_part)
        && !path.contains(|c: char| c.is_control() || matches!(c, '\\' | ':'))
}

/// Whether its author wants it used only when the user names it.
pub fn is_manual(skill: &Skill) -> bool {
    flag(skill, MANUAL) == Some(true) || flag(skill, CODEX_IMPLICIT) == Some(false)
}

/// Whether its author wants it among the slash commands that a user is offered.
pub fn is_in_menu(skill: &Skill) -> bool {
    flag(skill, "user-invocable") != Some(false)
}

fn flag(skill: &Skill, key: &str) -> Option<bool> {
    match skill.metadata.get(key)?.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// The operating systems that it is kept for, by Rust's names. `None` if it names none: some authors list agents
/// or devices under `platforms`.
pub fn systems(skill: &Skill) -> Option<BTreeSet<&'static str>> {
    let lists = ["platforms", "openclaw.os", "clawdbot.os"]
        .iter()
        .filter_map(|key| skill.metadata.get(*key));
    let mut systems = BTreeSet::new();
    for word in lists.flat_map(|list| list.split(|c: char| !c.is_alphanumeric())) {
        systems.insert(match word.to_lowercase().as_str() {
            "all" | "any" => return None,
            "linux" => "linux",
            "macos" | "darwin" | "mac" | "osx" => "macos",
            "windows" | "win32" => "windows",
            _ => continue,
        });
    }
    Some(systems).filter(|systems| !systems.is_empty())
}

/// Says what is wrong, beginning with the field's name. A file without its data counts by its `size`.
pub fn check(skill: &Skill) -> Result<(), String> {
    let require = |holds: bool, fault: &str| holds.then_some(()).ok_or_else(|| fault.to_owned());
    require(
        is_name(&skill.name),
        "`name` must be 1 to 64 lower-case letters, digits and single inner hyphens",
    )?;
    require(
        !skill.description.trim().is_empty()
            && skill.description.chars().count() <= MAX_FIELD_CHARS,
        &format!("`description` must have 1 to {MAX_FIELD_CHARS} characters"),
    )?;
    require(
        skill.compatibility.chars().count() <= MAX_FIELD_CHARS,
        &format!("`compatibility` must have at most {MAX_FIELD_CHARS} characters"),
    )?;
    require(!skill.metadata.contains_key(""), "`metadata` must have no empty key")?;
    require(skill.files.len() <= MAX_FILES, &format!("`files` must be at most {MAX_FILES}"))?;

    // A disk may ignore case, so paths that differ only in that would overwrite each other.
    let mut paths = BTreeSet::from([MAIN_FILE.to_lowercase()]);
    for file in &skill.files {
        let path = preview(&file.path, 80);
        require(
            is_path(&file.path),
            &format!("`files`: `{path}` must be a plain relative path inside the skill's folder"),
        )?;
        require(paths.insert(file.path.to_lowercase()), &format!("`files`: `{path}` is taken"))?;
    }
    for path in paths.iter().map(|path| steps::over(path)) {
        let is_below_a_file = path.match_indices('/').any(|(end, _)| paths.contains(&path[..end]));
        require(!is_below_a_file, &format!("`files`: a folder of `{path}` is also a file"))?;
    }

    let text_bytes =
        skill.encoded_len() - skill.files.iter().map(Message::encoded_len).sum::<usize>();
    let file_bytes: u64 = skill
        .files
        .iter()
        .map(|file| file.size.max(file.data.len() as u64))
        .fold(0, u64::saturating_add);
    require(
        text_bytes <= MAX_TEXT_BYTES,
        &format!("`body` and the front matter must have at most {MAX_TEXT_BYTES} bytes"),
    )?;
    require(
        file_bytes <= (MAX_BYTES - text_bytes) as u64,
        &format!("`files` must keep the skill within {MAX_BYTES} bytes"),
    )
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn names_are_those_of_the_specification() {
        assert!(["pdf", "a-1", "größe", "技能"].into_iter().all(is_name));
        assert!(
            !["", "PDF", "-a", "a-", "a--b", "a_b", "a/b", "..", "ﬁx", &"a".repeat(65)]
                .into_iter()
                .any(is_name)
        );
    }

    #[test]
    fn only_operating_systems_count_as_platforms() {
        let of = |list: &str| {
            let metadata = [("platforms".to_owned(), list.to_owned())].into();
            systems(&Skill { metadata, ..Skill::default() }).map(Vec::from_iter)
        };
        assert_eq!(of("Darwin, linux, ios"), Some(vec!["linux", "macos"]));
        assert_eq!([of("claude-code, cursor"), of("macos, all"), of("")], [None, None, None]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn no_path_leaves_the_folder(path in r"(a|\.|\.\.|/|\\|:| |~|\x00){0,6}") {
            let stays = Path::new(&path).components().all(|part| matches!(part, Component::Normal(_)));
            prop_assert!(!is_path(&path) || stays && !path.contains(['\\', '\0']));
        }
    }
}
