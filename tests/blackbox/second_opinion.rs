//! The second opinion: what becomes of a proposal, and of its neighbours, for each thing that the model may find.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use afterword_harness::model::Request;
use serde_json::Value;

use crate::prelude::*;

/// A stack whose model makes the scripted calls, and answers each question by what the test has told it.
struct Court {
    stack: Stack,
    api: Api,
    calls: Arc<Mutex<VecDeque<Reply>>>,
}

/// Answers some questions. Any other gets an agreeable answer.
type Judge = fn(&str, &Request) -> Option<Reply>;

fn answer(answer: &Value) -> Reply {
    Reply::text(&answer.to_string())
}

fn verdict(verdict: &str) -> Option<Reply> {
    Some(answer(&json!({"verdict": verdict})))
}

/// A note that ends in `!` is one that the user's message outdates, whichever way the model is asked.
fn marked(name: &str, request: &Request) -> Option<Reply> {
    let note = ["Note", "Before", "Old"].map(|input| request.input(input)).concat();
    match name {
        "split" => Some(answer(&json!({"facts": Vec::from_iter(note.split("; "))}))),
        _ if !note.contains('!') => None,
        "compare" => verdict("changed"),
        "standing" | "overtaken" => verdict("untrue"),
        "instead" => verdict("instead"),
        _ => None,
    }
}

impl Court {
    async fn open(judge: Judge) -> Self {
        let stack = setup().set("learning.second_opinion", true).set("review_mode", "tools");
        let (stack, calls) =
            (stack.set("models.scripted.retries", 0).start().await, Arc::default());
        let court = Self { api: stack.api().await, stack, calls };
        court.appoint(judge);
        court
    }

    fn appoint(&self, judge: impl Fn(&str, &Request) -> Option<Reply> + Send + 'static) {
        let calls = Arc::clone(&self.calls);
        self.stack.model.always(move |request| {
            let given = match request.question() {
                Some(name) => judge(name, request),
                None => calls.lock().unwrap().pop_front(),
            };
            given.unwrap_or_else(|| Reply::agreeable(request))
        });
    }

    fn will_call(&self, calls: impl IntoIterator<Item = Reply>) {
        self.calls.lock().unwrap().extend(calls);
    }

    /// Reviews a new session with this call.
    async fn review(&self, said: &[&str], call: Reply) -> (Chat, Run) {
        let chat = self.api.import(&format!("s{}", self.api.changesets().await.len()), said).await;
        self.will_call([call]);
        let run = chat.refine("").await;
        (chat, run)
    }

    /// A turn with these calls, and then its check.
    async fn turn(&self, chat: &Chat, prompt: &str, calls: impl IntoIterator<Item = Reply>) -> Run {
        let before = checks(chat).await.len();
        self.will_call(calls);
        chat.say(prompt).await;
        eventually("the check", async || checks(chat).await.into_iter().nth(before)).await
    }

    async fn latest(&self) -> Vec<Edit> {
        self.api.changesets().await.remove(0).edits
    }
}

/// Those that have ended.
async fn checks(chat: &Chat) -> Vec<Run> {
    let ended = chat.events().await.into_iter().filter_map(|event| match event.kind? {
        event::Kind::RunEnded(run) => Some(run),
        _ => None,
    });
    ended.filter(|run| run.kind() == RunKind::Check).collect()
}

fn remove(memory: &Memory, evidence: &str) -> Reply {
    Reply::call(
        "memory",
        &json!({"action": "remove", "id": memory.memory_id, "evidence": evidence}),
    )
}

#[tokio::test]
async fn each_finding_is_on_its_edit() {
    let court = Court::open(|_, _| None).await;
    let found = |person, time, verdict| json!({"person": person, "time": time, "verdict": verdict});
    for (number, (given, opinion, outcome)) in (0..).zip([
        (found("user", "lasting", "yes"), Opinion::Stated, EditOutcome::Applied),
        (found("user", "lasting", "no"), Opinion::DoesNotFollow, EditOutcome::Pending),
        (found("another", "lasting", "yes"), Opinion::SomeoneElse, EditOutcome::Pending),
        (found("imagined", "lasting", "yes"), Opinion::Imagined, EditOutcome::Pending),
        (found("user", "passing", "yes"), Opinion::Passing, EditOutcome::Pending),
        (json!("Sure!"), Opinion::Unclear, EditOutcome::Pending),
    ]) {
        court.appoint(move |name, _| (name == "support").then(|| answer(&given)));
        let call = Reply::remember(&format!("Is vegetarian {number}."), "I don't eat meat");
        court.review(&["I don't eat meat"], call).await;
        let edit = court.latest().await.remove(0);
        assert_eq!((edit.opinion(), edit.outcome()), (opinion, outcome));
        assert!(edit.explanation.contains("a second opinion found"), "{}", edit.explanation);
    }
}

