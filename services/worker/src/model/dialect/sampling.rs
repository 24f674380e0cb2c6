//! A client's sampling, in each dialect's words. Its limit and its effort are fitted as the model's own are.

use afterword_proto::v1::Sampling;
use serde_json::{Value, json};

use super::{Body, Dialect};

/// Those that are set, by their names in chat completions.
fn settings(sampling: &Sampling) -> impl Iterator<Item = (&'static str, Value)> {
    let all = [
        ("temperature", json!(sampling.temperature)),
        ("top_p", json!(sampling.top_p)),
        ("frequency_penalty", json!(sampling.frequency_penalty)),
        ("presence_penalty", json!(sampling.presence_penalty)),
        ("seed", json!(sampling.seed)),
        ("stop", json!(Some(&sampling.stop).filter(|stop| !stop.is_empty()))),
    ];
    all.into_iter().filter(|(_, value)| !value.is_null())
}

fn name_in(dialect: Dialect, setting: &'static str) -> Option<&'static str> {
    match (dialect, setting) {
        (Dialect::Chat, _) | (_, "temperature" | "top_p") => Some(setting),
        (Dialect::Anthropic, "stop") => Some("stop_sequences"),
        (Dialect::Anthropic | Dialect::Responses, _) => None,
    }
}

/// The first setting that a dialect has no word for.
pub(in crate::model) fn lacking(dialect: Dialect, sampling: &Sampling) -> Option<&'static str> {
    settings(sampling).map(|(name, _)| name).find(|name| name_in(dialect, name).is_none())
}

/// Sets all but the schema, which it gives, since each dialect has its own place for that.
pub(super) fn apply(
    dialect: Dialect,
    sampling: Option<&Sampling>,
    body: &mut Body,
) -> serde_json::Result<Option<Value>> {
    let Some(sampling) = sampling else { return Ok(None) };
    for (name, value) in settings(sampling) {
        if let Some(name) = name_in(dialect, name) {
            body.set(name, value);
        }
    }
    Some(&*sampling.json_schema)
        .filter(|schema| !schema.is_empty())
        .map(serde_json::from_str)
        .transpose()
}
