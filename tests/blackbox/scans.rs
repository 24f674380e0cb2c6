//! Checks on text are linear, keep to their profile's share, and stop when nobody waits for them.

use std::net::SocketAddr;

use afterword_harness::reserve_port;
use tokio::net::TcpSocket;

use crate::prelude::*;

const STEPS: &str = "afterword_scan_steps_total";
const STARTED: &str = "afterword_scans_started_total";
const ENDED: &str = "afterword_scans_ended_total";
const STOPPED: &str = r#"afterword_scans_ended_total{outcome="stopped"}"#;

struct Metered {
    stack: Stack,
    address: SocketAddr,
    _port: TcpSocket,
}

impl Metered {
    async fn start(setup: Setup) -> Self {
        let port = reserve_port();
        let address = port.local_addr().unwrap();
        Self { stack: setup.set("metrics_listen", address).start().await, address, _port: port }
    }

    /// With a small model, for which every sentence about the user is a lasting fact.
    async fn structured() -> Self {
        let server = Self::start(setup().set("review_mode", "structured")).await;
        server.stack.model.always(Reply::agreeable);
        server
    }

    /// For each of `series`, the sum of the metrics that begin with it.
    async fn read<const N: usize>(&self, series: [&str; N]) -> [u64; N] {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let response = client.get(format!("http://{}/metrics", self.address)).send().await;
        let page = response.unwrap().text().await.unwrap();
        series.map(|series| {
            let lines = page.lines().filter(|line| line.starts_with(series));
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
        })
    }

    /// How much `work` adds to each of `series`.
    async fn cost<const N: usize>(&self, series: [&str; N], work: impl Future) -> [u64; N] {
        let before = self.read(series).await;
        work.await;
        let after = self.read(series).await;
        std::array::from_fn(|index| after[index] - before[index])
    }

    async fn is_scanning(&self) -> bool {
        let [started, ended] = self.read([STARTED, ENDED]).await;
        started > ended
    }

    /// Starts a review that would scan for far longer than a test takes, and returns once it is at it.
    async fn long_review(&self, session_id: &str) -> (Chat, String) {
        let chat = self.stack.api().await.session(session_id);
        let paste = request!(Message { role: Role::User, text: numbered_list(1 << 20) });
        for _ in 0..16 {
            chat.try_import(vec![paste.clone()], true).await.unwrap();
        }
        let run_id = chat.start_refine("").await;
        eventually("a scan", async || self.is_scanning().await.then_some(())).await;
        (chat, run_id)
    }
}

fn store_calls(method: &str) -> String {
    let service = "afterword.internal.v1.TranscriptStoreService";
    format!(r#"afterword_rpcs_total{{port="internal",method="{service}/{method}""#)
}

/// About so many bytes, on one line.
fn numbered_list(bytes: usize) -> String {
    (1..=bytes / 14).map(|number| format!("{number}. a step ")).collect()
}

#[track_caller]
fn assert_linear(small: u64, ten_times: u64) {
    assert!(small > 0 && ten_times <= small * 12, "{small}, and then {ten_times}");
}

#[tokio::test]
async fn ten_times_the_messages_and_facts_cost_a_review_at_most_twelve_times() {
    let (server, reads) = (Metered::structured().await, store_calls("ListMessages"));
    let mut costs = Vec::new();
    for (profile, facts) in [("small", 25), ("large", 250)] {
        let api = server.stack.api().await.create_profile(profile).await;
        let said = (10_000..).take(facts * 8).map(|number| match number % 8 {
            0 => format!("I own {number} hats."),
            _ => format!("Translate the line with number {number} into French."),
        });
        let chat = api.import("s", &said.collect::<Vec<_>>()).await;
        costs.push(server.cost([STEPS, &reads], chat.refine("")).await);
        assert_eq!(api.memories().await.len(), facts);
    }
    assert_linear(costs[0][0], costs[1][0]);
    assert_linear(costs[0][1], costs[1][1]);
}

#[tokio::test]
async fn what_an_undo_has_hidden_is_no_longer_the_users_word() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["I keep bees", "Noted.", "I live in Oslo"]).await;
    review(&stack, &chat, [Reply::remember("Keeps bees.", "I keep bees")]).await;
    chat.undo(1).await;
    let run = review(&stack, &chat, [Reply::remember("Lives in Oslo.", "I live in Oslo")]).await;
    assert!(run.text.ends_with("not the user's words (1)."), "{}", run.text);
}

