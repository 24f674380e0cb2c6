//! The API's messages in words, for any frontend. The words themselves may change in any release.

use crate::v1::*;

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Pending,
    Added,
    Removed,
    Place,
}

/// Whether what was typed is a slash command, and not a prompt that begins with a path.
pub fn is_command(text: &str) -> bool {
    let name = text.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
    name.is_some_and(|name| !name.is_empty() && name.chars().all(char::is_alphabetic))
}

/// An enum value's last word, such as `pending`.
pub fn word(name: &str) -> String {
    name.rsplit('_').next().unwrap_or_default().to_lowercase()
}

pub fn changeset(changeset: &Changeset) -> Vec<(Tone, String)> {
    let is_curation = changeset.edits.iter().any(|edit| edit.chore() != Chore::Unspecified);
    let by = match changeset.session_id.as_str() {
        _ if is_curation => "made by a curation".to_owned(),
        "" if changeset.edits.iter().any(|edit| edit.reason() == EditReason::Unquoted) => {
            "proposed by another agent".to_owned()
        }
        "" => made_by(changeset.author()).to_owned(),
        session_id => format!("learned in session {session_id}"),
    };
    let heading =
        format!("changeset {}  {}  {by}", changeset.changeset_id, local_time(changeset.created_at));
    [(Tone::Strong, heading)].into_iter().chain(changeset.edits.iter().flat_map(edit)).collect()
}

fn edit(edit: &Edit) -> Vec<(Tone, String)> {
    let item = match &edit.item {
        Some(edit::Item::SkillName(name)) => format!(" skill {name}"),
        Some(edit::Item::MemoryId(_)) => " a memory".to_owned(),
        None => String::new(),
    };
    let (outcome, action) = (word(edit.outcome().as_str_name()), word(edit.action().as_str_name()));
    let tone = if edit.outcome() == EditOutcome::Pending { Tone::Pending } else { Tone::Plain };
    let mut lines = vec![(tone, format!("  {outcome}: {action}{item}  (edit {})", edit.edit_id))];
    if !matches!(edit.reason(), EditReason::ByUser | EditReason::Supported)
        || edit.opinion() != Opinion::Unspecified
    {
        lines.push((Tone::Plain, format!("    why: {}", indented(&edit.explanation))));
    }
    lines.extend(evidence_lines(&edit.evidence).map(|text| (Tone::Plain, format!("  {text}"))));
    if edit.diff.is_empty() && !edit.content.is_empty() {
        lines.push((Tone::Faint, format!("    {}", indented(&edit.content))));
    }
    // A memory is one short text, and needs no headers.
    let headers = if matches!(edit.item, Some(edit::Item::MemoryId(_))) { 3 } else { 0 };
    for text in edit.diff.lines().skip(headers) {
        lines.push((diff_tone(text), format!("    {text}")));
    }
    lines.extend(
        edit.truncated.then(|| (Tone::Strong, "    (the rest is too long to show)".to_owned())),
    );
    lines
}

pub fn evidence_lines(evidence: &[Evidence]) -> impl Iterator<Item = String> {
    evidence.iter().map(|evidence| {
        let source = match evidence.role() {
            Role::Assistant => "the agent, in ",
            Role::Tool => "a tool's result in ",
            Role::User | Role::Unspecified => "",
        };
        format!(
            "  evidence: \"{}\" ({source}session {})",
            indented(&evidence.quote),
            evidence.session_id
        )
    })
}

/// What a prompt was given, an item a line.
pub fn recalled(message: &Message) -> impl Iterator<Item = String> {
    message.recalled.iter().map(|item| match &*item.skill_name {
        "" => format!("{}  {}", crate::handle(&item.memory_id), indented(&item.text)),
        name => format!("skill {name}"),
    })
}

/// How the embedder stands.
pub fn embedder(embedder: &Embedder) -> String {
    let Embedder { model, percent, problem, .. } = embedder;
    match embedder.state() {
        EmbedderState::Ready => format!("by words, and by meaning with {model}"),
        EmbedderState::Off | EmbedderState::Unspecified => {
            "by words alone, since `recall.model` is \"none\"".to_owned()
        }
        EmbedderState::Absent => format!(
            "by words until {model} is downloaded, which begins when there is something to recall"
        ),
        EmbedderState::Downloading => {
            format!("by words while {model} is being downloaded ({percent}%)")
        }
        EmbedderState::Failed => format!("by words alone, for want of {model}: {problem}"),
    }
}

/// Where an item's version came from.
pub fn origin(author: Author, time: Option<prost_types::Timestamp>, changeset_id: &str) -> String {
    format!("{} {}, changeset {changeset_id}", made_by(author), local_time(time))
}

pub fn made_by(author: Author) -> &'static str {
    match author {
        Author::User | Author::Unspecified => "written by you",
        Author::Agent => "learned",
        Author::Imported => "imported",
    }
}

/// What answers an approval. Each is typed and sent, so that nobody approves a call by beginning a sentence.
const ANSWERS: [(ApprovalDecision, &[&str]); 4] = [
    (ApprovalDecision::Once, &["1", "y", "yes", "ok", "once", "allow", "approve"]),
    (ApprovalDecision::Session, &["2", "s", "session"]),
    (ApprovalDecision::Always, &["3", "a", "always"]),
    (ApprovalDecision::Deny, &["4", "n", "no", "deny"]),
];
pub const CHOICES: &str = "(y)es, for this (s)ession, (a)lways, or (n)o";

