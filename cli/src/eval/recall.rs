//! `afterword eval-recall`: what Recall finds, and what reaches a model, on a whole server by the public API.

use std::{collections::HashSet, path::Path};

use afterword_client::{Client, v1::*, wording};
use afterword_host::{Place, settings};
use afterword_kit::text::preview;
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::json;

use super::{
    dialogues::Dialogues,
    listener::{self, Listener},
};
use crate::{args::EvalRecall, commands::require_completed, output, vectors};

const MEMORIES: &str = "memories";

/// A fact, and a prompt that needs it without naming it.
#[derive(Deserialize)]
struct Implied {
    memory: String,
    prompt: String,
}

struct Trial<'a> {
    client: &'a Client,
    listener: Listener,
    json: bool,
}

pub(crate) async fn run(place: &Place, args: EvalRecall) -> Result<()> {
    let conversations =
        read::<Dialogues>(&args.conversations)?.into_iter().flat_map(|file| file.conversations);
    let dialogues = Dialogues { conversations: conversations.collect() };
    ensure!(
        !dialogues.conversations.is_empty(),
        "{} has no conversations",
        args.conversations.display()
    );
    let implied = args.implied.as_deref().map(read::<Implied>).transpose()?;
    let (settings, listener) =
        (settings::load(place, &args.models)?.1.for_scratch_server(), Listener::start().await?);
    ensure!(
        implied.is_none() || settings.names_a_model(),
        "--implied needs a model to review with; run `afterword setup`, or give --model"
    );
    let settings = settings.with_listener(listener::MODEL, listener.url.clone());
    super::on_scratch_server(settings, async |client| {
        let trial = Trial { client, listener, json: args.json };
        if let Some(cases) = implied {
            return trial.implied(&dialogues, &cases, args.memories.unwrap_or(1000)).await;
        }
        trial.evidence(&dialogues).await?;
        trial.needed(&dialogues, args.memories.unwrap_or(2500)).await
    })
    .await
}

/// One JSON value, or several in a row.
fn read<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let values =
        serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
    values
        .collect::<Result<_, _>>()
        .with_context(|| format!("{} is not in the form that is wanted", path.display()))
}

