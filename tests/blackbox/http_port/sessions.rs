//! Which session a chat completion is, and what it does there.

use super::*;

fn replies<const N: usize>(stack: &Stack, texts: [&str; N]) {
    stack.model.script(texts.map(Reply::text));
}

async fn texts(stack: &Stack, answer: &Answer) -> Vec<String> {
    stack.api().await.session(&answer.session_id).texts().await
}

#[tokio::test]
async fn a_whole_history_continues_its_session_also_after_a_restart() {
    let (mut stack, http) = started().await;
    replies(&stack, ["a1\n", "a2"]);
    let first = http.chat(&["q1"]).await;
    stack.crash_and_restart().await;
    let second = Http::to(&stack).chat(&["q1", "a1", "q2"]).await;
    assert_eq!((second.text(), &second.session_id), ("a2", &first.session_id));
    assert_eq!(texts(&stack, &second).await, ["q1", "a1\n", "q2", "a2"]);
}

#[tokio::test]
async fn chats_that_open_alike_never_share_a_session() {
    let (stack, http) = started().await;
    stack.model.always(|_| Reply::text("Hello."));
    let own = async |secret: String| {
        http.chat(&["Hi"]).await;
        let answer = http.chat(&["Hi", "Hello.", &secret]).await;
        assert_eq!(texts(&stack, &answer).await, ["Hi", "Hello.", &secret, "Hello."]);
    };
    futures::future::join_all((0..6).map(|number| own(format!("secret {number}")))).await;
    assert!(
        stack.model.requests().iter().all(|request| request.raw.matches("secret ").count() <= 1)
    );
}

#[tokio::test]
async fn a_history_that_no_session_has_becomes_a_new_one() {
    let (stack, http) = started().await;
    replies(&stack, ["a1", "a2"]);
    let (first, other) =
        (http.chat(&["q1"]).await, http.chat(&["q1", "something else", "q2"]).await);
    assert_eq!(texts(&stack, &first).await, ["q1", "a1"]);
    assert_eq!(texts(&stack, &other).await, ["q1", "something else", "q2", "a2"]);
}

#[tokio::test]
async fn a_clock_in_the_instructions_does_not_end_a_chat() {
    let (stack, http) = started().await;
    stack.model.always(|_| Reply::text("a"));
    let at = async |system: &str, texts: &[&str]| {
        let mut body = asking(texts, json!({}));
        body["messages"]
            .as_array_mut()
            .unwrap()
            .insert(0, json!({"role": "system", "content": system}));
        http.complete(body).await.session_id
    };
    let first = at("It is 09:15.", &["q"]).await;
    assert_ne!(at("Be a pirate.", &["q", "a", "r"]).await, first);
    assert_eq!(at("It is 09:16.", &["q", "a", "r"]).await, first);
    assert!(stack.model.last_request().system().starts_with("It is 09:16."));
}

#[tokio::test]
async fn in_a_named_session_a_regenerate_is_a_retry_and_an_edit_an_edit() {
    for header in ["x-afterword-session", "x-openwebui-chat-id"] {
        let (stack, http) = started().await;
        let http = http.with(header, "named");
        replies(&stack, ["a1", "a2", "again", "a3"]);
        http.chat(&["q1"]).await;
        http.chat(&["q1", "a1", "q2"]).await;
        let again = http.chat(&["q1", "a1", "q2"]).await;
        assert_eq!(texts(&stack, &again).await, ["q1", "a1", "q2", "again"]);
        let edited = http.chat(&["q1", "a1", "q3"]).await;
        assert_eq!(texts(&stack, &edited).await, ["q1", "a1", "q3", "a3"]);

        let cause = |event: Event| {
            if let event::Kind::HistoryChanged(change) = event.kind? {
                Some(change.cause())
            } else {
                None
            }
        };
        let causes = stack
            .api()
            .await
            .session(&edited.session_id)
            .events()
            .await
            .into_iter()
            .filter_map(cause);
        assert_eq!(Vec::from_iter(causes), [HistoryCause::Retry, HistoryCause::Edit]);
    }
}

#[tokio::test]
async fn going_back_to_an_earlier_answer_keeps_what_its_prompt_taught() {
    let (stack, http) = started().await;
    taught(&stack, "s", "I keep bees").await;
    replies(&stack, ["a2"]);
    let answer =
        http.with("x-afterword-session", "s").chat(&["I keep bees", "Lovely.", "q2"]).await;
    assert_eq!(texts(&stack, &answer).await, ["I keep bees", "Lovely.", "q2", "a2"]);
    assert_eq!(stack.api().await.memory_texts().await, ["I keep bees"]);
}

