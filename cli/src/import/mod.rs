//! `afterword import`. It reads its source and never writes to it, and adds only what the server does not have.
//!
//! What is wrong with one row, session or file is reported, and the rest goes on. Only trouble with the server ends it.

mod archive;
mod batch;
mod earlier;
mod exported;
mod hermes;
mod journals;
mod mirror;
mod reconcile;
mod report;
mod schedules;
mod sources;
mod upload;

use std::path::Path;

use afterword_client::{
    Client, Reason,
    v1::{CreateProfileRequest, ImportSessionRequest, ListSessionsRequest, Message},
    wording::harmless,
};
use afterword_formats::history::{Conversation, Sink, chatgpt, claude, openai};
use afterword_host::Place;
use anyhow::{Result, ensure};

use self::{journals::Agent, report::Report, upload::Upload};
use crate::{
    args::{Import, Source, With},
    connect::connect,
    failure::{self, Failure},
};

struct Importer {
    /// `None` in a dry run.
    client: Option<Client>,
    /// Where what is being read goes.
    profile: String,
    report: Report,
}

pub(crate) async fn run(place: &Place, With { args, options }: With<Import>) -> Result<()> {
    let followed = Agent::of(args.source).filter(|_| args.follow);
    ensure!(
        followed.is_some() == args.follow,
        Failure::Usage("--follow is for claude-code and codex; leave it out")
    );
    let paths = sources::paths(args.source, args.paths)?;
    let client = match args.dry_run {
        true => None,
        false => Some(connect(place, options.connection.server.as_deref()).await?),
    };
    let mut importer = Importer {
        client,
        profile: String::new(),
        report: Report::new(args.source, options.json, args.dry_run),
    };
    if let Some(agent) = followed {
        importer.enter(&options.connection.profile, false).await?;
        paths.iter().try_for_each(|path| sources::require_kind(args.source, path))?;
        let reach = || connect(place, options.connection.server.as_deref());
        return Box::pin(journals::follow(importer, agent, &paths, reach)).await;
    }
    for path in &paths {
        importer.enter(&options.connection.profile, false).await?;
        let outcome = Box::pin(importer.read(args.source, path)).await;
        importer.go_on(&path.display().to_string(), outcome)?;
    }
    importer.report.finish()
}

impl Importer {
    async fn read(&mut self, source: Source, path: &Path) -> Result<()> {
        sources::require_kind(source, path)?;
        let before = self.report.totals.met();
        match source {
            Source::Chatgpt => chatgpt::read(self, path).await?,
            Source::Claude => claude::read(self, path).await?,
            Source::ClaudeCode => journals::import(self, Agent::ClaudeCode, path).await?,
            Source::Codex => journals::import(self, Agent::Codex, path).await?,
            Source::Hermes => return hermes::import(self, path).await,
            Source::Openai => return openai::read(self, path).await,
            Source::Afterword if path.is_dir() => return archive::import(self, path).await,
            Source::Afterword => return exported::import(self, path, true).await,
        }
        ensure!(self.report.totals.met() > before, "it holds no messages");
        Ok(())
    }

    /// Whether storing a session was refused because it has been deleted with `forget`.
    fn is_forgotten(&mut self, outcome: Result<()>) -> Result<bool> {
        let reason = outcome.as_ref().err().and_then(failure::of_call).and_then(|call| call.reason);
        if reason != Some(Reason::KnowledgeConflict) {
            return outcome.map(|()| false);
        }
        self.report.tally("sessions that were deleted here to be forgotten");
        self.report.totals.forgotten += 1;
        Ok(true)
    }

    async fn enter(&mut self, profile: &str, may_create: bool) -> Result<()> {
        profile.clone_into(&mut self.profile);
        let Some(client) = &self.client else { return Ok(()) };
        let probe =
            ListSessionsRequest { profile: profile.into(), page_size: 1, ..Default::default() };
        match client.call(probe).await {
            Err(error) if may_create && error.reason == Some(Reason::ProfileNotFound) => {
                let request =
                    CreateProfileRequest { profile: profile.into(), ..Default::default() };
                client.call(request).await?;
            }
            outcome => drop(outcome?),
        }
        Ok(())
    }
}

impl Sink for Importer {
    type Upload = Upload;

    async fn begin(&mut self, session: ImportSessionRequest) -> Result<Upload> {
        self.report.progress.set_message(harmless(&session.session_id));
        Upload::begin(self, session).await
    }

    async fn add(&mut self, upload: &mut Upload, message: Message) -> Result<()> {
        upload.add(self, message).await
    }

    async fn finish(&mut self, upload: Upload) -> Result<()> {
        upload.finish(self).await
    }

    async fn take(&mut self, conversation: Conversation<'_>, bytes: u64) -> Result<()> {
        self.report.progress.set_message(harmless(&conversation.header.title));
        let done = self.report.progress.position() + bytes;
        let outcome = Box::pin(mirror::import(self, conversation, bytes)).await;
        self.report.progress.set_position(done);
        self.is_forgotten(outcome).map(drop)
    }

    fn progress(&mut self, found: u64, read: u64) {
        self.report.progress.inc_length(found);
        self.report.progress.inc(read);
    }

    fn skip(&mut self, subject: &str, why: &str) {
        self.report.skip(subject, why);
    }

    fn tally(&mut self, what: &str) {
        self.report.tally(what);
    }

    fn go_on(&mut self, subject: &str, outcome: Result<()>) -> Result<()> {
        let Err(error) = outcome else { return Ok(()) };
        let is_general = |call: afterword_client::Error| {
            call.is_transient()
                || matches!(
                    call.reason,
                    Some(
                        Reason::TokenInvalid
                            | Reason::ProfileNotFound
                            | Reason::DiskFull
                            | Reason::DiskReadOnly
                    )
                )
        };
        if failure::of_call(&error).is_some_and(is_general) {
            return Err(error);
        }
        self.report.fail(subject, &failure::explain(&error));
        Ok(())
    }
}
