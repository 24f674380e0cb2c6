//! The terminal: it is taken over, lent to an editor or to the shell, and given back however the app ends.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use crossterm::event::{
    DisableBracketedPaste, DisableMouseCapture, EnableBracketedPaste, EnableMouseCapture,
    EventStream,
};

pub(super) struct Screen {
    pub(super) terminal: ratatui::DefaultTerminal,
    pub(super) events: EventStream,
}

/// What the app leaves the screen for.
#[derive(Clone, Copy)]
pub(super) enum Leave {
    Suspend,
    Edit,
}

impl Screen {
    pub(super) fn take() -> Result<Self> {
        let screen = Self { terminal: ratatui::try_init()?, events: EventStream::new() };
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

/// Returns when the shell lets the app go on.
pub(super) fn suspend() -> Result<()> {
    Ok(rustix::process::kill_current_process_group(rustix::process::Signal::TSTP)?)
}

/// What the user makes of a text in their editor.
pub(super) async fn edit(text: &str) -> Result<String> {
    let mut file = tempfile::Builder::new().prefix("prompt-").suffix(".md").tempfile()?;
    file.write_all(text.as_bytes())?;
    // The variable may have flags in it, so a shell reads it.
    let mut editor = tokio::process::Command::new("sh");
    let status = editor
        .args(["-c", r#"eval "${VISUAL:-${EDITOR:-vi}}" '"$1"'"#, "sh"])
        .arg(file.path())
        .status()
        .await?;
    ensure!(status.success(), "the editor ended with {status}, so the input is as it was");
    Ok(std::fs::read_to_string(file.path())?.trim_start_matches('\u{feff}').trim_end().to_owned())
}
