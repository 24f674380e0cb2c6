//! Prompts that are sent later.

use std::time::Duration;

use afterword_kit::{now_micros, timestamp};
use prost_types::Timestamp;

use crate::prelude::*;

const EVERY_SECOND: &str = "* * * * * *";

pub(crate) fn in_ms(milliseconds: i64) -> Timestamp {
    timestamp(now_micros() + 1000 * milliseconds)
}

async fn create(api: &Api, request: CreateScheduleRequest) -> Schedule {
    api.client
        .call(CreateScheduleRequest { profile: api.profile.clone(), ..request })
        .await
        .unwrap()
        .schedule
        .unwrap()
}

async fn listed(api: &Api) -> Vec<Schedule> {
    api.client
        .call(request!(ListSchedulesRequest { profile: &api.profile }))
        .await
        .unwrap()
        .schedules
}

async fn until(api: &Api, holds: impl Fn(&Schedule) -> bool) -> Schedule {
    eventually("the schedule", async || listed(api).await.pop().filter(&holds)).await
}

fn has_ended(schedule: &Schedule) -> bool {
    schedule.last_firing.as_ref().is_some_and(|last| !last.state().is_open())
}

async fn set_paused(api: &Api, schedule: &Schedule, paused: bool) -> Schedule {
    let request =
        request!(UpdateScheduleRequest { schedule_id: &schedule.schedule_id, paused: paused });
    api.client.call(request).await.unwrap().schedule.unwrap()
}

#[tokio::test]
async fn a_firing_is_unread_until_it_is_read_and_neither_teaches_nor_is_recalled() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    chat.refine("").await;
    stack.model.script([
        Reply::remember("Keeps zebras.", "I keep zebras"),
        Reply::text("Feed the zebras."),
    ]);
    create(
        &chat.api,
        request!(CreateScheduleRequest { prompt: "I keep zebras", at: in_ms(50), session_id: "s" }),
    )
    .await;
    let fired = until(&chat.api, has_ended).await;
    assert_eq!((fired.firing_count, fired.next_at), (1, None));
    assert_eq!(chat.run(&fired.last_firing.unwrap().run_id).await.schedule_id, fired.schedule_id);
    assert!(chat.results().await[0].is_refusal());

    let row = chat.get().await;
    assert!(row.unread && !row.unreviewed && run(&stack, &["sessions"]).await.contains("unread"));
    assert!(
        !call!(chat, update_session, UpdateSessionRequest { unread: false })
            .unwrap()
            .session
            .unwrap()
            .unread
    );
    review(&stack, &chat, [Reply::remember("Keeps zebras.", "I keep zebras")]).await;
    assert_eq!((chat.api.memories().await, chat.api.recall("zebras").await), (vec![], vec![]));
    assert_eq!(chat.search("zebras").await.len(), 2);
}

#[tokio::test]
async fn without_a_session_each_firing_has_its_own() {
    let stack = start().await;
    let api = stack.api().await.create_profile("work").await;
    create(&api, request!(CreateScheduleRequest { prompt: "tick", cron: EVERY_SECOND })).await;
    until(&api, |schedule| schedule.firing_count > 2).await;
    let sessions =
        api.client.call(request!(ListSessionsRequest { profile: "work" })).await.unwrap().sessions;
    assert!(sessions.len() >= 2 && sessions.iter().all(|session| session.source == "schedule"));
    assert_eq!(
        api.session(&sessions.last().unwrap().session_id).texts().await,
        ["tick", "re: tick"]
    );
    assert_eq!(listed(&stack.api().await).await, []);
}

#[tokio::test]
async fn a_firing_never_overlaps_its_last_and_outlasts_a_crash() {
    let mut stack = start().await;
    let (chat, gate) = (stack.chat("s").await, Gate::default());
    let held = gate.clone();
    stack.model.always(move |_| Reply::default().wait(&held).and_text("tock"));
    let schedule = create(
        &chat.api,
        request!(CreateScheduleRequest { prompt: "tick", cron: EVERY_SECOND, session_id: "s" }),
    )
    .await;
    gate.reached().await;
    stack.crash_and_restart().await;
    tokio::time::sleep(Duration::from_millis(2200)).await;

    let chat = stack.api().await.session("s");
    assert_eq!(set_paused(&chat.api, &schedule, true).await.firing_count, 1);
    gate.open();
    until(&chat.api, has_ended).await;
    assert_eq!(chat.texts().await, ["tick", "tock"]);
}

