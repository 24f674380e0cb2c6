//! Thinking that a server leaves in a model's text is reasoning, wherever that text goes.

use afterword_harness::model::Request;

use crate::prelude::*;

fn pondering(answer: &str) -> Reply {
    Reply::text("<th").and_text("ink>Let me ponder.</think>").and_text(answer)
}

#[tokio::test]
async fn it_streams_and_is_stored_as_reasoning_and_is_not_sent_back_as_text() {
    let stack = setup().responses("gpt", "").start().await;
    for model in ["scripted", "gpt"] {
        let chat = stack.chat(model).await;
        chat.set_model(model).await;
        let (mut watcher, gate) = (chat.watch(None).await, Gate::default());
        stack.model.script([pondering("Boiling eggs").wait(&gate)]);
        let run_id = chat.submit("hi").await;
        watcher.until_draft("Boiling eggs").await;
        gate.open();
        assert_eq!(chat.finish(&run_id).await.text, "Boiling eggs");

        let reply = chat.messages(MessageView::Display).await.pop().unwrap();
        assert_eq!(reply.parts[0].kind, Some(part::Kind::Reasoning("Let me ponder.".into())));
        chat.say("more").await;
        assert_eq!(stack.model.last_request().texts(), ["hi", "Boiling eggs", "more"]);
    }
}

#[tokio::test]
async fn it_is_not_the_title() {
    let stack = setup().set("auto_title", true).start().await;
    let chat = stack.chat("s").await;
    stack.model.always(|_| pondering("Boiling eggs"));
    chat.say("hi").await;
    let title =
        eventually("a title", async || Some(chat.get().await.title).filter(|t| !t.is_empty()));
    assert_eq!(title.await, "Boiling eggs");
}

#[tokio::test]
async fn it_is_not_in_a_summary() {
    let stack = start().await;
    let chat = conversation(&stack, 3).await;
    stack.model.script([pondering("They spoke of eggs.")]);
    chat.finish(&chat.start_compaction("").await).await;
    let context = call!(chat, get_context, GetContextRequest {}).unwrap();
    assert_eq!(context.compactions[0].summary, "They spoke of eggs.");
}

#[tokio::test]
async fn it_is_left_out_of_a_history_that_was_stored_with_it() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["hi", "<think>Let me ponder.</think>Eggs"]).await;
    chat.say("more").await;
    assert_eq!(stack.model.last_request().texts(), ["hi", "Eggs", "more"]);
}

#[tokio::test]
async fn a_reply_that_only_talks_about_the_tag_keeps_it() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    for text in ["Qwen writes <think>this</think> first.", "<think> is the tag that opens it."] {
        stack.model.script([Reply::text(text)]);
        assert_eq!(chat.say("what is it?").await.text, text);
        chat.say("more").await;
        assert!(stack.model.last_request().texts().contains(&text));
    }
}

/// A model that thinks for 300 tokens, unless it `obeys` and is told not to.
fn thinker(obeys: bool) -> impl Fn(&Request) -> Reply {
    move |request| match request.body["max_tokens"].as_u64() {
        _ if obeys && request.body["reasoning_effort"] == "none" => Reply::agreeable(request),
        Some(..300) => Reply::text("<think>Let me").finish_reason("length"),
        _ => pondering(&request.agreeable_answer().unwrap().to_string()),
    }
}

#[tokio::test]
async fn a_structured_review_gets_its_answer_from_a_model_that_thinks_by_default() {
    for (obeys, requests) in [(true, 4), (false, 5)] {
        let stack = setup().provider("ollama", "review_mode = 'structured'").start().await;
        stack.model.always(thinker(obeys));
        let chat = stack.api().await.import("s", &["I keep bees."]).await;
        chat.set_model("ollama").await;
        chat.refine("").await;
        assert_eq!(chat.api.memory_texts().await, ["I keep bees."]);
        assert_eq!(stack.model.requests().len(), requests);
    }
}