/// What may be answered to this one, and how far that reaches.
pub fn choices(approval: &Approval) -> String {
    let commands = Vec::from_iter(
        approval
            .grants
            .iter()
            .filter_map(|grant| Some(format!("`{}`", spelt(grant.strip_prefix("shell:")?)))),
    );
    let choices = if approval.grants.is_empty() { "(y)es or (n)o" } else { CHOICES };
    let reach =
        (!commands.is_empty()).then(|| format!("\ns and a cover {}", commands.join(" and ")));
    format!("{choices}; no: REASON tells the agent why{}", reach.unwrap_or_default())
}

/// As [`decision`], with the reason that follows a denial and a colon.
pub fn answer(line: &str) -> Option<(ApprovalDecision, &str)> {
    let (word, reason) = line.split_once(':').unwrap_or((line, ""));
    let decision =
        decision(word).filter(|decision| *decision == ApprovalDecision::Deny || word == line)?;
    Some((decision, reason.trim()))
}

/// The answer to an approval that a whole line is, if it is one.
pub fn decision(line: &str) -> Option<ApprovalDecision> {
    let typed = line.trim().trim_end_matches(['.', '!']);
    let is_typed = |word: &&str| word.eq_ignore_ascii_case(typed);
    ANSWERS.into_iter().find(|(_, words)| words.iter().any(is_typed)).map(|(decision, _)| decision)
}

pub fn outcome(approval: &Approval) -> &'static str {
    match approval.decision() {
        ApprovalDecision::Once => "approved",
        ApprovalDecision::Session => "approved for its session",
        ApprovalDecision::Always => "approved for this profile",
        ApprovalDecision::Deny => "denied",
        ApprovalDecision::Unspecified => "not run, because its turn ended",
    }
}

/// What would run: a path or a command line first, and then any diff.
pub fn call(approval: &Approval) -> String {
    Vec::from_iter(call_lines(approval).into_iter().map(|(_, line)| line)).join("\n")
}

pub fn call_lines(approval: &Approval) -> Vec<(Tone, String)> {
    let Approval { tool, summary, arguments, diff, .. } = approval;
    let what = if summary.is_empty() { arguments } else { summary };
    let outside = "This would run OUTSIDE the sandbox, with all of the server's rights.";
    let mut lines = Vec::from_iter(approval.outside.then(|| (Tone::Pending, outside.to_owned())));
    lines.push((Tone::Strong, format!("{tool} {}", indented(&spelt(what)))));
    lines.extend(diff.lines().map(|line| (diff_tone(line), spelt(line))));
    lines.extend(
        approval.truncated.then(|| {
            (Tone::Pending, "… (cut; `afterword history --json` has the rest)".to_owned())
        }),
    );
    lines
}

/// Characters that are invisible, or that reorder others, are spelt out: the user has to see what will run.
fn spelt(text: &str) -> String {
    let is_plain = |c: char| {
        c.is_ascii() && !c.is_control() || matches!(c, '\n' | '\t') || c.escape_debug().len() == 1
    };
    text.chars()
        .map(|c| if is_plain(c) { c.to_string() } else { c.escape_unicode().to_string() })
        .collect()
}

/// Of a line of a unified diff.
pub fn diff_tone(line: &str) -> Tone {
    match line.bytes().next() {
        Some(b'+') => Tone::Added,
        Some(b'-') => Tone::Removed,
        Some(b'@') => Tone::Place,
        _ => Tone::Plain,
    }
}

/// As Markdown that shows it as it is: in a fence that is longer than any inside it.
pub fn fenced(text: &str) -> String {
    // A carriage return is never printed, so it must not count as parting two runs of backticks.
    let text = text.replace('\r', "");
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{text}\n{fence}")
}

/// Why a run did not complete.
pub fn run_failure(run: &Run) -> Option<String> {
    Some(match (run.state(), &run.error) {
        (RunState::Completed, _) => return None,
        (_, Some(error)) => format!("{} [{}]", error.message, error.reason),
        (RunState::Cancelled, None) => "the run was cancelled".into(),
        (_, None) => {
            "the run was interrupted, by another prompt or because the server stopped".into()
        }
    })
}

/// Lines after the first are indented, so that none can pass for the start of another item.
pub fn indented(text: &str) -> String {
    text.replace('\n', "\n    ")
}

pub fn local_time(time: Option<prost_types::Timestamp>) -> String {
    let time = time.and_then(|time| jiff::Timestamp::from_second(time.seconds).ok());
    let local = time.map(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()));
    local.map(|time| time.strftime("%F %R").to_string()).unwrap_or_default()
}

/// Works character by character, so a sequence that is split between two deltas is disarmed too.
pub fn harmless(text: &str) -> String {
    let disarm = |character: char| match character {
        '\r' => None,
        '\n' | '\t' => Some(character),
        _ if character.is_control() => Some(char::REPLACEMENT_CHARACTER),
        _ => Some(character),
    };
    text.chars().filter_map(disarm).collect()
}
