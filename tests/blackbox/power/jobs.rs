//! What takes more than one commit, and what must be true of it wherever it is cut short.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use afterword_client::Client;
use afterword_harness::Process;
use tempfile::TempDir;

use crate::{formats, prelude::*};

const SECRET: &str = "The key is under the gnome";
const FILES: [(&str, &str); 2] = [("kept", "kept\n"), ("notes", "old\n")];
const COPIED: &str = "Checked 2 profiles, 2 sessions and 4 messages\n";

#[derive(Clone, Copy, Debug)]
pub(super) enum Job {
    FirstStart,
    Migration,
    CreateProfile,
    DeleteProfile,
    EraseMemory,
    DeleteSession,
    Backup,
    Restore,
    WriteFiles,
    UndoFiles,
}

use Job::*;

pub(super) const JOBS: [Job; 10] = [
    FirstStart,
    Migration,
    CreateProfile,
    DeleteProfile,
    EraseMemory,
    DeleteSession,
    Backup,
    Restore,
    WriteFiles,
    UndoFiles,
];

/// A stack whose data, backups and workspace are on one disk.
pub(super) struct Machine {
    stack: Stack,
    disk: TempDir,
}

/// It is killed as it is dropped.
pub(super) struct Server {
    _process: Process,
    api: Api,
    token: String,
}

impl Machine {
    pub(super) async fn new() -> Self {
        let disk = tempfile::tempdir().unwrap();
        let setup = formats::keeping_everything()
            .set("data_dir", disk.path().join("home/data").display())
            .set("database_url", "")
            .set("log", "warn")
            .config("[profiles.default.tool_policy]\nshell = 'allow'");
        let stack = setup.env("PATH", std::env::var("PATH").unwrap()).prepare().await;
        stack.model.always(|request| match request.last_text() {
            _ if request.follows_calls() => Reply::text("Done."),
            "write" => Reply::call("read_file", &json!({"path": "notes"}))
                .and_call("write_file", r#"{"path": "notes", "content": "new\n"}"#)
                .and_call("write_file", r#"{"path": "more/notes", "content": "new\n"}"#),
            "command" => Reply::call("shell", &json!({"command": "rm kept; echo new >made"})),
            _ => Reply::text("Noted."),
        });
        Self { stack, disk }
    }

    pub(super) fn disk(&self) -> &Path {
        self.disk.path()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.disk().join(name)
    }

    async fn serve(&self) -> Server {
        let log = self.stack.root().join("server.log");
        let process = Process::spawn(self.stack.command(&["serve"]), log).await;
        // On a thread of its own, since the power may fail meanwhile.
        let token = tokio::fs::read_to_string(self.path("home/data/token")).await.unwrap();
        let api = Api::new(Client::connect(&process.address, Some(token.trim())).await.unwrap());
        Server { _process: process, api, token }
    }

    /// A command whose last argument is the backup's folder.
    async fn on_backup(&self, command: &str) -> (bool, String, String) {
        output(self.stack.command(&[command]).arg(self.path("backups/first"))).await
    }

    /// Each file in a folder and beneath it, by its path from there.
    fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let top = self.path(folder);
        let entries = walkdir::WalkDir::new(&top).into_iter().flatten();
        let file = |entry: walkdir::DirEntry| {
            let name = entry.path().strip_prefix(&top).unwrap().to_str()?.to_owned();
            Some((name, fs::read(entry.path()).ok()?))
        };
        entries.filter_map(file).collect()
    }

    fn holds_secret(&self) -> bool {
        let secret = regex::bytes::Regex::new(SECRET).unwrap();
        self.files("").values().any(|bytes| secret.is_match(bytes))
    }

    fn assert_files_are_back(&self) {
        let expected = FILES.map(|(name, text)| (name.to_owned(), text.as_bytes().to_vec()));
        assert_eq!(self.files("code"), expected.into());
    }
}

impl Job {
    pub(super) async fn prepare(self, machine: &Machine) {
        match self {
            FirstStart => return,
            Migration => {
                return formats::copy_files(&formats::sample("1"), &machine.path("home/data"));
            }
            _ => {}
        }
        let Server { api, _process, .. } = machine.serve().await;
        match self {
            DeleteProfile => drop(api.create_profile("work").await.import("s", &[SECRET]).await),
            EraseMemory => drop(api.put_memory(SECRET).await),
            DeleteSession => drop(api.import("s", &[SECRET]).await.search("gnome").await),
            Backup | Restore => {
                api.import("s", &["one", "two"]).await;
                api.create_profile("work").await.import("s", &["three", "four"]).await;
            }
            WriteFiles | UndoFiles => {
                let (folder, chat) = (machine.path("code"), api.session("s"));
                fs::create_dir(&folder).unwrap();
                FILES.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
                let workspace = folder.to_str().unwrap();
                call!(chat, create_session, CreateSessionRequest { workspace: workspace }).unwrap();
            }
            FirstStart | Migration | CreateProfile => {}
        }
        if let UndoFiles = self {
            for prompt in ["write", "command"] {
                api.session("s").say(prompt).await;
            }
            assert!(machine.files("code").keys().eq(["made", "more/notes", "notes"]));
        }
        run(&machine.stack, &["stop"]).await;
        if let Restore = self {
            assert!(machine.on_backup("backup").await.0);
            fs::remove_dir_all(machine.path("home")).unwrap();
        }
    }

