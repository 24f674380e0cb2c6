//! Removals that the user asks for.

use super::*;

#[tokio::test]
async fn what_is_forgotten_is_not_recalled_until_that_is_taken_back() {
    let court = Court::open(|name, _| verdict("forget").filter(|_| name == "standing")).await;
    let call = Reply::remember("Owes money.", "I owe money");
    let (told, _) = court.review(&["I owe money", "Money is tight for many.", "Hello"], call).await;
    let memory = court.api.memories().await.remove(0);
    let chat = court.api.import("later", &["What do you know?", "You owe money."]).await;
    court.turn(&chat, "Forget that", [remove(&memory, "Forget that")]).await;
    assert!(chat.results().await[0].text.contains("afterword memory delete --erase"));
    let fork = told.fork("").await;
    let in_fork =
        know!(court.api, recall, RecallRequest { query: "money hello", session_id: fork.id });
    assert_eq!(Vec::from_iter(in_fork.unwrap().hits.into_iter().map(|hit| hit.text)), ["Hello"]);
    assert_eq!(court.api.recall("money hello").await, ["Hello"]);

    let changeset_id = court.api.changesets().await.remove(0).changeset_id;
    know!(court.api, revert_changeset, RevertChangesetRequest { changeset_id: changeset_id })
        .unwrap();
    assert!(court.api.recall("money").await.contains(&"I owe money".to_owned()));
}

#[tokio::test]
async fn erasing_a_forgotten_memory_does_not_bring_its_turn_back() {
    let court = Court::open(|name, _| verdict("forget").filter(|_| name == "standing")).await;
    let (chat, _) =
        court.review(&["I owe money"], Reply::remember("Owes money.", "I owe money")).await;
    let memory = court.api.memories().await.remove(0);
    court.turn(&chat, "Forget that", [remove(&memory, "Forget that")]).await;
    know!(
        court.api,
        delete_memory,
        DeleteMemoryRequest { memory_id: memory.memory_id, erase: true }
    )
    .unwrap();
    assert_eq!(court.api.recall("money").await, [""; 0]);
}

#[tokio::test]
async fn a_fact_that_was_forgotten_out_of_a_memory_stays_gone_whichever_session_is_erased() {
    for erases_the_source in [false, true] {
        let court = Court::open(|name, request| match name {
            "standing" if request.input("Note").contains("allergic") => verdict("forget"),
            _ => marked(name, request),
        })
        .await;
        let said = "I keep bees; I am allergic to nuts";
        let (source, _) = court.review(&[said], Reply::remember(said, said)).await;
        let (memory, asked) = (court.api.memories().await.remove(0), "Forget that I am allergic");
        let (asking, _) = court.review(&[asked], remove(&memory, asked)).await;
        assert_eq!(court.api.memory_texts().await, ["I keep bees"]);

        let chat = if erases_the_source { source } else { asking };
        call!(chat, delete_session, DeleteSessionRequest { forget: true }).unwrap();
        assert!(!court.api.memory_texts().await.concat().contains("allergic"));
    }
}

#[tokio::test]
async fn erasing_a_memory_takes_its_words_out_of_what_another_refers_to() {
    let court = Court::open(|_, _| None).await;
    let said = ["I have diabetes and live in Ghent", "Noted.", "Yes, remember that"];
    court.will_call([Reply::remember("Has diabetes.", "I have diabetes")]);
    court.review(&said, Reply::remember("Lives in Ghent.", "remember that")).await;
    let memory_id = court.api.memories().await.remove(0).memory_id;
    know!(court.api, delete_memory, DeleteMemoryRequest { memory_id: memory_id, erase: true })
        .unwrap();
    let left = format!("{:?}", court.api.memories().await);
    assert!(left.contains("live in Ghent") && !left.contains("diabetes"), "{left}");
}

#[tokio::test]
async fn a_removal_that_nobody_asked_for_waits() {
    let court = Court::open(|_, _| None).await;
    let memory = court.api.put_learned("Lives in Oslo.").await;
    court.review(&["Tell me about Oslo"], remove(&memory, "about Oslo")).await;
    assert_eq!(court.latest().await[0].opinion(), Opinion::DoesNotFollow);
    assert_eq!(court.api.recall("Oslo").await.len(), 2);
}
