//! OpenAI's Responses API. The scripted model refuses whatever OpenAI would, so each test also checks the wire.

use crate::prelude::*;

async fn start_with(more: &str) -> (Stack, Chat) {
    let stack = setup().responses("gpt", more).provider("anthropic", "").start().await;
    let chat = stack.chat("s").await;
    chat.set_model("gpt").await;
    (stack, chat)
}

fn kinds_sent(stack: &Stack) -> Vec<String> {
    let kind = |item: &serde_json::Value| item["type"].as_str().unwrap().to_owned();
    stack.model.last_request().messages().iter().map(kind).collect()
}

#[tokio::test]
async fn it_is_the_default_at_openais_own_host_and_nowhere_else() {
    // Without a key, none of these is ever contacted.
    let config = "
        models.own = { provider = 'openai' }
        models.own_by_url = { url = 'https://api.openai.com/v1' }
        models.own_as_chat = { provider = 'openai', api = 'chat' }
        models.proxied = { provider = 'openai', url = 'MODEL/openai/v1' }";
    let stack = setup().config(config).set("model", "gpt-5").start().await;
    let models = stack.api().await.client.call(ListModelsRequest::default()).await.unwrap().models;
    let with = |api| models.iter().filter(|m| m.api == api).map(|m| &*m.name).collect::<Vec<_>>();
    assert_eq!(with("responses"), ["gpt-5", "own", "own_by_url"]);
    assert_eq!(with("chat"), ["own_as_chat", "proxied", "scripted"]);
}

#[tokio::test]
async fn the_main_job_runs_through_it() {
    let mut stack = setup().set("model_api", "responses").start().await;
    stack.chat("first").await.say("I keep bees").await;
    stack.crash_and_restart().await;
    let chat = stack.api().await.session("first");
    review(&stack, &chat, [Reply::remember("Keeps bees.", "I keep bees")]).await;

    stack.chat("second").await.say("hi").await;
    assert!(stack.model.last_request().system().contains("Keeps bees."));
    assert!(stack.model.requests().iter().all(|request| request.path == "/v1/responses"));
}

#[tokio::test]
async fn parallel_calls_each_get_their_result() {
    let (stack, chat) = start_with("").await;
    chat.api.put_skill("tea", "Warm the pot.", Author::User).await;
    let both = Reply::view_skill("tea").and_call("skill_view", r#"{"name": "coffee"}"#);
    stack.model.script([both, Reply::text("Tea it is.")]);
    assert_eq!(chat.say("go").await.text, "Tea it is.");
    let request = stack.model.last_request();
    let [.., tea, coffee] = request.texts()[..] else { panic!() };
    assert!(tea.contains("Warm the pot.") && coffee.contains("coffee"), "{tea}\n{coffee}");
}

#[tokio::test]
async fn sealed_reasoning_goes_back_after_a_restart_and_to_no_other_dialect() {
    let (mut stack, chat) = start_with("reasoning_effort = 'low'").await;
    stack
        .model
        .script([Reply::think("let me look").and_call("skill_view", "{}"), Reply::text("a")]);
    chat.say("go").await;
    let before = stack.model.last_request();
    assert_eq!(
        kinds_sent(&stack),
        ["message", "reasoning", "function_call", "function_call_output"]
    );
    assert_eq!(before.body["include"], json!(["reasoning.encrypted_content"]));

    stack.crash_and_restart().await;
    let chat = stack.api().await.session("s");
    for model in ["scripted", "anthropic", "gpt"] {
        chat.set_model(model).await;
        chat.say("more").await;
        let request = stack.model.last_request();
        assert_eq!(request.raw.contains("sealed-"), model == "gpt", "{model}");
        assert_eq!(request.extends(&before), model == "gpt", "{model}");
    }
}

#[tokio::test]
async fn reasoning_that_the_account_cannot_read_is_left_out_with_the_ids_that_need_it() {
    let (stack, chat) = start_with("").await;
    stack.model.script([Reply::think("hm").and_text("a")]);
    chat.say("one").await;
    let error =
        json!({"code": "invalid_encrypted_content", "message": "It could not be verified."});
    stack.model.script([Reply::error(400, &error)]);
    assert_eq!(warnings(&chat.say("two").await), [WarningKind::ReasoningWithheld]);
    assert_eq!(kinds_sent(&stack), ["message"; 3]);
}

#[tokio::test]
async fn an_image_goes_as_an_input_image() {
    let (stack, chat) = start_with("").await;
    let image = [request!(Attachment { data: PNG })];
    let submitted = call!(chat, submit, SubmitRequest { text: "see", attachments: image });
    chat.finish(&submitted.unwrap().run_id).await;
    let content = stack.model.last_request().messages()[0]["content"].clone();
    assert_eq!([&content[0]["type"], &content[1]["type"]], ["input_text", "input_image"]);
}

#[tokio::test]
async fn usage_has_the_cached_and_the_reasoning_tokens() {
    let (stack, chat) = start_with("").await;
    stack.model.script([Reply::text("a").usage(json!({
        "prompt_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 60},
        "completion_tokens": 30,
        "completion_tokens_details": {"reasoning_tokens": 20},
    }))]);
    let Usage { input_tokens, cached_input_tokens, output_tokens, reasoning_tokens, .. } =
        chat.say("hi").await.usage.unwrap();
    assert_eq!(
        [input_tokens, cached_input_tokens, output_tokens, reasoning_tokens],
        [100, 60, 30, 20]
    );
}

#[tokio::test]
async fn a_structured_review_is_constrained_by_its_schema() {
    let (stack, chat) = start_with("review_mode = 'structured'").await;
    chat.say("I keep bees.").await;
    stack.model.always(|request| {
        let format = &request.body["text"]["format"];
        assert_eq!((&format["type"], &format["strict"]), (&json!("json_schema"), &json!(true)));
        Reply::agreeable(request)
    });
    chat.refine("").await;
    assert_eq!(chat.api.memory_texts().await, ["I keep bees."]);
}

#[tokio::test]
async fn a_stream_that_is_incomplete_failed_or_cut_fails_the_turn_and_keeps_its_text() {
    let (stack, chat) = start_with("").await;
    let error = json!({"code": "server_error", "message": "We broke."});
    let failed = json!({"type": "response.failed", "response": {"error": error}}).to_string();
    for (reply, expected, words) in [
        (Reply::text("half").finish_reason("length"), "MODEL_REJECTED", "token limit"),
        (Reply::text("half").finish_reason("content_filter"), "MODEL_REJECTED", "filtered"),
        (Reply::text("half").event(&failed), "MODEL_UNREACHABLE", "We broke."),
        (Reply::text("half").event("[DONE]").cut(), "MODEL_STREAM_CUT", "broke off"),
    ] {
        stack.model.script([reply]);
        let (reason, message) = chat.failure(&chat.submit("hi").await).await;
        assert!(reason == expected && message.contains(words), "{reason}: {message}");
        let reply = chat.messages(MessageView::Display).await.pop().unwrap();
        assert_eq!((&*reply.text, reply.interrupted), ("half", true));
    }
    assert_eq!(stack.model.requests().len(), 4);
}

#[tokio::test]
async fn an_overflow_that_comes_as_an_event_causes_a_compaction() {
    let stack = setup().set("model_api", "responses").start().await;
    let chat = conversation(&stack, 3).await;
    let error = json!({"type": "error", "code": "context_length_exceeded", "message": "Too much."});
    let overflow = Reply::default().event(&error.to_string());
    stack.model.script([overflow, Reply::text("S"), Reply::text("fits")]);
    assert_eq!(chat.say("more").await.text, "fits");
}
