//! How much slower an operation is with ten times the data.
//!
//! Two servers run side by side and take turns, so that a busy moment on the machine slows both.

use anyhow::Result;

use crate::{
    frontend::{Chat, Frontend, for_each},
    lab::Lab,
    meter::Meter,
    report::quantity,
    rows::{Figure, Unit},
    server::Server,
};

/// One session of 10,000 messages against one of 100,000.
pub(super) async fn longer_history(lab: &Lab) -> Result<Vec<Figure>> {
    let prepare = async |messages| -> Result<(Server, (Frontend, Chat))> {
        let (server, frontend) = lab.start().await?;
        let id = frontend.import(lab.corpus.span(0, messages)).await?;
        frontend.await_index().await?;
        let chat = frontend.open(&id).await?;
        Ok((server, (frontend, chat)))
    };
    let messages = lab.size(10_000, 50);
    let mut pair = [prepare(messages).await?, prepare(messages * 10).await?];

    let page = async |meter: &mut Meter, (frontend, chat): &mut (Frontend, Chat)| {
        meter.time(frontend.newest(&chat.id, 50)).await.map(drop)
    };
    let watch = async |meter: &mut Meter, (frontend, chat): &mut (Frontend, Chat)| {
        meter.time(frontend.open(&chat.id)).await.map(drop)
    };
    let undo = async |meter: &mut Meter, (_, chat): &mut (Frontend, Chat)| {
        meter.time(chat.undo()).await?;
        meter.aside(chat.redo()).await
    };
    Ok(vec![
        compare(lab, "growth-page", &mut pair, page).await?,
        compare(lab, "growth-watch", &mut pair, watch).await?,
        compare(lab, "growth-undo", &mut pair, undo).await?,
    ])
}

/// 10,000 sessions of one turn against 100,000.
pub(super) async fn more_sessions(lab: &Lab) -> Result<Figure> {
    let prepare = async |sessions| -> Result<(Server, Frontend)> {
        let (server, frontend) = lab.start().await?;
        for_each(sessions, async |number| frontend.import(lab.corpus.span(number * 2, 2)).await)
            .await?;
        frontend.await_index().await?;
        Ok((server, frontend))
    };
    let mut pair = [prepare(lab.size(10_000, 50)).await?, prepare(lab.size(100_000, 60)).await?];
    let list = async |meter: &mut Meter, frontend: &mut Frontend| {
        meter.time(frontend.list(50)).await.map(drop)
    };
    compare(lab, "growth-list", &mut pair, list).await
}

async fn compare<T>(
    lab: &Lab,
    row: &str,
    [(small_server, small), (large_server, large)]: &mut [(Server, T); 2],
    operation: impl AsyncFn(&mut Meter, &mut T) -> Result<()>,
) -> Result<Figure> {
    let mut small_meter = Meter::start(small_server.processes())?;
    let mut large_meter = Meter::start(large_server.processes())?;
    for _ in 0..lab.size(201, 2) {
        operation(&mut small_meter, small).await?;
        operation(&mut large_meter, large).await?;
    }
    let (small, large) = (small_meter.finish(row)?, large_meter.finish(row)?);
    let [from, to] = [small.value, large.value].map(|ms| quantity(ms, Unit::Milliseconds));
    let note = format!("From {from} to {to}; CPU of the larger");
    Ok(Figure { value: large.value / small.value, note, ..large })
}
