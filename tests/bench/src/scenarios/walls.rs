//! How long others wait while the server does the costliest things that one call can ask of it.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use afterword_proto::v1::{
    knowledge_service_client::KnowledgeServiceClient, profile_service_client::ProfileServiceClient,
    *,
};
use anyhow::{Result, ensure};
use futures::{future::try_join_all, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::learning::{applied, calls, learner, text};
use crate::{
    frontend::{Frontend, for_each},
    lab::Lab,
    meter::milliseconds,
    model::{Model, Pace},
    report::quantity,
    rows::{Figure, Unit},
};

const PAUSE: Duration = Duration::from_millis(10);

/// The slowest `probe` while `work` goes on, and how long that took, in milliseconds.
async fn slowest(
    probe: impl AsyncFn() -> Result<()>,
    work: impl Future<Output = Result<()>>,
) -> Result<(f64, f64)> {
    let (began, took) = (Instant::now(), Cell::new(None));
    let probes = async {
        let mut slowest = Duration::ZERO;
        while took.get().is_none() {
            let start = Instant::now();
            probe().await?;
            slowest = slowest.max(start.elapsed());
            sleep(PAUSE).await;
        }
        Ok(milliseconds(slowest))
    };
    let work = async { work.await.map(|()| took.set(Some(began.elapsed()))) };
    let (slowest, ()) = tokio::try_join!(probes, work)?;
    Ok((slowest, took.get().map_or(f64::NAN, milliseconds)))
}

async fn idle(lab: &Lab) -> Result<()> {
    sleep(Duration::from_millis(lab.size(2_000, 50) as u64)).await;
    Ok(())
}

fn shown(ms: f64) -> String {
    quantity(ms, Unit::Milliseconds)
}

fn skill_body(verb: &str, lines: usize) -> String {
    (10_000..).take(lines).map(|number| format!("{verb} the part {number} with care.\n")).collect()
}

/// As `learner`; but it finds a sentence about oboes lasting, and to "VERB LINES parts instead" it rewrites the skill `care`.
fn rewriter(request: &Value) -> Option<Value> {
    let messages = request["messages"].as_array()?;
    if request.get("response_format").is_some() {
        let said = text(messages.last()?)?.strip_prefix("The user wrote: \"").unwrap_or_default();
        let facts =
            Vec::from_iter(said.split_inclusive('.').take(1).filter(|fact| fact.contains("oboes")));
        return Some(json!({"content": json!({"facts": facts, "wish": "nothing"}).to_string()}));
    }
    let prompt = text(messages.get(1)?).unwrap_or_default();
    let Some((verb, lines)) =
        prompt.strip_suffix(" parts instead").and_then(|rest| rest.split_once(' '))
    else {
        return learner(request);
    };
    let content = skill_body(verb, lines.parse().ok()?);
    match messages.len() {
        2 => calls("skill_view", [json!({"name": "care"})]),
        4 => calls(
            "skill_manage",
            [json!({"action": "patch", "name": "care", "content": content, "evidence": prompt})],
        ),
        _ => None,
    }
}

/// One profile's calls, each a whole turn, while another has its largest texts checked.
pub(super) async fn beside_scans(lab: &Lab) -> Result<Figure> {
    let model = Model::start(&lab.corpus, Pace::Ruled(rewriter))?;
    let mut site = lab.site(&model).await?;
    let settings = [
        ("AFTERWORD_MODEL", "instant"),
        ("AFTERWORD_MODELS__SMALL__URL", &model.url()),
        ("AFTERWORD_MODELS__SMALL__REVIEW_MODE", "structured"),
    ];
    site.settings = settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let server = site.start().await?;
    let (busy, other) = (server.connect().await?, server.connect().await?);
    let profile = || "other".to_owned();
    let request = CreateProfileRequest { profile: profile(), ..Default::default() };
    ProfileServiceClient::new(other.link()).create_profile(request).await?;
    let turn = async || {
        let request = CreateSessionRequest { profile: profile(), ..Default::default() };
        let session_id = other
            .rpc()
            .create_session(request)
            .await?
            .into_inner()
            .session
            .unwrap_or_default()
            .session_id;
        let request = SubmitRequest {
            profile: profile(),
            session_id,
            text: lab.corpus.prompt(0).into(),
            ..Default::default()
        };
        other.finish("other", other.rpc().submit(request).await?.into_inner().run_id).await
    };
    // Made beforehand, since the probes share this thread.
    let table = table(lab);
    turn().await?;
    let (at_rest, _) = slowest(&turn, idle(lab)).await?;
    let found = [
        ("skills", slowest(&turn, rewrite_a_skill(lab, &busy)).await?),
        ("reviews", slowest(&turn, review_long_lines(lab, &busy)).await?),
        ("a file", Box::pin(slowest(&turn, learn_beside_a_file(&busy, table))).await?),
    ];
    let each = found
        .map(|(name, (slowest, took))| format!("{} in {} of {name}", shown(slowest), shown(took)));
    let worst = found.iter().map(|(_, (slowest, _))| *slowest).fold(0.0, f64::max);
    Ok(Figure::new("wall-scans", worst).with_note(format!(
        "{} at rest; {}",
        shown(at_rest),
        each.join("; ")
    )))
}

/// Two sessions at once each rewrite all of a skill of 250 KB.
async fn rewrite_a_skill(lab: &Lab, frontend: &Frontend) -> Result<()> {
    let lines = lab.size(8_000, 20);
    let (name, description) = ("care".to_owned(), "For parts.".to_owned());
    let skill =
        Some(Skill { name, description, body: skill_body("Wash", lines), ..Default::default() });
    let request = PutSkillRequest { skill, author: Author::Agent.into(), ..Default::default() };
    KnowledgeServiceClient::new(frontend.link()).put_skill(request).await?;
    let rewrite = async |verb| {
        let mut chat = frontend.create().await?;
        chat.turn(&format!("{verb} {lines} parts instead")).await?;
        applied(frontend, &chat.id).await
    };
    ensure!(
        try_join_all(["Wipe", "Coat"].map(rewrite)).await?.contains(&1),
        "no rewrite was applied"
    );
    Ok(())
}

/// In each mode, a review of a sentence with 50 KB of spaces after it, and of one with a list of 1 MB on its line.
async fn review_long_lines(lab: &Lab, frontend: &Frontend) -> Result<()> {
    let list: String =
        (1..lab.size(70_000, 20)).map(|number| format!("{number}. a step ")).collect();
    let rests = [" ".repeat(lab.size(50_000, 50)), format!("Steps: {list}")];
    let cases = ["instant", "small"]
        .into_iter()
        .flat_map(|model| rests.iter().map(move |rest| (model, rest)));
    for (number, (model, rest)) in (20..).zip(cases) {
        let text = format!("I play {number} oboes. {rest}Thanks.");
        let session_id = frontend.import([&*text].into_iter()).await?;
        let request = SetModelRequest {
            session_id: session_id.clone(),
            model: model.into(),
            ..Default::default()
        };
        frontend.rpc().set_model(request).await?;
        frontend.refine(&session_id).await?;
        ensure!(
            applied(frontend, &session_id).await? == 1,
            "a review on `{model}` learned nothing"
        );
    }
    Ok(())
}

/// Of 19 MB.
fn table(lab: &Lab) -> Vec<u8> {
    let row = |number: usize| format!("{number},{},{}.25\n", number * 7_919, number % 997);
    (0..lab.size(770_000, 100)).map(row).collect::<String>().into_bytes()
}

/// A turn with a `memory` call, in a session that has a table attached.
async fn learn_beside_a_file(frontend: &Frontend, data: Vec<u8>) -> Result<()> {
    let parts = vec![Attachment { name: "table.csv".into(), data, ..Default::default() }.into()];
    let messages = vec![Message { role: Role::User.into(), parts, ..Default::default() }];
    let request = ImportSessionRequest { messages, ..Default::default() };
    let session =
        frontend.rpc().import_session(stream::iter([request])).await?.into_inner().session;
    let mut chat = frontend.open(&session.unwrap_or_default().session_id).await?;
    chat.turn("I keep bees.").await?;
    ensure!(applied(frontend, &chat.id).await? == 1, "the turn learned nothing");
    Ok(())
}

/// Renames of one session, while five of two messages are deleted from the same profile.
pub(super) async fn beside_an_erasure(lab: &Lab) -> Result<Figure> {
    const MESSAGES_EACH: usize = 1_000;
    let (_server, frontend) = lab.start().await?;
    let texts = |number| lab.corpus.span(number * MESSAGES_EACH, MESSAGES_EACH);
    let kept =
        for_each(lab.size(400, 1), async |number| frontend.import(texts(number)).await).await?;
    let doomed =
        for_each(5, async |number| frontend.import(lab.corpus.span(number * 2, 2)).await).await?;
    frontend.await_index().await?;
    let rename = async || {
        let request = UpdateSessionRequest {
            session_id: kept[0].clone(),
            title: Some("A title".into()),
            ..Default::default()
        };
        Ok(frontend.rpc().update_session(request).await.map(drop)?)
    };
    let deletes = async {
        for session_id in doomed.iter().cloned() {
            frontend
                .rpc()
                .delete_session(DeleteSessionRequest { session_id, ..Default::default() })
                .await?;
        }
        Ok(())
    };
    let (at_rest, _) = slowest(&rename, idle(lab)).await?;
    let (worst, took) = slowest(&rename, deletes).await?;
    let note =
        format!("{} at rest; a delete takes {}", shown(at_rest), shown(took / doomed.len() as f64));
    Ok(Figure::new("wall-erasure", worst).with_note(note))
}
