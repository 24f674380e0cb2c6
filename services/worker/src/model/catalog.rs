//! The configured models, and the parts that they play.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use afterword_kit::{Error, Reason, Result};
use afterword_proto::v1;

use super::{Model, ModelOptions, slots::Slots};
use crate::http::is_local;

/// The configured models. Each name elsewhere in it must be a key of `models`.
#[derive(Clone, Default)]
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

/// The slots of each URL, which all models there share, in whichever profile.
pub(crate) struct Endpoints(HashMap<String, Arc<Slots>>);

impl Endpoints {
    pub(crate) fn new<'a>(catalogs: impl Iterator<Item = &'a Catalog>) -> Self {
        let all: Vec<_> = catalogs.flat_map(|catalog| catalog.models.values()).collect();
        let slots = |options: &&ModelOptions| {
            let url = endpoint(options);
            let limits = all
                .iter()
                .filter(|other| endpoint(other) == url)
                .filter_map(|other| other.max_concurrent);
            (url.to_owned(), Arc::new(Slots::new(limits.min(), is_local(&options.url))))
        };
        Self(all.iter().map(slots).collect())
    }
}

fn endpoint(options: &ModelOptions) -> &str {
    options.url.as_str().trim_end_matches('/')
}

impl Models {
    /// `endpoints` must have been made with this catalog.
    pub(crate) fn new(mut catalog: Catalog, endpoints: &Endpoints) -> Self {
        let model = |(name, options): (String, ModelOptions)| {
            let slots = Arc::clone(&endpoints.0[endpoint(&options)]);
            (name.clone(), Model::new(name, options, slots))
        };
        Self {
            models: std::mem::take(&mut catalog.models).into_iter().map(model).collect(),
            roles: catalog,
        }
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
            let message = format!(
                "the worker has no model `{name}` for this profile; add it to its configuration"
            );
            Error::new(Reason::ModelNotConfigured, message)
        })
    }

    pub(crate) fn list(&self) -> Vec<v1::Model> {
        let describe = |model: &Model| v1::Model {
            name: model.name.clone(),
            context_window: model.options.context_window,
            provider: model.options.provider.preset().name.to_owned(),
            vision: model.options.vision,
            is_default: self.roles.default.as_ref() == Some(&model.name),
            is_moa_reference: self.roles.moa_references.contains(&model.name),
            is_moa_aggregator: self.roles.moa_aggregator.as_ref() == Some(&model.name),
        };
        self.models.values().map(describe).collect()
    }
}