    /// The server that is running as the job begins.
    pub(super) async fn begin(self, machine: &Machine) -> Option<Server> {
        match self {
            FirstStart | Migration | Backup | Restore => None,
            _ => Some(machine.serve().await),
        }
    }

    /// Returns once it has been acknowledged, with the token that the user has come to know, if any.
    pub(super) async fn act(self, machine: &Machine, server: Option<&Server>) -> String {
        let api = || &server.unwrap().api;
        match self {
            FirstStart => {
                let server = machine.serve().await;
                server.api.import("s", &["first"]).await;
                return server.token;
            }
            Migration => {
                drop(machine.serve().await.api.in_profile("work").put_memory("New.").await)
            }
            CreateProfile => drop(api().create_profile("work").await),
            DeleteProfile => {
                api()
                    .client
                    .call(request!(DeleteProfileRequest { profile: "work" }))
                    .await
                    .unwrap();
            }
            EraseMemory => {
                let id = api().memories().await.remove(0).memory_id;
                know!(api(), delete_memory, DeleteMemoryRequest { memory_id: id, erase: true })
                    .unwrap();
            }
            DeleteSession => {
                let chat = api().session("s");
                call!(chat, delete_session, DeleteSessionRequest {}).unwrap();
            }
            Backup => assert!(machine.on_backup("backup").await.0),
            Restore => assert!(machine.on_backup("restore").await.0),
            WriteFiles => drop(api().session("s").say("write").await),
            UndoFiles => drop(api().session("s").undo(2).await),
        }
        String::new()
    }

    pub(super) async fn verify(self, machine: &Machine, acknowledged: Option<&str>) {
        let is_done = acknowledged.is_some();
        match self {
            DeleteProfile | EraseMemory | DeleteSession if is_done => {
                assert!(!machine.holds_secret())
            }
            Backup => return verify_copy(machine, "backup", "backups/first", is_done).await,
            Restore => return verify_copy(machine, "restore", "home/data", is_done).await,
            WriteFiles if is_done => assert_eq!(machine.files("code")["more/notes"], b"new\n"),
            UndoFiles if is_done => machine.assert_files_are_back(),
            _ => {}
        }
        let Server { api, token, _process } = machine.serve().await;
        let (chat, work) = (api.session("s"), api.in_profile("work"));
        let has_work =
            api.client.call(request!(ListSessionsRequest { profile: "work" })).await.is_ok();
        let erased = async |is_there: bool| {
            assert!(!(is_there && is_done), "it is back");
            eventually("the purge", async || (is_there || !machine.holds_secret()).then_some(()))
                .await;
        };
        match self {
            FirstStart if is_done => {
                assert_eq!(
                    (acknowledged, chat.texts().await),
                    (Some(&*token), vec!["first".into()])
                )
            }
            Migration if work.memory_texts().await.contains(&"New.".into()) => {}
            Migration => {
                assert!(!is_done, "the new memory is lost");
                formats::assert_whole(&formats::sample("1"), &api).await;
            }
            CreateProfile if has_work => drop(work.put_memory("It works.").await),
            CreateProfile => {
                assert!(!is_done, "the profile is lost");
                api.create_profile("work").await;
            }
            DeleteProfile => erased(has_work && work.session("s").texts().await == [SECRET]).await,
            EraseMemory => erased(api.memory_texts().await == [SECRET]).await,
            DeleteSession => {
                let is_listed = call!(chat, get_session, GetSessionRequest {}).is_ok();
                erased(is_listed && chat.texts().await == [SECRET]).await
            }
            WriteFiles | UndoFiles => {
                let open =
                    call!(chat, list_runs, ListRunsRequest { open_only: true }).unwrap().runs;
                for run in open {
                    chat.finish(&run.run_id).await;
                }
                let texts = chat.texts().await;
                let turns = texts
                    .iter()
                    .filter(|text| ["write", "command"].contains(&text.as_str()))
                    .count();
                assert!(!is_done || turns == usize::from(matches!(self, WriteFiles)), "{texts:?}");
                if turns > 0 {
                    chat.undo(turns.try_into().unwrap()).await;
                }
                machine.assert_files_are_back();
            }
            FirstStart | Backup | Restore => {}
        }
        run(&machine.stack, &["check"]).await;
    }
}

/// A copy is whole, or else no store at all, and is then made by the same command again.
async fn verify_copy(machine: &Machine, command: &str, folder: &str, is_done: bool) {
    let check = async || output(machine.stack.command(&["check"]).arg(machine.path(folder))).await;
    if !check().await.0 {
        assert!(!is_done, "the copy is lost");
        let (succeeded, _, said) = machine.on_backup(command).await;
        assert!(succeeded, "{said}");
    }
    assert_eq!(check().await.1, COPIED);
}
