//! The page after a large one is read before it is asked for, and yet is never stale.

use crate::prelude::*;

const ROWS: i32 = 500;

/// Reads the first page, lets the second be read ahead, and gives that one as it comes after `change`.
async fn second_page(chat: &Chat, change: impl AsyncFnOnce()) -> Vec<Message> {
    let first = call!(chat, list_messages, ListMessagesRequest { page_size: ROWS }).unwrap();
    let token = &first.next_page_token;
    let unchanged = call!(chat, list_messages, ListMessagesRequest { page_token: token }).unwrap();
    change().await;
    let second =
        call!(chat, list_messages, ListMessagesRequest { page_size: ROWS, page_token: token });
    let second = second.unwrap().messages;
    assert_ne!(second, unchanged.messages);
    second
}

async fn with_a_full_page(stack: &Stack) -> Chat {
    let texts = Vec::from_iter((0..ROWS + 2).map(|number| number.to_string()));
    stack.api().await.import("s", &texts).await
}

#[tokio::test]
async fn it_has_a_turn_that_was_added_meanwhile() {
    let stack = start().await;
    let chat = with_a_full_page(&stack).await;
    assert_eq!(second_page(&chat, async || drop(chat.say("new").await)).await.len(), 4);
}

#[tokio::test]
async fn it_lacks_a_turn_that_was_undone_meanwhile() {
    let stack = start().await;
    let chat = with_a_full_page(&stack).await;
    chat.say("regretted").await;
    assert_eq!(second_page(&chat, async || drop(chat.undo(1).await)).await.len(), 2);
}

#[tokio::test]
async fn it_lacks_a_memory_that_was_erased_meanwhile() {
    let stack = start().await;
    let chat = with_a_full_page(&stack).await;
    chat.say("first").await;
    let id = chat.api.put_memory("Keeps bees.").await.memory_id;
    chat.say("second").await;
    let erase = async || {
        know!(chat.api, delete_memory, DeleteMemoryRequest { memory_id: id, erase: true }).unwrap();
    };
    assert!(second_page(&chat, erase).await.iter().all(|message| message.recalled.is_empty()));
}