#[tokio::test]
async fn a_named_session_takes_a_lone_message_and_refuses_another_conversation() {
    let (stack, http) = started().await;
    let (chat, http) = (conversation(&stack, 1).await, http.with("x-afterword-session", "s"));
    replies(&stack, ["a2"]);
    http.chat(&["q2"]).await;
    assert_eq!(http.chat(&["x", "y", "z"]).await.failure(), (409, "history_mismatch"));
    assert_eq!(chat.texts().await, ["q1", "a1", "q2", "a2"]);
}

#[tokio::test]
async fn a_request_that_is_sent_again_gets_its_first_answer() {
    for name in ["", "s"] {
        for (header, first, again) in
            [("x-stainless-retry-count", "0", "1"), ("idempotency-key", "k", "k")]
        {
            let (stack, http) = started().await;
            let http = http.with("x-afterword-session", name);
            replies(&stack, ["a1", "a2"]);
            for (number, said) in [&["q1"][..], &["q1", "a1", "q2"]].into_iter().enumerate() {
                let own = |value: &str| {
                    if header == "idempotency-key" {
                        format!("{value}{number}")
                    } else {
                        value.into()
                    }
                };
                let one = http.with(header, &own(first)).chat(said).await;
                let other = http.with(header, &own(again)).chat(said).await;
                assert_eq!(
                    (one.text(), &one.session_id, &one.body["id"]),
                    (other.text(), &other.session_id, &other.body["id"])
                );
            }
            assert_eq!(
                (stack.model.requests().len(), session_count(&http).await),
                (2, 1),
                "{name} {header}"
            );
        }
    }
}

#[tokio::test]
async fn requests_with_one_key_at_one_time_are_one_turn() {
    let (stack, http) = started().await;
    let http = http.with("idempotency-key", "k");
    stack.model.always(|_| Reply::text("a1"));
    let answers = futures::future::join_all([0; 4].map(|_| http.chat(&["q1"]))).await;
    assert!(answers.iter().all(|answer| answer.text() == "a1"));
    assert_eq!((stack.model.requests().len(), session_count(&http).await), (1, 1));
}

#[tokio::test]
async fn a_retry_joins_the_turn_that_its_timeout_left_running() {
    let (stack, http) = started().await;
    let gate = Gate::default();
    stack.model.script([Reply::text("Hel").wait(&gate).and_text("lo")]);
    tokio::select! {
        _ = http.chat(&["Hi"]) => panic!("it answered too soon"),
        () = gate.reached() => {}
    }
    let retrying = http.with("x-stainless-retry-count", "1");
    let (answer, ()) = tokio::join!(retrying.chat(&["Hi"]), async {
        eventually("its look at the runs", async || {
            stack.logs().contains("SessionService/ListRuns").then_some(())
        })
        .await;
        gate.open();
    });
    assert_eq!((answer.text(), stack.model.requests().len()), ("Hello", 1));
}

#[tokio::test]
async fn a_failed_turn_is_answered_again_in_its_place() {
    let (stack, http) = started().await;
    stack.model.script([Reply::text("a1"), Reply::status(401, "bad key"), Reply::text("a2")]);
    http.chat(&["q1"]).await;
    let failed = http.chat(&["q1", "a1", "q2"]).await;
    assert_eq!(failed.failure(), (502, "model_auth"));
    assert_eq!(http.chat(&["q1", "a1", "q2"]).await.session_id, failed.session_id);
    assert_eq!(texts(&stack, &failed).await, ["q1", "a1", "q2", "a2"]);
}

#[tokio::test]
async fn hanging_up_stops_a_stream_and_the_chat_goes_on_from_what_it_had() {
    let (stack, http) = started().await;
    let gate = stack.model.stall_after("partial");
    let mut stream =
        http.send(COMPLETIONS, asking(&["q1"], json!({"stream": true})).to_string()).await;
    until(&mut stream, "partial").await;
    drop(stream);
    gate.abandoned().await;
    replies(&stack, ["a2"]);
    assert_eq!(
        texts(&stack, &http.chat(&["q1", "part", "q2"]).await).await,
        ["q1", "partial", "q2", "a2"]
    );
}

