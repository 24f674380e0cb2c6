//! A change to knowledge conflicts only with another change of the same item.

use afterword_harness::model::Request;
use futures::future::join_all;

use crate::prelude::*;

#[tokio::test]
async fn clients_that_add_memories_at_once_all_succeed() {
    let stack = start().await;
    let api = stack.api().await;
    join_all((0..64).map(async |number| api.put_memory(&format!("Fact {number}.")).await)).await;
    assert_eq!(api.memories().await.len(), 64);
}

#[tokio::test]
async fn turns_learn_while_skills_are_put() {
    let stack = start().await;
    stack.model.always(|request: &Request| match request.follows_calls() {
        true => Reply::text("Noted."),
        false => Reply::remember(request.last_text(), request.last_text()),
    });
    let api = stack.api().await;
    let puts = join_all((0..8).map(async |client| {
        for number in 0..25 {
            api.put_skill(&format!("skill-{client}-{number}"), "Stir.", Author::User).await;
        }
    }));
    let turns = join_all((10..26).map(async |number| {
        api.create(&number.to_string()).await.say(&format!("I own {number} hats")).await;
    }));
    tokio::join!(puts, turns);
    assert_eq!(api.memories().await.len(), 16);
}

#[tokio::test]
async fn of_turns_that_change_one_memory_at_once_one_wins_and_all_complete() {
    let stack = start().await;
    let (chat, _) = taught(&stack, "s", "I own 9 hats").await;
    let (api, id) = (&chat.api, chat.api.memories().await.remove(0).memory_id);
    let chats = join_all((10..26).map(async |number| api.create(&number.to_string()).await)).await;
    let gate = Gate::default();
    let (opens, memory_id) = (gate.clone(), id.clone());
    stack.model.always(move |request: &Request| match request.follows_calls() {
        true => Reply::text("Noted."),
        false => Reply::replace(&memory_id, request.last_text(), request.last_text()).wait(&opens),
    });
    stack.model.forget_requests();
    let runs = join_all(
        chats.iter().map(async |chat| chat.submit(&format!("I own {} hats", chat.id)).await),
    )
    .await;
    stack.model.request(chats.len() - 1).await;
    gate.open();

    join_all(chats.iter().zip(&runs).map(|(chat, run_id)| chat.finish(run_id))).await;
    let results = join_all(chats.iter().map(Chat::results)).await.concat();
    assert_eq!(results.iter().filter(|result| result.text.starts_with("Accepted")).count(), 1);
    assert_eq!(api.memories().await[0].version, 2);
}
