//! Stored data keeps opening. `tests/formats/N` holds a store of format version N for each engine, and what a
//! client saw of it when it was written. A sample is never written again.
//!
//! For a new version, add it to `VERSIONS` and run these tests once on PostgreSQL with `TEST_WRITE_FORMAT=N`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use afterword_client::Client;
use afterword_harness::{Database, Process};
use afterword_proto::internal::v1::Parts;
use prost::Message as _;

use crate::{
    furnished::{everything, furnish},
    prelude::*,
};

const VERSIONS: [&str; 1] = ["1"];
const FILES: [&str; 3] = ["control.db", "profiles/default.db", "profiles/work.db"];

pub(crate) fn sample(version: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/formats").join(version)
}

/// A sample grows old, and its events and receipts are not to be trimmed for that.
pub(crate) fn keeping_everything() -> Setup {
    setup().set("retention.event_days", 36_500).set("retention.receipt_days", 36_500)
}

pub(crate) fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to.join("profiles")).unwrap();
    for file in FILES {
        fs::copy(from.join(file), to.join(file)).unwrap();
    }
}

/// A stack that has a sample's data, and has not started.
async fn holding(sample: &Path) -> Stack {
    let stack = keeping_everything().prepare().await;
    match stack.database {
        Database::Sqlite => copy_files(sample, &stack.data_dir()),
        Database::Postgres(_) => {
            stack.tamper(&fs::read_to_string(sample.join("postgres.sql")).unwrap()).await
        }
    }
    stack
}

async fn serve(stack: &Stack) -> (Process, Api) {
    let command = stack.command(&["serve", "--no-auth"]);
    let server = Process::spawn(command, stack.root().join("server.log")).await;
    let api = Api::new(Client::connect(&server.address, None).await.unwrap());
    (server, api)
}

/// A later release may show more fields, and no fewer.
pub(crate) async fn assert_whole(sample: &Path, api: &Api) {
    let (then, now) = (fs::read_to_string(sample.join("seen.txt")).unwrap(), everything(api).await);
    let mut now = now.lines().map(str::trim);
    for (number, line) in (1..).zip(then.lines()) {
        assert!(now.any(|shown| shown == line), "line {number} of seen.txt is gone: {line}");
    }
}

#[tokio::test]
async fn a_store_of_each_format_version_opens_whole_and_goes_on() {
    if let Ok(version) = std::env::var("TEST_WRITE_FORMAT") {
        Box::pin(write(&sample(&version))).await;
    }
    for sample in VERSIONS.map(sample) {
        let stack = holding(&sample).await;
        let (_server, api) = serve(&stack).await;

        assert_whole(&sample, &api).await;

        let chat = api.session("s");
        let repeat = call!(chat, submit, SubmitRequest { text: "other", request_id: "r" });
        refused(repeat, Reason::RequestIdReused);
        assert!(run(&stack, &["check"]).await.starts_with("Checked 2 profiles"));

        let chat = api.session("long");
        assert_eq!(call!(chat, redo, RedoRequest {}).unwrap().turns_restored, 1);
        chat.say("next").await;
        let request = stack.model.last_request();
        assert!(
            request.raw.contains("Is vegetarian.") && request.texts()[0].ends_with("A summary.")
        );
        assert!(request.texts().ends_with(&["q4", "re: q4", "next"]));
        assert_eq!(chat.search("q4").await, ["re: q4", "q4"]);

        // A backup is in the same format, and has to keep restoring.
        let target = setup().prepare().await;
        copy_files(&sample, &target.root().join("backup"));
        assert!(run(&target, &["check", "backup"]).await.starts_with("Checked 2 profiles"));
        assert!(run(&target, &["restore", "backup"]).await.starts_with("Restored 2 profiles"));
    }
}

#[tokio::test]
async fn an_erasure_finds_the_copies_that_format_1_made() {
    let stack = holding(&sample("1")).await;
    // Its one tool call becomes a view of its skill.
    let call = request!(ToolCall {
        call_id: "c",
        name: "skill_view",
        arguments: r#"{"name": "cooking"}"#
    });
    let result = request!(ToolResult { call_id: "c", text: "About cooking.\n\nStir." });
    for (position, kind) in [(2, part::Kind::ToolCall(call)), (3, part::Kind::ToolResult(result))] {
        let parts = Parts { parts: vec![kind.into()], automatic: false }.encode_to_vec();
        let hex: String = parts.iter().map(|byte| format!("{byte:02x}")).collect();
        let parts = match stack.database {
            Database::Sqlite => format!("x'{hex}'"),
            Database::Postgres(_) => format!("'\\x{hex}'"),
        };
        let session = "SELECT session_key FROM sessions WHERE session_id = 'long'";
        let row = format!("position = {position} AND session_key = ({session})");
        stack.tamper(&format!("UPDATE messages SET parts = {parts} WHERE {row}")).await;
    }
    let (_server, api) = serve(&stack).await;
    assert_eq!(api.session("long").results().await[0].text, "About cooking.\n\nStir.");

    for api in [api.clone(), api.in_profile("work")] {
        let id = api.memories().await.remove(0).memory_id;
        know!(api, delete_memory, DeleteMemoryRequest { memory_id: id, erase: true }).unwrap();
        know!(api, delete_skill, DeleteSkillRequest { name: "cooking", erase: true }).unwrap();
    }
    assert_eq!(stack.stores_any(&["Is vegetarian.", "Stir."]).await, None);
}

async fn write(sample: &Path) {
    assert!(!sample.exists(), "{} has been written before", sample.display());
    let tools = ToolServer::start().await;
    let source = setup().set("database_url", "").config(&tools.table()).start().await;
    let api = source.api().await;
    furnish(&source, &api).await;

    let chat = api.create("long").await;
    let mut watcher = chat.watch(None).await;
    source.model.script([Reply::call("kit__echo", &json!({"n": 1}))]);
    let run_id = chat.submit("q0").await;
    chat.answer(&watcher.until_approval().await, ApprovalDecision::Always).await;
    chat.finish(&run_id).await;
    for prompt in ["q1", "q2", "q3"] {
        chat.say(prompt).await;
    }
    source.model.script([Reply::text("A summary.")]);
    chat.finish(&chat.start_compaction("").await).await;
    chat.say("q4").await;
    chat.undo(1).await;

    let seen: String =
        everything(&api).await.lines().map(|line| format!("{}\n", line.trim())).collect();
    drop(watcher);
    run(&source, &["stop"]).await;
    copy_files(&source.data_dir(), sample);
    fs::write(sample.join("seen.txt"), seen).unwrap();

    let target = keeping_everything().prepare().await;
    let Database::Postgres(url) = &target.database else { panic!("set TEST_DATABASE_URL") };
    run(&target, &["restore", source.data_dir().to_str().unwrap()]).await;
    // Reading everything builds the search index, which a restore leaves behind.
    let (_server, api) = serve(&target).await;
    everything(&api).await;
    let mut dump = beside(&target, "pg_dump");
    dump.args(["--inserts", "--no-owner", "--exclude-table-data=leases", url.as_str()]);
    let (succeeded, script, said) = output(&mut dump).await;
    assert!(succeeded, "{said}");
    let is_sql = |line: &&str| !(line.is_empty() || line.starts_with(['\\', '-']));
    let script: String = script.lines().filter(is_sql).map(|line| format!("{line}\n")).collect();
    fs::write(sample.join("postgres.sql"), script).unwrap();
}