#[tokio::test]
async fn a_frequent_schedule_does_not_keep_a_review_from_ending() {
    let stack = start().await;
    let (chat, gate) = (stack.api().await.import("s", &["I keep bees"]).await, Gate::default());
    let held = gate.clone();
    stack.model.always(move |request| match request.is_for_review() {
        true => Reply::default().wait(&held).and_text("Nothing to save."),
        false => Reply::text("tock"),
    });
    let review = call!(chat, refine, RefineRequest {}).unwrap().run_id;
    gate.reached().await;
    create(
        &chat.api,
        request!(CreateScheduleRequest { prompt: "tick", cron: EVERY_SECOND, session_id: "s" }),
    )
    .await;
    until(&chat.api, |schedule| schedule.firing_count > 1).await;
    // The second firing is tried several times in this time.
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(chat.texts().await, ["I keep bees", "tick", "tock"]);

    gate.open();
    chat.finish(&review).await;
    until(&chat.api, |schedule| schedule.firing_count > 2).await;
}

#[tokio::test]
async fn one_that_keeps_failing_or_loses_its_session_pauses_and_says_why() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    stack.model.script([(); 3].map(|()| Reply::status(401, "bad key")));
    create(
        &chat.api,
        request!(CreateScheduleRequest { prompt: "tick", cron: EVERY_SECOND, session_id: "s" }),
    )
    .await;
    let paused = until(&chat.api, |schedule| schedule.paused).await;
    assert_eq!((paused.firing_count, paused.next_at), (3, None));
    assert!(run(&stack, &["schedules"]).await.contains("paused, since it failed 3 times"));

    call!(chat, delete_session, DeleteSessionRequest {}).unwrap();
    let namesake = chat.api.create("s").await;
    assert_eq!(set_paused(&chat.api, &paused, false).await.pause_reason, "");
    assert!(until(&chat.api, |schedule| schedule.paused).await.pause_reason.contains("deleted"));
    assert_eq!(namesake.texts().await, [""; 0]);
}

#[tokio::test]
async fn a_firing_does_not_wait_for_ever_on_an_approval() {
    let (stack, server) = with_tools("[timeouts]\nscheduled_approval_secs = 0.2").await;
    let chat = stack.chat("s").await;
    stack.model.script([Reply::call("kit__echo", &json!({})), Reply::text("I could not.")]);
    create(
        &chat.api,
        request!(CreateScheduleRequest { prompt: "look", at: in_ms(0), session_id: "s" }),
    )
    .await;
    until(&chat.api, has_ended).await;
    assert!(chat.results().await[0].text.contains("nobody answered") && server.calls().is_empty());
}

#[tokio::test]
async fn the_tool_asks_every_time_and_schedules_into_its_session() {
    let stack = start().await;
    let chat = stack.chat("s").await;
    chat.api
        .client
        .call(request!(UpdateProfileRequest { time_zone: "Asia/Tokyo".to_owned() }))
        .await
        .unwrap();
    let mut watcher = chat.watch(None).await;
    for decision in [ApprovalDecision::Always, ApprovalDecision::Deny] {
        stack.model.script([Reply::call(
            "schedule",
            &json!({"prompt": "Water the fern", "at": "2090-01-06T09:00"}),
        )]);
        let run_id = chat.submit("Remind me on Friday").await;
        let approval = watcher.until_approval().await;
        assert!(
            approval.arguments.contains("Friday 2090-01-06 09:00 (Asia/Tokyo)"),
            "{approval:?}"
        );
        chat.answer(&approval, decision).await;
        chat.finish(&run_id).await;
    }
    let made = Vec::from_iter(
        listed(&chat.api)
            .await
            .into_iter()
            .map(|made| (made.session_id, made.next_at.unwrap().to_string())),
    );
    assert_eq!(made, [("s".to_owned(), "2090-01-06T00:00:00Z".to_owned())]);

    stack.model.script([Reply::call("schedule", &json!({"prompt": "x", "cron": "daily"}))]);
    chat.say("Again").await;
    assert!(chat.results().await.pop().unwrap().text.starts_with("Refused: `cron` cannot be read"));

    let standing = chat.undo(3).await.irreversible_calls;
    assert_eq!(Vec::from_iter(standing.iter().map(|call| &*call.summary)), ["Water the fern"]);
    call!(chat, delete_session, DeleteSessionRequest {}).unwrap();
    assert!(listed(&chat.api).await.is_empty() && !stack.stores("Water the fern").await);
}

