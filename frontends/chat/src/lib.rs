//! `afterword chat`, the full-screen app.
//!
//! One loop takes a key or a piece of news, changes the [`App`], and draws it. What a session is doing is decided by
//! the client crate's reducers alone. Calls to the server run in tasks, and come back as news.
//!
//! Imports run from `keys` and `view`, through `app`, to its parts, and from those to `server` and `news`.

mod app;
mod choices;
mod composer;
mod keys;
mod learned;
mod news;
mod outbox;
mod picker;
mod scroll;
mod server;
mod view;
mod visit;

use std::io;

use afterword_client::{Client, v1::ListSessionsRequest};
use anyhow::Result;
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
    EventStream,
};
use futures::{StreamExt, future::poll_immediate};
use tokio::signal::unix::{SignalKind, signal};

use self::{
    app::App,
    server::Server,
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
    pub warning: Option<String>,
}

/// Takes over the terminal until the user leaves, and returns what to tell them then.
pub async fn run(client: Client, opening: Opening) -> Result<Vec<String>> {
    let Opening { profile, session_id, continues, project, warning } = opening;
    // A wrong token or profile is better told before the screen is taken over.
    let request =
        ListSessionsRequest { profile: profile.clone(), page_size: 1, ..Default::default() };
    let latest = client.call(request).await?.sessions.pop().filter(|_| continues);
    let (server, mut news) = Server::new(client, profile, project);
    let mut app = App::new(server, session_id.or(latest.map(|session| session.session_id)));
    warning.into_iter().for_each(|text| app.visit.note(text, true));

    let (mut terminate, mut hang_up) =
        (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let (mut screen, mut events) = (Screen::take()?, EventStream::new());
    let mut layouts = Layouts::default();
    while !app.is_done {
        app.return_unsent();
        screen.0.draw(|frame| view::draw(frame, &mut app, &mut layouts))?;
        app.visit.fetch_what_is_needed(&app.server);
        tokio::select! {
            event = events.next() => match event {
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
            let Some(Some(event)) = poll_immediate(events.next()).await else { break };
            keys::on_event(&mut app, event?);
        }
    }
    drop(screen);
    Ok(app.farewell())
}

/// The terminal, which is given back however the app ends.
struct Screen(ratatui::DefaultTerminal);

impl Screen {
    fn take() -> Result<Self> {
        let screen = Self(ratatui::try_init()?);
        crossterm::execute!(io::stdout(), EnableBracketedPaste, EnableMouseCapture)?;
        Ok(screen)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = crossterm::execute!(io::stdout(), DisableMouseCapture, DisableBracketedPaste);
        let _ = ratatui::try_restore();
    }
}
