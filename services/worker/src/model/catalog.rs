//! The configured models, and the parts that they play.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use afterword_kit::{Error, Reason, Result};
use afterword_proto::v1;
use futures::future::join_all;

use super::{Key, Model, ModelOptions, latest::Latest, slots::Slots};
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
    models: BTreeMap<String, Latest>,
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
            if let Key::Missing(why) = &options.key {
                tracing::warn!("model `{name}` will fail when it is used: {why}");
            }
            (name.clone(), Latest::new(Model::new(name, options, slots)))
        };
        Self {
            models: std::mem::take(&mut catalog.models).into_iter().map(model).collect(),
            roles: catalog,
        }
    }

    /// The name of the one that does every review, if there is one.
    pub(crate) fn for_reviews(&self) -> Option<&str> {
        self.roles.review.as_deref()
    }

    pub(crate) fn moa_references(&self) -> &[String] {
        &self.roles.moa_references
    }

    pub(crate) fn moa_aggregator(&self) -> Option<&str> {
        self.roles.moa_aggregator.as_deref()
    }

    /// As it is served now. It stays so for whoever holds it, so that all requests of a run are fitted alike.
    pub(crate) async fn get(&self, name: &str) -> Result<Arc<Model>> {
        Ok(self.named(name)?.for_use().await)
    }

    /// Without a word to its endpoint.
    pub(crate) fn options(&self, name: &str) -> Result<ModelOptions> {
        Ok(self.named(name)?.known().options.clone())
    }

    fn named(&self, name: &str) -> Result<&Latest> {
        self.models.get(name).ok_or_else(|| {
            let message = format!(
                "the worker has no model `{name}` for this profile; add it to its configuration"
            );
            Error::new(Reason::ModelNotConfigured, message)
        })
    }

    pub(crate) async fn list(&self) -> Vec<v1::Model> {
        let describe = |model: Arc<Model>| v1::Model {
            is_default: self.roles.default.as_ref() == Some(&model.name),
            is_review_model: self.roles.review.as_ref() == Some(&model.name),
            max_concurrent: (model.options.max_concurrent)
                .map_or(is_local(&model.options.url).into(), u32::from),
            is_moa_reference: self.roles.moa_references.contains(&model.name),
            is_moa_aggregator: self.roles.moa_aggregator.as_ref() == Some(&model.name),
            ..model.description()
        };
        let models = join_all(self.models.values().map(Latest::for_listing)).await;
        models.into_iter().map(describe).collect()
    }
}
