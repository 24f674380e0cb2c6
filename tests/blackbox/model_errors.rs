//! A model that fails gives a reason and advice, and costs nothing that was said.

use afterword_harness::reserve_port;

use crate::prelude::*;

#[tokio::test]
async fn a_model_that_fails_once_leaves_one_prompt_and_one_reply() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let mut watcher = chat.watch(None).await;
    for failure in
        [Reply::status(503, "busy"), Reply::status(429, "slow down"), Reply::default().cut()]
    {
        stack.model.script([failure]);
        let run = chat.say("hi").await;
        let wait = watcher.until(|item| match item {
            watch_response::Item::RetryWait(wait) => Some(wait),
            _ => None,
        });
        assert_eq!(wait.await.run_id, run.run_id);
    }
    assert_eq!(chat.texts().await, ["hi", "re: hi"].repeat(3));
}

#[tokio::test]
async fn a_stream_that_is_cut_after_some_text_fails_and_is_not_shown_twice() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    stack.model.script([Reply::text("half").and_text(" of it").cut()]);
    assert_eq!(chat.failure(&chat.submit("hi").await).await.0, "MODEL_STREAM_CUT");
    let reply = &chat.messages(MessageView::Display).await[1];
    assert_eq!(
        (&*reply.text, reply.interrupted, stack.model.requests().len()),
        ("half of it", true, 1)
    );
}

#[tokio::test]
async fn a_wrong_key_is_named_as_the_cause_and_never_repeated() {
    let stack = setup().set("models.scripted.key", "sk-wrong-123").start().await;
    let chat = stack.chat("s").await;
    stack.model.script([Reply::status(401, "Incorrect API key provided: sk-wrong-123")]);

    let (reason, message) = chat.failure(&chat.submit("a private thought").await).await;
    assert_eq!(reason, "MODEL_AUTH");
    assert!(
        message.contains("Incorrect API key") && message.contains("check the key"),
        "{message}"
    );
    assert_eq!(stack.model.last_request().authorization.unwrap(), "Bearer sk-wrong-123");
    chat.say("more").await;
    for secret in ["sk-wrong-123", "private thought", &stack.token()] {
        assert!(!message.contains(secret) && !stack.logs().contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn an_unreachable_model_is_named_with_its_url() {
    let closed = reserve_port();
    let url = format!("http://{}/v1", closed.local_addr().unwrap());
    let stack =
        setup().set("models.scripted.url", &url).set("models.scripted.retries", 1).start().await;
    let chat = stack.chat("s").await;
    let (reason, message) = chat.failure(&chat.submit("hi").await).await;
    assert_eq!(reason, "MODEL_UNREACHABLE");
    assert!(message.contains(&url) && message.contains("check that it is running"), "{message}");
    assert_eq!(chat.texts().await, ["hi"]);
}

#[tokio::test]
async fn what_a_retry_cannot_mend_fails_at_once_in_the_providers_words() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let elsewhere = format!("{}/chat/completions", stack.model.url());
    let cases = [
        (Reply::status(404, "no such model"), "MODEL_REJECTED", "no such model"),
        (
            Reply::status(429, "quota").header("retry-after", "18000"),
            "MODEL_RATE_LIMITED",
            "18000 seconds",
        ),
        (Reply::status(307, "moved").header("location", &elsewhere), "MODEL_REJECTED", "HTTP 307"),
    ];
    for (asked, (reply, expected, words)) in (1..).zip(cases) {
        stack.model.script([reply]);
        let (reason, message) = chat.failure(&chat.submit("hi").await).await;
        assert!(reason == expected && message.contains(words), "{reason}: {message}");
        assert_eq!(stack.model.requests().len(), asked);
    }
}

#[tokio::test]
async fn without_a_model_history_is_kept_and_a_run_says_how_to_get_one() {
    let stack = setup().set("models.scripted.url", "").start().await;
    let chat = stack.api().await.import("s", &["hello"]).await;
    assert!(
        refused(chat.try_submit("hi").await, Reason::ModelNotConfigured).contains("--model-url")
    );
    refused(chat.try_refine("").await, Reason::ModelNotConfigured);
    assert_eq!(chat.texts().await, ["hello"]);
}

#[tokio::test]
async fn a_reply_that_was_stopped_by_a_limit_or_a_filter_does_not_pass_for_a_whole_one() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    for (reason, cause) in [("length", "token limit"), ("content_filter", "filtered")] {
        stack.model.script([Reply::text("The answer is").finish_reason(reason)]);
        assert!(chat.failure(&chat.submit("hi").await).await.1.contains(cause));
        let reply = chat.messages(MessageView::Display).await.pop().unwrap();
        assert_eq!((&*reply.text, reply.interrupted), ("The answer is", true));
    }
}
