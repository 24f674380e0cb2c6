//! SKILL.md. Pure. It is read as leniently as agents write it, and written as strictly as the
//! specification's validator reads it.

use afterword_kit::text::preview;
use afterword_knowledge::skill::is_name;
use afterword_proto::v1::Skill;
use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::yaml;

/// YAML takes a longer key only after a question mark.
const MAX_IMPLICIT_KEY_CHARS: usize = 1024;

/// What the specification has no field for goes into `metadata`, under keys joined by dots.
pub fn parse(text: &str, folder_name: &str, notes: &mut Vec<String>) -> Result<Skill> {
    let skill = parse_as_written(text, folder_name, notes)?;
    // The author's form is kept only if an export would use it, and would otherwise differ.
    let plain = Skill { front_matter: String::new(), ..skill.clone() };
    Ok(if render(&plain) == render(&skill) { plain } else { skill })
}

fn parse_as_written(text: &str, folder_name: &str, notes: &mut Vec<String>) -> Result<Skill> {
    let (front_matter, yaml, body) = split(text.trim_start_matches('\u{feff}').trim_start())
        .context("its SKILL.md must begin with front matter between two `---` lines")?;
    // Agents forgive what YAML does not: a hash in a description, and a bare colon or bracket in any value.
    let yaml = quote_values(yaml, |key, value| {
        key == "description" && value.contains(" #") && value.starts_with(char::is_alphanumeric)
    });
    let is_unreadable = |key: &str, value: &str| {
        yaml::tree(&format!("{key}: {value}")).is_err() && !value.starts_with(['"', '\''])
    };
    let fields = match yaml::flattened(&yaml) {
        Err(error @ yaml::Error::Invalid(_)) => {
            yaml::flattened(&quote_values(&yaml, is_unreadable)).map_err(|_| error)
        }
        read => read,
    };
    let fields = fields.context("cannot read its front matter")?;

    let mut skill =
        Skill { front_matter: front_matter.to_owned(), body: body.to_owned(), ..Skill::default() };
    let mut moved = Vec::new();
    for (key, value) in fields {
        match key.as_str() {
            "name" => skill.name = value.trim().to_owned(),
            "description" => skill.description = value.trim().to_owned(),
            "license" => skill.license = value,
            "compatibility" => skill.compatibility = value,
            "allowed-tools" => skill.allowed_tools = value,
            "metadata" if value.is_empty() => {}
            _ => {
                let inner = key
                    .strip_prefix("metadata.")
                    .filter(|inner| !skill.metadata.contains_key(*inner));
                moved.extend(inner.is_none().then(|| key.clone()));
                let is_taken = inner.is_none() && skill.metadata.contains_key(&key);
                skill.metadata.insert(
                    if is_taken { format!("_{key}") } else { inner.unwrap_or(&key).to_owned() },
                    value,
                );
            }
        }
    }
    ensure!(!skill.description.is_empty(), "its front matter has no `description`; add one");
    if !moved.is_empty() {
        notes.push(format!("kept as metadata: {}", preview(&moved.join(", "), 300)));
    }
    if !is_name(&skill.name) {
        let named = [&skill.name, folder_name].into_iter().map(slug).find(|name| is_name(name));
        skill.name =
            named.context("it has no usable `name`; give it lower-case words joined by hyphens")?;
        notes.push(format!("named `{}`, as the specification requires", skill.name));
    }
    Ok(skill)
}

pub(crate) fn render(skill: &Skill) -> String {
    if keeps_its_form(skill) {
        return format!("{}{}", skill.front_matter, skill.body);
    }
    let mut text = "---\n".to_owned();
    for (key, value) in named_fields(skill).into_iter().filter(|(_, value)| !value.is_empty()) {
        text += &format!("{key}: {}\n", scalar(value));
    }
    if !skill.metadata.is_empty() {
        text += "metadata:\n";
        for (key, value) in &skill.metadata {
            let (key, value) = (scalar(key), scalar(value));
            text += &match key.chars().count() > MAX_IMPLICIT_KEY_CHARS {
                true => format!("  ? {key}\n  : {value}\n"),
                false => format!("  {key}: {value}\n"),
            };
        }
    }
    format!("{text}---\n{}", skill.body)
}

