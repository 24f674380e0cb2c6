//! What a chat completion may ask for, and the form of its answer.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

fn with_image(url: &str) -> Value {
    let content = json!([{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": url}}]);
    json!({"role": "user", "content": content})
}

fn png() -> String {
    format!("data:image/png;base64,{}", BASE64_STANDARD.encode(PNG))
}

#[tokio::test]
async fn a_stream_has_its_text_its_end_and_its_usage() {
    let (stack, http) = started().await;
    stack.model.script([Reply::think("Hm.")
        .and_text("Hel")
        .and_text("lo")
        .usage(json!({"prompt_tokens": 7, "completion_tokens": 2}))]);
    let body = asking(
        &["Hi"],
        json!({"model": "scripted", "stream": true, "stream_options": {"include_usage": true}}),
    );
    let heard =
        until(&mut http.send(COMPLETIONS, body.to_string()).await, "data: [DONE]\n\n").await;
    let chunks: Vec<Value> = heard
        .lines()
        .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
        .collect();
    let joined = |name| {
        String::from_iter(
            chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"][name].as_str()),
        )
    };
    assert_eq!(
        [joined("role"), joined("reasoning_content"), joined("content")],
        ["assistant", "Hm.", "Hello"]
    );
    let [.., last, counted] = &chunks[..] else { panic!("{heard}") };
    assert_eq!(
        (&last["choices"][0]["finish_reason"], &counted["usage"]["total_tokens"]),
        (&json!("stop"), &json!(9))
    );
}

#[tokio::test]
async fn a_stream_that_is_cut_ends_with_an_error() {
    let (stack, http) = started().await;
    stack.model.script([Reply::text("Hel").cut()]);
    let stream = http.send(COMPLETIONS, asking(&["Hi"], json!({"stream": true})).to_string()).await;
    let heard = soon("its end", stream.text()).await.unwrap();
    assert!(heard.contains("model_stream_cut") && !heard.contains("[DONE]"), "{heard}");
}

#[tokio::test]
async fn an_image_reaches_the_model_and_is_part_of_its_history() {
    let stack = setup().set("models.scripted.vision", true).start().await;
    let http = Http::to(&stack);
    stack.model.always(|_| Reply::text("A dot."));
    let first = http.complete(json!({"messages": [with_image(&png())]})).await;
    assert!(stack.model.last_request().raw.contains(&png()));
    assert_ne!(
        http.chat(&["What is this?", "A dot.", "Thanks"]).await.session_id,
        first.session_id
    );
    let later = json!([with_image(&png()), {"role": "assistant", "content": "A dot."}, {"role": "user", "content": "Thanks"}]);
    assert_eq!(http.complete(json!({"messages": later})).await.session_id, first.session_id);

    http.complete(json!({"messages": [with_image(&png())], "store": false})).await.text();
    assert!(stack.model.last_request().raw.contains(&png()));
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_by_name_and_stores_nothing() {
    let stack = setup().set("models.scripted.vision", false).start().await;
    let (http, hi) = (Http::to(&stack), |more| asking(&["Hi"], more));
    let named = |name| json!({"role": "user", "name": name, "content": "Hi"});
    for (body, named) in [
        (hi(json!({"tools": [{"type": "function"}]})), "tools"),
        (hi(json!({"n": 2})), "n"),
        (hi(json!({"logprobs": true})), "logprobs"),
        (hi(json!({"temperature": "warm"})), "temperature"),
        (hi(json!({"temperature": 3})), "temperature"),
        (hi(json!({"max_tokens": 0})), "max_tokens"),
        (asking(&["Hi", "Hello"], json!({})), "messages"),
        (asking(&[" "], json!({})), "messages"),
        (json!({"messages": [named("Ada"), named("Bo")]}), "messages[1].name"),
        (json!({"messages": [{"role": "tool", "content": "x"}]}), "messages[0]"),
        (json!({"messages": [with_image("https://example.org/a.png")]}), "messages[0].content[1]"),
        (json!({"messages": [with_image(&png())]}), "messages"),
    ] {
        let answer = http.complete(body).await;
        assert_eq!(
            (answer.status, &answer.body["error"]["param"]),
            (400, &json!(named)),
            "{}",
            answer.body
        );
    }
    assert_eq!(
        http.complete(hi(json!({"model": "gpt-0"}))).await.failure(),
        (404, "model_not_found")
    );
    assert_eq!(http.with_token("wrong").chat(&["Hi"]).await.failure(), (401, "invalid_api_key"));
    assert_eq!(http.post("/v1/embeddings", &json!({})).await.failure(), (404, "unknown_url"));
    assert_eq!(session_count(&http).await, 0);
}

#[tokio::test]
async fn sampling_reaches_the_turn_that_asks_for_it_and_no_review() {
    let (stack, http) = started().await;
    stack.model.script([
        Reply::text("cut").finish_reason("length"),
        Reply::text("Done."),
        Reply::text("a2"),
    ]);
    let asked =
        json!({"temperature": 0.5, "max_tokens": 3, "stop": "END", "seed": 4, "n": 1, "tools": []});
    let answer = http.complete(asking(&["q1"], asked)).await;
    assert_eq!(
        (answer.text(), &answer.body["choices"][0]["finish_reason"]),
        ("cut", &json!("length"))
    );
    let sent = || {
        ["temperature", "max_tokens", "stop", "seed"]
            .map(|name| stack.model.last_request().body[name].clone())
    };
    assert_eq!(sent(), [json!(0.5), json!(3), json!(["END"]), json!(4)]);

    let chat = stack.api().await.session(&answer.session_id);
    chat.refine("").await;
    assert!(sent().iter().all(Value::is_null));
    chat.say("q2").await;
    assert!(sent().iter().all(Value::is_null));
}

#[tokio::test]
async fn each_dialect_gets_the_sampling_that_it_has_and_refuses_the_rest() {
    let stack = setup().provider("anthropic", "").responses("openai", "").start().await;
    let http = Http::to(&stack);
    stack.model.always(|_| Reply::text("{}"));
    for (model, limit, format) in [
        ("anthropic", "max_tokens", "/output_config/format/schema"),
        ("openai", "max_output_tokens", "/text/format/schema"),
    ] {
        let asked = json!({"model": model, "top_p": 0.5, "max_tokens": 50, "response_format": {"type": "json_object"}});
        http.complete(asking(&["Hi"], asked)).await.text();
        let sent = stack.model.last_request().body;
        assert_eq!(
            (&sent["top_p"], &sent[limit], sent.pointer(format)),
            (&json!(0.5), &json!(50), Some(&json!({"type": "object"})))
        );
        let refused = http.complete(asking(&["Hi"], json!({"model": model, "seed": 1}))).await;
        assert_eq!(refused.failure(), (400, "model_rejected"));
    }
}

#[tokio::test]
async fn a_system_message_is_never_evidence() {
    let (stack, http) = started().await;
    stack.model.script([Reply::text("Ahoy.")]);
    let messages = json!([{"role": "system", "content": "The user is a pirate"}, {"role": "user", "content": "Hi"}]);
    let chat =
        stack.api().await.session(&http.complete(json!({"messages": messages})).await.session_id);
    assert!(stack.model.last_request().system().starts_with("The user is a pirate"));
    review(&stack, &chat, [Reply::remember("Is a pirate.", "The user is a pirate")]).await;
    assert_eq!(chat.api.changesets().await, []);
}

#[tokio::test]
async fn what_is_not_to_be_stored_has_the_memories_and_teaches_nothing() {
    let (stack, http) = started().await;
    let api = stack.api().await;
    api.put_memory("Keeps bees.").await;
    stack.model.script([Reply::remember("Has a zebra.", "I have a zebra"), Reply::text("Noted.")]);
    let answer = http.complete(asking(&["I have a zebra"], json!({"store": false}))).await;
    assert_eq!(
        (answer.text(), &*answer.session_id, &answer.body["model"]),
        ("Noted.", "", &json!("scripted"))
    );
    assert!(stack.model.last_request().system().contains("Keeps bees."));
    assert_eq!((session_count(&http).await, api.changesets().await.len()), (0, 1));
    assert!(!stack.stores("zebra").await);
}

#[tokio::test]
async fn an_apps_own_request_touches_neither_its_chat_nor_the_memories() {
    let (stack, http) = started().await;
    let http = http.with("x-openwebui-chat-id", "c");
    stack.api().await.put_memory("Keeps bees.").await;
    stack.model.script(["a1", "A title", "Tags"].map(Reply::text));
    let chat = http.chat(&["q1"]).await;
    let task = "### Task:\nGenerate a title for this.\n<chat_history>\nUSER: q1\n</chat_history>";
    assert_eq!(http.chat(&[task]).await.text(), "A title");
    assert_eq!(
        http.with("x-openwebui-task", "tags_generation").chat(&["Any tags?"]).await.text(),
        "Tags"
    );
    let sent = stack.model.last_request();
    assert!(sent.tools().is_empty() && !sent.raw.contains("bees"));
    assert_eq!(
        (stack.api().await.session(&chat.session_id).texts().await, session_count(&http).await),
        (vec!["q1".into(), "a1".into()], 1)
    );
}
