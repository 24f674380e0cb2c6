//! `afterword doctor`: tries everything that the settings name, and goes on past failures.
//!
//! A server that is running is asked to try its own models, since it has the keys and settings of its start.

use afterword_client::{
    Client, Reason,
    v1::{
        CheckModelRequest, CheckModelResponse, EmbedderState, GetClusterRequest, ListModelsRequest,
        ListProfilesRequest, ListToolsRequest, ListToolsResponse, Model,
    },
    wording::{self, indented},
};
use afterword_host::{
    Place,
    data_dir::DataDir,
    settings,
    settings::{Role, Settings},
};
use afterword_kit::{ProfileName, text::counted};
use afterword_worker::{McpOptions, check_model, check_servers};
use anyhow::{Result, bail, ensure};
use futures::future::{OptionFuture, join_all, try_join_all};
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    args::{Doctor, ModelFlags},
    connect::{dial, outdated},
    output, vectors,
};

#[derive(Serialize)]
struct Check {
    subject: String,
    status: Status,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Failed,
}

impl Check {
    fn new(subject: impl Into<String>, status: Status, message: impl Into<String>) -> Self {
        Self { subject: subject.into(), status, message: message.into() }
    }

    fn of(subject: &str, outcome: Result<String>) -> Self {
        outcome.map_or_else(
            |error| Self::new(subject, Status::Failed, crate::failure::explain(&error)),
            |message| Self::new(subject, Status::Ok, message),
        )
    }
}

struct Report {
    json: bool,
    failed: usize,
}

impl Report {
    fn add(&mut self, checks: impl IntoIterator<Item = Check>) -> Result<()> {
        for check in checks {
            self.failed += usize::from(check.status == Status::Failed);
            let mark = match check.status {
                Status::Ok => "ok  ",
                Status::Warning => "WARN",
                Status::Failed => "FAIL",
            };
            let text = || format!("{mark} {}: {}", check.subject, indented(&check.message));
            output::line(&if self.json { serde_json::to_string(&check)? } else { text() })?;
        }
        Ok(())
    }

    /// Reports a failure that later checks cannot go on from.
    fn require<T>(&mut self, subject: &str, outcome: Result<T>) -> Result<Option<T>> {
        outcome.map(Some).or_else(|error| self.add([Check::of(subject, Err(error))]).map(|()| None))
    }
}

