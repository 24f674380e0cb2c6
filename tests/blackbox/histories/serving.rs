//! `afterword mcp`, and what becomes of another agent's proposal.

use std::process::Stdio;

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout},
};

use super::*;

struct Agent {
    server: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Agent {
    async fn start(stack: &Stack, folder: &str) -> Self {
        let mut command = stack.command(&["mcp"]);
        fs::create_dir_all(stack.root().join(folder)).unwrap();
        command.current_dir(stack.root().join(folder)).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let mut agent =
            Self { answers: BufReader::new(server.stdout.take().unwrap()).lines(), server };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "beebot", "version": "1"}});
        agent.request("initialize", hello).await;
        agent.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        agent
    }

    async fn send(&mut self, message: Value) {
        self.server
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{message}\n").as_bytes())
            .await
            .unwrap();
    }

    async fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).await;
        let answer = soon("an answer", self.answers.next_line()).await.unwrap().unwrap();
        serde_json::from_str::<Value>(&answer).unwrap()["result"].take()
    }

    async fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result =
            self.request("tools/call", json!({"name": name, "arguments": arguments})).await;
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }
}

async fn propose(api: &Api, content: &str) -> ProposeMemoryResponse {
    know!(api, propose_memory, ProposeMemoryRequest { content: content }).unwrap()
}

#[tokio::test]
async fn an_agent_recalls_with_dates_and_sources_in_the_project_of_its_folder() {
    let stack = start().await;
    let (api, mut agent) = (stack.api().await, Agent::start(&stack, "hive").await);
    save(&stack, "c.json", json!([chatgpt::plain("old", &["I keep bees.", "Good."])]).to_string());
    import(&stack, &["chatgpt", "c.json"]).await;
    learned_from(&stack, "old", &["I keep bees."]).await;
    let own = stack.root().canonicalize().unwrap().join("hive").display().to_string();
    for (content, project) in [("Bees here are calm.", &*own), ("Bees there sting.", "other")] {
        know!(api, put_memory, PutMemoryRequest { content: content, project: project.to_owned() })
            .unwrap();
    }
    let found = agent.call("recall", json!({"query": "bees", "after": null})).await.unwrap();
    for wanted in [
        "Memory, 2024-",
        "Source: the user in session old: \"I keep bees.\"",
        "Message by the user, 2024-",
        "calm",
    ] {
        assert!(found.contains(wanted) && !found.contains("sting"), "{found}");
    }
    let everywhere = agent.call("recall", json!({"query": "bees", "all_projects": true})).await;
    assert!(everywhere.unwrap().contains("sting"));
}

#[tokio::test]
async fn an_agent_reads_a_skill_and_is_told_what_is_wrong_with_a_call() {
    let stack = start().await;
    stack.api().await.put_skill("smoke", "Light it first.", Author::User).await;
    let mut agent = Agent::start(&stack, "").await;
    assert_eq!(agent.request("tools/list", json!({})).await["tools"].as_array().unwrap().len(), 3);
    assert!(
        agent
            .call("read_skill", json!({"name": "smoke"}))
            .await
            .unwrap()
            .ends_with("Light it first.")
    );
    for (tool, arguments, cause) in [
        ("recall", json!({}), "missing field `query`"),
        ("recall", json!({"query": "x", "after": "May"}), "`after` is no day"),
        ("read_skill", json!({"name": "fire"}), "there is no skill `fire`"),
        ("propose_memory", json!({"content": "The password is hunter2xyz9."}), "holds a secret"),
    ] {
        let said = agent.call(tool, arguments).await.unwrap_err();
        assert!(said.contains(cause), "{said}");
    }
    drop(agent.server.stdin.take());
    assert!(soon("its end", agent.server.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_proposal_waits_until_the_user_approves_it() {
    let stack = start().await;
    let (api, mut agent) = (stack.api().await, Agent::start(&stack, "").await);
    for answer in ["It is pending", "Nothing to do"] {
        let said = agent.call("propose_memory", json!({"content": "Keeps bees."})).await.unwrap();
        assert!(said.starts_with(answer), "{said}");
    }
    assert_eq!(api.recall("bees").await, [""; 0]);
    assert!(run(&stack, &["changes", "--pending"]).await.contains("no quote to check: beebot"));
    run(&stack, &["changes", "approve", "--all"]).await;
    assert_eq!(api.memory_texts().await, ["Keeps bees."]);
}

#[tokio::test]
async fn what_was_rejected_deleted_or_erased_cannot_be_proposed_again() {
    let stack = start().await;
    let api = stack.api().await;
    let changeset_id = propose(&api, "Keeps wasps.").await.changeset_id;
    know!(api, reject_changeset, RejectChangesetRequest { changeset_id: changeset_id }).unwrap();
    for (content, erase) in [("Keeps ants.", false), ("Keeps moths.", true)] {
        let memory_id = api.put_memory(content).await.memory_id;
        know!(api, delete_memory, DeleteMemoryRequest { memory_id: memory_id, erase: erase })
            .unwrap();
    }
    for content in ["Keeps wasps.", "Keeps ants.", "Keeps moths."] {
        assert_eq!(propose(&api, content).await.reason(), EditReason::Outdated, "{content}");
    }
}

#[tokio::test]
async fn a_review_bears_a_proposal_out_only_if_a_second_opinion_finds_it_in_the_users_words() {
    let stack =
        setup().set("learning.second_opinion", true).set("review_mode", "tools").start().await;
    stack.model.always(|request| match request.question() {
        Some("support") if request.input("Claim").contains("wasps") => {
            Reply::text(r#"{"person": "user", "time": "lasting", "verdict": "no"}"#)
        }
        _ => Reply::agreeable(request),
    });
    let api = stack.api().await;
    let mut proposals = Vec::new();
    for content in ["The user keeps bees.", "The user loves wasps.", "The user flies kites."] {
        proposals.push(propose(&api, content).await.changeset_id);
    }
    let chat = api.import("s", &["I keep bees. Nobody loves wasps.", "Good."]).await;
    chat.refine("").await;
    let [memory] = &api.memories().await[..] else { panic!() };
    assert_eq!(
        (&*memory.content, &*memory.evidence[0].quote),
        ("The user keeps bees.", "I keep bees.")
    );
    for (changeset_id, outcome) in
        proposals.iter().zip([EditOutcome::Confirmed, EditOutcome::Pending, EditOutcome::Pending])
    {
        assert_eq!(api.outcomes(changeset_id).await, [(outcome, EditReason::Unquoted)]);
    }
    call!(chat, delete_session, DeleteSessionRequest { forget: true }).unwrap();
    assert!(!stack.stores("The user keeps bees.").await);
}
