//! The `session_search` tool. It takes no profile, so the model cannot name another.

use afterword_kit::{Result, text::cut};
use afterword_knowledge::terms::terms;
use afterword_proto::{
    internal::v1::{Item, SearchRequest},
    v1::SearchHit,
};
use serde::Deserialize;
use serde_json::json;

use super::{
    outcome::Outcome,
    toolbox::{Tool, Toolbox, Use, typed},
};
use crate::{knowledge::Having, offer::Offer, prompt};

const HITS: u32 = 10;
const MAX_QUERY_BYTES: usize = 4000;

const DESCRIPTION: &str = "\
    Search your memories, your skills and your stored conversations with this user. It finds those \
    that have all of the given words. Use it when the user refers to something that you cannot \
    see.";

const SCHEMA: &str = r#"{
  "type": "object",
  "properties": {
    "query": { "type": "string", "description": "A few distinctive words." }
  },
  "required": ["query"]
}"#;

#[derive(Deserialize)]
struct Arguments {
    query: String,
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
    let query = cut(&arguments.query, MAX_QUERY_BYTES);
    let mut lines = search_knowledge(toolbox, query).await?;
    let (store, profile) = (&toolbox.setting.worker.store, toolbox.setting.session.0.to_string());
    let request =
        SearchRequest { profile, query: query.to_owned(), limit: HITS, ..SearchRequest::default() };
    // A damaged index costs this call, and never the turn.
    match store.call_once(request, |mut c, r| async move { c.search(r).await }).await {
        Ok(found) => {
            lines.extend(found.hits.iter().map(hit_line));
            toolbox.sources.session_ids.extend(found.hits.into_iter().map(|hit| hit.session_id));
        }
        Err(_) if lines.is_empty() => {
            return Ok(Outcome::Refused("search is not working at the moment.".to_owned()));
        }
        Err(_) => {}
    }
    Ok(Outcome::Done(if lines.is_empty() {
        "Nothing has all of those words.".to_owned()
    } else {
        lines.join("\n")
    }))
}

/// The newest memories that match, and then skills.
async fn search_knowledge(toolbox: &mut Toolbox<'_>, query: &str) -> Result<Vec<String>> {
    let (knowledge, words) = (toolbox.setting.knowledge(), Vec::from_iter(terms(query, true)));
    let mut lines = Vec::new();
    for edit in knowledge.find(Item::MEMORIES, Having::All, words.clone(), HITS).await? {
        let Some(memory) = edit.memory() else { continue };
        lines.push(format!("memory {}", prompt::memory_line(&memory, true)));
        toolbox.memory_versions.insert(memory.memory_id, memory.version);
        toolbox.sources.edit_ids.push(edit.edit_id);
    }
    // More than are shown, since some may not be on offer.
    let skills = knowledge.find(Item::SKILLS, Having::All, words, 10 * HITS).await?;
    let skills = skills.into_iter().rev().filter_map(|edit| Some((edit.skill()?, edit.edit_id)));
    for (skill, edit_id) in
        skills.filter(|(skill, _)| Offer::of(skill) == Offer::Always).take(HITS as usize)
    {
        lines.push(format!("skill {}", prompt::skill_lines(&skill, true)));
        toolbox.sources.edit_ids.push(edit_id);
    }
    Ok(lines)
}

fn hit_line(hit: &SearchHit) -> String {
    let time = hit.created_at.map(|time| prost_types::Timestamp { nanos: 0, ..time }.to_string());
    let SearchHit { session_id, session_title, snippet, .. } = hit;
    json!({"session": session_id, "title": session_title, "time": time, "role": hit.role().label(), "text": snippet})
        .to_string()
}
