//! `afterword import`. It reads its source and never writes to it, and adds only what the server does not have.
//!
//! What is wrong with one row, session or file is reported, and the rest goes on. Only trouble with the server ends it.

mod earlier;
mod exported;
mod hermes;
mod report;
mod upload;

use afterword_client::{
    Client, Reason,
    v1::{CreateProfileRequest, ImportSessionRequest, ListSessionsRequest, Message},
    wording::harmless,
};
use afterword_formats::history::{Sink, openai};
use afterword_host::Place;
use anyhow::Result;

use self::{report::Report, upload::Upload};
use crate::{
    args::{Import, Source, With},
    connect::connect,
    failure,
};

struct Importer {
    /// `None` in a dry run.
    client: Option<Client>,
    /// Where what is being read goes.
    profile: String,
    report: Report,
}

pub(crate) async fn run(place: &Place, With { args, options }: With<Import>) -> Result<()> {
    for path in &args.paths {
        path.metadata()
            .map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))?;
    }
    let client = match args.dry_run {
        true => None,
        false => Some(connect(place, options.connection.server.as_deref()).await?),
    };
    let mut importer = Importer {
        client,
        profile: String::new(),
        report: Report::new(options.json, args.dry_run),
    };
    for path in &args.paths {
        let read = async {
            importer.enter(&options.connection.profile, false).await?;
            match args.source {
                Source::Hermes => hermes::import(&mut importer, path).await,
                Source::Openai => openai::read(&mut importer, path).await,
                Source::Afterword => exported::import(&mut importer, path).await,
            }
        };
        let outcome = Box::pin(read).await;
        importer.go_on(&path.display().to_string(), outcome)?;
    }
    importer.report.finish()
}

impl Importer {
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
    type Conversation = Upload;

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

    fn progress(&mut self, found: u64, read: u64) {
        self.report.progress.inc_length(found);
        self.report.progress.inc(read);
    }

    fn skip(&mut self, subject: &str, why: &str) {
        self.report.skip(subject, why);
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
