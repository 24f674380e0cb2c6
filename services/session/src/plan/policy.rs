//! The launch policy: what a session's agent is built from, frozen until a mutator changes it; and the
//! session's other settings.

use std::sync::Arc;

use afterword_kit::{Error, Reason, Result, blob};
use afterword_proto::{
    internal::v1::{Blob, LaunchPolicy, ToolSet, event_record::Kind as Event},
    v1::{Model, Sampling, SessionUpdated, TurnSettings},
};
use prost::Message;

use super::Change;
use crate::{route::session_busy, run::Manner};

/// The configured models, or why no worker could say.
pub(crate) type Catalog = Result<Arc<[Model]>>;

/// A session can be stored, and history imported, before any model is configured.
pub(crate) fn launch_policy(
    model: &str,
    instructions: String,
    learns_skills: bool,
    catalog: &Catalog,
) -> Result<LaunchPolicy> {
    let model = match choose_model(model, catalog) {
        Err(_) if model.is_empty() => String::new(),
        chosen => chosen?,
    };
    Ok(LaunchPolicy {
        model,
        instructions,
        learns_no_skills: !learns_skills,
        ..LaunchPolicy::default()
    })
}

impl Change {
    pub(crate) fn set_model(&mut self, name: &str, catalog: &Catalog) -> Result<()> {
        self.state.session.policy.model = choose_model(name, catalog)?;
        self.policy_changed();
        Ok(())
    }

    /// Makes the session ready for a turn with these settings.
    pub(crate) fn adopt(&mut self, settings: TurnSettings, catalog: &Catalog) -> Result<Manner> {
        let TurnSettings { model, instructions, sampling } = settings;
        let policy = self.state.policy();
        let model = Some(model).filter(|model| !model.is_empty() && *model != policy.model);
        let instructions = instructions.filter(|given| *given != policy.instructions);
        if self.state.is_busy() && (model.is_some() || instructions.is_some()) {
            return Err(session_busy());
        }
        model.iter().try_for_each(|model| self.set_model(model, catalog))?;
        instructions.into_iter().for_each(|given| self.set_instructions(given));
        self.require_model(catalog)?;
        let sampling = sampling.filter(|sampling| *sampling != Sampling::default());
        Ok(Manner { sampling: sampling.map(Box::new), ..Manner::default() })
    }

    pub(crate) fn set_instructions(&mut self, instructions: String) {
        self.state.session.policy.instructions = instructions;
        self.policy_changed();
    }

    /// Takes the tools that the session's first turn found, unless a reload came before it.
    pub(crate) fn freeze_tools(&mut self, tools: &ToolSet) {
        if self.state.policy().tool_set.is_none() {
            self.set_tools(tools);
            self.changes_row = true;
        }
    }

    /// A run in progress keeps the tools that it began with.
    pub(crate) fn reload_tools(&mut self, tools: &ToolSet) {
        self.set_tools(tools);
        self.announce_update();
    }

    fn set_tools(&mut self, tools: &ToolSet) {
        let data = tools.encode_to_vec();
        let blob = (!data.is_empty()).then(|| Blob { sha256: blob::id(&data), data });
        let sha256 = blob.as_ref().map(|blob| blob.sha256.clone());
        self.state.session.policy.tool_set = Some(sha256.unwrap_or_default());
        self.commit.blobs.extend(blob);
    }

    fn policy_changed(&mut self) {
        self.review_gives_way();
        self.announce_update();
    }

    /// Changes those that are given.
    pub(crate) fn update(
        &mut self,
        title: Option<String>,
        pinned: Option<bool>,
        archived: Option<bool>,
    ) {
        if (&title, pinned, archived) == (&None, None, None) {
            return;
        }
        let session = &mut self.state.session;
        session.pinned = pinned.unwrap_or(session.pinned);
        session.archived = archived.unwrap_or(session.archived);
        if let Some(title) = title {
            (session.title, session.titled) = (title, true);
        }
        self.announce_update();
    }

    pub(crate) fn set_unread(&mut self, unread: bool) {
        if std::mem::replace(&mut self.state.session.unread, unread) != unread {
            self.announce_update();
        }
    }

    fn announce_update(&mut self) {
        let session = &self.state.session;
        self.emit(Event::SessionUpdated(SessionUpdated {
            title: session.title.clone(),
            pinned: session.pinned,
            archived: session.archived,
            unread: session.unread,
            model: session.policy.model.clone(),
        }));
    }

    /// Refuses a run that could only fail, and freezes the default into a session without a model.
    pub(crate) fn require_model(&mut self, catalog: &Catalog) -> Result<()> {
        let policy = &mut self.state.session.policy;
        // A worker that is away now may be back before the run gives up on it.
        if catalog.is_ok() || policy.model.is_empty() {
            policy.model = choose_model(&policy.model, catalog)?;
        }
        Ok(())
    }
}

pub(crate) fn choose_model(name: &str, catalog: &Catalog) -> Result<String> {
    let models = catalog.as_ref().map_err(Error::clone)?;
    let wanted =
        |model: &&Model| if name.is_empty() { model.is_default } else { model.name == name };
    if let Some(model) = models.iter().find(wanted) {
        return Ok(model.name.clone());
    }
    let names =
        models.iter().map(|model| format!("`{}`", model.name)).collect::<Vec<_>>().join(", ");
    let how = "run `afterword setup`, or start the server with `--model-url URL --model NAME`";
    let message = match (name, names.as_str()) {
        ("", "") => format!("no model is configured; {how}"),
        ("", _) => format!("no model is the default; set `model` to one of {names}"),
        (_, "") => format!("model `{name}` is not configured, nor is any other; {how}"),
        _ => format!(
            "model `{name}` is not configured; add it, or choose one of {names}, as with `/model NAME`"
        ),
    };
    Err(Error::new(Reason::ModelNotConfigured, message))
}
