//! Afterword from outside: the real binary, over gRPC, on real databases.
//!
//! One binary, to keep linking short. The ignored tests need outside programs, and `tests/full` runs them.

#![expect(clippy::unwrap_used, reason = "a panic here is a failed test")]
#![expect(clippy::print_stdout, reason = "the test runner shows it with a failure")]

mod access;
mod acp;
mod approvals;
mod attachments;
mod automatic_review;
mod backup;
mod bad_input;
mod busy;
mod changesets;
mod chat;
mod circles;
mod client;
mod cluster;
mod command_line;
mod compaction;
mod curation;
mod damage;
mod delegation;
mod dialects;
mod doctor;
mod durability;
mod embedder;
mod erasure;
mod erasure_model;
mod export;
mod faults;
mod first_steps;
mod formats;
mod furnished;
mod grpcurl;
mod hermes;
mod histories;
mod history;
mod history_model;
mod housekeeping;
mod http_port;
mod import;
mod import_files;
mod layout;
mod learning_commands;
mod lost_files;
mod many_profiles;
mod mcp;
mod mcp_calls;
mod mcp_configs;
mod memories;
mod model_errors;
mod monitoring;
mod overload;
mod pairing;
#[cfg(target_os = "linux")]
mod power;
mod profiles;
mod providers;
mod races;
mod read_ahead;
mod recall;
mod recollection;
mod refine;
mod responses;
mod resuming;
mod review_checks;
mod review_jobs;
mod routes;
mod scans;
mod schedules;
mod search;
mod second_opinion;
mod server_log;
mod serving;
mod session_list;
mod sessions;
mod settings;
mod sick_disks;
mod side_runs;
mod skill_folders;
mod skill_offers;
mod skills;
mod slash_commands;
mod store;
mod structured_review;
mod terminal;
mod thinking;
mod tls;
mod turns;
mod unlearning;
mod watch;
mod web;
mod windows;
mod workers;
mod workspace;

mod prelude {
    pub(crate) use afterword_client::{Reason, v1::*};
    pub(crate) use afterword_harness::{
        Api, Chat, Cluster, Member, PNG, Setup, Stack, ToolServer, call, eventually, know,
        model::{Gate, Reply},
        refused, request, soon,
    };
    pub(crate) use rustix::process::Signal;
    pub(crate) use serde_json::json;

    /// `TEST_BINARY` names another build of it, such as a release build for a long run.
    pub(crate) fn setup() -> Setup {
        Setup::new(
            std::env::var("TEST_BINARY").as_deref().unwrap_or(env!("CARGO_BIN_EXE_afterword")),
        )
    }

    pub(crate) async fn start() -> Stack {
        setup().start().await
    }

    /// A stack whose default profile has the MCP server `kit`, with more of the settings file after its table.
    pub(crate) async fn with_tools(more: &str) -> (Stack, ToolServer) {
        let server = ToolServer::start().await;
        (setup().config(&server.table()).config(more).start().await, server)
    }

    pub(crate) const ALLOW_ALL: &str = "[profiles.default.tool_policy]\nkit = 'allow'";

    pub(crate) fn warnings(run: &Run) -> Vec<WarningKind> {
        run.warnings.iter().map(Warning::kind).collect()
    }

    /// Starts a turn that streams `partial`, and returns once the server has passed that on.
    pub(crate) async fn stalled_turn(stack: &Stack, chat: &Chat, prompt: &str) -> (String, Gate) {
        let gate = stack.model.stall_after("partial");
        let mut watcher = chat.watch(None).await;
        let run_id = chat.submit(prompt).await;
        watcher.until_draft("partial").await;
        (run_id, gate)
    }

    /// Starts a review, and returns once its model request is in progress.
    pub(crate) async fn stalled_review(stack: &Stack, chat: &Chat, focus: &str) -> (String, Gate) {
        let gate = stack.model.stall_after("Done.");
        let run_id = chat.start_refine(focus).await;
        gate.reached().await;
        (run_id, gate)
    }

    /// A whole review, in which the model makes these calls and is then done.
    pub(crate) async fn review(
        stack: &Stack,
        chat: &Chat,
        calls: impl IntoIterator<Item = Reply>,
    ) -> Run {
        stack.model.script(calls.into_iter().chain([Reply::text("Done.")]));
        chat.refine("").await
    }

