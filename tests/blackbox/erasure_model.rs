//! A thousand mixed operations, with a mark planted in each text. Whatever is erased along the way must be in no
//! answer, no model request and no file, and the item table must stay what a replay of the edits gives.
//!
//! `TEST_SEED` chooses another run.

use std::collections::BTreeMap;

use crate::prelude::*;

const OPERATIONS: usize = 1000;
const MAX_FAMILIES: usize = 30;

/// A session and its forks, with the marks that were said in any of them.
struct Family {
    chats: Vec<Chat>,
    marks: Vec<String>,
}

struct World {
    stack: Stack,
    api: Api,
    random: fastrand::Rng,
    families: Vec<Family>,
    /// The marks that the user has put into memories, by memory.
    written: BTreeMap<String, Vec<String>>,
    erased: Vec<String>,
    planted: usize,
}

impl World {
    /// A word that shares no root with another.
    fn mark(&mut self) -> String {
        self.planted += 1;
        let letter = |place| char::from(b"bcdfghjkmn"[self.planted / 10_usize.pow(place) % 10]);
        format!("zq{}xv", (0..4).map(letter).collect::<String>())
    }

    /// Some session, and a new mark to use in it.
    fn speaker(&mut self) -> (Chat, String) {
        let (mark, place) = (self.mark(), self.random.usize(..self.families.len()));
        let family = &mut self.families[place];
        family.marks.push(mark.clone());
        (self.random.choice(&family.chats).unwrap().clone(), mark)
    }

    /// Has the user say something, and the model make calls: in that turn, or in a review after it.
    async fn tell(&mut self, chat: &Chat, said: &str, calls: Vec<Reply>) {
        if self.random.bool() {
            self.stack.model.script([Reply::text("Fine.")]);
            chat.say(said).await;
            review(&self.stack, chat, calls).await;
        } else {
            self.stack.model.script(calls.into_iter().chain([Reply::text("Fine.")]));
            chat.say(said).await;
        }
    }

    async fn step(&mut self) {
        if self.families.len() < 3
            || self.families.len() < MAX_FAMILIES && self.random.u8(..10) == 0
        {
            let mark = self.mark();
            let chat =
                self.api.import(&self.planted.to_string(), &[format!("A topic is {mark}")]).await;
            return self.families.push(Family { chats: vec![chat], marks: vec![mark] });
        }
        let memory = self.random.choice(self.api.memories().await);
        let skill = self.random.choice(self.api.skills().await).map(|skill| skill.name);
        let (chat, mark) = self.speaker();
        let said = format!("I keep {mark}");
        let remember = Reply::remember(&format!("Keeps {mark}."), &said);
        match (self.random.u8(..100), memory, skill) {
            (0..12, Some(old), _) => {
                let content = match self.random.bool() {
                    true => format!("{} and {mark}.", old.content.trim_end_matches('.')),
                    false => format!("Keeps {mark}."),
                };
                self.tell(&chat, &said, vec![Reply::replace(&old.memory_id, &content, &said)])
                    .await;
            }
            (12..18, Some(old), _) => {
                let refused = Reply::remember(&old.content, "never said");
                self.tell(&chat, &said, vec![refused, remember]).await;
            }
            (18..21, Some(old), _) => {
                let said = format!("Forget that, for {mark}");
                let remove = json!({"action": "remove", "id": old.memory_id, "evidence": said});
                self.tell(&chat, &said, vec![Reply::call("memory", &remove)]).await;
            }
            (21..25, ..) => {
                let (name, body) = (format!("skill-{}", self.planted), format!("Keep {mark}.\n"));
                self.tell(&chat, &said, vec![Reply::write_skill("create", &name, &body, &said)])
                    .await;
            }
            (25..35, _, Some(name)) => {
                let body = format!("{}Keep {mark}.\n", self.api.skill(&name).await.body);
                let patch = Reply::write_skill("patch", &name, &body, &said);
                self.tell(&chat, &said, vec![Reply::view_skill(&name), patch]).await;
            }
            (35..43, ..) => {
                let query = self.random.choice(["keep", "keeps", "topic"]);
                self.tell(
                    &chat,
                    &said,
                    vec![Reply::call("session_search", &json!({"query": query}))],
                )
                .await;
            }
            (43..53, ..) => {
                let title = format!("{mark} {}", "long ".repeat(self.random.usize(..150)));
                call!(chat, update_session, UpdateSessionRequest { title: title }).unwrap();
            }
            (53..61, ..) => drop(chat.exec("/undo").await),
            (61..65, ..) => drop(chat.exec("/redo").await),
            (65..67, ..) => {
                let family = self.families.iter_mut().find(|family| family.marks.contains(&mark));
                family.unwrap().chats.push(chat.fork("").await);
            }
            (67..73, ..) => self.rule_on_a_changeset().await,
            (73..77, old, _) => self.write(old).await,
            (77..79, Some(old), _) => {
                know!(self.api, delete_memory, DeleteMemoryRequest { memory_id: old.memory_id })
                    .unwrap();
            }
            (79..81, ..) => self.erase_written().await,
            (81..86, ..) => self.erase_family().await,
            _ => self.tell(&chat, &said, vec![remember]).await,
        }
    }

