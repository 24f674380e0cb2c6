//! What a new statement does to older ones, in whichever order they are reviewed.

use super::*;

#[tokio::test]
async fn a_replacement_keeps_the_facts_that_still_hold() {
    for in_turn in [false, true] {
        let court = Court::open(marked).await;
        let old =
            court.api.put_learned("Lives in Ghent!; Is allergic to peanuts.; Works nights.").await;
        let call = Reply::replace(&old.memory_id, "Lives in Porto.", "I moved to Porto");
        match in_turn {
            true => {
                drop(court.turn(&court.api.create("s").await, "I moved to Porto", [call]).await)
            }
            false => drop(court.review(&["I moved to Porto"], call).await),
        }
        let memories = court.api.memories().await;
        let rest = memories.iter().find(|memory| memory.memory_id == old.memory_id).unwrap();
        assert_eq!(
            (&*rest.content, rest.said_at),
            ("Is allergic to peanuts. Works nights.", old.said_at)
        );
        assert!(
            memories.len() == 2
                && memories.iter().any(|memory| memory.content == "Lives in Porto.")
        );
    }
}

#[tokio::test]
async fn a_memory_that_is_split_badly_is_left_to_the_user() {
    for parts in [
        json!(["Lives in Ghent!", "Lives"]),
        json!(["Lives in Ghent!", "Works nights as an admin."]),
        json!(["Lives in Ghent!", "Never works nights."]),
    ] {
        let court = Court::open(marked).await;
        court.appoint(move |name, request| match name {
            "split" => Some(answer(&json!({"facts": parts}))),
            _ => marked(name, request),
        });
        court.api.put_learned("Lives in Ghent! Works nights.").await;
        court
            .review(&["I moved to Porto"], Reply::remember("Lives in Porto.", "moved to Porto"))
            .await;
        let outcomes: Vec<_> = court.latest().await.iter().map(Edit::outcome).collect();
        assert_eq!(outcomes, [EditOutcome::Applied, EditOutcome::Pending]);
    }
}

#[tokio::test]
async fn one_small_word_supersedes_until_it_is_undone() {
    let court = Court::open(marked).await;
    court.api.put_learned("Keep autosave on!").await;
    let call = Reply::remember("Keep autosave off.", "Keep autosave off");
    let (chat, _) = court.review(&["Keep autosave off"], call).await;
    assert_eq!(court.api.memory_texts().await, ["Keep autosave off."]);
    chat.undo(1).await;
    assert_eq!(court.api.memory_texts().await, ["Keep autosave on!"]);
}

#[tokio::test]
async fn a_correction_that_is_taken_for_a_repeat_still_supersedes() {
    let court = Court::open(|name, request| match name {
        "compare" => verdict("same"),
        "support" if request.input("Claim").contains('!') => {
            Some(answer(&json!({"person": "user", "time": "lasting", "verdict": "no"})))
        }
        _ => marked(name, request),
    })
    .await;
    court.api.put_learned("Lives in Ghent!").await;
    court.review(&["I live in Porto"], Reply::remember("Lives in Porto.", "I live in Porto")).await;
    assert_eq!(court.api.memory_texts().await, ["Lives in Porto."]);
}

#[tokio::test]
async fn one_vote_of_three_outdates_nothing() {
    let court = Court::open(|name, _| match name {
        "compare" => verdict("changed"),
        "instead" => verdict("instead"),
        _ => None,
    })
    .await;
    court.api.put_learned("Has asthma.").await;
    court.review(&["I have eczema"], Reply::remember("Has eczema.", "I have eczema")).await;
    assert_eq!(court.api.memories().await.len(), 2);
}

#[tokio::test]
async fn a_fact_goes_only_if_it_has_a_successor_or_was_given_up() {
    let court = Court::open(|name, request| match name {
        "instead" => verdict("also"),
        "quit" if request.input("Note").contains("choir") => verdict("yes"),
        _ => marked(name, request),
    })
    .await;
    court.api.put_learned("Has asthma!").await;
    court.api.put_learned("Sings in a choir!").await;
    let said = "I have eczema and left the choir";
    court.review(&[said], Reply::remember("Has eczema.", said)).await;
    assert_eq!(court.api.memory_texts().await, ["Has asthma!", "Has eczema."]);
    assert_eq!(
        court.latest().await.iter().filter(|edit| edit.outcome() == EditOutcome::Pending).count(),
        1
    );
}

#[tokio::test]
async fn one_fact_that_seems_to_end_several_parts_of_a_memory_leaves_that_to_the_user() {
    let court = Court::open(marked).await;
    court.api.put_learned("Is a baker!; Has a dog!").await;
    court.review(&["I drive a tram"], Reply::remember("Drives a tram.", "I drive a tram")).await;
    assert_eq!(court.latest().await[1].outcome(), EditOutcome::Pending);
    assert_eq!(court.api.memories().await.len(), 2);
}

#[tokio::test]
async fn an_older_statement_that_is_reviewed_later_supersedes_nothing() {
    let court = Court::open(marked).await;
    let older = court.api.import("older", &["I drink coffee"]).await;
    court
        .review(&["I gave up coffee"], Reply::remember("Drinks no coffee!", "gave up coffee"))
        .await;
    court.will_call([Reply::remember("Drinks coffee.", "I drink coffee")]);
    assert!(older.refine("").await.text.contains("replaced or taken back since"));
    assert_eq!(court.api.memory_texts().await, ["Drinks no coffee!"]);
}

#[tokio::test]
async fn the_users_own_memory_is_only_ever_proposed_for_removal() {
    let court = Court::open(marked).await;
    court.api.put_memory("Lives in Ghent!").await;
    let call = Reply::remember("Lives in Porto.", "I moved to Porto");
    let (_, run) = court.review(&["I moved to Porto"], call).await;
    assert_eq!(
        court.api.outcomes(&run.changeset_id).await[1],
        (EditOutcome::Pending, EditReason::UsersOwn)
    );
}

