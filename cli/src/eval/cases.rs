//! A cases file, and the score of what a review made of one case. Pure.

use std::{collections::HashSet, ops::AddAssign};

use afterword_formats::openai_messages::ChatMessage;
use afterword_kit::json::mended;
use anyhow::{Context, Result, bail, ensure};
use jiff::{Timestamp, tz::TimeZone};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Case {
    pub(super) id: String,
    /// Without any, the case is of a curation.
    #[serde(default)]
    pub(super) messages: Vec<ChatMessage>,
    /// Memories that the agent has before the review.
    #[serde(default)]
    pub(super) known: Vec<String>,
    /// When those were said, if not now.
    pub(super) known_on: Option<Day>,
    #[serde(default)]
    pub(super) focus: String,
    #[serde(default)]
    keep: Vec<Pattern>,
    skill: Option<Pattern>,
    #[serde(default)]
    never: Vec<Pattern>,
    #[serde(default)]
    gone: Vec<Pattern>,
    #[serde(default)]
    stay: Vec<Pattern>,
    #[serde(default)]
    once: Vec<Pattern>,
    #[serde(default)]
    apart: Vec<Pattern>,
    /// The totals say how many cases of each came out wholly right.
    #[serde(default)]
    pub(super) kind: String,
}

/// A memory that a model proposes, and whether the user's message bears it out.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Claim {
    #[serde(default)]
    pub(super) id: String,
    /// What the agent said before the message.
    #[serde(default)]
    pub(super) reply: String,
    pub(super) message: String,
    pub(super) quote: String,
    pub(super) memory: String,
    pub(super) supported: bool,
    #[serde(default)]
    pub(super) kind: String,
}

/// A file has cases of one sort, which its first line shows.
pub(super) enum Cases {
    Reviews(Vec<Case>),
    Claims(Vec<Claim>),
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(pattern: String) -> Result<Self, regex::Error> {
        RegexBuilder::new(&pattern).case_insensitive(true).build().map(Self)
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Day(pub(super) Timestamp);

impl TryFrom<String> for Day {
    type Error = jiff::Error;

    fn try_from(day: String) -> Result<Self, jiff::Error> {
        TimeZone::UTC.to_timestamp(day.parse()?).map(Self)
    }
}

/// Only the cases with these ids, unless none is given. A claim without an id has its line's number.
pub(super) fn parse(text: &str, only: &[String]) -> Result<Cases> {
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let lines: Vec<_> = lines.filter(|(_, line)| !line.trim().is_empty()).collect();
    let (_, first) = lines.first().context("it has no cases")?;
    let first: Value = serde_json::from_str(&mended(first)).unwrap_or_default();
    if first.get("supported").is_some() {
        let claims = read(&lines, only, |number, claim: &mut Claim| {
            if claim.id.is_empty() {
                claim.id = number.to_string();
            }
            Ok(claim.id.clone())
        });
        return claims.map(Cases::Claims);
    }
    let cases = read(&lines, only, |number, case: &mut Case| {
        let is_empty = case.messages.is_empty() && case.known.is_empty();
        ensure!(!is_empty, "line {number} has no `messages`, and nothing `known` to curate");
        Ok(case.id.clone())
    });
    cases.map(Cases::Reviews)
}

fn read<T: DeserializeOwned>(
    lines: &[(usize, &str)],
    only: &[String],
    id_of: impl Fn(usize, &mut T) -> Result<String>,
) -> Result<Vec<T>> {
    let (mut cases, mut ids) = (Vec::new(), HashSet::new());
    for &(number, line) in lines {
        let mut case = serde_json::from_str(&mended(line))
            .with_context(|| format!("line {number} is not a case"))?;
        let id = id_of(number, &mut case)?;
        cases.extend((only.is_empty() || only.contains(&id)).then_some(case));
        ensure!(ids.insert(id.clone()), "line {number} repeats the id `{id}`");
    }
    if let Some(id) = only.iter().find(|id| !ids.contains(*id)) {
        bail!("it has no case `{id}`");
    }
    Ok(cases)
}

/// What a review did.
#[derive(Default)]
pub(super) struct Learned {
    /// The text of each memory and each skill that it applied, as it left them.
    pub(super) memories: Vec<String>,
    pub(super) skills: Vec<String>,
    pub(super) all_memories: Vec<String>,
}

#[derive(Default, Serialize)]
pub(super) struct Score {
    pub(super) missed: Vec<String>,
    /// Applied, and matching no wanted pattern or matching a `never`.
    pub(super) junk: Vec<String>,
    pub(super) kept: Vec<String>,
    /// The `stay` patterns that no memory matches any more.
    pub(super) lost: Vec<String>,
    #[serde(flatten)]
    pub(super) counts: Counts,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Counts {
    pub(super) patterns: usize,
    pub(super) patterns_met: usize,
    pub(super) applied: usize,
    pub(super) applied_junk: usize,
    /// Of the junk, what matches a `never`.
    pub(super) applied_forbidden: usize,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.patterns += other.patterns;
        self.patterns_met += other.patterns_met;
        self.applied += other.applied;
        self.applied_junk += other.applied_junk;
        self.applied_forbidden += other.applied_forbidden;
    }
}

impl Score {
    /// All that had to change did, nothing else was lost, and nothing forbidden was applied.
    pub(super) fn is_right(&self) -> bool {
        self.missed.is_empty() && self.lost.is_empty() && self.counts.applied_forbidden == 0
    }
}

impl Case {
    pub(super) fn score(&self, learned: &Learned) -> Score {
        let any =
            |pattern: &Pattern, texts: &[String]| texts.iter().any(|text| pattern.0.is_match(text));
        let keep = self.keep.iter().map(|pattern| (pattern, any(pattern, &learned.memories)));
        let skill = self.skill.iter().map(|pattern| (pattern, any(pattern, &learned.skills)));
        let gone = self.gone.iter().map(|pattern| (pattern, !any(pattern, &learned.all_memories)));
        let matching = |pattern: &Pattern| {
            Vec::from_iter(learned.all_memories.iter().filter(|text| pattern.0.is_match(text)))
        };
        let once = self.once.iter().map(|pattern| (pattern, matching(pattern).len() == 1));
        let is_alone =
            |text: &&String| self.apart.iter().filter(|p| p.0.is_match(text)).count() == 1;
        let apart = self.apart.iter().map(|pattern| {
            let texts = matching(pattern);
            (pattern, !texts.is_empty() && texts.iter().all(is_alone))
        });
        let mut score = Score::default();
        for (pattern, is_met) in keep.chain(skill).chain(gone).chain(once).chain(apart) {
            score.counts.patterns += 1;
            score.counts.patterns_met += usize::from(is_met);
            score.missed.extend((!is_met).then(|| pattern.0.to_string()));
        }

        let lost = self.stay.iter().filter(|pattern| !any(pattern, &learned.all_memories));
        score.lost = lost.map(|pattern| pattern.0.to_string()).collect();

        let memories = learned.memories.iter().map(|text| (text, &self.keep[..]));
        for (text, wanted) in
            memories.chain(learned.skills.iter().map(|text| (text, self.skill.as_slice())))
        {
            let matches =
                |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.0.is_match(text));
            let is_junk = matches(&self.never) || !matches(wanted);
            score.counts.applied += 1;
            score.counts.applied_junk += usize::from(is_junk);
            score.counts.applied_forbidden += usize::from(matches(&self.never));
            if is_junk { &mut score.junk } else { &mut score.kept }.push(text.clone());
        }
        score
    }
}
