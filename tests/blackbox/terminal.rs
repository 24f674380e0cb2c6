//! A real terminal to type in and to read.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use crate::prelude::*;

/// A tmux server of the test's own, with the binary in its one pane.
pub(crate) struct Terminal(PathBuf);

impl Terminal {
    /// The chat, once it is ready.
    pub(crate) async fn open(stack: &Stack, args: &[&str]) -> Self {
        let terminal = Self::run(stack, &[&["chat"], args].concat()).await;
        terminal.until("Ask anything").await;
        terminal
    }

    pub(crate) async fn run(stack: &Stack, args: &[&str]) -> Self {
        Self::run_in(stack, stack.root(), args).await
    }

    pub(crate) async fn run_in(stack: &Stack, folder: &Path, args: &[&str]) -> Self {
        Self::start(stack, folder, &[&[env!("CARGO_BIN_EXE_afterword")], args].concat()).await
    }

    pub(crate) async fn shell(stack: &Stack, folder: &Path) -> Self {
        Self::start(stack, folder, &["bash", "--norc"]).await
    }

    async fn start(stack: &Stack, folder: &Path, command: &[&str]) -> Self {
        // An earlier one may not have given up its socket yet.
        let terminal = Self(stack.root().join(format!("tmux-{}", afterword_kit::new_id())));
        let mut tmux = beside(stack, "tmux");
        tmux.env("LANG", "C.UTF-8").args(["-u", "-f", "/dev/null", "-S"]).arg(&terminal.0);
        tmux.args(["new-session", "-d", "-x", "110", "-y", "32"]).current_dir(folder);
        assert!(tmux.args(command).status().await.unwrap().success());
        terminal
    }

    pub(crate) async fn tmux(&self, args: &[&str]) -> String {
        output(tokio::process::Command::new("tmux").args(["-u", "-S"]).arg(&self.0).args(args))
            .await
            .1
    }

    pub(crate) async fn press(&self, keys: &[&str]) {
        self.tmux(&[&["send-keys"], keys].concat()).await;
    }

    pub(crate) async fn say(&self, text: &str) {
        self.press(&["-l", text]).await;
        self.press(&["Enter"]).await;
    }

    pub(crate) async fn until_so(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let mut screen = String::new();
        let look = async {
            while !holds(&screen) || screen.is_empty() {
                tokio::time::sleep(Duration::from_millis(30)).await;
                screen = self.tmux(&["capture-pane", "-p"]).await;
            }
        };
        assert!(
            tokio::time::timeout(Duration::from_secs(60), look).await.is_ok(),
            "waiting for {what}:\n{screen}"
        );
        screen
    }

    pub(crate) async fn until(&self, text: &str) -> String {
        self.until_so(text, |screen| screen.contains(text)).await
    }

    pub(crate) async fn until_gone(&self, text: &str) -> String {
        self.until_so(&format!("no {text}"), |screen| !screen.contains(text)).await
    }

    /// A reply is on the screen, and its turn is over.
    pub(crate) async fn until_answered(&self, text: &str) {
        self.until_so(text, |screen| screen.contains(text) && !screen.contains("Working")).await;
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ =
            std::process::Command::new("tmux").arg("-S").arg(&self.0).arg("kill-server").output();
    }
}
