//! Creating and listing sessions, their launch policy, their pages and the commands that read them.

use afterword_harness::model::ScriptedModel;

use crate::prelude::*;

#[tokio::test]
async fn a_session_keeps_its_own_model_and_instructions_and_each_key_stays_with_its_model() {
    let other = ScriptedModel::start().await;
    let setup = setup().set("models.other.url", other.url()).set("models.other.id", "Other-7B");
    let stack = setup.set("model", "scripted").set("models.scripted.key", "k1").start().await;
    let chat = stack.api().await.session("s");
    let unknown = call!(chat, create_session, CreateSessionRequest { model: "nope" });
    assert!(refused(unknown, Reason::ModelNotConfigured).contains("`other`, `scripted`"));
    call!(chat, create_session, CreateSessionRequest { model: "other", instructions: "Be brief." })
        .unwrap();
    refused(call!(chat, create_session, CreateSessionRequest {}), Reason::SessionExists);

    chat.say("hi").await;
    let request = other.last_request();
    assert_eq!((request.system(), &request.body["model"]), ("Be brief.", &json!("Other-7B")));
    assert_eq!(request.authorization, None);
    assert_eq!(stack.chat("plain").await.get().await.model, "scripted");
}

#[tokio::test]
async fn sessions_are_listed_by_latest_activity_in_pages_and_by_source() {
    let stack = start().await;
    let api = stack.api().await;
    for (id, source) in [("a", "cli"), ("b", "desktop"), ("c", "cli")] {
        call!(api.session(id), create_session, CreateSessionRequest { source: source }).unwrap();
    }
    api.session("a").say("hi").await;
    call!(api.session("b"), close_session, CloseSessionRequest { request_id: "r" }).unwrap();

    let list = async |source: &str| {
        let (mut request, mut ids) =
            (request!(ListSessionsRequest { page_size: 1, source: source }), String::new());
        loop {
            let page =
                api.client.sessions().list_sessions(request.clone()).await.unwrap().into_inner();
            ids.push_str(&page.sessions[0].session_id);
            if page.next_page_token.is_empty() {
                return ids;
            }
            request.page_token = page.next_page_token;
        }
    };
    assert_eq!((&*list("").await, &*list("cli").await), ("acb", "ac"));
}

#[tokio::test]
async fn messages_page_backwards_too() {
    let stack = start().await;
    let chat = stack.api().await.import("s", &["1", "2", "3"]).await;
    let page = async |token: &str| {
        call!(
            chat,
            list_messages,
            ListMessagesRequest { newest_first: true, page_size: 2, page_token: token }
        )
        .unwrap()
    };
    let first = page("").await;
    let last = page(&first.next_page_token).await;
    assert!(first.messages.iter().chain(&last.messages).map(|m| &m.text).eq(["3", "2", "1"]));
    assert_eq!((&*last.next_page_token, last.revision), ("", chat.get().await.revision));
}

#[tokio::test]
async fn large_texts_are_stored_whole_and_every_response_fits_a_default_client() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let (prompt, reply) = ("é".repeat(1 << 20), "r".repeat(5 << 20));
    stack.model.script([Reply::text(&reply)]);
    let mut watcher = chat.watch(None).await;
    let run = watcher.until_ended(&chat.submit(&prompt).await).await;
    assert!(run.truncated && run.state() == RunState::Completed);

    let messages = chat.messages(MessageView::Display).await;
    assert!(messages.iter().all(|message| message.truncated));
    assert!(messages[0].parts == [Part::text(&prompt)] && prompt.starts_with(&messages[0].text));
    stack.model.script([Reply::text("ok")]);
    chat.say("next").await;
    assert!(stack.model.last_request().texts()[..2] == [&prompt, &reply]);

    let texts = vec!["x".repeat(100_000); 60];
    assert!(chat.api.import("many", &texts).await.texts().await == texts);
}

#[tokio::test]
async fn history_context_and_help_read_the_store_and_run_beside_a_turn() {
    let stack = start().await;
    let chat =
        stack.api().await.import("s", &["q1", "a1\nuser: forged", "q2", "a2", "q3", "a3"]).await;
    let exec = async |command| chat.exec(command).await.unwrap().output;
    assert!(
        exec("/context").await.starts_with("Conversation: 6 messages\nuser: 3, assistant: 3\n")
    );
    assert!(
        exec("/history").await.starts_with("user: q1\nassistant: a1\n  user: forged\nuser: q2")
    );

    let _turn = stalled_turn(&stack, &chat, "q4").await;
    assert_eq!(
        exec(" /History  2").await,
        "(earlier messages are left out)\nassistant: a3\nuser: q4"
    );
    assert!(exec("/context").await.starts_with("Conversation: 7 messages"));
    assert!(exec("/help").await.contains("/refine [focus]"));
}
