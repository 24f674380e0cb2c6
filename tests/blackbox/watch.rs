//! Watch. The harness's watcher itself fails on a gap, a repeat or a delta out of place.

use std::time::Duration;

use watch_response::Item;

use crate::prelude::*;

#[tokio::test]
async fn a_watch_resumed_after_any_event_replays_exactly_what_was_seen_live() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let mut live = chat.watch(None).await;
    let _first = stalled_turn(&stack, &chat, "I keep bees").await;
    let second = chat.submit("b").await;
    chat.cancel("").await;
    chat.finish(&second).await;
    stack.model.script([Reply::remember("Keeps bees.", "I keep bees")]);
    live.until_ended(&chat.start_refine("").await).await;

    assert_eq!(live.events.len() as u64, chat.get().await.event_seq);
    for seen in 0..=live.events.len() {
        let mut resumed = chat.watch(Some(seen as u64)).await;
        resumed.until_caught_up().await;
        assert_eq!(resumed.events, live.events[seen..], "after {seen}");
    }
}

#[tokio::test]
async fn watches_that_begin_while_turns_run_miss_nothing() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let mut watchers = Vec::new();
    let mut last = String::new();
    for turn in 0..12 {
        last = chat.submit(&turn.to_string()).await;
        watchers.push(chat.watch(Some(0)).await);
    }
    chat.finish(&last).await;
    let all = chat.events().await;
    for mut watcher in watchers {
        watcher.until_ended(&last).await;
        assert_eq!(watcher.events, all);
    }
}

#[tokio::test]
async fn a_late_watcher_gets_the_partial_reply_and_the_queue_and_then_the_rest() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let gate = Gate::default();
    stack.model.script([Reply::text("día ").wait(&gate).and_text("y noche")]);
    let mut early = chat.watch(None).await;
    chat.submit("a").await;
    early.until_draft("día ").await;
    let queued = chat.submit("b").await;

    let mut late = chat.watch(None).await;
    late.until_caught_up().await;
    let snapshot = &late.snapshots[0];
    assert_eq!(snapshot.session.as_ref().unwrap(), &chat.get().await);
    assert_eq!((&snapshot.queue[0].run_id, &*snapshot.queue[0].preview), (&queued, "b"));
    assert_eq!((&*late.draft, late.events.len()), ("día ", 0));
    gate.open();
    late.until_draft("día y noche").await;
}

#[tokio::test]
async fn a_cursor_that_the_session_never_reached_gets_an_explicit_reset() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    chat.say("a").await;
    let seq = chat.get().await.event_seq;
    for cursor in [seq + 1, u64::MAX] {
        let mut watcher = chat.watch(Some(cursor)).await;
        watcher.try_next().await.unwrap();
        assert_eq!(watcher.try_next().await.unwrap(), Item::CursorReset(CursorReset { seq }));
        assert_eq!(watcher.try_next().await.unwrap(), Item::CaughtUp(CaughtUp { seq }));
    }
}

#[tokio::test]
async fn a_watcher_that_never_reads_slows_nobody_costs_little_and_still_loses_no_event() {
    const REPLY_BYTES: usize = 512 << 10;
    const ROUND: usize = 20;
    let mut stack = setup().three_processes().start().await;
    let chat = stack.chat("s").await;
    let mut stuck = stack.api().await.session("s").watch(None).await;
    let mut readers = [chat.watch(None).await, stack.api().await.session("s").watch(None).await];
    // Reasoning is not sent back to the model, so its requests stay small.
    stack.model.always(|_| Reply::default().delta(&json!({"reasoning": "x".repeat(REPLY_BYTES)})));

    let (mut last, mut resident) = (String::new(), Vec::new());
    for _ in 0..3 {
        for _ in 0..ROUND {
            last = chat.submit("more").await;
            for reader in &mut readers {
                reader.until_ended(&last).await;
            }
        }
        resident.extend(stack.session_node().resident_bytes());
    }

    assert!(readers[0].events == readers[1].events);
    assert!(readers.iter().all(|reader| reader.snapshots.len() == 1), "a reader fell behind");
    if let [after_first_round, _, at_end] = resident[..] {
        // A delta and a message for each turn of two rounds would be four times this.
        assert!(at_end.saturating_sub(after_first_round) < ROUND * REPLY_BYTES, "{resident:?}");
    }
    stuck.until_ended(&last).await;
    assert!(stuck.events == readers[0].events);
    assert!(stuck.snapshots.len() > 1, "the server kept the whole backlog");
}

#[tokio::test]
async fn text_that_streams_while_its_draft_is_being_stored_stays_in_the_draft() {
    let (stack, never) = (start().await, Gate::default());
    let more = |reply: Reply, _| reply.pause(Duration::from_millis(2)).and_text("a");
    stack.model.script([(0..1000).fold(Reply::text("a"), more).wait(&never)]);
    let (chat, whole) = (stack.chat("s").await, "a".repeat(1001));
    let mut live = chat.watch(None).await;
    chat.submit("Go on").await;
    live.until_draft(&whole).await;
    chat.watch(None).await.until_draft(&whole).await;
}