fn named_fields(skill: &Skill) -> [(&'static str, &str); 5] {
    [
        ("name", &skill.name),
        ("description", &skill.description),
        ("license", &skill.license),
        ("compatibility", &skill.compatibility),
        ("allowed-tools", &skill.allowed_tools),
    ]
}

/// Whether the author's own front matter still says what the fields do, in YAML that the validator takes.
fn keeps_its_form(skill: &Skill) -> bool {
    let Some((_, yaml, "")) =
        split(&skill.front_matter).filter(|(whole, ..)| whole.ends_with('\n'))
    else {
        return false;
    };
    let is_strict = |line: &str| {
        let value = line.split_once(": ").map_or("", |(_, value)| value);
        [line, value].iter().all(|text| {
            !text.trim_start_matches([' ', '-']).starts_with(['[', '{', '&', '*', '!', '\t'])
        })
    };
    let mut notes = Vec::new();
    let says_the_same = |written: Skill| {
        (named_fields(&written), &written.metadata) == (named_fields(skill), &skill.metadata)
    };
    let shape = yaml::tree(yaml).unwrap_or_default();
    let is_flat = |value: &Value| !value.is_array() && !value.is_object();
    let fields_are_flat = shape.as_object().is_some_and(|fields| {
        fields.iter().all(|(key, value)| {
            is_flat(value)
                || key == "metadata"
                    && value.as_object().is_some_and(|inner| inner.values().all(is_flat))
        })
    });
    fields_are_flat
        && !yaml.contains("---")
        && yaml.lines().all(is_strict)
        && parse_as_written(&skill.front_matter, "", &mut notes).is_ok_and(says_the_same)
        && notes.is_empty()
}

/// The front matter with its two marks, the YAML between them, and the body.
fn split(text: &str) -> Option<(&str, &str, &str)> {
    let mut lines = text.split_inclusive('\n');
    let start = lines.next().filter(|line| line.trim_end() == "---")?.len();
    let mut end = start;
    for line in lines {
        if line.trim_end() == "---" {
            let (whole, body) = text.split_at(end + line.len());
            return Some((whole, &text[start..end], body));
        }
        end += line.len();
    }
    None
}

/// Quotes the values of the top-level keys that need it.
fn quote_values(yaml: &str, needs_it: impl Fn(&str, &str) -> bool) -> String {
    let lines: Vec<_> = yaml.lines().collect();
    let quote = |entry: &[&str]| {
        let folded = entry.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" ");
        // Only a value that begins on its key's line can be plain text that wraps.
        let is_plain = |(_, value): (_, &str)| {
            !value.trim().is_empty() && !value.trim_start().starts_with(['|', '>', '#'])
        };
        match folded.split_once(": ").filter(|_| entry[0].split_once(": ").is_some_and(is_plain)) {
            Some((key, value))
                if !entry[0].starts_with([' ', '-', '#']) && needs_it(key, value) =>
            {
                format!("{key}: {}\n", scalar(value.trim()))
            }
            _ => entry.join("\n") + "\n",
        }
    };
    let goes_on =
        |_: &&str, next: &&str| next.starts_with(' ') && !next.trim_start().starts_with('#');
    lines.chunk_by(goes_on).map(quote).collect()
}