#[tokio::test]
async fn rewriting_a_skill_in_two_sessions_is_linear() {
    let server = Metered::start(setup().set("context_window", 1_000_000)).await;
    let mut costs = Vec::new();
    for (profile, lines) in [("small", 800), ("large", 8000)] {
        let api = server.stack.api().await.create_profile(profile).await;
        let body = |verb: &str| -> String {
            (10_000..).take(lines).map(|n| format!("{verb} the part {n} with care.\n")).collect()
        };
        api.put_skill("care", &body("Wash"), Author::Agent).await;
        let rewrites = async {
            for verb in ["Wipe", "Coat"] {
                let said = format!("{verb} each part instead");
                let chat = api.import(verb, &[&said]).await;
                let patch = Reply::write_skill("patch", "care", &body(verb), &said);
                review(&server.stack, &chat, [Reply::view_skill("care"), patch]).await;
            }
        };
        costs.extend(server.cost([STEPS], rewrites).await);
        assert_eq!(api.skill("care").await.body.trim(), body("Coat").trim());
    }
    assert_linear(costs[0], costs[1]);
}

#[tokio::test]
async fn a_review_of_a_long_gap_or_a_long_list_is_linear() {
    let server = Metered::structured().await;
    let gap = |bytes| " ".repeat(bytes);
    for (name, rest, bytes) in
        [("gap", gap as fn(_) -> _, 50_000), ("list", numbered_list, 1 << 20)]
    {
        let mut costs = Vec::new();
        for bytes in [bytes / 10, bytes] {
            let api = server.stack.api().await.create_profile(&format!("{name}-{bytes}")).await;
            let chat = api.import("s", &[format!("I play the oboe. {}Thanks.", rest(bytes))]).await;
            costs.extend(server.cost([STEPS], chat.refine("")).await);
            assert_eq!(api.memory_texts().await, ["I play the oboe."]);
        }
        assert_linear(costs[0], costs[1]);
    }
}

#[tokio::test]
async fn another_profile_learns_while_one_is_scanning() {
    let server = Metered::structured().await;
    let other = server.stack.api().await.create_profile("other").await;
    let chat = other.import("s", &["I keep bees."]).await;
    server.long_review("long").await;
    chat.refine("").await;
    assert_eq!(other.memories().await.len(), 1);
    assert!(server.is_scanning().await);
}

#[tokio::test]
async fn cancel_stops_a_scan() {
    let server = Metered::structured().await;
    let (chat, run_id) = server.long_review("s").await;
    chat.cancel(&run_id).await;
    eventually("the scan's end", async || (!server.is_scanning().await).then_some(())).await;
    assert_eq!(server.read([STOPPED]).await, [1]);
}

#[tokio::test]
async fn sigterm_stops_a_scan() {
    let mut server = Metered::structured().await;
    server.long_review("s").await;
    let process = server.stack.session_node();
    process.signal(Signal::TERM);
    assert!(process.exit().await.success());
    assert!(process.log().contains("stopped a scan"));
}

#[tokio::test]
async fn a_live_session_reads_an_attached_file_once_and_in_pieces() {
    let (server, reads) = (Metered::start(setup()).await, store_calls("GetBlob"));
    let row = |number: u32| format!("{number},{}\n", "0".repeat(200));
    let table = (0..25_000).map(row).collect::<String>() + "wasps";
    let file = request!(Attachment { name: "table.csv", data: table.as_bytes() });
    let chat = server.stack.api().await.session("s");
    let parts = [Part::text("I keep bees, goats and hens."), file.into()];
    chat.try_import(vec![request!(Message { role: Role::User, parts: parts })], false)
        .await
        .unwrap();
    // The model is not sent the file any more, so the worker does not read it.
    call!(chat, reset, ResetRequest {}).unwrap();

    let turn = async |kept: [&str; 2]| {
        let calls = kept.map(|kept| Reply::remember(&format!("Keeps {kept}."), "I keep bees"));
        server.stack.model.script(calls.into_iter().chain([Reply::text("Noted.")]));
        server.cost([&reads], chat.say("Remember that.")).await
    };
    assert_eq!(turn(["bees", "goats"]).await, [2], "its two pieces");
    assert_eq!(turn(["hens", "wasps"]).await, [0]);
    assert_eq!(chat.api.memory_texts().await, ["Keeps bees.", "Keeps goats.", "Keeps hens."]);
    assert_eq!(chat.api.changesets().await[0].edits[0].reason(), EditReason::FromTool);
}