    /// Either may find nothing to rule on.
    async fn rule_on_a_changeset(&mut self) {
        let Some(Changeset { changeset_id: id, .. }) =
            self.random.choice(self.api.changesets().await)
        else {
            return;
        };
        if know!(self.api, approve_changeset, ApproveChangesetRequest { changeset_id: &id })
            .is_err()
        {
            drop(know!(self.api, revert_changeset, RevertChangesetRequest { changeset_id: id }));
        }
    }

    async fn write(&mut self, old: Option<Memory>) {
        let (mark, is_new) = (self.mark(), self.random.bool());
        let id = old.filter(|_| !is_new).map(|old| old.memory_id).unwrap_or_default();
        let (content, request_id) = (format!("Keeps {mark}."), self.planted.to_string());
        let put = know!(
            self.api,
            put_memory,
            PutMemoryRequest { memory_id: id, content: content, request_id: request_id }
        );
        self.written.entry(put.unwrap().memory.unwrap().memory_id).or_default().push(mark);
    }

    async fn erase_written(&mut self) {
        let Some(id) = self.random.choice(self.written.keys()).cloned() else { return };
        assert!(self.stack.stores(&self.written[&id][0]).await, "what nobody erased is gone");
        self.erase(edit::Item::MemoryId(id)).await;
        self.verify_files(1).await;
    }

    async fn erase(&mut self, item: edit::Item) {
        match item {
            edit::Item::MemoryId(id) => {
                self.erased.extend(self.written.remove(&id).unwrap_or_default());
                know!(self.api, delete_memory, DeleteMemoryRequest { memory_id: id, erase: true })
                    .unwrap();
            }
            edit::Item::SkillName(name) => {
                know!(self.api, delete_skill, DeleteSkillRequest { name: name, erase: true })
                    .unwrap();
            }
        }
    }

    /// With `forget`; or without, and then each item that still has one of its marks.
    async fn erase_family(&mut self) {
        let Family { chats, marks } =
            self.families.swap_remove(self.random.usize(..self.families.len()));
        assert!(self.stack.stores(&marks[0]).await, "what nobody erased is gone");
        let forget = self.random.bool();
        for chat in chats {
            call!(chat, delete_session, DeleteSessionRequest { forget: forget }).unwrap();
        }
        if !forget {
            let mut edits = self.edits().await;
            edits.retain(|edit| marks.iter().any(|mark| edit.diff.contains(mark)));
            let items =
                edits.into_iter().filter_map(|edit| Some((format!("{:?}", edit.item), edit.item?)));
            for item in BTreeMap::from_iter(items).into_values() {
                self.erase(item).await;
            }
        }
        self.erased.extend(marks.iter().cloned());
        self.verify_files(marks.len()).await;
    }

