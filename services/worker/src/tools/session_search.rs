//! The `session_search` tool: Recall, for the agent. It takes no profile and no project, so the model cannot name
//! another.

use afterword_kit::{Reason, Result, micros, text::cut};
use afterword_proto::{
    MAX_QUERY_BYTES,
    internal::v1::{self as internal, ReadAroundRequest},
    v1::{RecallHit, RecallKind, RecallRequest},
};
use serde::Deserialize;
use serde_json::json;

use super::{
    outcome::Outcome,
    toolbox::{Tool, Toolbox, Use, typed},
};
use crate::{offer::Offer, prompt};

const HITS: i32 = 10;
const HIT_BYTES: u32 = 500;
const NEIGHBOURS: u32 = 4;
const NEIGHBOUR_BYTES: u32 = 1500;

const DESCRIPTION: &str = "\
Search your memories, your skills and your stored conversations with this user, best first. Use \
it when the user refers to something that you cannot see.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "query": { "type": "string", "description": "A question, or some words." },
    "after": { "type": "string", "description": "Only from this day on, as YYYY-MM-DD." },
    "before": { "type": "string", "description": "Only before this day." },
    "message_id": {
      "type": "string",
      "description": "In place of query: read the conversation around this hit."
    }
  }
}"#;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Arguments {
    query: String,
    after: String,
    before: String,
    message_id: String,
}

pub(super) fn tool() -> Tool {
    Tool {
        runs_in: &[Use::Turn, Use::Side],
        is_read_only: true,
        ..Tool::new("session_search", DESCRIPTION, SCHEMA, |toolbox, given| {
            typed(given, |arguments| run(toolbox, arguments))
        })
    }
}

async fn run(toolbox: &mut Toolbox<'_>, arguments: Arguments) -> Result<Outcome> {
    let outcome = match arguments.message_id.is_empty() {
        true => search(toolbox, arguments).await,
        false => read_around(toolbox, &arguments.message_id).await,
    };
    // A damaged index costs this call, and never the turn.
    Ok(outcome.unwrap_or_else(|error| match error.reason {
        Reason::MessageNotFound => Outcome::Refused("no hit has that `message_id`.".to_owned()),
        _ => Outcome::Refused("search is not working at the moment.".to_owned()),
    }))
}

async fn search(
    toolbox: &mut Toolbox<'_>,
    Arguments { query, after, before, .. }: Arguments,
) -> Result<Outcome> {
    let bound = |text: &str| {
        if text.is_empty() { Some(None) } else { toolbox.calendar.read(text).map(Some) }
    };
    let Some((after, before)) = bound(&after).zip(bound(&before)) else {
        return Ok(Outcome::Malformed("`after` and `before` take a day as YYYY-MM-DD".to_owned()));
    };
    if query.trim().is_empty() {
        return Ok(Outcome::Malformed("give a `query` or a `message_id`".to_owned()));
    }
    let wanted = RecallRequest {
        query: cut(&query, MAX_QUERY_BYTES).to_owned(),
        limit: HITS,
        after,
        before,
        ..Default::default()
    };
    // Or else the best hit would be the question itself.
    let (except_session_id, except_from) = toolbox
        .prompt_position
        .map(|from| (toolbox.setting.session.1.to_string(), from))
        .unwrap_or_default();
    let request = internal::RecallRequest {
        except_session_id,
        except_from,
        text_bytes: HIT_BYTES,
        ..Default::default()
    };
    let answer = toolbox.setting.knowledge().recall(wanted, request).await?;
    let (found, mut items, mut lines) =
        (answer.found.unwrap_or_default(), answer.items.into_iter(), Vec::new());
    for hit in found.hits {
        if hit.kind() == RecallKind::Message {
            lines.push(message_line(toolbox, hit));
        } else if let Some(edit) = items.next()
            && edit.item().as_skill().is_none_or(|skill| Offer::of(skill) == Offer::Always)
            && let Some(item) = edit.recalled()
        {
            lines.push(prompt::item_line(&item, &toolbox.calendar, true));
            toolbox.note_shown(&item);
            toolbox.sources.edit_ids.push(edit.edit_id);
        }
    }
    lines.extend(
        found.more.then(|| {
            "There are more, weaker hits; other words or dates will find them.".to_owned()
        }),
    );
    Ok(Outcome::Done(if lines.is_empty() {
        "Nothing was found.".to_owned()
    } else {
        lines.join("\n")
    }))
}

async fn read_around(toolbox: &mut Toolbox<'_>, message_id: &str) -> Result<Outcome> {
    let message_id = cut(message_id, 256).to_owned();
    let request = ReadAroundRequest {
        message_id,
        neighbours: NEIGHBOURS,
        text_bytes: NEIGHBOUR_BYTES,
        ..Default::default()
    };
    let messages = toolbox.setting.knowledge().read_around(request).await?;
    let lines: Vec<_> = messages.into_iter().map(|hit| message_line(toolbox, hit)).collect();
    Ok(Outcome::Done(lines.join("\n")))
}

fn message_line(toolbox: &mut Toolbox<'_>, hit: RecallHit) -> String {
    let (time, role) = (toolbox.calendar.moment(hit.said_at.map_or(0, micros)), hit.role().label());
    let RecallHit { session_id, session_title, message_id, text, .. } = hit;
    let line = json!({"message_id": message_id, "title": session_title, "time": time, "role": role, "text": text});
    toolbox.sources.session_ids.push(session_id);
    line.to_string()
}