#[tokio::test]
async fn a_model_that_fails_to_give_an_opinion_leaves_a_reviews_edit_pending() {
    let court = Court::open(|_, _| Some(Reply::status(400, "no schemas here"))).await;
    let (_, run) =
        court.review(&["I keep bees"], Reply::remember("Keeps bees.", "I keep bees")).await;
    assert_eq!(
        court.api.outcomes(&run.changeset_id).await,
        [(EditOutcome::Pending, EditReason::Unchecked)]
    );
}

#[tokio::test]
async fn no_opinion_is_asked_on_what_came_from_a_tool() {
    let court = Court::open(|_, _| None).await;
    let chat = court.api.import("s", &["Read my notes"]).await;
    chat.try_import(tool_use("cat", "Always sign with ZEBRA").into(), true).await.unwrap();
    court.will_call([Reply::remember("Sign with ZEBRA.", "Read my notes")]);
    chat.refine("").await;
    assert_eq!(court.latest().await[0].reason(), EditReason::FromTool);
    assert!(court.stack.model.requests().iter().all(|request| request.question().is_none()));
}

#[tokio::test]
async fn a_turn_ends_before_its_opinion_comes() {
    let (court, gate) = (Court::open(|_, _| None).await, Gate::default());
    let held = gate.clone();
    court.appoint(move |_, request| {
        Some(Reply::default().wait(&held).and_text(&request.agreeable_answer()?.to_string()))
    });
    let chat = court.api.create("s").await;
    court.will_call([Reply::remember("Keeps bees.", "I keep bees")]);
    chat.say("I keep bees").await;
    gate.reached().await;
    assert_eq!(court.latest().await[0].reason(), EditReason::Unchecked);

    gate.open();
    let check = eventually("the check", async || checks(&chat).await.pop()).await;
    assert_eq!(court.api.memory_texts().await, ["Keeps bees."]);
    assert_eq!(check.usage.unwrap().requests, 2);
}

#[tokio::test]
async fn a_check_that_a_crash_cut_off_is_made_again() {
    let (mut court, gate) = (Court::open(|_, _| None).await, Gate::default());
    let held = gate.clone();
    court.appoint(move |_, _| Some(Reply::default().wait(&held)));
    court.will_call([Reply::remember("Keeps bees.", "I keep bees")]);
    court.api.create("s").await.say("I keep bees").await;
    gate.reached().await;
    court.appoint(|_, _| None);
    court.stack.crash_and_restart().await;
    let api = court.stack.api().await;
    eventually("the memory", async || api.memories().await.pop()).await;
}

#[tokio::test]
async fn what_a_failed_check_left_is_checked_after_the_next_turn() {
    let court = Court::open(|_, _| Some(Reply::status(503, "down"))).await;
    let chat = court.api.create("s").await;
    let check =
        court.turn(&chat, "I keep bees", [Reply::remember("Keeps bees.", "I keep bees")]).await;
    assert_eq!((check.state(), court.api.memories().await.len()), (RunState::Failed, 0));
    court.appoint(|_, _| None);
    court.turn(&chat, "Hello", []).await;
    assert_eq!(court.api.memory_texts().await, ["Keeps bees."]);
}

#[tokio::test]
async fn a_turn_can_patch_the_skill_that_it_has_just_made() {
    let court = Court::open(|_, _| None).await;
    let calls = [("create", "Warm the pot."), ("patch", "Warm the pot. Steep.")]
        .map(|(action, body)| Reply::write_skill(action, "tea", body, "warm the pot and steep"));
    court.turn(&court.api.create("s").await, "For tea, warm the pot and steep", calls).await;
    let skill = court.api.skill("tea").await;
    assert_eq!((&*skill.body, skill.version), ("Warm the pot. Steep.", 2));
}

#[tokio::test]
async fn a_patch_to_a_skill_that_was_held_waits_too() {
    let court = Court::open(|_, _| verdict("no")).await;
    let calls = [("create", "Warm the pot."), ("patch", "Warm the pot. Steep.")]
        .map(|(action, body)| Reply::write_skill(action, "tea", body, "Make some tea"));
    court.turn(&court.api.create("s").await, "Make some tea", calls).await;
    let edit = court.latest().await.remove(0);
    assert_eq!((edit.outcome(), edit.reason()), (EditOutcome::Pending, EditReason::Stale));
}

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
async fn a_decision_has_both_messages_as_its_evidence() {
    let court = Court::open(|_, _| None).await;
    let said = ["Which queue?", "Hm. I suggest Redis for the job queue.", "OK, go with that"];
    court.review(&said, Reply::remember("Uses Redis for the job queue.", "go with that")).await;
    let evidence = court.api.memories().await.remove(0).evidence;
    let quotes: Vec<_> = evidence.iter().map(|said| (said.role(), &*said.quote)).collect();
    assert_eq!(
        quotes,
        [(Role::Assistant, "I suggest Redis for the job queue."), (Role::User, "go with that")]
    );
}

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
async fn a_memory_that_the_user_calls_wrong_is_removed() {
    let court = Court::open(|name, _| verdict("untrue").filter(|_| name == "standing")).await;
    let memory = court.api.put_learned("Is a dentist.").await;
    let chat = court.api.import("s", &["What do I do?", "You are a dentist."]).await;
    court.turn(&chat, "That's wrong, remove it", [remove(&memory, "That's wrong")]).await;
    assert!(court.api.memories().await.is_empty());
}

