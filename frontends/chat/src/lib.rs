//! `afterword chat`, the full-screen app.
//!
//! One loop takes a key or a piece of news, changes the [`App`], and draws it. What a session is doing is decided by
//! the client crate's reducers alone. Calls to the server run in tasks, and come back as news.
//!
//! Imports run from `keys` and `view`, through `app`, to its parts, and from those to `server` and `news`.

mod app;
mod choices;
mod composer;
mod folder;
mod keys;
mod learned;
mod news;
mod outbox;
mod picker;
mod scroll;
mod server;
mod terminal;
mod view;
mod visit;

use afterword_client::{Client, v1::ListSessionsRequest};
use anyhow::Result;
use futures::{StreamExt, future::poll_immediate};
use tokio::signal::unix::{SignalKind, signal};

use self::{
    app::App,
    server::Server,
    terminal::{Leave, Screen},
    view::{FRAME, Layouts},
};

/// What has come meanwhile is taken in before the next drawing, up to this much.
const BATCH: usize = 4096;

/// What the app opens with.
pub struct Opening {
    pub profile: String,
    /// It is created with its first prompt, if need be.
    pub session_id: Option<String>,
    /// Without a `session_id`: the latest session, and not a new one.
    pub continues: bool,
    /// Of the sessions that begin here.
    pub project: String,
    /// Likewise. Empty for none.
    pub workspace: String,
    pub warning: Option<String>,
}

/// Takes over the terminal until the user leaves, and returns what to tell them then.
pub async fn run(client: Client, opening: Opening) -> Result<Vec<String>> {
    let Opening { profile, session_id, continues, project, workspace, warning } = opening;
    // A wrong token or profile is better told before the screen is taken over.
    let request =
        ListSessionsRequest { profile: profile.clone(), page_size: 1, ..Default::default() };
    let latest = client.call(request).await?.sessions.pop().filter(|_| continues);
    let (server, mut news) = Server::new(client, profile, project, workspace);
    let mut app = App::new(server, session_id.or(latest.map(|session| session.session_id)));
    warning.into_iter().for_each(|text| app.visit.note(text, true));

    let (mut terminate, mut hang_up) =
        (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut screen = Screen::take()?;
    let mut layouts = Layouts::default();
    while !app.is_done {
        if let Some(leave) = app.leave.take() {
            drop(screen);
            let done = match leave {
                Leave::Suspend => terminal::suspend(),
                Leave::Edit => terminal::edit(&app.composer.whole_text())
                    .await
                    .map(|text| app.composer.replace(&text)),
            };
            done.unwrap_or_else(|error| app.visit.note(error.to_string(), true));
            screen = Screen::take()?;
        }
        app.return_unsent();
        app.list_files_if_needed();
        screen.terminal.draw(|frame| view::draw(frame, &mut app, &mut layouts))?;
        app.visit.fetch_what_is_needed(&app.server);
        tokio::select! {
            event = screen.events.next() => match event {
                Some(event) => keys::on_event(&mut app, event?),
                None => break,
            },
            Some(piece) = news.recv() => app.on_news(piece),
            () = tokio::time::sleep(FRAME), if app.is_animated() => {}
            _ = terminate.recv() => break,
            _ = hang_up.recv() => break,
        }
        std::iter::from_fn(|| news.try_recv().ok())
            .take(BATCH)
            .for_each(|piece| app.on_news(piece));
        for _ in 0..BATCH {
            let Some(Some(event)) = poll_immediate(screen.events.next()).await else { break };
            keys::on_event(&mut app, event?);
        }
    }
    drop(screen);
    Ok(app.farewell())
}