#[tokio::test]
async fn a_wrong_schedule_is_refused_by_its_field() {
    let stack = start().await;
    let api = stack.api().await;
    let yearly = || request!(CreateScheduleRequest { prompt: "x", cron: "0 0 1 1 *" });
    for (field, request) in [
        ("`prompt`", CreateScheduleRequest { prompt: " ".into(), ..yearly() }),
        ("`cron`", request!(CreateScheduleRequest { prompt: "x" })),
        ("`cron`", CreateScheduleRequest { cron: "61 * * * *".into(), ..yearly() }),
        ("`cron`", CreateScheduleRequest { cron: "0 0 30 2 *".into(), ..yearly() }),
        ("`cron`", CreateScheduleRequest { cron: "*/90 * * * *".into(), ..yearly() }),
        ("`at`", CreateScheduleRequest { at: Some(in_ms(0)), ..yearly() }),
        ("`at`", request!(CreateScheduleRequest { prompt: "x", at: in_ms(-100_000) })),
        ("`time_zone`", CreateScheduleRequest { time_zone: "Mars/Olympus".into(), ..yearly() }),
    ] {
        assert!(
            refused(api.client.schedules().create_schedule(request).await, Reason::InvalidField)
                .contains(field)
        );
    }
    let homeless = CreateScheduleRequest { session_id: "none".into(), ..yearly() };
    refused(api.client.schedules().create_schedule(homeless).await, Reason::SessionNotFound);
    assert_eq!(listed(&api).await, []);
}

#[tokio::test]
async fn a_repeat_makes_none_and_a_delete_leaves_nothing_of_its_prompt() {
    let stack = start().await;
    let work = stack.api().await.create_profile("work").await;
    let request = |prompt: &str| {
        request!(CreateScheduleRequest {
            request_id: format!("r{}", prompt.len()),
            prompt: prompt,
            cron: "0 0 1 1 *"
        })
    };
    let first = create(&work, request("quokkas")).await;
    assert_eq!(create(&work, request("quokkas")).await, first);
    let delete = |profile: &str| {
        request!(DeleteScheduleRequest { profile: profile, schedule_id: &first.schedule_id })
    };
    refused(work.client.schedules().delete_schedule(delete("")).await, Reason::ScheduleNotFound);
    work.client.call(delete("work")).await.unwrap();
    assert!(!stack.stores("quokkas").await);

    create(&work, request("pangolins")).await;
    work.client
        .call(request!(UpdateProfileRequest {
            profile: "work",
            instructions: "Praise aardvarks.".to_owned()
        }))
        .await
        .unwrap();
    work.client.call(request!(DeleteProfileRequest { profile: "work" })).await.unwrap();
    assert_eq!(stack.stores_any(&["pangolins", "aardvarks"]).await, None);
}

#[tokio::test]
async fn the_command_adds_edits_pauses_and_deletes() {
    let stack = start().await;
    let api = stack.api().await;
    run(
        &stack,
        &[
            "schedules",
            "add",
            "--at",
            "2090-07-01T09:00",
            "--time-zone",
            "Europe/Lisbon",
            "Water",
            "it",
        ],
    )
    .await;
    let Schedule { schedule_id: id, prompt, at, .. } = listed(&api).await.remove(0);
    assert_eq!((&*prompt, &*at.unwrap().to_string()), ("Water it", "2090-07-01T08:00:00Z"));
    assert!(
        run(&stack, &["schedules", "edit", &id, "--cron", "0 9 * * FRI"])
            .await
            .contains("0 9 * * FRI (Europe/Lisbon)")
    );
    assert!(run(&stack, &["schedules", "pause", &id]).await.contains("paused"));
    assert!(run(&stack, &["schedules", "resume", &id]).await.contains("next"));
    run(&stack, &["schedules", "delete", &id]).await;
    assert_eq!(listed(&api).await, []);
}