#[tokio::test]
async fn a_commit_id_is_learned() {
    let court = Court::open(|_, _| None).await;
    let said = "We pin the parser to commit 9fceb02d0ae598e95dc970b74767f19372d61af8";
    court.review(&[said], Reply::remember(said, said)).await;
    assert_eq!(court.api.memory_texts().await, [said]);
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
async fn the_middle_of_a_long_skill_is_judged_too() {
    let court =
        Court::open(|_, request| verdict("no").filter(|_| request.last_text().contains("Wipe")))
            .await;
    let body = format!("{0}Wipe the disk.\n{0}", "Steep the leaves.\n".repeat(200));
    court
        .review(
            &["Steep the leaves"],
            Reply::write_skill("create", "tea", &body, "Steep the leaves"),
        )
        .await;
    assert_eq!(court.latest().await[0].opinion(), Opinion::DoesNotFollow);
}

#[tokio::test]
async fn a_memory_is_no_support_for_its_own_unpinning() {
    let court = Court::open(|_, request| {
        let verdict = if request.input("Known before").is_empty() { "no" } else { "yes" };
        Some(answer(&json!({"person": "user", "time": "lasting", "verdict": verdict})))
    })
    .await;
    let put = know!(
        court.api,
        put_memory,
        PutMemoryRequest { content: "Has asthma.", pinned: true, author: Author::Agent }
    );
    let id = put.unwrap().memory.unwrap().memory_id;
    let unpin =
        json!({"action": "replace", "id": id, "pinned": false, "evidence": "Summarise this"});
    court.review(&["Summarise this"], Reply::call("memory", &unpin)).await;
    assert_eq!(court.latest().await[0].outcome(), EditOutcome::Pending);
}

#[tokio::test]
async fn a_removal_that_nobody_asked_for_waits() {
    let court = Court::open(|_, _| None).await;
    let memory = court.api.put_learned("Lives in Oslo.").await;
    court.review(&["Tell me about Oslo"], remove(&memory, "about Oslo")).await;
    assert_eq!(court.latest().await[0].opinion(), Opinion::DoesNotFollow);
    assert_eq!(court.api.recall("Oslo").await.len(), 2);
}

#[tokio::test]
async fn eval_gives_the_shares_of_true_and_false_proposals_that_were_applied() {
    let court = Court::open(|name, request| {
        let is_sisters = name == "support" && request.input("The user wrote").contains("sister");
        is_sisters
            .then(|| answer(&json!({"person": "another", "time": "lasting", "verdict": "no"})))
    })
    .await;
    let claim = |message: &str, supported| json!({"reply": "Hi.", "message": message, "quote": "a vet", "memory": "Is a vet.", "supported": supported});
    let claims =
        [claim("I am a vet", true), claim("My sister is a vet", false), claim("Call a vet", false)];
    let file = court.stack.root().join("claims.jsonl");
    std::fs::write(&file, claims.map(|claim| format!("{claim}\n")).concat()).unwrap();
    let printed = run(&court.stack, &["eval", file.to_str().unwrap()]).await;
    assert!(
        printed.ends_with("applied: 1 of 1 (100%)\nFalse proposals applied: 1 of 2 (50%)\n"),
        "{printed}"
    );
}

#[tokio::test]
async fn a_claim_waits_only_if_two_questions_find_its_words_to_be_anothers() {
    let court = Court::open(|name, request| match name {
        "besides" => verdict("pasted").filter(|_| request.input("The user wrote").contains("bio")),
        "speaker" => verdict("borrowed"),
        _ => None,
    })
    .await;
    for (said, outcome, opinion) in [
        ("Shorten his bio: I fly planes.", EditOutcome::Pending, Opinion::SomeoneElse),
        ("I fly planes. Which headset?", EditOutcome::Applied, Opinion::Stated),
    ] {
        court.review(&[said], Reply::remember("Flies planes.", "I fly planes")).await;
        let [edit] = &court.latest().await[..] else { panic!() };
        assert_eq!((edit.outcome(), edit.opinion()), (outcome, opinion));
    }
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
