//! A review is a stored job: it gives way, goes on from its last window, and may have a model of its own.

use afterword_harness::model::ScriptedModel;

use crate::prelude::*;

#[tokio::test]
async fn a_turn_in_another_session_takes_a_one_slot_model_from_a_review_which_finishes_later() {
    let stack = setup().set("max_concurrent", 1).start().await;
    let a = stack.api().await.import("a", &["I keep bees"]).await;
    let (run_id, review_gate) = stalled_review(&stack, &a, "").await;
    let b = stack.chat("b").await;
    let (turn, turn_gate) = stalled_turn(&stack, &b, "hello").await;
    review_gate.abandoned().await;
    assert_eq!(stack.model.requests().len(), 2);

    stack.model.script([Reply::remember("Keeps bees.", "I keep bees")]);
    turn_gate.open();
    b.finish(&turn).await;
    assert!(a.finish(&run_id).await.text.contains("Keeps bees."));
}

#[tokio::test]
async fn a_local_model_that_keeps_a_turn_waiting_has_its_reviews_stopped_without_being_configured()
{
    let stack = start().await;
    let a = stack.api().await.import("a", &["I keep bees"]).await;
    let (run_id, review_gate) = stalled_review(&stack, &a, "").await;
    let (b, queue) = (stack.chat("b").await, Gate::default());
    stack.model.script([Reply::default().wait(&queue).and_text("At last.")]);
    let turn = b.submit("hello").await;
    review_gate.abandoned().await;
    queue.open();
    assert_eq!(b.finish(&turn).await.text, "At last.");
    a.finish(&run_id).await;
}

#[tokio::test]
async fn a_review_model_does_every_review_and_no_turn() {
    let reviewer = ScriptedModel::start().await;
    let models = setup().set("models.reviewer.url", reviewer.url()).set("model", "scripted");
    let stack = models.set("review_model", "reviewer").start().await;
    conversation(&stack, 1).await.refine("").await;
    assert!(stack.model.requests().len() == 1 && reviewer.last_request().is_for_review());
}

/// Three windows, each one turn. The first two have been reviewed, and the model is held in the third.
async fn two_windows_in(stack: &Stack) -> (Chat, String, Gate) {
    let texts = ["I live in Oslo", "I keep bees", "I live in Bergen now"]
        .map(|text| [text.to_owned(), "x".repeat(5000)]);
    let chat = stack.api().await.import("s", &texts.concat()).await;
    let done = || Reply::text("Done.");
    stack.model.script([
        Reply::remember("Lives in Oslo.", "I live in Oslo"),
        done(),
        Reply::remember("Keeps bees.", "I keep bees"),
        done(),
    ]);
    let (run_id, gate) = stalled_review(stack, &chat, "").await;
    assert!(chat.api.memories().await.is_empty());
    (chat, run_id, gate)
}

#[tokio::test]
async fn a_long_review_goes_on_after_a_crash_from_its_last_window_and_can_correct_an_earlier_one() {
    let mut stack = setup().set("context_window", 5000).start().await;
    let (_, run_id, _gate) = two_windows_in(&stack).await;
    stack.model.always(|request| {
        match request
            .last_text()
            .split_once("Lives in Oslo. (")
            .and_then(|(_, rest)| rest.split_once("id "))
        {
            Some((_, rest)) => Reply::replace(&rest[..8], "Lives in Bergen.", "I live in Bergen"),
            None => Reply::text("Done."),
        }
    });
    stack.crash_and_restart().await;

    let chat = stack.api().await.session("s");
    chat.finish(&run_id).await;
    assert_eq!(stack.model.request(5).await.texts()[0], "I live in Bergen now");
    assert_eq!(chat.api.memory_texts().await, ["Lives in Bergen.", "Keeps bees."]);
    assert_eq!(chat.api.changesets().await.len(), 1);
}

#[tokio::test]
async fn an_undo_takes_from_a_long_review_only_what_rested_on_the_hidden_turns() {
    let stack = setup().set("context_window", 5000).start().await;
    let (chat, run_id, gate) = two_windows_in(&stack).await;
    chat.undo(2).await;
    gate.abandoned().await;
    chat.finish(&run_id).await;
    assert_eq!(chat.api.memory_texts().await, ["Lives in Oslo."]);
    assert_eq!(stack.model.requests().len(), 5, "the first window is not read again");
}

#[tokio::test]
async fn a_window_that_overflows_the_model_is_read_again_in_smaller_ones() {
    let stack = start().await;
    let texts: Vec<_> = (0..20).map(|number| format!("{number:0>500}")).collect();
    let chat = stack.api().await.import("s", &texts).await;
    stack.model.always(|request| {
        if request.texts().len() > 7 { Reply::overflow() } else { Reply::text("Done.") }
    });
    chat.refine("").await;
    let requests = stack.model.requests();
    let taken = requests.iter().map(|request| request.texts()).filter(|shown| shown.len() <= 7);
    assert!(taken.flat_map(|shown| shown[..shown.len() - 1].to_vec()).eq(&texts));

    stack.model.always(|_| Reply::overflow());
    assert_eq!(chat.failure(&chat.start_refine("").await).await.0, "MODEL_REJECTED");
}
