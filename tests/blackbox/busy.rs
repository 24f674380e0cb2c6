//! Steering, interrupting, and the listed queue.

use crate::prelude::*;

async fn send(chat: &Chat, text: &str, when_busy: WhenBusy) -> String {
    call!(chat, submit, SubmitRequest { text: text, when_busy: when_busy }).unwrap().run_id
}

#[tokio::test]
async fn a_steer_reaches_the_model_after_the_tool_results_and_belongs_to_that_turn() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let gate = Gate::default();
    stack.model.script([
        Reply::call("a", &json!({})).and_call("b", "{}").wait(&gate),
        Reply::text("Done."),
    ]);
    let turn = chat.submit("task").await;
    gate.reached().await;
    let (queued, steer) =
        (chat.submit("later").await, chat.exec("/steer use Zig").await.unwrap().run_id);
    gate.open();

    let steered = chat.finish(&steer).await;
    assert_eq!((&*steered.text, &steered.steered_into_run_id), ("Done.", &turn));
    assert_eq!(stack.model.request(1).await.last_text(), "use Zig");
    chat.finish(&queued).await;
    let steering = &chat.messages(MessageView::Display).await[4];
    assert!(steering.steering && steering.turn_id == turn);
    let undone = chat.undo(2).await;
    assert_eq!((&*undone.prefill, undone.rewound_count), ("task", 8));
}

#[tokio::test]
async fn a_steer_that_comes_after_the_last_tool_call_is_the_next_turn_even_after_a_crash() {
    for crashes in [false, true] {
        let mut stack = start().await;
        let chat = stack.chat("s").await;
        stack.model.script([Reply::call("a", &json!({}))]);
        let (_, gate) = stalled_turn(&stack, &chat, "task").await;
        let queued = chat.submit("later").await;
        let steer = send(&chat, "use Zig", WhenBusy::Steer).await;
        if crashes {
            stack.crash_and_restart().await;
        }
        gate.open();

        let chat = stack.api().await.session("s");
        assert_eq!(chat.finish(&steer).await.text, "re: use Zig");
        chat.finish(&queued).await;
        assert!(
            chat.texts()
                .await
                .ends_with(&["use Zig", "re: use Zig", "later", "re: later"].map(String::from))
        );
    }
}

#[tokio::test]
async fn an_interrupt_ends_the_turn_with_its_text_and_runs_before_the_queue() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    let (first, gate) = stalled_turn(&stack, &chat, "a").await;
    let queued = chat.submit("b").await;
    send(&chat, "c", WhenBusy::Interrupt).await;
    gate.abandoned().await;
    chat.finish(&queued).await;
    assert_eq!(chat.run(&first).await.state(), RunState::Interrupted);
    assert_eq!(chat.texts().await, ["a", "partial", "c", "re: c", "b", "re: b"]);
}

#[tokio::test]
async fn runs_are_listed_in_pages_and_a_cancelled_prompt_can_still_be_read() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    let _turn = stalled_turn(&stack, &chat, "running").await;
    let (waiting, cancelled) =
        (chat.exec("/queue waiting").await.unwrap().run_id, chat.submit("dropped").await);
    chat.cancel(&cancelled).await;
    assert_eq!(chat.exec("/queue").await.unwrap().output, format!("{waiting}  waiting"));

    let first = call!(chat, list_runs, ListRunsRequest { page_size: 3 }).unwrap();
    let rest =
        call!(chat, list_runs, ListRunsRequest { page_token: first.next_page_token }).unwrap();
    let runs: Vec<_> =
        first.runs.iter().chain(&rest.runs).map(|run| (run.state(), &*run.prompt)).collect();
    use RunState::*;
    assert_eq!(runs, [(Cancelled, "dropped"), (Queued, "waiting"), (Running, ""), (Completed, "")]);
    assert_eq!(rest.runs[0].text, "a1");
    assert_eq!(call!(chat, list_runs, ListRunsRequest { open_only: true }).unwrap().runs.len(), 2);
}

/// A turn whose first step is a call, with `use Zig` sent into it before that is answered.
async fn steered_turn(stack: &Stack, chat: &Chat, then: Reply) -> (String, String) {
    let gate = Gate::default();
    stack.model.script([Reply::call("a", &json!({})).wait(&gate), then]);
    let turn = chat.submit("task").await;
    gate.reached().await;
    let steer = send(chat, "use Zig", WhenBusy::Steer).await;
    gate.open();
    (turn, steer)
}

#[tokio::test]
async fn a_steer_in_a_turns_last_step_is_the_next_turn() {
    let stack = setup().set("limits.turn_steps", 1).start().await;
    let chat = stack.chat("s").await;
    let (turn, steer) = steered_turn(&stack, &chat, Reply::text("In Zig.")).await;
    assert_eq!(chat.failure(&turn).await.0, "BUDGET_SPENT");
    assert_eq!(chat.finish(&steer).await.text, "In Zig.");
}

#[tokio::test]
async fn a_steer_that_was_taken_in_outlasts_its_own_cancel_and_a_retry() {
    let stack = start().await;
    let (chat, gate) = (stack.chat("s").await, Gate::default());
    let (turn, steer) = steered_turn(&stack, &chat, Reply::text("Done.").wait(&gate)).await;
    gate.reached().await;
    assert_eq!(chat.cancel(&steer).await, "");
    gate.open();
    chat.finish(&turn).await;

    chat.finish(&chat.exec("/retry").await.unwrap().run_id).await;
    assert_eq!(chat.texts().await, ["task", "use Zig", "re: use Zig"]);
}
