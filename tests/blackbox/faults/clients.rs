//! The clients of a fault run. Each writes down what it was told.
//!
//! Every prompt has a word of its own, which begins with its profile's name.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use fastrand::Rng;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use super::{
    checker::{History, Record, Told},
    model::{self, ERRANDS, TICK},
    stored,
};
use crate::{prelude::*, schedules::in_ms};

pub(super) const PROFILES: [&str; 2] = ["amber", "birch"];
/// Both profiles have these ids.
const SESSIONS: [&str; 3] = ["s0", "s1", "s2"];
/// Less than some faults last, so that clients also give up on calls that then go through.
const CALL_DEADLINE: Duration = Duration::from_secs(2);
/// A review gives way to every turn, and so may wait through many faults.
const PATIENCE: Duration = Duration::from_secs(300);
const FAR_MS: i64 = 86_400_000;

pub(crate) struct Workload {
    sessions: Vec<Arc<Session>>,
    writers: JoinSet<()>,
    _watchers: JoinSet<()>,
    stop: CancellationToken,
    completed: watch::Sender<usize>,
    mixed_requests: Arc<Mutex<Vec<String>>>,
}

struct Session {
    /// As each node has it.
    chats: Vec<Chat>,
    record: Mutex<Record>,
}

impl Workload {
    pub(crate) async fn start(stack: &Stack, nodes: Vec<Api>, seed: u64) -> Self {
        let mixed_requests = Arc::<Mutex<Vec<_>>>::default();
        let mixed = Arc::clone(&mixed_requests);
        stack.model.always(move |request| {
            if PROFILES.iter().all(|profile| request.raw.contains(profile)) {
                mixed.lock().unwrap().push(request.last_text().to_owned());
            }
            model::answer(request)
        });

        let (stop, completed) = (CancellationToken::new(), watch::Sender::new(0));
        let (mut sessions, mut writers, mut watchers) =
            (Vec::new(), JoinSet::new(), JoinSet::new());
        let mut random = Rng::with_seed(seed);
        for profile in PROFILES {
            let api = nodes[0].create_profile(profile).await;
            for id in SESSIONS {
                api.create(id).await;
                let chats = nodes.iter().map(|node| node.in_profile(profile).session(id)).collect();
                let record = Mutex::new(Record { profile, ..Record::default() });
                let session = Arc::new(Session { chats, record });
                if id == SESSIONS[0] {
                    let ticks = request!(CreateScheduleRequest {
                        profile: profile,
                        prompt: TICK,
                        cron: "*/3 * * * * *",
                        session_id: id
                    });
                    api.client.call(ticks).await.unwrap();
                }
                for name in ["p", "q"] {
                    let (session, stop, completed) =
                        (Arc::clone(&session), stop.clone(), completed.clone());
                    let client = Client {
                        session,
                        name: format!("{profile}{id}{name}"),
                        count: 0,
                        random: random.fork(),
                        completed,
                    };
                    writers.spawn(client.run(stop));
                }
                watchers.spawn(follow(Arc::clone(&session), random.fork()));
                sessions.push(session);
            }
        }
        Self { sessions, writers, _watchers: watchers, stop, completed, mixed_requests }
    }

    /// Waits for some more turns to complete.
    pub(crate) async fn until_progress(&self) {
        let enough = *self.completed.borrow() + 3;
        soon("turns to complete", self.completed.subscribe().wait_for(|count| *count >= enough))
            .await
            .unwrap();
    }

    pub(super) async fn an_owner(&self, random: &mut Rng) -> usize {
        let chat = &self.sessions[random.usize(..self.sessions.len())].chats[0];
        eventually("an owner", async || Cluster::owner(&chat.api, &chat.id).await).await
    }

    /// Lets everything come to rest, and reads what is stored.
    pub(crate) async fn finish(self, tools: &ToolServer) -> History {
        self.until_progress().await;
        while !self.has_done_everything() {
            self.until_progress().await;
        }
        self.stop.cancel();
        soon("the clients to end", self.writers.join_all()).await;

        let (mut history, mut random) = (History::default(), Rng::with_seed(0));
        for session in &self.sessions {
            let schedules = session.insist(&mut random, run_out).await.unwrap();
            let at_rest = async |chat: Chat| {
                let open = call!(chat, list_runs, ListRunsRequest { open_only: true })?.runs;
                let last =
                    call!(chat, get_session, GetSessionRequest {})?.session.unwrap().event_seq;
                let seen =
                    session.record.lock().unwrap().watched.last().map_or(0, |event| event.seq);
                if open.is_empty() && seen >= last {
                    Ok(())
                } else {
                    Err(Status::unavailable("not yet"))
                }
            };
            session.insist(&mut random, at_rest).await.unwrap();
            let (audit, runs, events) = session.insist(&mut random, stored::session).await.unwrap();
            let children = session.insist(&mut random, stored::children).await.unwrap();
            history.sessions.push(Record {
                audit,
                runs,
                events,
                children,
                schedules,
                ..session.record.lock().unwrap().clone()
            });
        }
        for session in self.sessions.iter().step_by(SESSIONS.len()) {
            history.knowledge.push(session.insist(&mut random, stored::knowledge).await.unwrap());
        }
        History {
            tool_calls: tools.arguments(),
            mixed_requests: self.mixed_requests.lock().unwrap().clone(),
            ..history
        }
    }

