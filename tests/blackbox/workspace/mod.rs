//! Workspaces. The walls are tried only against files and listeners that each test has made.

mod approvals;
mod children;
mod choosing;
mod commands;
mod files;
mod frontends;
mod undo;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Command,
};

use afterword_harness::Watcher;

use crate::prelude::*;

const SHELL_ALLOWED: &str = "[profiles.default.tool_policy]\nshell = 'allow'";

/// A stack, a folder in its home, and the session `s` there.
struct Bench {
    stack: Stack,
    chat: Chat,
    root: PathBuf,
}

impl Bench {
    /// `script` fills the folder.
    async fn new(script: &str) -> Self {
        Self::on(setup().config(SHELL_ALLOWED), script).await
    }

    async fn on(setup: Setup, script: &str) -> Self {
        let stack = setup.env("PATH", std::env::var("PATH").unwrap()).start().await;
        let root = stack.root().canonicalize().unwrap().join("code");
        fs::create_dir(&root).unwrap();
        sh(&root, script);
        let chat = open(&stack.api().await, "s", &root).await.unwrap();
        Self { stack, chat, root }
    }

    fn sh(&self, script: &str) -> String {
        sh(&self.root, script)
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// A turn with these calls. Gives the last one's result.
    async fn turn(&self, calls: impl IntoIterator<Item = Reply>) -> ToolResult {
        self.stack.model.script(calls.into_iter().chain([Reply::text("Done.")]));
        self.chat.say("go").await;
        self.chat.results().await.pop().unwrap()
    }

    /// Begins a turn with this call.
    async fn begin(&self, call: Reply) -> (String, Watcher) {
        let watcher = self.chat.watch(None).await;
        self.stack.model.script([call]);
        (self.chat.submit("go").await, watcher)
    }

    async fn restart(&mut self) {
        self.stack.crash_and_restart().await;
        self.chat = self.stack.api().await.session("s");
    }

    /// Every path, `.git` too, with its mode and its bytes.
    fn tree(&self) -> BTreeMap<String, (u32, Vec<u8>)> {
        let entry = |name: &str| {
            let path = self.root.join(name);
            (
                name.to_owned(),
                (path.symlink_metadata().unwrap().mode(), fs::read(path).unwrap_or_default()),
            )
        };
        self.sh("find .").lines().map(entry).collect()
    }
}

async fn open(api: &Api, session_id: &str, folder: &Path) -> Result<Chat, tonic::Status> {
    let chat = api.session(session_id);
    call!(chat, create_session, CreateSessionRequest { workspace: folder.to_str().unwrap() })
        .map(|_| chat)
}

const COMMIT: &str = "git init -qb main; git add -A; git -c user.name=t -c user.email=t@example.org commit -qm first --allow-empty";

fn sh(folder: &Path, script: &str) -> String {
    let done = Command::new("sh")
        .args(["-ec", script])
        .current_dir(folder)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .output()
        .unwrap();
    assert!(done.status.success(), "{script}: {}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

fn shell(command: &str) -> Reply {
    Reply::call("shell", &json!({"command": command}))
}

fn read(path: &str) -> Reply {
    Reply::call("read_file", &json!({"path": path}))
}

fn write(path: &str, content: &str) -> Reply {
    Reply::call("write_file", &json!({"path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Reply {
    Reply::call("edit_file", &json!({"path": path, "old_text": old, "new_text": new}))
}

#[track_caller]
fn assert_fails(result: &ToolResult, words: &str) {
    assert!(result.failed && result.text.contains(words), "{result:?}");
}