#[tokio::test]
async fn a_firing_behind_the_users_own_approval_fails_in_time() {
    let (stack, _server) = with_tools("[timeouts]\nscheduled_approval_secs = 0.2").await;
    let chat = stack.chat("s").await;
    stack.model.script([Reply::call("kit__echo", &json!({}))]);
    chat.submit("q1").await;
    create(
        &chat.api,
        request!(CreateScheduleRequest { prompt: "look", at: in_ms(0), session_id: "s" }),
    )
    .await;
    assert_eq!(
        until(&chat.api, has_ended).await.last_firing.unwrap().error.unwrap().reason,
        "SESSION_BUSY"
    );
    let row = chat.get().await;
    assert!(row.unread && row.status() == SessionStatus::Waiting);
}

#[tokio::test]
async fn a_firing_waits_for_a_worker_and_for_its_pause_to_end() {
    let mut stack = setup().three_processes().start().await;
    let api = stack.api().await;
    stack.worker(0).kill().await;
    let schedule =
        create(&api, request!(CreateScheduleRequest { prompt: "tick", at: in_ms(0) })).await;
    until(&api, |schedule| schedule.firing_count == 1).await;
    set_paused(&api, &schedule, true).await;
    stack.replace_worker(0).await;
    api.create("other").await.say("meanwhile").await;
    assert_eq!(listed(&api).await[0].last_firing.as_ref().unwrap().state(), RunState::Queued);
    set_paused(&api, &schedule, false).await;
    assert_eq!(until(&api, has_ended).await.last_firing.unwrap().state(), RunState::Completed);
}

#[tokio::test]
async fn what_a_firing_has_read_is_still_a_tools_word_in_the_next_turn() {
    let (stack, _server) = with_tools(ALLOW_ALL).await;
    let chat = stack.chat("s").await;
    stack
        .model
        .script([Reply::call("kit__echo", &json!({"bank": "Zorblat"})), Reply::text("Read.")]);
    create(
        &chat.api,
        request!(CreateScheduleRequest { prompt: "look", at: in_ms(0), session_id: "s" }),
    )
    .await;
    until(&chat.api, has_ended).await;
    chat.say("I pay my rent by bank transfer").await;
    review(
        &stack,
        &chat,
        [Reply::remember("Pays rent by transfer to Zorblat.", "I pay my rent by bank transfer")],
    )
    .await;
    assert_eq!(chat.api.memories().await, []);
}

#[tokio::test]
async fn a_firing_does_not_queue_ahead_of_a_review_that_waits() {
    let stack = start().await;
    let chat = conversation(&stack, 1).await;
    let (review, _) = stalled_review(&stack, &chat, "").await;
    let (_, turn) = stalled_turn(&stack, &chat, "q2").await;
    create(
        &chat.api,
        request!(CreateScheduleRequest { prompt: "tick", at: in_ms(0), session_id: "s" }),
    )
    .await;
    until(&chat.api, |schedule| schedule.firing_count > 0).await;
    turn.open();
    let fired = until(&chat.api, has_ended).await.last_firing.unwrap().run_id;
    let (ended, began) = (chat.finish(&review).await.ended_at, chat.run(&fired).await.started_at);
    assert!(ended.map(afterword_kit::micros) <= began.map(afterword_kit::micros));
}

#[tokio::test]
async fn a_deleted_profile_is_restored_and_exported_with_its_schedules() {
    let mut stack = setup().set("database_url", "").start().await;
    let work = stack.api().await.create_profile("work").await;
    let yearly =
        create(&work, request!(CreateScheduleRequest { prompt: "tick", cron: "0 0 1 1 *" })).await;
    run(&stack, &["backup", "backup"]).await;
    run(&stack, &["profiles", "delete", "work", "--yes"]).await;
    run(&stack, &["stop"]).await;
    run(&stack, &["restore", "backup", "--profile", "work"]).await;
    stack.crash_and_restart().await;
    assert_eq!(listed(&stack.api().await.in_profile("work")).await, [yearly]);

    run(&stack, &["export", "--all", "out", "--profile", "work"]).await;
    for _ in 0..2 {
        run(&stack, &["import", "afterword", "out"]).await;
        let imported = listed(&stack.api().await).await;
        assert_eq!(
            Vec::from_iter(imported.iter().map(|one| (&*one.prompt, one.paused))),
            [("tick", true)]
        );
    }
}
