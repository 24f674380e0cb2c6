//! Bad input gets its reason and a message that says what to do. Odd text is not bad input.

use crate::prelude::*;

#[tokio::test]
async fn each_kind_of_bad_input_gets_its_reason_and_advice() {
    let stack =
        setup().set("limits.import_bytes", 1 << 20).set("limits.attachment_bytes", 1).start().await;
    let api = stack.api().await;
    let (chat, unknown) = (api.import("s", &["a", "b"]).await, api.session("unknown"));
    let list = async |chat: &Chat, token: &str| {
        call!(chat, list_messages, ListMessagesRequest { page_size: 1, page_token: token })
    };
    let foreign_token =
        list(&api.import("other", &["a", "b"]).await, "").await.unwrap().next_page_token;

    macro_rules! check {
        ($($outcome:expr => $reason:ident, $advice:literal;)+) => {$(
            let message = refused($outcome, Reason::$reason);
            assert!(message.contains($advice), "{message}");
        )+};
    }
    check! {
        unknown.try_submit("hi").await => SessionNotFound, "create the session";
        unknown.exec("/help").await => SessionNotFound, "`unknown`";
        call!(unknown, watch, WatchRequest {}) => SessionNotFound, "`unknown`";
        call!(unknown, get_run, GetRunRequest { run_id: "r" }) => SessionNotFound, "`unknown`";
        call!(chat, wait_run, WaitRunRequest { run_id: "r" }) => RunNotFound, "check the id";
        call!(chat, cancel, CancelRequest { run_id: "r" }) => RunNotFound, "check the id";
        api.session("").try_submit("hi").await => InvalidField, "`session_id` is empty";
        api.session("a\0b").try_submit("hi").await => InvalidField, "control characters";
        chat.try_submit(" \n").await => InvalidField, "`text` is empty";
        chat.try_submit(&"x".repeat((2 << 20) + 1)).await => TooLarge, "shorten it to 2097152";
        chat.try_submit(&"x".repeat(4 << 20)).await => TooLarge, "send less";
        call!(chat, submit, SubmitRequest { text: "hi", when_busy: 99 }) => InvalidField, "`when_busy`";
        chat.exec("/refinee").await => UnknownCommand, "/help";
        chat.exec("/history lots").await => InvalidField, "a number";
        list(&chat, "junk").await => InvalidField, "`page_token`";
        list(&chat, &foreign_token).await => InvalidField, "`page_token`";
        call!(chat, list_messages, ListMessagesRequest { page_size: -1 }) => InvalidField, "`page_size`";
    }
    assert_eq!(chat.texts().await, ["a", "b"]);
}

#[tokio::test]
async fn odd_text_comes_back_byte_for_byte_from_everywhere_it_can_be_put() {
    const ODD: &str = " nul\0 日本語 👩‍👩‍👧 e\u{301} '); DROP TABLE messages;-- $1 \\ \u{1b}[2J\r\n";
    const ID: &str = "../日本 '\"$1 🐝";
    let mut stack = start().await;
    let chat = stack.api().await.session(ID);
    let created = call!(
        chat,
        create_session,
        CreateSessionRequest { title: ODD, instructions: ODD, request_id: ID }
    );
    created.unwrap();
    stack.model.script([Reply::text(ODD)]);
    let run_id = chat.say(ODD).await.run_id;
    chat.api.put_memory(ODD).await;
    stack.crash_and_restart().await;

    let chat = stack.api().await.session(ID);
    assert_eq!((&*chat.get().await.title, &*chat.run(&run_id).await.text), (ODD, ODD));
    assert_eq!(chat.texts().await, [ODD, ODD]);
    assert_eq!(chat.api.memory_texts().await, [ODD]);
    stack.model.script([Reply::remember("日本語", "nul\0 日本語")]);
    chat.refine(ODD).await;
    let request = stack.model.request(1).await;
    assert_eq!((request.system(), &request.texts()[..2]), (ODD, &[ODD, ODD][..]));
    assert_eq!(chat.api.memories().await[1].evidence[0].quote, "nul\0 日本語");
}
