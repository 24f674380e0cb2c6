//! The launch policy: what a session's agent is built from, frozen when the session is created.

use std::sync::Arc;

use afterword_kit::{Error, Reason, Result};
use afterword_proto::{internal::v1::LaunchPolicy, v1::Model};

use super::Change;

const BUILT_IN_TOOLS: &[&str] = &["memory"];

/// The configured models, or why no worker could say.
type Catalog = Result<Arc<[Model]>>;

/// A session can be stored, and history imported, before any model is configured.
pub(crate) fn launch_policy(
    model: &str,
    instructions: String,
    catalog: &Catalog,
) -> Result<LaunchPolicy> {
    let model = match choose(model, catalog) {
        Err(_) if model.is_empty() => String::new(),
        chosen => chosen?,
    };
    Ok(LaunchPolicy {
        model,
        instructions,
        tools: BUILT_IN_TOOLS.iter().map(|&t| t.into()).collect(),
    })
}

impl Change {
    /// Refuses a run that could only fail, and freezes the default into a session without a model.
    pub(crate) fn require_model(&mut self, catalog: &Catalog) -> Result<()> {
        let policy = self.state.detail.policy.get_or_insert_default();
        // A worker that is away now may be back before the run gives up on it.
        if catalog.is_ok() || policy.model.is_empty() {
            policy.model = choose(&policy.model, catalog)?;
        }
        Ok(())
    }
}

fn choose(name: &str, catalog: &Catalog) -> Result<String> {
    let models = catalog.as_ref().map_err(Error::clone)?;
    let wanted =
        |model: &&Model| if name.is_empty() { model.is_default } else { model.name == name };
    if let Some(model) = models.iter().find(wanted) {
        return Ok(model.name.clone());
    }
    let names =
        models.iter().map(|model| format!("`{}`", model.name)).collect::<Vec<_>>().join(", ");
    let how =
        "start the server with `--model-url URL --model NAME`, or add one to its configuration";
    let message = match (name, names.as_str()) {
        ("", "") => format!("no model is configured; {how}"),
        ("", _) => format!("no model is the default; set `model` to one of {names}"),
        (_, "") => format!("model `{name}` is not configured, nor is any other; {how}"),
        _ => format!(
            "model `{name}` is not configured; add it, or use a session with one of {names}"
        ),
    };
    Err(Error::new(Reason::ModelNotConfigured, message))
}