    /// A session in which the user said this, and from which a review has learned just those words.
    pub(crate) async fn taught(stack: &Stack, session_id: &str, words: &str) -> (Chat, String) {
        let chat = stack.api().await.import(session_id, &[words, "Noted."]).await;
        let run = review(stack, &chat, [Reply::remember(words, words)]).await;
        (chat, run.changeset_id)
    }

    /// An imported call, and its result.
    pub(crate) fn tool_use(command: &str, result: &str) -> [Message; 2] {
        let call = request!(ToolCall {
            call_id: "c",
            name: "shell",
            arguments: json!({"cmd": command}).to_string()
        });
        let result = request!(ToolResult { call_id: "c", text: result });
        [
            (Role::Assistant, part::Kind::ToolCall(call)),
            (Role::Tool, part::Kind::ToolResult(result)),
        ]
        .map(|(role, kind)| request!(Message { role: role, parts: [Part::from(kind)] }))
    }

    /// A session in which `q1`, `a1`, `q2`, … have been said, with a warm agent.
    pub(crate) async fn conversation(stack: &Stack, turns: usize) -> Chat {
        let chat = stack.chat("s").await;
        for turn in 1..=turns {
            stack.model.script([Reply::text(&format!("a{turn}"))]);
            chat.say(&format!("q{turn}")).await;
        }
        chat
    }

    /// How often a run's end is among the session's stored events.
    pub(crate) async fn ends_of(chat: &Chat, run_id: &str) -> usize {
        let is_end = |e: &&Event| matches!(&e.kind, Some(event::Kind::RunEnded(run)) if run.run_id == run_id);
        chat.events().await.iter().filter(is_end).count()
    }

    /// Reads a watch of the session list until a session has this status.
    pub(crate) async fn until_listed(
        list: &mut tonic::Streaming<WatchSessionsResponse>,
        id: &str,
        status: SessionStatus,
    ) {
        loop {
            let rows = match soon("a row", list.message()).await.unwrap().unwrap().item.unwrap() {
                watch_sessions_response::Item::Snapshot(page) => page.sessions,
                watch_sessions_response::Item::Changed(row) => vec![row],
                watch_sessions_response::Item::RemovedSessionId(_) => Vec::new(),
            };
            if rows.iter().any(|row| row.session_id == id && row.status() == status) {
                return;
            }
        }
    }

    pub(crate) async fn watch_list(api: &Api) -> tonic::Streaming<WatchSessionsResponse> {
        let request = request!(WatchSessionsRequest { profile: &api.profile });
        api.client.sessions().watch_sessions(request).await.unwrap().into_inner()
    }

    /// Waits for gRPC's health service to say that the server is serving, or that it is not.
    pub(crate) async fn until_health(address: &str, is_serving: bool) {
        use tonic_health::pb::{
            HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
        };
        let mut client = HealthClient::new(afterword_harness::channel(address));
        eventually("the health to change", async || {
            let status =
                client.check(HealthCheckRequest::default()).await.unwrap().into_inner().status();
            ((status == ServingStatus::Serving) == is_serving).then_some(())
        })
        .await;
    }

    /// Another program, with a stack's environment and the developer's `PATH`.
    pub(crate) fn beside(stack: &Stack, program: &str) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var("PATH").unwrap())
            .current_dir(stack.root())
            .kill_on_drop(true);
        command.envs(
            stack.command(&[]).as_std().get_envs().filter_map(|(name, value)| Some((name, value?))),
        );
        command
    }

    /// Runs a client command that must succeed, and gives its output.
    pub(crate) async fn run(stack: &Stack, args: &[&str]) -> String {
        let (succeeded, printed, said) = output(&mut stack.command(args)).await;
        assert!(succeeded, "{args:?}: {said}");
        printed
    }

    /// Runs one that must fail, and gives its standard error.
    pub(crate) async fn fail(stack: &Stack, args: &[&str]) -> String {
        let (succeeded, printed, said) = output(&mut stack.command(args)).await;
        assert!(!succeeded, "{args:?}: {printed}");
        said
    }

    /// Runs a command to its end: whether it succeeded, its standard output and its standard error.
    pub(crate) async fn output(command: &mut tokio::process::Command) -> (bool, String, String) {
        let output = soon("a command", command.output()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.success(), text(output.stdout), text(output.stderr))
    }
}
