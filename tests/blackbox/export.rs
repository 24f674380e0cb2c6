//! ExportSession and ReadBlob: everything can be had whole.

use futures::TryStreamExt;
use prost::Message as _;

use crate::prelude::*;

async fn export(chat: &Chat) -> Vec<ExportSessionResponse> {
    call!(chat, export_session, ExportSessionRequest {}).unwrap().try_collect().await.unwrap()
}

async fn import(chat: &Chat, responses: &[ExportSessionResponse]) -> Result<(), tonic::Status> {
    let as_request = |response: &ExportSessionResponse| ImportSessionRequest {
        profile: chat.api.profile.clone(),
        ..ImportSessionRequest::decode(&*response.encode_to_vec()).unwrap()
    };
    let requests: Vec<_> = responses.iter().map(as_request).collect();
    chat.api.client.sessions().import_session(futures::stream::iter(requests)).await.map(drop)
}

#[tokio::test]
async fn an_export_comes_back_the_same_and_the_model_cannot_tell_the_copy() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    stack.model.script([Reply::text("big").delta(&json!({"reasoning": "é".repeat(3 << 20)}))]);
    chat.say("before the reset \0").await;
    chat.refine("").await;
    for command in ["/reset", "/title T", "/prompt Be brief."] {
        chat.exec(command).await.unwrap();
    }
    stack.model.script([Reply::call("shell", &json!({"a": 1}))]);
    for prompt in ["one", "two", "three", "undone"] {
        chat.say(prompt).await;
    }
    chat.finish(&chat.start_compaction("").await).await;
    chat.undo(1).await;
    chat.cancel(&stalled_turn(&stack, &chat, "cut").await.0).await;
    call!(chat, update_session, UpdateSessionRequest { pinned: true, archived: true }).unwrap();

    let exported = export(&chat).await;
    let copy = chat.api.create_profile("work").await.session("s");
    let first_fragment = exported.iter().position(|response| response.fragment.is_some()).unwrap();
    refused(import(&copy, &exported[..=first_fragment]).await, Reason::InvalidField);
    assert!(
        refused(import(&copy, &exported[..1]).await, Reason::InvalidField).contains("whole export")
    );
    import(&copy, &exported).await.unwrap();

    assert!(export(&copy).await == exported);
    let timeless = |session| Session { revision: 0, event_seq: 0, ..session };
    assert_eq!(timeless(copy.get().await), timeless(chat.get().await));
    for side in [&chat, &copy] {
        side.say("next").await;
    }
    let requests = stack.model.requests();
    // Only the time at the head of the last prompt may differ.
    let [.., one, other] = &requests[..] else { panic!() };
    assert_eq!(one.messages().split_last().unwrap().1, other.messages().split_last().unwrap().1);
}

#[tokio::test]
async fn what_a_page_shows_cut_is_read_whole_by_its_id() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let reply = "台".repeat(2 << 20);
    stack.model.script([Reply::text(&reply).delta(&json!({"reasoning": "hm"}))]);
    let run = chat.say("q").await;
    let message = chat.messages(MessageView::Display).await.remove(1);
    assert!(run.truncated && message.truncated);

    let read = async |id: &str, part: Option<u32>| {
        let stream = call!(chat, read_blob, ReadBlobRequest { blob_id: id, part: part })?;
        stream.map_ok(|piece| piece.data).try_concat().await
    };
    assert!(read(&message.message_id, None).await.unwrap() == reply.as_bytes());
    assert!(read(&run.run_id, None).await.unwrap() == reply.as_bytes());
    assert_eq!(read(&message.message_id, Some(0)).await.unwrap(), b"hm");
    refused(read(&message.message_id, Some(2)).await, Reason::BlobNotFound);
    refused(read("nope", None).await, Reason::BlobNotFound);
}
