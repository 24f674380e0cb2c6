//! A JSON object whose fields are parsed only when they are asked for. Much of a history is never needed.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use prost_types::Timestamp;
use serde::Deserialize;
use serde_json::{Value, error::Category, value::RawValue};

use super::time;

/// A field that is missing, or of another type, reads as empty.
#[derive(Default, Deserialize)]
pub(super) struct Object<'a>(#[serde(borrow)] BTreeMap<String, &'a RawValue>);

impl<'a> Object<'a> {
    pub(super) fn parse(json: &'a str) -> Result<Self> {
        serde_json::from_str(json).map_err(|error| match error.classify() {
            // The parser's message would repeat the text.
            Category::Data => anyhow!("it is not a JSON object"),
            _ => anyhow!("it is not JSON: {error} of it"),
        })
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|raw| raw.get() != "null")
    }

    pub(super) fn get<T: Deserialize<'a> + Default>(&self, name: &str) -> T {
        self.0.get(name).and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }

    pub(super) fn text(&self, name: &str) -> String {
        self.get(name)
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        self.get(name)
    }

    pub(super) fn object(&self, name: &str) -> Self {
        self.get(name)
    }

    /// Those entries of a list that are objects.
    pub(super) fn objects(&self, name: &str) -> Vec<Self> {
        let entries: Vec<&RawValue> = self.get(name);
        entries.into_iter().filter_map(|raw| Self::parse(raw.get()).ok()).collect()
    }

    /// The first of some fields that has a text.
    pub(super) fn any_text(&self, names: &[&str]) -> String {
        names.iter().map(|name| self.text(name)).find(|text| !text.is_empty()).unwrap_or_default()
    }

    pub(super) fn time(&self, name: &str) -> Option<Timestamp> {
        time::plausible(&self.get::<Value>(name))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }
}