impl Trial<'_> {
    /// The mean share of a question's evidence among the ten best messages. Each conversation has a profile.
    async fn evidence(&self, dialogues: &Dialogues) -> Result<()> {
        let mut shares = Vec::new();
        for (number, dialogue) in dialogues.conversations.iter().enumerate() {
            let profile = &format!("conversation-{number}");
            self.client
                .call(CreateProfileRequest { profile: profile.clone(), ..Default::default() })
                .await?;
            for sitting in &dialogue.sessions {
                let import = ImportSessionRequest {
                    profile: profile.clone(),
                    messages: dialogue.messages(sitting)?,
                    ..Default::default()
                };
                self.client.sessions().import_session(stream::iter([import])).await?;
            }
            self.await_vectors(profile).await?;
            for question in
                dialogue.questions.iter().filter(|question| !question.evidence.is_empty())
            {
                let request = RecallRequest {
                    profile: profile.clone(),
                    query: question.question.clone(),
                    ..Default::default()
                };
                let hits = self.client.call(request).await?.hits;
                let found = question
                    .evidence
                    .iter()
                    .filter(|id| hits.iter().any(|hit| hit.message_id == **id));
                shares.push(found.count() as f64 / question.evidence.len() as f64);
            }
        }
        self.report("evidence", "Evidence among the ten best messages", &shares, None)
    }

    async fn needed(&self, dialogues: &Dialogues, memories: usize) -> Result<()> {
        let facts: Vec<_> = dialogues.facts().take(memories).collect();
        let stored: HashSet<_> = facts.iter().map(String::as_str).collect();
        let cases = dialogues.conversations.iter().flat_map(|dialogue| {
            dialogue
                .questions
                .iter()
                .filter_map(|question| Some((dialogue.needed(question)?, &*question.question)))
        });
        let cases: Vec<_> = cases.filter(|(fact, _)| stored.contains(fact)).collect();
        let bare = self.fill(&facts).await?;
        self.ask(
            "needed",
            &format!("A needed memory is in the request, among {memories}"),
            &cases,
            bare,
        )
        .await
    }

    /// The model reviews each fact as the user's words, and so writes its `when`. One that it passes over gets none.
    async fn implied(
        &self,
        dialogues: &Dialogues,
        cases: &[Implied],
        memories: usize,
    ) -> Result<()> {
        let bare = self
            .fill(&Vec::from_iter(dialogues.facts().take(memories.saturating_sub(cases.len()))))
            .await?;
        let (bar, mut learned) = (output::progress(cases.len()), Vec::new());
        for case in cases {
            let memory = match self.review(&case.memory).await? {
                Some(memory) => memory,
                None => self.put(&case.memory).await?,
            };
            bar.suspend(|| {
                output::note(&format!(
                    "{}{} [{}]",
                    memory.content,
                    if memory.pinned { " (pinned)" } else { "" },
                    memory.when
                ))
            });
            learned.push(memory);
            bar.inc(1);
        }
        drop(bar);
        let (with_when, pinned) = (
            learned.iter().filter(|memory| !memory.when.is_empty()).count(),
            learned.iter().filter(|memory| memory.pinned).count(),
        );
        let cases: Vec<_> = learned
            .iter()
            .zip(cases)
            .map(|(memory, case)| (&*memory.content, &*case.prompt))
            .collect();
        let title = format!(
            "An implied memory is in the request, among {memories} ({with_when} with a `when`, {pinned} pinned)"
        );
        self.ask("implied", &title, &cases, bare).await
    }

    async fn review(&self, fact: &str) -> Result<Option<Memory>> {
        let (profile, session_id) = (|| MEMORIES.to_owned(), afterword_kit::new_id());
        let said = Message {
            role: Role::User.into(),
            // A fact in the third person would be someone else's.
            text: format!("My background: {fact}"),
            ..Message::default()
        };
        let import = ImportSessionRequest {
            profile: profile(),
            session_id: session_id.clone(),
            messages: vec![said],
            ..Default::default()
        };
        self.client.sessions().import_session(stream::iter([import])).await?;
        let run_id = self
            .client
            .call(RefineRequest {
                profile: profile(),
                session_id: session_id.clone(),
                ..Default::default()
            })
            .await?
            .run_id;
        let run = self
            .client
            .call(WaitRunRequest { profile: profile(), session_id, run_id })
            .await?
            .run
            .unwrap_or_default();
        require_completed(&run)?;
        let request = ListMemoriesRequest { profile: profile(), ..Default::default() };
        Ok(self
            .client
            .entries(request)
            .find(|memory| memory.changeset_id == run.changeset_id)
            .await?)
    }

    /// Makes the profile of memories. Gives the size of a request without any, less its prompt.
    async fn fill(&self, facts: &[String]) -> Result<usize> {
        self.client
            .call(CreateProfileRequest { profile: MEMORIES.to_owned(), ..Default::default() })
            .await?;
        let bare = self.listener.request(self.client, MEMORIES, "?").await?.len() - 1;
        stream::iter(facts)
            .map(|fact| self.put(fact))
            .buffered(16)
            .try_for_each(async |_| Ok(()))
            .await?;
        Ok(bare)
    }

    /// As the agent's, so that it is in no core for being the user's own.
    async fn put(&self, fact: &str) -> Result<Memory> {
        let request = PutMemoryRequest {
            profile: MEMORIES.to_owned(),
            content: fact.to_owned(),
            author: Author::Agent.into(),
            ..Default::default()
        };
        self.client.call(request).await?.memory.context("no memory was made")
    }

    /// Each case is a memory's text, and the prompt that needs it.
    async fn ask(
        &self,
        measure: &str,
        title: &str,
        cases: &[(&str, &str)],
        bare: usize,
    ) -> Result<()> {
        self.await_vectors(MEMORIES).await?;
        let (bar, mut shares, mut most) = (output::progress(cases.len()), Vec::new(), 0);
        for (fact, prompt) in cases {
            let request = self.listener.request(self.client, MEMORIES, prompt).await?;
            shares.push(f64::from(request.contains(&format!("- {} (", preview(fact, usize::MAX)))));
            most = request.len().saturating_sub(bare + prompt.len()).max(most);
            bar.inc(1);
        }
        drop(bar);
        self.report(measure, title, &shares, Some(most))
    }

    async fn await_vectors(&self, profile: &str) -> Result<()> {
        let embedder = vectors::follow(self.client, profile).await?;
        let is_as_set = matches!(embedder.state(), EmbedderState::Ready | EmbedderState::Off);
        ensure!(is_as_set, "recall would be {}", wording::embedder(&embedder));
        Ok(())
    }

    fn report(
        &self,
        measure: &str,
        title: &str,
        shares: &[f64],
        most_bytes: Option<usize>,
    ) -> Result<()> {
        let (cases, share) =
            (shares.len(), shares.iter().sum::<f64>() / shares.len().max(1) as f64);
        let room = most_bytes
            .map_or_else(String::new, |bytes| format!(", in at most {bytes} bytes of knowledge"));
        output::line(&match self.json {
            true => json!({"measure": measure, "cases": cases, "share": share, "knowledge_bytes": most_bytes}).to_string(),
            false => format!("{title}: {:.1}% of {cases} cases{room}", 100.0 * share),
        })
    }
}
