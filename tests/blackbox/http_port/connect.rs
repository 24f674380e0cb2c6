//! Every RPC as JSON.

use super::*;

fn envelope(message: &Value) -> Vec<u8> {
    let json = message.to_string();
    [&[0], &u32::try_from(json.len()).unwrap().to_be_bytes()[..], json.as_bytes()].concat()
}

/// Each with its flags.
fn envelopes(mut body: &[u8]) -> Vec<(u8, Value)> {
    let mut all = Vec::new();
    while let Some(([flags, length @ ..], rest)) = body.split_first_chunk::<5>() {
        let message;
        (message, body) = rest.split_at(u32::from_be_bytes(*length) as usize);
        all.push((*flags, serde_json::from_slice(message).unwrap()));
    }
    all
}

#[tokio::test]
async fn a_plain_body_has_a_turn() {
    let (stack, http) = started().await;
    let http = http.with("content-type", "application/x-www-form-urlencoded");
    stack.model.script([Reply::text("Hello.")]);
    http.rpc("SessionService/CreateSession", json!({"session_id": "s"})).await;
    let run_id = &http
        .rpc("SessionService/Submit", json!({"sessionId": "s", "text": "Hi"}))
        .await
        .body["runId"];
    let run = &http.rpc("SessionService/WaitRun", json!({"runId": run_id})).await.body["run"];
    assert_eq!((&run["state"], &run["text"]), (&json!("RUN_STATE_COMPLETED"), &json!("Hello.")));
}

#[tokio::test]
async fn every_rpc_is_there_and_needs_the_token() {
    let (_stack, http) = started().await;
    for service in prost_reflect::DescriptorPool::decode(FILE_DESCRIPTOR_SET).unwrap().services() {
        for method in service.methods() {
            let name = format!("{}/{}", service.name(), method.name());
            assert_eq!(
                http.with_token("wrong").rpc(&name, json!({"x": 1})).await.failure(),
                (401, "TOKEN_INVALID"),
                "{name}"
            );
            assert_eq!(
                http.rpc(&name, json!({"profile": "A/b"})).await.failure(),
                (400, "INVALID_FIELD"),
                "{name}"
            );
        }
    }
    assert_eq!(
        http.post("/afterword.internal.v1.TranscriptStoreService/Commit", &json!({})).await.status,
        404
    );
}

#[tokio::test]
async fn a_wrong_body_is_refused_by_its_field() {
    let (_stack, http) = started().await;
    for (body, named) in [
        (r#"{"sesion_id": "s"}"#, "sesion_id"),
        (r#"{"attachments": [{}, {"size": "big"}]}"#, "attachments[1].size"),
        (r#"{"whenBusy": "LATER"}"#, "whenBusy"),
        (r#"{"sessionId": "s"}"#, "`text`"),
        (r#"{"text": "#, "line 1"),
        ("{} {}", "trailing"),
    ] {
        let answer = Answer::of(http.send("/afterword.v1.SessionService/Submit", body).await).await;
        assert_eq!(answer.failure(), (400, "INVALID_FIELD"));
        assert!(answer.body["message"].as_str().unwrap().contains(named), "{}", answer.body);
    }
}

#[tokio::test]
async fn a_token_keeps_to_its_profile() {
    let (stack, http) = started().await;
    stack.api().await.create_profile("work").await;
    let work =
        http.new_token(json!({"access": "TOKEN_ACCESS_READ_ONLY", "profiles": ["work"]})).await;
    assert_eq!(
        work.rpc("SessionService/ListSessions", json!({"profile": "work"})).await.status,
        200
    );
    assert_eq!(
        work.rpc("SessionService/ListSessions", json!({})).await.failure(),
        (403, "TOKEN_SCOPE")
    );
    assert_eq!(
        work.complete(asking(&["Hi"], json!({"store": false}))).await.failure(),
        (403, "token_scope")
    );
}

#[tokio::test]
async fn a_plain_stream_is_lines_as_they_come() {
    let (stack, http) = started().await;
    let chat = stack.chat("s").await;
    let mut watch = http.send("/afterword.v1.SessionService/Watch", r#"{"sessionId": "s"}"#).await;
    until(&mut watch, "caughtUp").await;
    let _turn = stalled_turn(&stack, &chat, "Hi").await;
    let heard = until(&mut watch, "textDelta").await;
    assert!(heard.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{heard}");
}

#[tokio::test]
async fn enveloped_streams_go_both_ways_and_end_with_their_outcome() {
    let (_stack, http) = started().await;
    let http = http.with("content-type", "application/connect+json");
    let call = async |name: &str, messages: &[Value]| {
        let body = Vec::from_iter(messages.iter().flat_map(envelope));
        envelopes(
            &http
                .send(&format!("/afterword.v1.SessionService/{name}"), body)
                .await
                .bytes()
                .await
                .unwrap(),
        )
    };
    let piece = json!({"sessionId": "s", "messages": [{"role": "ROLE_USER", "text": "Hi"}]});
    let imported = call("ImportSession", &[piece.clone(), piece]).await;
    assert_eq!((&imported[0].1["importedCount"], &imported[1]), (&json!(2), &(2, json!({}))));
    let [(2, end)] = &call("ExportSession", &[json!({"sessionId": "none"})]).await[..] else {
        panic!()
    };
    assert_eq!(end["error"]["code"], "not_found");
}

#[tokio::test]
async fn a_call_ends_at_its_own_timeout() {
    let (stack, http) = started().await;
    let (run_id, _gate) = stalled_turn(&stack, &stack.chat("s").await, "Hi").await;
    let answer = http
        .with("connect-timeout-ms", "20")
        .rpc("SessionService/WaitRun", json!({"runId": run_id}))
        .await;
    assert_eq!((answer.status, &answer.body["code"]), (504, &json!("deadline_exceeded")));
}

#[tokio::test]
async fn a_body_of_too_many_values_is_refused() {
    let (_stack, http) = started().await;
    let body = format!(r#"{{"messages": [{}{{}}]}}"#, "{},".repeat(1 << 20));
    let imported =
        Answer::of(http.send("/afterword.v1.SessionService/ImportSession", body.clone()).await)
            .await;
    assert_eq!(imported.failure(), (400, "TOO_LARGE"));
    assert_eq!(Answer::of(http.send(COMPLETIONS, body).await).await.failure(), (413, "too_large"));
}
