//! The configured models, and the parts that they play.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZero,
    sync::Arc,
};

use afterword_kit::{Error, Reason, Result, Secret};
use afterword_proto::v1;
use serde::Deserialize;
use tokio::sync::OnceCell;
use url::Url;

use super::{BYTES_PER_TOKEN, Model, is_local, slots::Slots};

#[derive(Clone, Debug)]
pub struct ModelOptions {
    /// An OpenAI-compatible base, such as `http://127.0.0.1:8080/v1`.
    pub url: Url,
    /// The provider's name for the model.
    pub id: String,
    /// Sent to `url`, and nowhere else.
    pub key: Option<Secret>,
    /// In tokens.
    pub context_window: u32,
    pub review_mode: ReviewMode,
    /// Whether the model can be offered tools.
    pub tools: bool,
    /// How often a request that failed in passing is sent again.
    pub retries: u32,
    /// Requests at once to `url`, for all the models there. The lowest that any of them sets holds.
    pub max_concurrent: Option<NonZero<u32>>,
}

impl ModelOptions {
    /// About how much text the model's window holds.
    pub(crate) fn window_bytes(&self) -> usize {
        (self.context_window as usize).saturating_mul(BYTES_PER_TOKEN)
    }

    /// A request longer than this leaves too little room for the reply.
    pub(crate) fn nearly_full_bytes(&self) -> usize {
        self.window_bytes() / 5 * 4
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReviewMode {
    /// The model reads the conversation and calls the `memory` tool.
    #[default]
    Tools,
    /// The model answers small questions in JSON.
    Structured,
}

/// The configured models. Each name elsewhere in it must be a key of `models`.
#[derive(Default)]
pub struct Catalog {
    pub models: BTreeMap<String, ModelOptions>,
    pub default: Option<String>,
    /// `None` leaves a review to its session's own model.
    pub review: Option<String>,
    pub moa_references: Vec<String>,
    /// `None` leaves the answer to the session's own model.
    pub moa_aggregator: Option<String>,
}

pub(crate) struct Models {
    models: BTreeMap<String, Model>,
    /// Without its models.
    roles: Catalog,
}

impl Models {
    pub(crate) fn new(mut catalog: Catalog) -> Self {
        let all = std::mem::take(&mut catalog.models);
        let endpoint =
            |options: &ModelOptions| options.url.as_str().trim_end_matches('/').to_owned();
        let mut endpoints = HashMap::new();
        let model = |(name, options): (&String, &ModelOptions)| {
            let slots = endpoints.entry(endpoint(options)).or_insert_with_key(|url| {
                let limits = all
                    .values()
                    .filter(|other| endpoint(other) == *url)
                    .filter_map(|other| other.max_concurrent);
                Arc::new(Slots::new(limits.min(), is_local(&options.url)))
            });
            let (name, options, slots) = (name.clone(), options.clone(), Arc::clone(slots));
            (name.clone(), Model { name, options, slots, http: OnceCell::new() })
        };
        Self { models: all.iter().map(model).collect(), roles: catalog }
    }

    pub(crate) fn for_reviews(&self) -> Option<&Model> {
        self.models.get(self.roles.review.as_ref()?)
    }

    pub(crate) fn moa_references(&self) -> impl Iterator<Item = &Model> {
        self.roles.moa_references.iter().filter_map(|name| self.models.get(name))
    }

    pub(crate) fn moa_aggregator(&self) -> Option<&Model> {
        self.models.get(self.roles.moa_aggregator.as_ref()?)
    }

    pub(crate) fn get(&self, name: &str) -> Result<&Model> {
        self.models.get(name).ok_or_else(|| {
            let message = format!("the worker has no model `{name}`; add it to its configuration");
            Error::new(Reason::ModelNotConfigured, message)
        })
    }

    pub(crate) fn list(&self) -> Vec<v1::Model> {
        let describe = |model: &Model| v1::Model {
            name: model.name.clone(),
            context_window: model.options.context_window,
            is_default: self.roles.default.as_ref() == Some(&model.name),
            is_moa_reference: self.roles.moa_references.contains(&model.name),
            is_moa_aggregator: self.roles.moa_aggregator.as_ref() == Some(&model.name),
        };
        self.models.values().map(describe).collect()
    }
}
