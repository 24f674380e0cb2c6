//! What a built-in tool is, and what its handler works with.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use afterword_kit::Result;
use afterword_proto::{
    handle,
    internal::v1::{EditRecord, LaunchPolicy, MessageRecord, Proposal, Sources},
    v1::{EditOutcome, EditReason, RecalledItem, Role, Skill, ToolCall},
};
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};

use super::{arguments, outcome::Outcome};
use crate::{
    calendar::Calendar, model::Definition, offer::names_in, opinion, question::Asker,
    setting::Setting,
};

type Handler = for<'t> fn(&'t mut Toolbox<'_>, Value) -> BoxFuture<'t, Result<Outcome>>;

pub(crate) struct Tool {
    pub(crate) definition: Definition,
    pub(super) handler: Handler,
    /// It is given its own name.
    pub(super) is_offered: fn(&LaunchPolicy, &str) -> bool,
    pub(crate) runs_in: &'static [Use],
    /// It may run beside its neighbours in a reply.
    pub(crate) is_read_only: bool,
    /// A model is sent all of its result, however long.
    pub(crate) answers_whole: bool,
    /// It needs to know which skills the user has named.
    pub(crate) heeds_names: bool,
    /// It acts on what the user has said, so it runs in no turn that a schedule or an agent began.
    pub(crate) needs_user: bool,
}

/// The kind of run that calls a tool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    Turn,
    Review,
    /// What is said here is stored nowhere that evidence could point to, so it is no place to learn.
    Side,
}

impl Tool {
    /// One that every session is offered, that only a turn may run, and that may change something.
    #[expect(
        clippy::expect_used,
        reason = "the schemas are compiled in, and every test of a turn reads them"
    )]
    pub(super) fn new(name: &str, description: &str, schema: &str, handler: Handler) -> Self {
        let parameters = RawValue::from_string(schema.to_owned()).expect("a valid schema");
        Self {
            definition: Definition {
                name: name.to_owned(),
                description: description.to_owned(),
                parameters,
            },
            handler,
            is_offered: |_, _| true,
            runs_in: &[Use::Turn],
            is_read_only: false,
            answers_whole: false,
            heeds_names: false,
            needs_user: false,
        }
    }

    pub(super) fn arguments(&self, call: &ToolCall) -> Result<Value, String> {
        arguments::read(&call.arguments, &self.definition.parameters).map(Value::from)
    }

    /// A review can change nothing but knowledge.
    pub(super) fn proposes(&self) -> bool {
        !self.is_read_only && self.runs_in.contains(&Use::Review)
    }
}

/// Runs a handler that takes its arguments as a type.
pub(super) fn typed<'t, A: DeserializeOwned, F>(
    given: Value,
    run: impl FnOnce(A) -> F,
) -> BoxFuture<'t, Result<Outcome>>
where
    F: Future<Output = Result<Outcome>> + Send + 't,
{
    match serde_json::from_value(given) {
        Ok(arguments) => Box::pin(run(arguments)),
        Err(error) => Box::pin(std::future::ready(Ok(Outcome::Malformed(error.to_string())))),
    }
}

/// The tools of one line of requests, and what those have shown the model. An edit is based on that.
pub(crate) struct Toolbox<'a> {
    pub(super) setting: Setting<'a>,
    pub(super) asker: Asker<'a>,
    runnable: Vec<&'static Tool>,
    /// The one that is running.
    pub(super) call: ToolCall,
    pub(super) calendar: Calendar,
    /// The position of the prompt that is being answered, if that is stored.
    pub(super) prompt_position: Option<u64>,
    /// The revision of the knowledge in the system prompt.
    pub(crate) snapshot: u64,
    /// By id, of the memories that the model has been shown since.
    pub(crate) memory_versions: HashMap<String, u32>,
    /// By name, each as the model last read or left it, with the id of that edit.
    pub(super) skills: HashMap<String, (Skill, String)>,
    /// By skill and path.
    pub(super) files_read: HashSet<(String, String)>,
    /// What the user has written that may be a skill's name.
    pub(super) named: HashSet<String>,
    /// What the latest call and its result repeat. A handler must name all of that, or no erasure will find it.
    pub(super) sources: Sources,
    /// Of the stored results that refused a proposal. The model may propose the same text again.
    pub(super) refused_positions: Vec<u64>,
    /// The edits that stand so far, oldest first. The store has a review's only when it ends.
    pub(crate) applied: Vec<EditRecord>,
    /// The owner takes no more proposals from this run.
    pub(crate) is_full: bool,
    /// The model has made a proposal with a real quote.
    pub(crate) has_quoted: bool,
}