    /// So that no check passes for lack of anything to check.
    fn has_done_everything(&self) -> bool {
        let has = |pick: fn(&Record) -> bool| {
            self.sessions.iter().any(|session| pick(&session.record.lock().unwrap()))
        };
        has(|record| record.told.iter().any(|told| matches!(told, Told::Hidden { .. })))
            && has(|record| {
                record
                    .told
                    .iter()
                    .any(|told| matches!(told, Told::Ended(run) if !run.changeset_id.is_empty()))
            })
            && has(|record| record.told.iter().any(|told| matches!(told, Told::Scheduled { .. })))
            && has(|record| format!("{:?}", record.watched).contains("child_session_id: \"task"))
            && has(|record| {
                record.watched.iter().filter(|event| matches!(&event.kind, Some(event::Kind::MessageAdded(said)) if said.text == TICK)).count() > 1
            })
    }
}

/// Moves a session's schedules that recur to a far day, and fails until none has a firing left.
async fn run_out(chat: Chat) -> Result<Vec<Schedule>, Status> {
    let all = stored::schedules(chat.clone()).await?;
    for Schedule { schedule_id, .. } in all.iter().filter(|one| !one.cron.is_empty()) {
        let later = request!(UpdateScheduleRequest {
            profile: &chat.api.profile,
            schedule_id: schedule_id,
            at: in_ms(FAR_MS)
        });
        chat.api.client.schedules().update_schedule(later).await?;
    }
    let soon = in_ms(FAR_MS / 2).seconds;
    let is_open = |one: &Schedule| {
        one.next_at.is_some_and(|at| at.seconds < soon)
            || one.last_firing.as_ref().is_some_and(|last| last.state().is_open())
    };
    if all.iter().any(is_open) { Err(Status::unavailable("not yet")) } else { Ok(all) }
}

impl Session {
    /// Repeats a call, at any node, until one gives an answer that is final.
    async fn insist<T, F: Future<Output = Result<T, Status>>>(
        &self,
        random: &mut Rng,
        call: impl Fn(Chat) -> F,
    ) -> Result<T, Reason> {
        let mut deadline = CALL_DEADLINE;
        timeout(PATIENCE, async {
            loop {
                match timeout(deadline, call(self.chats[random.usize(..self.chats.len())].clone()))
                    .await
                {
                    Ok(Ok(answer)) => return Ok(answer),
                    Ok(Err(status)) => match afterword_client::Error::from(status) {
                        error if error.code == Code::Unavailable => {}
                        error => {
                            if let Some(reason) = error.reason {
                                return Err(reason);
                            }
                        }
                    },
                    Err(_) => deadline *= 2,
                }
                sleep(Duration::from_millis(random.u64(10..100))).await;
            }
        })
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for an answer"))
    }

    fn note(&self, told: Told) {
        self.record.lock().unwrap().told.push(told);
    }
}

struct Client {
    session: Arc<Session>,
    name: String,
    count: u32,
    random: Rng,
    completed: watch::Sender<usize>,
}

impl Client {
    async fn run(mut self, stop: CancellationToken) {
        while !stop.is_cancelled() {
            let (word, prompt) = self.next_prompt();
            match self.random.u8(..11) {
                0..4 => self.submit(&word, &prompt).await,
                4..6 => self.hide_last_turn(&word, None).await,
                6..8 => self.hide_last_turn(&word, Some(&prompt)).await,
                8..10 => self.refine(&word).await,
                _ => self.schedule(&word, &prompt).await,
            }
            sleep(Duration::from_millis(self.random.u64(..600))).await;
        }
    }

    /// Its word is the request's id too.
    fn next_prompt(&mut self) -> (String, String) {
        self.count += 1;
        let word = format!("{}{}", self.name, self.count);
        let errand = ERRANDS[self.random.usize(..ERRANDS.len())];
        let prompt = format!("I grow {word}grow and I sell {word}sell.{errand}");
        (word, prompt)
    }

    async fn submit(&mut self, word: &str, prompt: &str) {
        let submit = |chat: Chat| async move {
            call!(chat, submit, SubmitRequest { text: prompt, request_id: word })
        };
        let run_id = self.session.insist(&mut self.random, submit).await.unwrap().run_id;
        self.session.note(Told::Stored { word: word.to_owned() });
        self.wait(&run_id).await;
    }