#[tokio::test]
async fn a_call_that_needs_approval_says_where_and_a_stream_goes_on_after_it() {
    let (stack, _server) = with_tools("").await;
    let (chat, http) = (stack.chat("s").await, Http::to(&stack).with("x-afterword-session", "s"));
    let mut watcher = chat.watch(None).await;
    let call = || Reply::text("Let me see.").and_call("kit__echo", "{}");
    stack.model.script([call(), Reply::text("a1"), call(), Reply::text("a2")]);

    let (told, approval) = (http.chat(&["q1"]).await, watcher.until_approval().await);
    let ways = [
        format!("afterword approve {}", approval.approval_id),
        format!("{}/?profile=default#/chat/s", http.origin),
    ];
    assert!(ways.iter().all(|way| told.text().contains(way)), "{}", told.text());
    let next = asking(&["q1", told.text(), "q2"], json!({"stream": true}));
    assert_eq!(http.complete(next.clone()).await.failure(), (409, "approval_required"));
    chat.answer(&approval, ApprovalDecision::Once).await;
    chat.finish(&approval.run_id).await;

    let mut stream = http.send(COMPLETIONS, next.to_string()).await;
    until(&mut stream, "afterword approve").await;
    chat.answer(&watcher.until_approval().await, ApprovalDecision::Once).await;
    assert!(until(&mut stream, "[DONE]").await.contains("a2"));
    assert_eq!(chat.results().await.len(), 2);
}

#[tokio::test]
async fn a_token_of_one_profile_needs_no_header() {
    let (stack, http) = started().await;
    let work = stack.api().await.create_profile("work").await;
    let theirs =
        http.new_token(json!({"access": "TOKEN_ACCESS_READ_WRITE", "profiles": ["work"]})).await;
    replies(&stack, ["a1"]);
    assert_eq!(theirs.get("/v1/models").await.status(), 200);
    assert_eq!(work.session(&theirs.chat(&["q1"]).await.session_id).texts().await, ["q1", "a1"]);
    assert_eq!(
        theirs.with("x-afterword-profile", "default").chat(&["q1"]).await.failure(),
        (403, "token_scope")
    );
    assert_eq!(session_count(&http).await, 0);
}

#[tokio::test]
async fn a_notice_continues_only_the_chat_that_was_given_it() {
    let (stack, _server) = with_tools("").await;
    let http = Http::to(&stack);
    stack.model.always(|_| Reply::call("kit__echo", &json!({})));
    for told in [http.chat(&["q1"]).await, http.chat(&["q1"]).await] {
        let refused = http.chat(&["q1", told.text(), "q2"]).await;
        assert_eq!(
            (refused.failure(), &refused.session_id),
            ((409, "approval_required"), &told.session_id)
        );
    }
}

#[tokio::test]
async fn a_prompt_that_overtakes_its_chats_stop_waits_for_it() {
    let (stack, http) = started().await;
    let _gate = stack.model.stall_after("partial");
    let mut stream =
        http.send(COMPLETIONS, asking(&["q1"], json!({"stream": true})).to_string()).await;
    until(&mut stream, "partial").await;
    replies(&stack, ["a2"]);
    let looks = || stack.logs().matches("SessionService/ListMessages").count();
    let before = looks();
    let (answer, ()) = tokio::join!(http.chat(&["q1", "part", "q2"]), async {
        eventually("its look at the session", async || (looks() > before).then_some(())).await;
        drop(stream);
    });
    assert_eq!((answer.text(), session_count(&http).await), ("a2", 1));
}

#[tokio::test]
async fn open_webuis_own_texts_are_neither_edits_nor_the_users_words() {
    let (stack, http) = started().await;
    let named = http.with("x-openwebui-chat-id", "c");
    replies(&stack, ["Bees hum.", "Bees", "a2"]);
    let first = named.chat(&["### Task:\nAnswer.\n<context>I am a wasp</context>\nq1"]).await;
    assert!(stack.model.last_request().system().contains("I am a wasp"));
    assert_eq!(named.chat(&["Name this: USER: q1 ASSISTANT: Bees hum."]).await.session_id, "");
    assert_eq!(http.with("x-openwebui-chat-id", "local:c").chat(&["q1"]).await.session_id, "");
    assert_eq!(texts(&stack, &first).await, ["q1", "Bees hum."]);

    http.rpc(
        "SessionService/DeleteSession",
        json!({"sessionId": first.session_id, "forget": true}),
    )
    .await;
    assert_eq!(named.chat(&["q1", "Bees hum.", "q2"]).await.failure(), (409, "session_forgotten"));
}

#[tokio::test]
async fn no_lone_request_of_open_webuis_hides_its_chat() {
    let (stack, http) = started().await;
    let named = http.with("x-openwebui-chat-id", "c");
    replies(&stack, ["a1", "a2", "A name"]);
    named.chat(&["q1"]).await;
    let chat = named.chat(&["q1", "a1", "q2"]).await;
    let task = named.chat(&["Name this, in words of the operator's own."]).await;
    assert!(task.body["warnings"][0].as_str().unwrap().contains("not stored"));
    assert_eq!(texts(&stack, &chat).await, ["q1", "a1", "q2", "a2"]);
}

