//! The tool `recall`.

use afterword_client::{
    v1::*,
    wording::{indented, local_time},
};
use afterword_kit::{text::preview, timestamp};
use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::tool::{Profile, Tool};

const QUOTES: usize = 2;

#[derive(Deserialize)]
pub(crate) struct Recall {
    query: String,
    #[serde(default)]
    kinds: Vec<Kind>,
    #[serde(default)]
    limit: i32,
    #[serde(default)]
    session_id: String,
    #[serde(default)]
    after: String,
    #[serde(default)]
    before: String,
    #[serde(default)]
    all_projects: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Memory,
    Skill,
    Message,
}

impl Tool for Recall {
    const NAME: &str = "recall";
    const DESCRIPTION: &str = "Find what is known about the user and this project: memories, skills, and messages from their past \
        conversations with any agent, each with its date and source. Ask in plain words.";
    const REQUIRED: &str = "query";
    const ONLY_READS: bool = true;

    fn properties() -> Value {
        json!({
            "query": {"type": "string", "description": "A question, or a few words."},
            "kinds": {"type": "array", "items": {"type": "string", "enum": ["memory", "skill", "message"]}, "description": "All, if left out."},
            "limit": {"type": "integer", "description": "10 if left out, and 100 at most."},
            "session_id": {"type": "string", "description": "Only from this conversation."},
            "after": {"type": "string", "description": "Only what was said from this day on, as YYYY-MM-DD."},
            "before": {"type": "string", "description": "Only what was said before this day."},
            "all_projects": {"type": "boolean", "description": "Also from the user's other projects."},
        })
    }

    async fn run(self, profile: &Profile, _: &str) -> Result<String> {
        ensure!(!self.query.trim().is_empty(), "`query` is empty; say what to look for");
        let kind = |kind: &Kind| match kind {
            Kind::Memory => RecallKind::Memory,
            Kind::Skill => RecallKind::Skill,
            Kind::Message => RecallKind::Message,
        };
        let [after, before] = [moment("after", &self.after)?, moment("before", &self.before)?]
            .map(|time| time.map(|time| timestamp(time.as_microsecond())));
        let request = RecallRequest {
            profile: profile.name.clone(),
            query: self.query,
            limit: self.limit,
            kinds: self.kinds.iter().map(kind).map(i32::from).collect(),
            project: if self.all_projects || !self.session_id.is_empty() {
                String::new()
            } else {
                profile.project.clone()
            },
            session_id: self.session_id,
            after,
            before,
            with_sources: true,
        };
        let hits = profile.call(request).await?.hits;
        Ok(match hits.is_empty() {
            true => "Nothing bears on that.".to_owned(),
            false => Vec::from_iter(hits.iter().map(describe)).join("\n\n"),
        })
    }
}

fn moment(field: &str, text: &str) -> Result<Option<Timestamp>> {
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>()?);
    let time = (!text.is_empty()).then(|| text.parse().or_else(|_| local()).ok());
    time.map(|time| time.with_context(|| format!("`{field}` is no day; write it as 2026-04-01")))
        .transpose()
}

/// A hit's own text is indented, so it cannot pass for the heading of another.
fn describe(hit: &RecallHit) -> String {
    let by = match hit.author() {
        Author::User => ", written by the user",
        Author::Imported => ", imported",
        Author::Agent | Author::Unspecified => "",
    };
    let time = local_time(hit.said_at);
    let heading = match hit.kind() {
        RecallKind::Memory => format!("Memory, {time}{by}"),
        RecallKind::Skill => {
            format!("Skill `{}`, {time}{by}; `read_skill` has its steps", hit.skill_name)
        }
        RecallKind::Message | RecallKind::Unspecified => format!(
            "Message by the {}, {time}, in session {} {}",
            hit.role().label(),
            hit.session_id,
            preview(&hit.session_title, 60)
        ),
    };
    let source = |said: &Evidence| {
        format!(
            "\n  Source: the {} in session {}: \"{}\"",
            said.role().label(),
            said.session_id,
            preview(&said.quote, 300)
        )
    };
    let sources: String = hit.evidence.iter().rev().take(QUOTES).map(source).collect();
    format!("{}\n    {}{sources}", heading.trim_end(), indented(hit.text.trim()))
}