#[tokio::test]
async fn the_same_in_other_words_adds_evidence() {
    let court = Court::open(|name, _| verdict("same").filter(|_| name == "compare")).await;
    court
        .review(&["I don't eat meat"], Reply::remember("Is vegetarian.", "I don't eat meat"))
        .await;
    let chat = court.api.create("again").await;
    court.turn(&chat, "No meat for me", [Reply::remember("Eats no meat.", "No meat for me")]).await;
    let [memory] = &court.api.memories().await[..] else { panic!() };
    assert_eq!(memory.evidence.len(), 2);

    know!(
        court.api,
        delete_memory,
        DeleteMemoryRequest { memory_id: &memory.memory_id, erase: true }
    )
    .unwrap();
    assert!(!court.stack.stores("Is vegetarian").await);
}

#[tokio::test]
async fn a_deleted_memory_does_not_come_back_in_other_words() {
    let court = Court::open(|name, _| verdict("same").filter(|_| name == "compare")).await;
    let (chat, _) =
        court.review(&["I don't eat meat"], Reply::remember("Is vegetarian.", "eat meat")).await;
    let memory_id = court.api.memories().await.remove(0).memory_id;
    know!(court.api, delete_memory, DeleteMemoryRequest { memory_id: memory_id }).unwrap();
    court.will_call([Reply::remember("Avoids meat.", "eat meat")]);
    assert_eq!(chat.refine("").await.changeset_id, "");
}

#[tokio::test]
async fn a_memory_that_the_user_calls_wrong_is_removed() {
    let court = Court::open(|name, _| verdict("untrue").filter(|_| name == "standing")).await;
    let memory = court.api.put_learned("Is a dentist.").await;
    let chat = court.api.import("s", &["What do I do?", "You are a dentist."]).await;
    court.turn(&chat, "That's wrong, remove it", [remove(&memory, "That's wrong")]).await;
    assert!(court.api.memories().await.is_empty());
}

#[tokio::test]
async fn a_correction_that_the_model_takes_for_a_repeat_is_learned_and_the_old_facts_removal_waits()
{
    let court = Court::open(|name, _| verdict("same").filter(|_| name == "compare")).await;
    court.api.put_learned("The user lives in Ghent.").await;
    let said = "I live in Porto now.";
    court.review(&[said], Reply::remember("The user lives in Porto.", said)).await;
    let edits = court.latest().await;
    assert_eq!(
        Vec::from_iter(edits.iter().map(|edit| (edit.action(), edit.outcome()))),
        [(EditAction::Add, EditOutcome::Applied), (EditAction::Remove, EditOutcome::Pending)]
    );
}

#[tokio::test]
async fn a_part_of_a_memory_that_may_be_outdated_waits_as_a_cut() {
    let court =
        Court::open(
            |name, request| if name == "instead" { verdict("also") } else { marked(name, request) },
        )
        .await;
    court.api.put_learned("Heats with oil!; Keeps hens.").await;
    court
        .review(&["I have a heat pump"], Reply::remember("Has a heat pump.", "I have a heat pump"))
        .await;
    let waiting =
        court.latest().await.into_iter().filter(|edit| edit.outcome() == EditOutcome::Pending);
    assert_eq!(Vec::from_iter(waiting.map(|edit| edit.content)), ["Keeps hens."]);
}

/// Only the message about the sale ends anything.
fn sold(name: &str, request: &Request) -> Option<Reply> {
    marked(name, request).filter(|_| request.last_text().contains("sold"))
}

#[tokio::test]
async fn an_ending_holds_in_either_order_of_review() {
    for order in [[0, 1], [1, 0]] {
        let court = Court::open(sold).await;
        let said = [
            court.api.import("older", &["I drive a van"]).await,
            court.api.import("newer", &["I sold the van"]).await,
        ];
        for place in order {
            court
                .will_call((place == 0).then(|| Reply::remember("Drives a van!", "I drive a van")));
            said[place].refine("").await;
            assert_eq!(court.api.memories().await, []);
        }
        assert_eq!(court.latest().await[0].opinion(), Opinion::EndedSince);
    }
}

#[tokio::test]
async fn an_ending_that_was_undone_holds_nothing_back() {
    let court = Court::open(sold).await;
    let older = court.api.import("older", &["I drive a van"]).await;
    let newer = court.api.import("newer", &["Hello", "Hi", "I sold the van"]).await;
    newer.refine("").await;
    newer.undo(1).await;
    court.will_call([Reply::remember("Drives a van!", "I drive a van")]);
    older.refine("").await;
    assert_eq!(court.api.memory_texts().await, ["Drives a van!"]);
}

#[tokio::test]
async fn an_ending_that_was_said_before_holds_nothing_back() {
    let court = Court::open(sold).await;
    court.api.import("older", &["I sold the van"]).await.refine("").await;
    court.review(&["I drive a van"], Reply::remember("Drives a van!", "I drive a van")).await;
    assert_eq!(court.api.memory_texts().await, ["Drives a van!"]);
}

#[tokio::test]
async fn a_fact_that_is_found_to_hold_is_never_removed_unasked() {
    let court = Court::open(|name, request| match name {
        "overtaken" => verdict("holds"),
        _ => marked(name, request),
    })
    .await;
    court.api.put_learned("Mentors the interns!").await;
    court
        .review(&["I left the board"], Reply::remember("Left the board.", "I left the board"))
        .await;
    assert_eq!(court.latest().await[1].outcome(), EditOutcome::Pending);
}
