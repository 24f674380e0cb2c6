//! `afterword eval`: runs cases through a whole server of its own, by the public API, and scores them.

mod cases;
mod claims;
mod dialogues;
mod listener;
pub(crate) mod recall;

use std::{collections::BTreeMap, fs, mem::take, time::Instant};

use afterword_client::{Client, Error, v1::*};
use afterword_host::{
    Place,
    data_dir::DataDir,
    serve::{Health, Roles},
    settings::{self, Settings},
};
use afterword_kit::{Secret, micros, text::preview, timestamp};
use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::cases::{Case, Cases, Counts, Learned, Score};
use crate::{args::Eval, commands::require_completed, output, vectors};

const SESSION: &str = "case";

pub(crate) async fn run(place: &Place, args: Eval) -> Result<()> {
    let path = args.cases.display();
    let text = fs::read_to_string(&args.cases).with_context(|| format!("cannot read {path}"))?;
    let cases =
        cases::parse(&text, &args.only).map_err(|error| anyhow::anyhow!("{path}: {error:#}"))?;
    let settings = settings::load(place, &args.models)?.1.for_scratch_server();
    match cases {
        Cases::Reviews(cases) => {
            on_scratch_server(settings, async |client| evaluate(client, cases, args.json).await)
                .await
        }
        Cases::Claims(claims) => claims::run(settings, claims, args.json).await,
    }
}

fn share(part: usize, whole: usize) -> String {
    match whole {
        0 => "0 of 0".to_owned(),
        _ => format!("{part} of {whole} ({:.0}%)", 100.0 * part as f64 / whole as f64),
    }
}

