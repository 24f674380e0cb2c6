//! Afterword from outside: the real binary, over gRPC, on real databases.
//!
//! One binary, to keep linking short. The ignored tests need grpcurl, and `tests/full` runs them.

#![expect(clippy::unwrap_used, reason = "a panic here is a failed test")]
#![expect(clippy::print_stdout, reason = "the test runner shows it with a failure")]

mod bad_input;
mod busy;
mod command_line;
mod compaction;
mod durability;
mod export;
mod grpcurl;
mod history;
mod history_model;
mod import;
mod memories;
mod model_errors;
mod profiles;
mod refine;
mod review_checks;
mod routes;
mod search;
mod serving;
mod session_list;
mod sessions;
mod settings;
mod side_runs;
mod store;
mod turns;
mod watch;

mod prelude {
    pub(crate) use afterword_client::{Reason, v1::*};
    pub(crate) use afterword_harness::{
        Chat, Setup, Stack, call, eventually,
        model::{Gate, Reply},
        refused, request, soon,
    };
    pub(crate) use rustix::process::Signal;
    pub(crate) use serde_json::json;

    pub(crate) fn setup() -> Setup {
        Setup::new(env!("CARGO_BIN_EXE_afterword"))
    }

    pub(crate) async fn start() -> Stack {
        setup().start().await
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

    /// Runs a command to its end: whether it succeeded, its standard output and its standard error.
    pub(crate) async fn output(command: &mut tokio::process::Command) -> (bool, String, String) {
        let output = soon("a command", command.output()).await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (output.status.success(), text(output.stdout), text(output.stderr))
    }
}
