//! The user's own edits to memory, and when a prompt takes them in.

use crate::prelude::*;

#[tokio::test]
async fn a_memory_is_put_changed_and_deleted_by_id_and_version() {
    let stack = start().await;
    let api = stack.api().await;
    let mut knowledge = api.client.knowledge();
    let add =
        request!(PutMemoryRequest { content: "one", target: MemoryTarget::Notes, request_id: "r" });
    let added = knowledge.put_memory(add.clone()).await.unwrap().into_inner();
    assert_eq!(knowledge.put_memory(add).await.unwrap().into_inner(), added);

    let id = &added.memory.unwrap().memory_id;
    let change = request!(PutMemoryRequest { memory_id: id, content: "two", expected_version: 1 });
    let changed = knowledge.put_memory(change.clone()).await.unwrap().into_inner().memory.unwrap();
    assert_eq!(
        (changed.version, changed.target(), changed.author()),
        (2, MemoryTarget::Notes, Author::User)
    );
    refused(knowledge.put_memory(change.clone()).await, Reason::KnowledgeConflict);
    assert_eq!(api.memories().await, [changed]);

    let delete = request!(DeleteMemoryRequest { memory_id: id });
    knowledge.delete_memory(delete.clone()).await.unwrap();
    refused(knowledge.delete_memory(delete).await, Reason::MemoryNotFound);
    refused(knowledge.put_memory(change).await, Reason::MemoryNotFound);
    assert!(api.memories().await.is_empty());
}

#[tokio::test]
async fn memories_put_at_once_all_land_and_page_out_once_each() {
    let stack = start().await;
    let api = stack.api().await;
    let contents: Vec<_> = (0..12).map(|number| format!("memory {number:02}")).collect();
    futures::future::join_all(contents.iter().map(|content| api.put_memory(content))).await;

    let (mut request, mut listed) = (request!(ListMemoriesRequest { page_size: 5 }), Vec::new());
    for expected in [5, 5, 2] {
        let page =
            api.client.knowledge().list_memories(request.clone()).await.unwrap().into_inner();
        assert_eq!(
            (page.memories.len(), page.next_page_token.is_empty()),
            (expected, expected < 5)
        );
        listed.extend(page.memories.into_iter().map(|memory| memory.content));
        request.page_token = page.next_page_token;
    }
    listed.sort();
    assert_eq!(listed, contents);
}

#[tokio::test]
async fn a_running_conversation_keeps_its_prompt_until_a_memory_is_deleted() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let early = chat.api.put_memory("Early.").await;
    chat.say("one").await;
    chat.api.put_memory("Late.").await;
    let change = request!(PutMemoryRequest { memory_id: &early.memory_id, content: "Changed." });
    chat.api.client.knowledge().put_memory(change).await.unwrap();
    chat.say("two").await;
    let delete = request!(DeleteMemoryRequest { memory_id: early.memory_id });
    chat.api.client.knowledge().delete_memory(delete).await.unwrap();
    chat.say("three").await;

    let requests = stack.model.requests();
    assert!(requests[0].system().contains("Early.") && requests[1].extends(&requests[0]));
    assert!(
        ["Early.", "Changed.", "Late."].iter().all(|text| !requests[2].system().contains(text))
    );
}

#[tokio::test]
async fn memory_is_never_full_and_the_agent_finds_and_corrects_what_its_prompt_has_no_room_for() {
    let stack = setup().set("limits.knowledge_prompt_bytes", 400).start().await;
    let (chat, _) = taught(&stack, "old", "My boat is in Oslo").await;
    let id = chat.api.memories().await.remove(0).memory_id;
    chat.api.put_memory("Mine.").await;
    for number in 0..20 {
        know!(
            chat.api,
            put_memory,
            PutMemoryRequest { content: format!("Note {number}."), author: Author::Agent }
        )
        .unwrap();
    }
    stack.model.script([
        Reply::call("session_search", &json!({"query": "boat oslo"})),
        Reply::replace(&id, "The boat is in Bergen.", "my boat is in Bergen"),
    ]);
    stack.chat("s").await.say("Now my boat is in Bergen").await;

    let request = stack.model.last_request();
    let system = request.system();
    assert!(system.contains("Mine.") && !system.contains("Note") && !system.contains("boat"));
    assert!(
        system.contains("more are not shown")
            && request.texts()[2].contains(afterword_client::handle(&id))
    );
    assert_eq!(chat.api.memory_texts().await[0], "The boat is in Bergen.");
}

#[tokio::test]
async fn a_request_and_its_review_begin_with_the_same_bytes_after_time_passes_and_another_session_learns()
 {
    let stack = start().await;
    let chat = stack.chat("s").await;
    chat.api.put_skill("tea", "Steep.", Author::User).await;
    stack.model.script([Reply::view_skill("tea")]);
    chat.say("one").await;
    let before = stack.model.last_request();
    let second = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let then = second();
    taught(&stack, "other", "I keep bees").await;
    eventually("the clock to move", async || (second() > then).then_some(())).await;

    chat.say("two").await;
    let turn = stack.model.last_request();
    chat.refine("").await;
    assert!(turn.extends(&before) && stack.model.last_request().extends(&turn));
}

#[tokio::test]
async fn a_compaction_in_mid_turn_takes_in_new_memories_once() {
    let stack = start().await;
    let chat = conversation(&stack, 3).await;
    chat.api.put_memory("Late.").await;
    stack.model.script([Reply::overflow(), Reply::text("S")]);
    chat.say("q4").await;
    let after_compaction = stack.model.last_request();
    chat.say("q5").await;
    assert!(
        after_compaction.system().contains("Late.")
            && stack.model.last_request().extends(&after_compaction)
    );
}