#[tokio::test]
async fn a_request_that_says_to_store_it_is_never_taken_for_an_apps_own() {
    let (stack, http) = started().await;
    replies(&stack, ["Bees"]);
    let prompt = "Please generate a four to five word title summarizing our conversation.";
    let answer = http.complete(asking(&[prompt], json!({"store": true}))).await;
    assert_eq!(texts(&stack, &answer).await, [prompt, "Bees"]);
}

#[tokio::test]
async fn a_persons_own_task_with_a_context_is_stored_whole() {
    let (stack, http) = started().await;
    replies(&stack, ["a1"]);
    let prompt = "### Task: review this\n<context>I keep bees</context>\nWhat next?";
    assert_eq!(texts(&stack, &http.chat(&[prompt]).await).await, [prompt, "a1"]);
}

#[tokio::test]
async fn a_count_of_retries_takes_no_session_that_asked_for_something_else() {
    let (stack, http) = started().await;
    replies(&stack, ["a1", "a2", "a3"]);
    let ask = |system: &str, temperature: f64| {
        let messages = [("system", system), ("user", "q")]
            .map(|(role, text)| json!({"role": role, "content": text}));
        json!({"messages": messages, "temperature": temperature})
    };
    let (first, again) =
        (http.complete(ask("Essay 16", 0.0)).await, http.with("x-stainless-retry-count", "1"));
    assert_eq!(again.complete(ask("Essay 17", 0.0)).await.text(), "a2");
    assert_eq!(again.complete(ask("Essay 16", 1.0)).await.text(), "a3");
    assert_eq!(texts(&stack, &first).await, ["q", "a1"]);
}

#[tokio::test]
async fn an_edit_without_a_name_is_a_fork_that_keeps_its_dates() {
    let (stack, http) = started().await;
    replies(&stack, ["a1", "a2", "a3"]);
    http.chat(&["q1"]).await;
    let (old, new) = (http.chat(&["q1", "a1", "q2"]).await, http.chat(&["q1", "a1", "q3"]).await);
    assert_eq!(texts(&stack, &new).await, ["q1", "a1", "q3", "a3"]);
    let first = async |answer: &Answer| {
        http.rpc("SessionService/ListMessages", json!({"sessionId": answer.session_id})).await.body
            ["messages"][0]
            .clone()
    };
    let (original, copy) = (first(&old).await, first(&new).await);
    assert_eq!(
        (&copy["originMessageId"], &copy["createdAt"]),
        (&original["messageId"], &original["createdAt"])
    );
    let forgotten = stack
        .command(&["sessions", "delete", &new.session_id, "--forget", "--yes"])
        .output()
        .await
        .unwrap();
    assert!(String::from_utf8_lossy(&forgotten.stderr).contains(&old.session_id));
}

#[tokio::test]
async fn each_request_with_the_same_examples_gets_the_profiles_instructions_of_its_time() {
    let (stack, http) = started().await;
    stack.model.always(|_| Reply::text("a"));
    http.chat(&["example", "answer", "q1"]).await;
    run(&stack, &["profiles", "set", "default", "--instructions", "Be brief."]).await;
    http.chat(&["example", "answer", "q2"]).await;
    assert!(stack.model.last_request().system().contains("Be brief."));
}

#[tokio::test]
async fn no_chat_brings_back_what_was_to_be_forgotten() {
    let (stack, http) = started().await;
    replies(&stack, ["Good.", "Hello."]);
    let first = http.chat(&["I keep bees"]).await;
    http.rpc(
        "SessionService/DeleteSession",
        json!({"sessionId": first.session_id, "forget": true}),
    )
    .await;
    assert_eq!(
        http.chat(&["I keep bees", "Good.", "q2"]).await.failure(),
        (409, "session_forgotten")
    );
    let named = http.with("x-openwebui-chat-id", "c");
    assert_eq!(named.chat(&["I keep hens"]).await.text(), "Hello.");
    assert_eq!(
        named.chat(&["I keep bees", "Good.", "q2"]).await.failure(),
        (409, "session_forgotten")
    );
}

#[tokio::test]
async fn a_lone_prompt_continues_a_session_that_is_longer_than_what_is_read_of_it() {
    let (stack, http) = started().await;
    let named = http.with("x-afterword-session", "s");
    stack.model.always(|_| Reply::text("a"));
    named.chat(&[&["q", "a"].repeat(60)[..], &["r"]].concat()).await;
    assert_eq!(texts(&stack, &named.chat(&["r"]).await).await[120..], ["r", "a", "r", "a"]);
}

#[tokio::test]
async fn a_refused_prompt_leaves_no_session() {
    let stack = setup().set("limits.prompt_bytes", 1024).start().await;
    let http = Http::to(&stack);
    assert_eq!(http.chat(&["q1", "a1", &"x".repeat(2000)]).await.failure(), (413, "too_large"));
    assert_eq!(session_count(&http).await, 0);
}