impl<'a> Toolbox<'a> {
    pub(crate) fn new(
        setting: Setting<'a>,
        asker: Asker<'a>,
        runnable: Vec<&'static Tool>,
        snapshot: u64,
        calendar: Calendar,
    ) -> Self {
        Self {
            calendar,
            prompt_position: None,
            setting,
            asker,
            runnable,
            call: ToolCall::default(),
            snapshot,
            memory_versions: HashMap::new(),
            skills: HashMap::new(),
            files_read: HashSet::new(),
            named: HashSet::new(),
            sources: Sources::default(),
            refused_positions: Vec::new(),
            applied: Vec::new(),
            is_full: false,
            has_quoted: false,
        }
    }

    /// Takes in words of the user's own, and so lets the model read the skills that they name.
    pub(crate) fn hear(&mut self, words: &str) {
        self.named.extend(names_in(words));
    }

    /// Takes in the messages that the model has been shown.
    pub(crate) fn follow(&mut self, messages: &[Arc<MessageRecord>]) {
        let is_prompt =
            |message: &&Arc<MessageRecord>| message.role() == Role::User && !message.steering;
        self.prompt_position = messages.iter().rfind(is_prompt).map(|prompt| prompt.position);
        messages
            .iter()
            .flat_map(|message| &message.recalled)
            .for_each(|item| self.note_shown(item));
    }

    pub(crate) fn note_shown(&mut self, item: &RecalledItem) {
        if !item.memory_id.is_empty() {
            let version = self.memory_versions.entry(item.memory_id.clone()).or_default();
            *version = item.version.max(*version);
        }
    }

    /// Runs a call if its tool is built in, offered and allowed.
    pub(crate) async fn dispatch(&mut self, call: &ToolCall) -> Result<Outcome> {
        (self.call, self.sources) = (call.clone(), Sources::default());
        let Some(tool) = self.find(&call.name) else { return Ok(Outcome::NotAllowed) };
        match tool.arguments(call) {
            Ok(given) => (tool.handler)(self, given).await,
            Err(why) => Ok(Outcome::Malformed(why)),
        }
    }

    pub(super) fn find(&self, name: &str) -> Option<&'static Tool> {
        self.runnable.iter().copied().find(|tool| tool.definition.name == name)
    }

    /// Has the owner decide a proposal. Gives the edit too, unless it was refused.
    pub(super) async fn propose(
        &mut self,
        proposal: Proposal,
    ) -> Result<(Outcome, Option<EditRecord>)> {
        let verdict = opinion::propose(self.setting.owner, self.asker, proposal).await?;
        self.sources.edit_ids.extend(verdict.source_edit_ids);
        let (edit, why) = (verdict.edit.unwrap_or_default(), verdict.explanation);
        self.is_full |= edit.reason() == EditReason::TooMany;
        self.has_quoted |= !matches!(edit.reason(), EditReason::NotSaid | EditReason::Malformed);
        let name = edit.item().name();
        let mut answer = match edit.outcome() {
            EditOutcome::Applied => format!("Accepted ({name}). {why}"),
            _ if is_expected_to_stand(&edit) => {
                format!(
                    "Noted ({name}). It takes effect once it has been checked, after this turn. {why}"
                )
            }
            EditOutcome::Pending => {
                let why = if why.is_empty() { "it could not be checked." } else { &why };
                let answer = format!("Not applied. It waits for the user's approval: {why}");
                return Ok((Outcome::Done(answer), Some(edit)));
            }
            _ => return Ok((Outcome::Refused(why), None)),
        };
        self.applied.push(edit.clone());
        for outdated in verdict.consequences.into_iter().filter(is_expected_to_stand) {
            let id = outdated.item().name();
            answer.push_str(&format!("What it outdates has been taken out of {}. ", handle(id)));
            self.memory_versions.insert(id.to_owned(), outdated.version());
            self.applied.push(outdated);
        }
        Ok((Outcome::Done(answer.trim_end().to_owned()), Some(edit)))
    }
}

/// It is applied, or is a turn's that only waits for its check. Either has a version, and the next edit builds on that.
pub(super) fn is_expected_to_stand(edit: &EditRecord) -> bool {
    edit.version() > 0
}