    async fn changesets(&self) -> Vec<Changeset> {
        let page =
            know!(self.api, list_changesets, ListChangesetsRequest { page_size: 1000 }).unwrap();
        assert_eq!(page.next_page_token, "");
        page.changesets
    }

    async fn edits(&self) -> Vec<Edit> {
        self.changesets().await.into_iter().flat_map(|changeset| changeset.edits).collect()
    }

    async fn verify_files(&self, latest: usize) {
        let marks = &self.erased[self.erased.len() - latest..];
        if let Some(mark) = self.stack.stores_any(marks).await {
            self.verify_answers().await;
            panic!("{mark} is in the store");
        }
    }

    async fn verify_answers(&self) {
        let api = &self.api;
        let mut answers = format!("{:#?}", (self.changesets().await, api.memories().await));
        for skill in api.skills().await {
            answers += &format!("{:#?}", api.skill(&skill.name).await);
        }
        for chat in self.families.iter().flat_map(|family| &family.chats) {
            self.stack.model.script([Reply::text("Fine.")]);
            chat.say("Go on").await;
            let runs = call!(chat, list_runs, ListRunsRequest { page_size: 1000 }).unwrap();
            let stored = (
                chat.get().await,
                chat.messages(MessageView::Audit).await,
                chat.events().await,
                runs,
            );
            answers += &format!("{stored:#?}{:#?}", self.stack.model.last_request().body);
        }
        self.stack.model.forget_requests();
        let erased = regex::Regex::new(&self.erased.join("|")).unwrap();
        if let Some(found) = erased.find(&answers).filter(|_| !self.erased.is_empty()) {
            let around = found.start().saturating_sub(1500)..answers.len().min(found.end() + 500);
            panic!(
                "{} is in an answer: {}",
                found.as_str(),
                String::from_utf8_lossy(&answers.as_bytes()[around])
            );
        }
    }

    /// An item is the applied edit with its highest version, unless that removes it.
    async fn verify_items(&self) {
        let mut edits = self.edits().await;
        edits.retain(|edit| edit.outcome() == EditOutcome::Applied);
        edits.sort_by_key(|edit| edit.version);
        let mut replayed = BTreeMap::new();
        for edit in edits {
            let (edit::Item::MemoryId(name) | edit::Item::SkillName(name)) =
                edit.item.clone().unwrap();
            match edit.action() {
                EditAction::Remove => replayed.remove(&name),
                _ => replayed.insert(name, (edit.version, edit.content)),
            };
        }
        let memories =
            self.api.memories().await.into_iter().map(|m| (m.memory_id, (m.version, m.content)));
        let skills =
            know!(self.api, list_skills, ListSkillsRequest { page_size: 1000 }).unwrap().skills;
        let skills =
            skills.into_iter().map(|skill| (skill.name, (skill.version, skill.description)));
        assert_eq!(BTreeMap::from_iter(memories.chain(skills)), replayed);
    }
}

#[tokio::test]
async fn what_is_erased_among_a_thousand_operations_is_nowhere() {
    let seed = std::env::var("TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("TEST_SEED={seed}");
    let stack = setup().set("context_window", 1_000_000).set("log", "info").start().await;
    let (families, written, erased) = Default::default();
    let (api, random) = (stack.api().await, fastrand::Rng::with_seed(seed));
    let mut world = World { stack, api, random, families, written, erased, planted: 0 };
    for done in 1..=OPERATIONS {
        Box::pin(world.step()).await;
        if done % 50 == 0 {
            world.verify_items().await;
        }
        if done % 250 == 0 {
            world.verify_answers().await;
        }
    }
    assert!(world.erased.len() > 100);
    world.verify_files(world.erased.len()).await;
    run(&world.stack, &["check"]).await;
}