pub(crate) async fn run(place: &Place, args: Doctor) -> Result<()> {
    let mut report = Report { json: args.json, failed: 0 };
    if let Some((data_dir, settings)) =
        report.require("settings", settings::load(place, &args.models))?
    {
        let checked = settings.check_flags(&args.models).and_then(|()| settings.check());
        report.add([Check::of("settings", checked.map(|()| "they can be read".into()))])?;
        report.add(
            outdated(place, &data_dir).map(|how| Check::new("server", Status::Warning, how)),
        )?;
        report.add([Check::of("store", store(&data_dir, &settings).await)])?;
        // Flags describe a model that no server has yet.
        let server = match data_dir.announcement().filter(|_| args.models == ModelFlags::default())
        {
            Some(running) => dial(&data_dir, &running.address).await.ok(),
            None => None,
        };
        report.add(recall(&data_dir, &settings).await)?;
        if let Some(server) = &server {
            let checks = Box::pin(served_models(server, &settings)).await;
            report.add(checks.unwrap_or_else(|error| vec![Check::of("models", Err(error))]))?;
        }
        if settings.runs(Role::Worker) {
            report.add([sandbox()])?;
            let (mut interrupt, mut terminate) =
                (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
            // Dropping the checks ends the MCP servers, which are in process groups of their own.
            tokio::select! {
                checked = worker(&data_dir, &settings, server.as_ref(), &mut report) => checked?,
                _ = interrupt.recv() => bail!("interrupted"),
                _ = terminate.recv() => bail!("terminated"),
            }
        }
    }
    ensure!(report.failed == 0, "{} failed", counted(report.failed, "check", "checks"));
    Ok(())
}

fn sandbox() -> Check {
    match afterword_workspace::command::enforced() {
        Ok(what) => Check::new(
            "sandbox",
            Status::Ok,
            format!("around a workspace's commands, this kernel walls off {what}"),
        ),
        Err(why) => Check::new(
            "sandbox",
            Status::Warning,
            format!("{why}, so every command of a workspace has to ask"),
        ),
    }
}

async fn store(data_dir: &DataDir, settings: &Settings) -> Result<String> {
    if let Some(running) = data_dir.announcement() {
        let client = dial(data_dir, &running.address).await?;
        client.profiles().list_profiles(ListProfilesRequest::default()).await?;
        let problem = match client.call(GetClusterRequest::default()).await {
            // Only an admin may ask.
            Err(error) if error.reason == Some(Reason::TokenScope) => String::new(),
            cluster => cluster?.store.unwrap_or_default().problem,
        };
        ensure!(problem.is_empty(), problem);
        return Ok(format!("the server on {} can read it", running.address));
    }
    afterword_host::store::try_out(data_dir, settings).await
}

/// `None` where the store is another machine's.
async fn recall(data_dir: &DataDir, settings: &Settings) -> Option<Check> {
    let embedder = match data_dir.announcement() {
        Some(running) => {
            vectors::embedder(&dial(data_dir, &running.address).await.ok()?, "").await.ok()?
        }
        None if settings.runs(Role::Transcript) => {
            let embedder = settings.embedder().ok()?;
            // Reading it shows whether it can be used.
            OptionFuture::from(embedder.as_ref().map(|embedder| embedder.model())).await;
            afterword_transcript::describe_embedder(embedder.as_ref())
        }
        None => return None,
    };
    let status =
        if embedder.state() == EmbedderState::Failed { Status::Warning } else { Status::Ok };
    Some(Check::new("recall", status, wording::embedder(&embedder)))
}

async fn worker(
    data_dir: &DataDir,
    settings: &Settings,
    server: Option<&Client>,
    report: &mut Report,
) -> Result<()> {
    let Some(shared) = report.require("models", settings.catalog())? else { return Ok(()) };
    let profiles = report.require("profiles", settings.profiles(&shared))?.unwrap_or_default();
    if server.is_none() {
        let mut models: Vec<_> = shared.models.iter().map(|model| (None, model)).collect();
        for (profile, options) in &profiles {
            let own = options
                .catalog
                .models
                .iter()
                .filter(|(name, _)| settings.is_own_model(profile, name));
            models.extend(own.map(|model| (Some(profile), model)));
        }
        let checks = models.into_iter().map(async |(owner, (name, options))| {
            model(owner, name, check_model(name, options.clone()).await)
        });
        report.add(or_none(join_all(checks).await))?;
    }
    for (profile, options) in profiles {
        report.add(missing_profile(data_dir, &profile).await)?;
        report.add(servers(settings, server, &profile, options.mcp).await)?;
    }
    Ok(())
}

/// The default profile's, and those that the settings give to one profile alone.
async fn served_models(server: &Client, settings: &Settings) -> Result<Vec<Check>> {
    let mut models = Vec::new();
    let others = settings.profile_names().filter(|profile| !profile.is_default());
    for profile in [ProfileName::default_profile()].into_iter().chain(others) {
        let listed = match server.call(ListModelsRequest { profile: profile.to_string() }).await {
            Err(error) if error.code == tonic::Code::NotFound => continue,
            listed => listed?.models,
        };
        for name in listed.into_iter().map(|model| model.name) {
            let is_own = settings.is_own_model(&profile, &name);
            models
                .extend((is_own || profile.is_default()).then(|| (profile.clone(), is_own, name)));
        }
    }
    let checks = models.iter().map(async |(profile, is_own, name)| {
        let request = CheckModelRequest { profile: profile.to_string(), model: name.clone() };
        let found = server.admin().check_model(request).await?.into_inner();
        anyhow::Ok(model(is_own.then_some(profile), name, found))
    });
    Ok(or_none(try_join_all(checks).await?))
}

fn or_none(mut models: Vec<Check>) -> Vec<Check> {
    let none = Check::new("models", Status::Failed, "none is configured; run `afterword setup`");
    models.extend(models.is_empty().then_some(none));
    models
}

fn model(owner: Option<&ProfileName>, name: &str, found: CheckModelResponse) -> Check {
    let of = owner.map(|profile| format!(" of profile {profile}")).unwrap_or_default();
    let (status, message) = match found {
        CheckModelResponse { error: Some(error), .. } => (Status::Failed, format!("{} [{}]", error.message, error.reason)),
        CheckModelResponse { ignores_tools: true, .. } => (
            Status::Warning,
            "it answers, but its server seems not to show it any tools; give it a chat template that has them, or set `review_mode = \"structured\"`".into(),
        ),
        CheckModelResponse { reports_usage: false, .. } => (Status::Warning, "it answers, but counts no tokens, so usage and cost will be missing".into()),
        CheckModelResponse { model, .. } => {
            let Model { provider, api, context_window, .. } = model.unwrap_or_default();
            (Status::Ok, format!("it answers, as provider `{provider}` by the `{api}` API, with a window of {context_window} tokens"))
        }
    };
    Check::new(format!("model {name}{of}"), status, message)
}

/// Only a running server can tell.
async fn missing_profile(data_dir: &DataDir, profile: &ProfileName) -> Option<Check> {
    let client = dial(data_dir, &data_dir.announcement()?.address).await.ok()?;
    let request = ListProfilesRequest { profile: profile.to_string(), ..Default::default() };
    let refusal = client.profiles().list_profiles(request).await.err()?;
    let advice =
        format!("it has settings, but does not exist; run `afterword profiles create {profile}`");
    (refusal.code() == tonic::Code::NotFound)
        .then(|| Check::new(format!("profile {profile}"), Status::Warning, advice))
}

async fn servers(
    settings: &Settings,
    server: Option<&Client>,
    profile: &ProfileName,
    mut options: McpOptions,
) -> Vec<Check> {
    if let Some(file) = settings.mcp_config(profile).filter(|_| options.servers.is_empty()) {
        let message = format!("{} has none that is enabled", file.display());
        return vec![Check::new(
            format!("MCP servers of profile {profile}"),
            Status::Warning,
            message,
        )];
    }
    let request = ListToolsRequest { profile: profile.to_string(), ..Default::default() };
    let mut served = ListToolsResponse::default();
    if let Some(server) = server
        && let Ok(listed) = server.sessions().list_tools(request).await
    {
        served = listed.into_inner();
    }
    // Only a child of this process can be asked for its last words.
    let names: Vec<_> = options.servers.keys().cloned().collect();
    options.servers.retain(|name, _| served.tools.iter().all(|tool| tool.server != *name));
    let (mut tools, mut failures) = check_servers(options).await;
    tools.extend(served.tools);
    failures.extend(served.failures);
    let check = |name: &String| {
        let subject = format!("MCP server {name} of profile {profile}");
        match failures.iter().find(|failure| failure.server == *name) {
            Some(failure) => Check::new(subject, Status::Failed, &failure.message),
            None => Check::new(
                subject,
                Status::Ok,
                counted(tools.iter().filter(|tool| tool.server == *name).count(), "tool", "tools"),
            ),
        }
    };
    names.iter().map(check).collect()
}