/// Plain if no YAML reader could take it for anything but text, and otherwise quoted.
///
/// This choice is part of the stored format, and so is no library's to make: front matter that would be written just
/// as its author wrote it is not stored, and still has to come back byte for byte.
fn scalar(text: &str) -> String {
    const KEYWORDS: &[&str] = &["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let is_plain = text.starts_with(char::is_alphabetic)
        && text.chars().all(|c| c.is_alphanumeric() || " .,;()/'_-".contains(c))
        && !text.ends_with(' ')
        && !text.contains("--")
        && !KEYWORDS.contains(&&*text.to_lowercase());
    if is_plain {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        _ if c.is_control()
            || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') =>
        {
            format!("\\u{:04x}", u32::from(c))
        }
        _ => c.to_string(),
    };
    // The validator ends the front matter at the first three hyphens, wherever they are.
    format!("\"{}\"", text.chars().map(escape).collect::<String>().replace("--", "-\\x2d"))
}

fn slug(text: &str) -> String {
    let lower = text.to_lowercase();
    lower
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-")
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*, test_runner::RngSeed};

    use super::*;

    fn read(text: &str) -> Skill {
        parse(text, "Folder Name", &mut Vec::new()).unwrap()
    }

    #[test]
    fn a_valid_file_comes_back_byte_for_byte() {
        let text = "---\r\n# mine\r\ndescription: >\r\n  Does\r\n  it.\r\nname: 'a'\r\nmetadata:\r\n    v: 1.10\r\n---\r\n\r\nBody\r\n";
        assert_eq!((read(text).description, render(&read(text))), ("Does it.".into(), text.into()));
        assert!(
            render(&Skill { description: "New.".into(), ..read(text) })
                .contains("description: New.\n")
        );
    }

    #[test]
    fn what_other_agents_add_becomes_metadata() {
        let text = "\u{feff}---\ndescription: Use when: asked\nversion: 1.10\nallowed-tools: [Read, Grep]\n\
                    metadata:\n  other:\n    tags: [a, b]\n---\nBody";
        let expected = "---\nname: folder-name\ndescription: \"Use when: asked\"\nallowed-tools: Read Grep\n\
                        metadata:\n  other.tags: a, b\n  version: \"1.10\"\n---\nBody";
        assert_eq!(render(&read(text)), expected);
    }

    #[test]
    fn a_long_key_is_written_so_that_it_can_be_read() {
        for (length, mark) in
            (1018..1030).flat_map(|length| [(length, "k"), (length, "é"), (length / 2, "\"")])
        {
            let metadata = [(mark.repeat(length), "v".to_owned())].into();
            let skill =
                Skill { name: "a".into(), description: "d".into(), metadata, ..Skill::default() };
            assert_eq!(read(&render(&skill)), skill);
        }
    }

    #[test]
    fn a_description_with_a_bare_colon_may_wrap() {
        let skill = read("---\ndescription: Does it.\n  Use when: asked\nname: a\n---\n");
        assert_eq!(skill.description, "Does it. Use when: asked");
    }

    #[test]
    fn a_hash_and_bare_brackets_are_taken_as_text() {
        let skill = read("---\nname: a\ndescription: Fix #12\nargument-hint: [file] [mode]\n---\n");
        assert_eq!(
            (&*skill.description, &*skill.metadata["argument-hint"]),
            ("Fix #12", "[file] [mode]")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_file_reads_the_same_however_it_was_saved(
            mark in "\u{feff}?", line_end in "\r?\n", comment in "(# [a-z ]*\n)?", blanks in " {0,2}",
        ) {
            let text = "---\nname: a\ndescription: >\n  Does\n  it.\nplatforms:\n  - macos\n---\n";
            let saved = text.replace("name", &format!("{comment}name")).replace("---", &format!("---{blanks}"));
            prop_assert_eq!(read(&format!("{mark}{}", saved.replace('\n', &line_end))), read(text));
        }

        #[test]
        fn any_skill_is_read_as_it_was_written(
            description in "[a-z](.|[-\n:#\"])*[a-z]",
            license in "(?s).*",
            metadata in btree_map(".+", "(?s).*", 0..3),
            body in "(---\n|.)*",
        ) {
            let skill = Skill { name: "a".into(), description, license, metadata, body, ..Skill::default() };
            let text = render(&skill);
            prop_assert_eq!(text.strip_suffix(&skill.body).unwrap().matches("---").count(), 2);
            prop_assert_eq!(read(&text), skill);
        }
    }
}
