//! What to ask a model, in no provider's dialect.

use afterword_proto::v1::Sampling;
use serde::Serialize;
use serde_json::value::RawValue;

use super::ModelOptions;
use crate::conversation::Entry;

/// A tool, as a model is told of it.
#[derive(Serialize)]
pub(crate) struct Definition {
    pub(crate) name: String,
    pub(crate) description: String,
    /// A JSON schema.
    pub(crate) parameters: Box<RawValue>,
}

#[derive(Default)]
pub(crate) struct Request<'a> {
    pub(crate) system: &'a str,
    pub(crate) entries: Vec<Entry<'a>>,
    pub(crate) tools: Vec<&'a Definition>,
    /// How many of those, at their end, are from outside. A request can go without them.
    pub(crate) outside_tools: usize,
    /// A JSON schema that the answer must follow. It also asks for a short answer, without sampling.
    pub(crate) schema: Option<&'a str>,
    /// What the client has asked for.
    pub(crate) sampling: Option<&'a Sampling>,
    /// No later request will begin as this one does, so it is not worth paying to have it cached.
    pub(crate) is_one_off: bool,
}

impl<'a> Request<'a> {
    /// One question, outside any conversation.
    pub(crate) fn plain(system: &'a str, prompt: String) -> Self {
        Self { system, entries: vec![Entry::prompt(prompt)], is_one_off: true, ..Self::default() }
    }

    pub(crate) fn built_in_tools(&self) -> &[&'a Definition] {
        &self.tools[..self.tools.len().saturating_sub(self.outside_tools)]
    }

    /// About how many bytes of a model's window this takes.
    pub(crate) fn len(&self, model: &ModelOptions) -> usize {
        let entries = self.entries.iter().map(|entry| entry.len(model.window_bytes()));
        let tools = self
            .tools
            .iter()
            .map(|tool| tool.name.len() + tool.description.len() + tool.parameters.get().len());
        self.system.len() + entries.chain(tools).sum::<usize>()
    }
}
