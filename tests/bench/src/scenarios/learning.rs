//! What learning costs as a profile's knowledge and its conversations grow.

use afterword_proto::v1::{knowledge_service_client::KnowledgeServiceClient, *};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    frontend::{Frontend, for_each},
    lab::Lab,
    meter::{Meter, percentile},
    model::{Model, Pace},
    report::quantity,
    rows::{Figure, Unit},
    server::Server,
};

/// So that 300 memories are more than a prompt has room for, and a turn recalls at either size.
const MEMORY_BYTES: usize = 100;
/// The most that a reply may have.
const CALLS_AT_ONCE: usize = 128;
const MESSAGES_PER_FACT: usize = 40;

/// A model that saves the first sentence of each message that begins with "I ": the prompt's, or in a review any.
pub(super) fn learner(request: &Value) -> Option<Value> {
    let messages = request["messages"].as_array()?;
    let last = messages.iter().rfind(|message| message["role"] == "user")?;
    let is_review = last["content"].as_str()?.contains("Review the conversation so far");
    let answered = messages
        .iter()
        .rev()
        .take_while(|message| message["role"] != "user")
        .filter(|message| message["role"] == "tool")
        .count();
    let read = if is_review { &messages[..] } else { std::slice::from_ref(last) };
    let said = read.iter().filter(|message| message["role"] == "user");
    let facts = said.filter_map(|message| text(message)?.split('.').next());
    let save = |fact| json!({"action": "add", "content": fact, "evidence": fact});
    calls(
        "memory",
        facts.filter(|fact| fact.starts_with("I ")).skip(answered).take(CALLS_AT_ONCE).map(save),
    )
}

/// Without its head.
pub(super) fn text(message: &Value) -> Option<&str> {
    message["content"].as_str()?.rsplit("</context>\n\n").next()
}

/// A message that calls a tool with each of these, if there are any.
pub(super) fn calls(tool: &str, arguments: impl IntoIterator<Item = Value>) -> Option<Value> {
    let call = |(index, arguments): (usize, Value)| {
        let function = json!({"name": tool, "arguments": arguments.to_string()});
        json!({"index": index, "id": format!("call-{index}"), "function": function})
    };
    let calls: Vec<_> = arguments.into_iter().enumerate().map(call).collect();
    (!calls.is_empty()).then(|| json!({"tool_calls": calls}))
}

/// A server whose profile has so many memories.
async fn knowing(lab: &Lab, model: &Model, memories: usize) -> Result<(Server, Frontend)> {
    let server = lab.site(model).await?.start().await?;
    let frontend = server.connect().await?;
    for_each(memories, async |number| {
        let content = lab.corpus.message(number)[..MEMORY_BYTES].to_owned();
        let request = PutMemoryRequest { content, ..Default::default() };
        Ok(KnowledgeServiceClient::new(frontend.link()).put_memory(request).await.map(drop)?)
    })
    .await?;
    Ok((server, frontend))
}

/// How many edits of a session's were applied.
pub(super) async fn applied(frontend: &Frontend, session_id: &str) -> Result<usize> {
    let request = ListChangesetsRequest { session_id: session_id.into(), ..Default::default() };
    let page =
        KnowledgeServiceClient::new(frontend.link()).list_changesets(request).await?.into_inner();
    let edits = page.changesets.iter().flat_map(|changeset| &changeset.edits);
    Ok(edits.filter(|edit| edit.outcome() == EditOutcome::Applied).count())
}

fn ratio(row: &str, [small, large]: [f64; 2]) -> Figure {
    let [from, to] = [small, large].map(|ms| quantity(ms, Unit::Milliseconds));
    Figure::new(row, large / small).with_cpu(large).with_note(format!("From {from} to {to}"))
}

/// Each turn is a new session's first, so its prompt is made anew. The two servers take turns.
pub(super) async fn more_memories(lab: &Lab) -> Result<Figure> {
    let model = Model::start(&lab.corpus, Pace::Ruled(learner))?;
    let mut pair = Vec::new();
    for memories in [lab.size(300, 3), lab.size(30_000, 30)] {
        let (server, frontend) = knowing(lab, &model, memories).await?;
        // A profile's first query reads its index, which `recall-cpu` tells the cost of.
        frontend.create().await?.turn(lab.corpus.prompt(0)).await?;
        pair.push((server, frontend));
    }
    let meters = pair.iter().map(|(server, _)| Meter::start(server.processes()));
    let mut meters = meters.collect::<Result<Vec<_>>>()?;
    for number in 0..lab.size(101, 2) {
        for ((_, frontend), meter) in pair.iter().zip(&mut meters) {
            let mut chat = meter.aside(frontend.create()).await?;
            meter.time(chat.turn(&format!("I own {number} hats."))).await?;
            ensure!(meter.aside(applied(frontend, &chat.id)).await? == 1, "a turn learned nothing");
        }
    }
    let mut cpu_ms = [0.0; 2];
    for (meter, cpu_ms) in meters.into_iter().zip(&mut cpu_ms) {
        *cpu_ms = meter.finish("learn-turn")?.cpu_ms.context("no CPU time")?;
    }
    Ok(ratio("learn-turn", cpu_ms))
}

/// The median of several reviews of each size, each of an imported session on a new server.
pub(super) async fn longer_review(lab: &Lab) -> Result<Figure> {
    let model = Model::start(&lab.corpus, Pace::Ruled(learner))?;
    let mut medians = [0.0; 2];
    for (facts, median) in [lab.size(25, 1), lab.size(250, 2)].into_iter().zip(&mut medians) {
        let mut samples = Vec::new();
        for _ in 0..lab.size(7, 1) {
            let mut site = lab.site(&model).await?;
            // A usual window. All of the longer conversation at once would cost more tokens than a review may use.
            site.settings
                .push(("AFTERWORD_MODELS__INSTANT__CONTEXT_WINDOW".into(), "200000".into()));
            let server = site.start().await?;
            let frontend = server.connect().await?;
            let text = |number: usize| match number % MESSAGES_PER_FACT {
                0 => format!("I own {number} hats."),
                _ => lab.corpus.message(number).to_owned(),
            };
            let texts: Vec<_> = (0..facts * MESSAGES_PER_FACT).map(text).collect();
            let id = frontend.import(texts.iter().map(String::as_str)).await?;
            frontend.await_index().await?;
            let before = server.processes().cpu()?;
            frontend.refine(&id).await?;
            samples.push(server.processes().cpu()?.ms_since(&before));
            ensure!(applied(&frontend, &id).await? == facts, "a review missed some facts");
        }
        *median = percentile(&mut samples, 50);
    }
    Ok(ratio("learn-review", medians))
}

/// Each session has had one turn that learned something, so no two have the same snapshot.
pub(super) async fn shared_knowledge(lab: &Lab) -> Result<Figure> {
    let model = Model::start(&lab.corpus, Pace::Ruled(learner))?;
    let (server, frontend) = knowing(lab, &model, lab.size(3_000, 30)).await?;
    frontend.create().await?.turn(lab.corpus.prompt(0)).await?;
    let (before, mut chats) = (server.processes().proportional_bytes()?, Vec::new());
    for number in 0..lab.size(100, 3) {
        let mut chat = frontend.create().await?;
        chat.turn(&format!("I own {number} hats.")).await?;
        chats.push(chat);
    }
    Ok(Figure::new("learn-memory", server.processes().proportional_bytes()? - before))
}