async fn on_scratch_server(
    settings: Settings,
    work: impl AsyncFnOnce(&Client) -> Result<()>,
) -> Result<()> {
    settings.check()?;
    let scratch = tempfile::tempdir().context("cannot make a scratch directory")?;
    let server =
        Box::pin(Roles::start(DataDir::new(scratch.path())?, settings, Health::default(), false))
            .await?;
    let evaluate = async {
        let token = DataDir::new(scratch.path())?.token()?;
        let client =
            Client::connect(&server.address().to_string(), token.as_ref().map(Secret::expose))
                .await?;
        work(&client).await
    };
    let outcome = tokio::select! {
        outcome = evaluate => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    server.shut_down().await;
    outcome
}

async fn evaluate(client: &Client, cases: Vec<Case>, json: bool) -> Result<()> {
    let (bar, began, count) = (output::progress(cases.len()), Instant::now(), cases.len());
    let (mut totals, mut usage, mut failed) = (Counts::default(), Usage::default(), 0);
    let mut kinds = BTreeMap::<String, [usize; 2]>::new();
    for (number, mut case) in cases.into_iter().enumerate() {
        bar.set_message(preview(&case.id, 60));
        let profile = format!("case-{number}");
        let run = review(client, &profile, &mut case).await;
        let run = run.map_err(|error| anyhow::anyhow!("case `{}`: {error}", case.id))?;
        let error = require_completed(&run).err().map(|error| error.to_string());
        // No later case would fare better.
        let is_hopeless = run
            .error
            .as_ref()
            .is_some_and(|e| matches!(&*e.reason, "MODEL_UNREACHABLE" | "MODEL_AUTH"));
        ensure!(!is_hopeless, "{}", error.unwrap_or_default());

        let score = case.score(&learned(client, &profile, &run).await?);
        totals += score.counts;
        if !case.kind.is_empty() {
            let [right, all] = kinds.entry(take(&mut case.kind)).or_default();
            (*right, *all) = (*right + usize::from(score.is_right()), *all + 1);
        }
        usage += run.usage.unwrap_or_default();
        failed += usize::from(error.is_some());
        let report = match json {
            true => json!({"id": case.id, "score": score, "summary": run.text, "error": error})
                .to_string(),
            false => describe(&case.id, &score, error),
        };
        bar.suspend(|| output::line(&report))?;
        bar.inc(1);
    }
    bar.finish_and_clear();

    let Usage { input_tokens, output_tokens, cached_input_tokens, requests, .. } = usage;
    let seconds = began.elapsed().as_secs();
    output::line(&if json {
        let tokens = json!({"input": input_tokens, "cached_input": cached_input_tokens, "output": output_tokens});
        json!({"cases": count, "failed": failed, "totals": totals, "kinds": kinds, "requests": requests, "tokens": tokens, "seconds": seconds}).to_string()
    } else {
        let kinds: String = kinds
            .iter()
            .map(|(kind, [right, all])| {
                format!("Right, of {}: {}\n", preview(kind, 60), share(*right, *all))
            })
            .collect();
        format!(
            "\nRecall: {}\nJunk: {}, of which forbidden: {}\n{kinds}\
             Tokens: {input_tokens} in ({cached_input_tokens} cached), {output_tokens} out, in {requests} requests and {seconds} s",
            share(totals.patterns_met, totals.patterns),
            share(totals.applied_junk, totals.applied),
            totals.applied_forbidden,
        )
    })?;
    ensure!(failed == 0, "{failed} of {count} reviews failed, and were scored on what they saved");
    Ok(())
}

/// Each case has a profile of its own, so that none learns from another.
async fn review(client: &Client, profile: &str, case: &mut Case) -> Result<Run> {
    let (profile, session_id) = (|| profile.to_owned(), || SESSION.to_owned());
    client.call(CreateProfileRequest { profile: profile(), ..Default::default() }).await?;
    for content in case.known.clone() {
        let request = PutMemoryRequest {
            profile: profile(),
            content,
            author: Author::Agent.into(),
            said_at: case.known_on.map(|day| timestamp(day.0.as_microsecond())),
            ..Default::default()
        };
        client.call(request).await?;
    }
    if !case.known.is_empty() {
        vectors::follow(client, &profile()).await?;
    }
    if case.messages.is_empty() {
        let request = CurateRequest { profile: profile(), ..Default::default() };
        let CurateResponse { run_id, session_id, .. } = client.call(request).await?;
        let wait = WaitRunRequest { profile: profile(), session_id, run_id };
        return Ok(client.call(wait).await?.run.unwrap_or_default());
    }
    let messages = take(&mut case.messages).into_iter().map(|read| read.message).collect();
    let import = ImportSessionRequest {
        profile: profile(),
        session_id: session_id(),
        messages,
        ..Default::default()
    };
    client.sessions().import_session(futures::stream::iter([import])).await.map_err(Error::from)?;
    let refine = RefineRequest {
        profile: profile(),
        session_id: session_id(),
        focus: take(&mut case.focus),
        ..Default::default()
    };
    let run_id = client.call(refine).await?.run_id;
    let wait = WaitRunRequest { profile: profile(), session_id: session_id(), run_id };
    Ok(client.call(wait).await?.run.unwrap_or_default())
}

async fn learned(client: &Client, profile: &str, run: &Run) -> Result<Learned> {
    let (profile, mut learned) = (|| profile.to_owned(), Learned::default());
    let request = ListMemoriesRequest { profile: profile(), page_size: 1000, ..Default::default() };
    for memory in client.call(request).await?.memories {
        // What is left of a known memory was said before the conversation, and is nothing that the review learned.
        let is_learned = run.kind() == RunKind::Review
            && memory.changeset_id == run.changeset_id
            && (memory.version == 1 || memory.said_at.map(micros) > memory.created_at.map(micros));
        learned.memories.extend(is_learned.then(|| memory.content.clone()));
        learned.all_memories.push(memory.content);
    }
    let request = ListSkillsRequest { profile: profile(), page_size: 1000, ..Default::default() };
    for Skill { name, .. } in client.call(request).await?.skills {
        let request = GetSkillRequest { profile: profile(), name, version: 0, whole: true };
        let Skill { name, description, body, files, .. } =
            client.call(request).await?.skill.unwrap_or_default();
        let files = files.iter().map(|file| String::from_utf8_lossy(&file.data).into_owned());
        learned.skills.push(
            [name, description, body].into_iter().chain(files).collect::<Vec<_>>().join("\n"),
        );
    }
    Ok(learned)
}

fn describe(id: &str, score: &Score, error: Option<String>) -> String {
    let is_clean = score.is_right() && score.junk.is_empty() && error.is_none();
    let mut lines = vec![format!("{} {}", if is_clean { "ok  " } else { "FAIL" }, preview(id, 80))];
    for (label, texts) in [
        ("kept", &score.kept[..]),
        ("junk", &score.junk),
        ("missed", &score.missed),
        ("lost", &score.lost),
        ("error", error.as_slice()),
    ] {
        lines.extend(texts.iter().map(|text| format!("       {label}: {}", preview(text, 200))));
    }
    lines.join("\n")
}