    async fn schedule(&mut self, word: &str, prompt: &str) {
        let at = in_ms(self.random.i64(0..2000));
        let create = |Chat { api, id }| async move {
            let request = request!(CreateScheduleRequest {
                profile: api.profile,
                request_id: word,
                prompt: prompt,
                at: at,
                session_id: id
            });
            api.client.schedules().create_schedule(request).await
        };
        self.session.insist(&mut self.random, create).await.unwrap();
        self.session.note(Told::Scheduled { prompt: prompt.to_owned() });
    }

    /// It takes no refusal for an answer, so that every review is one that some client was told of.
    async fn refine(&mut self, id: &str) {
        let refine =
            |chat: Chat| async move { call!(chat, refine, RefineRequest { request_id: id }) };
        loop {
            match self.session.insist(&mut self.random, refine).await {
                Ok(started) => return self.wait(&started.run_id).await,
                Err(Reason::SessionBusy) => sleep(Duration::from_millis(100)).await,
                Err(Reason::NothingToRefine) => {
                    let (word, prompt) = self.next_prompt();
                    self.submit(&word, &prompt).await;
                }
                Err(reason) => panic!("{reason}"),
            }
        }
    }

    /// An undo, or with a prompt an edit. It names the revision of an idle session, so that once it has been
    /// refused no copy of it that is still on its way can succeed.
    async fn hide_last_turn(&mut self, word: &str, prompt: Option<&str>) {
        let (session, random, began) = (&self.session, &mut self.random, Instant::now());
        let look = |chat: Chat| async move {
            let row = call!(chat, get_session, GetSessionRequest {})?.session.unwrap();
            Ok((
                row,
                call!(
                    chat,
                    list_messages,
                    ListMessagesRequest { newest_first: true, page_size: 12 }
                )?
                .messages,
            ))
        };
        let (row, messages) = session.insist(random, look).await.unwrap();
        let last = messages
            .iter()
            .find(|message| message.role() == Role::User)
            .map(|message| message.message_id.clone());
        session.note(Told::Displayed { asked_at: began, messages });
        let (Some(id), SessionStatus::Idle, revision) = (&last, row.status(), row.revision) else {
            return;
        };

        let hide = |chat: Chat| async move {
            Ok(match prompt {
                Some(text) => {
                    let edit = call!(
                        chat,
                        edit_turn,
                        EditTurnRequest {
                            message_id: id,
                            text: text,
                            expected_revision: revision,
                            request_id: word
                        }
                    );
                    Some(edit?.run_id)
                }
                None => call!(
                    chat,
                    undo,
                    UndoRequest { message_id: id, expected_revision: revision, request_id: word }
                )
                .map(|_| None)?,
            })
        };
        match session.insist(random, hide).await {
            Ok(run_id) => {
                session.note(Told::Hidden { message_id: id.clone(), at: Instant::now() });
                if let Some(run_id) = run_id {
                    session.note(Told::Stored { word: word.to_owned() });
                    self.wait(&run_id).await;
                }
            }
            Err(reason) => {
                assert!(
                    matches!(
                        reason,
                        Reason::SessionBusy | Reason::RevisionConflict | Reason::MessageNotFound
                    ),
                    "{reason}"
                );
            }
        }
    }

    async fn wait(&mut self, run_id: &str) {
        let wait =
            |chat: Chat| async move { call!(chat, wait_run, WaitRunRequest { run_id: run_id }) };
        let run = self.session.insist(&mut self.random, wait).await.unwrap().run.unwrap();
        self.completed
            .send_modify(|count| *count += usize::from(run.state() == RunState::Completed));
        self.session.note(Told::Ended(Box::new(run)));
    }
}

/// Watches from the start, and after any failure from its cursor at any node. It repairs nothing that it is sent, and
/// allows each call that asks, after a while.
async fn follow(session: Arc<Session>, mut random: Rng) {
    loop {
        let cursor = session.record.lock().unwrap().watched.last().map_or(0, |event| event.seq);
        let watch =
            |chat: Chat| async move { call!(chat, watch, WatchRequest { after_seq: cursor }) };
        let mut stream = session.insist(&mut random, watch).await.unwrap();
        while let Ok(Some(response)) = stream.message().await {
            if let Some(watch_response::Item::Event(event)) = response.item {
                if let Some(event::Kind::ApprovalRequested(approval)) = &event.kind {
                    tokio::spawn(allow(
                        Arc::clone(&session),
                        approval.approval_id.clone(),
                        random.fork(),
                    ));
                }
                session.record.lock().unwrap().watched.push(event);
            }
        }
    }
}

async fn allow(session: Arc<Session>, approval_id: String, mut random: Rng) {
    sleep(Duration::from_millis(random.u64(..400))).await;
    let id = &approval_id;
    let respond = |chat: Chat| async move {
        call!(
            chat,
            respond_to_approval,
            RespondToApprovalRequest {
                approval_id: id,
                decision: ApprovalDecision::Once,
                request_id: id
            }
        )
    };
    session.insist(&mut random, respond).await.unwrap();
}
