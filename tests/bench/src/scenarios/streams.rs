//! Many turns streaming at once, from a model that writes the time into each delta.
//!
//! A delta's delay runs from the model's write to the client's read, so it includes any wait for a core.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;

use crate::{
    frontend::{Chat, for_each},
    lab::Lab,
    meter::{milliseconds, percentile},
    model::{DELTA_BYTES, Model, Pace, age},
    rows::Figure,
};

const TURNS_PER_CONNECTION: usize = 100;

/// One turn as its watcher saw it.
struct Stream {
    began: Instant,
    ended: Instant,
    delays_ms: Vec<f64>,
}

pub(super) async fn many_at_once(lab: &Lab) -> Result<Vec<Figure>> {
    let (turns, deltas) = (lab.size(1_000, 10), lab.size(500, 25));
    let model =
        Model::start(&lab.corpus, Pace::Stamped { deltas, every: Duration::from_millis(20) })?;
    let server = lab.site(&model).await?.start().await?;
    let connections = turns.div_ceil(TURNS_PER_CONNECTION);
    let frontends = for_each(connections, async |_| server.connect().await).await?;
    let chats = for_each(turns, async |n| frontends[n % connections].create().await).await?;

    let before = server.processes().cpu()?;
    let prompt = lab.corpus.prompt(0);
    let tasks = chats.into_iter().map(|chat| tokio::spawn(stream(chat, prompt.into(), deltas)));
    let (mut streams, mut failures) = (Vec::new(), Vec::new());
    for outcome in join_all(tasks).await {
        match outcome? {
            Ok(stream) => streams.push(stream),
            Err(error) => failures.push(error),
        }
    }
    let cpu_ms = server.processes().cpu()?.ms_since(&before);

    if let Some(first) = failures.first() {
        bail!("{} of {turns} turns failed, the first with: {first:#}", failures.len());
    }
    let first_end = streams.iter().map(|stream| stream.ended).min().context("no turn ran")?;
    let together = streams.iter().filter(|stream| stream.began < first_end).count();
    let seconds: f64 = streams.iter().map(|s| (s.ended - s.began).as_secs_f64()).sum();
    let pace = (streams.len() * deltas) as f64 / seconds;
    let mut delays: Vec<_> = streams.into_iter().flat_map(|stream| stream.delays_ms).collect();
    Ok(vec![
        Figure::new("streams-failed", failures.len() as f64)
            .with_note(format!("{together} at once, at {pace:.1} a second")),
        Figure::new("streams-p50", percentile(&mut delays, 50))
            .with_cpu(cpu_ms / (turns * deltas) as f64)
            .with_note(format!("{} of {} deltas came live", delays.len(), turns * deltas)),
        Figure::new("streams-p99", percentile(&mut delays, 99)),
    ])
}

async fn stream(mut chat: Chat, prompt: String, deltas: usize) -> Result<Stream> {
    let (mut began, mut ages) = (None, Vec::with_capacity(deltas));
    let note = |text: &str| {
        began.get_or_insert_with(Instant::now);
        // The server may join deltas that wait.
        let stamps = text.as_bytes().chunks(DELTA_BYTES);
        ages.extend(stamps.map(|stamp| age(str::from_utf8(stamp)?)));
    };
    let submit = chat.submit(&prompt);
    tokio::try_join!(submit, chat.follow(deltas * DELTA_BYTES, note))?;
    ensure!(ages.len() <= deltas, "deltas were repeated");
    Ok(Stream {
        began: began.context("the reply did not stream")?,
        ended: Instant::now(),
        delays_ms: ages.into_iter().map(|age| age.map(milliseconds)).collect::<Result<_>>()?,
    })
}
