//! What is left of an item's history when some of its edits are erased. Pure.
//!
//! An edit holds its item's whole text, so the agent's later edits carry on what an erased one brought in. That is
//! taken out of them. What the user has written since is theirs, and stays as it is.

use std::collections::{BTreeSet, HashMap, HashSet};

use afterword_kit::text::cut;
use afterword_proto::{
    internal::v1::{EditRecord, Item, item::Kind},
    v1::{Author, Memory, Role, Skill},
};

use super::claim::{MAX_MEMORY_BYTES, text_of};
use crate::{
    terms::{spans, term},
    words::{stems, words},
};

#[derive(Default)]
pub struct Erasure {
    /// Each edit that goes or changes, as it was, and as it becomes if it stays.
    pub changes: Vec<(EditRecord, Option<EditRecord>)>,
    /// The terms that the item had, and that none of its edits has any more.
    pub lost_terms: BTreeSet<String>,
    /// By changeset: the versions that must leave its review's summary.
    pub summarised: Vec<(String, Item)>,
}

/// How far an erasure reaches.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// The edits alone. Later ones stay whole.
    Edits,
    /// Also what the agent's later edits took over from them.
    Text,
}

/// What erased edits have brought into the text of one that is, or that follows, one of them.
#[derive(Clone, Default)]
struct Taint {
    lines: HashSet<String>,
    stems: HashSet<String>,
    paths: HashSet<String>,
    /// The lines of a skill's instructions that they took out, by the line before, which is empty at the start.
    displaced: HashMap<String, String>,
    /// The words of the memory that it follows.
    previous: Option<String>,
    /// Among the edits that stay, the place of the last one that it follows.
    base: Option<usize>,
}

/// `history` is one item's edits in the order they were made, each with its citations.
pub fn erase(
    history: Vec<EditRecord>,
    reach: Reach,
    is_doomed: impl Fn(&EditRecord) -> bool,
) -> Erasure {
    let (mut kept, mut taints) = (Vec::<EditRecord>::new(), HashMap::<&str, Taint>::new());
    for edit in &history {
        let mut taint = taints.get(&*edit.before_edit_id).cloned().unwrap_or_default();
        let base = taint.base.map(|place| &kept[place]);
        let base_item = base.filter(|base| !base.removes()).map(EditRecord::item);
        let item = if is_doomed(edit) {
            None
        } else if edit.removes() || edit.author() != Author::Agent && !taint.is_only_moved(edit) {
            Some(std::mem::take(&mut taint).without_when(edit.item().clone()))
        } else {
            taint.cleanse(edit, base_item).map(|item| taint.without_when(item))
        };
        taint.previous = edit.item().as_memory().map(|memory| memory.content.clone());
        match item {
            Some(item) => {
                let before_edit_id = base.map(|base| base.edit_id.clone()).unwrap_or_default();
                taint.base = Some(kept.len());
                kept.push(EditRecord { item: Some(item), before_edit_id, ..edit.clone() });
            }
            None if reach == Reach::Text => taint.add(edit.item(), base_item),
            None => {}
        }
        taints.insert(&edit.edit_id, taint);
    }
    // A removal stays for as long as there is something that it keeps away.
    if kept.iter().all(EditRecord::removes) {
        kept.clear();
    }
    compare(history, kept)
}

fn compare(history: Vec<EditRecord>, kept: Vec<EditRecord>) -> Erasure {
    let terms_of = |edit: &EditRecord| terms_of(edit.item());
    let last_version = history.iter().map(EditRecord::version).max().unwrap_or(0);
    let kept_terms: HashSet<_> = kept.iter().flat_map(terms_of).collect();
    let mut kept: HashMap<_, _> =
        kept.into_iter().map(|edit| (edit.edit_id.clone(), edit)).collect();
    let removals: Vec<_> = history
        .iter()
        .filter(|edit| edit.removes())
        .map(|edit| (edit.changeset_id.clone(), edit.before_edit_id.clone()))
        .collect();
    let mut erasure = Erasure::default();
    for old in history {
        let mut new = kept.remove(&old.edit_id);
        if new.as_ref() == Some(&old) {
            continue;
        }
        if let Some(new) = &mut new {
            // It may name some of the words.
            new.detail.clear();
            // Whoever has read the text as it was must not build on that.
            if new.item != old.item && old.version() == last_version && last_version > 0 {
                new.ruling.get_or_insert_default().version += 1;
            }
        }
        erasure
            .lost_terms
            .extend(terms_of(&old).into_iter().filter(|term| !kept_terms.contains(term)));
        if new.as_ref().is_none_or(|new| new.item != old.item) || !old.detail.is_empty() {
            erasure.summarised.push((old.changeset_id.clone(), old.item().clone()));
        }
        erasure.changes.push((old, new));
    }
    // A removal's entry shows what it removed.
    let changed: HashMap<_, _> =
        erasure.changes.iter().map(|(old, _)| (&old.edit_id, old.item())).collect();
    for (changeset_id, before_edit_id) in removals {
        erasure
            .summarised
            .extend(changed.get(&before_edit_id).map(|item| (changeset_id, (*item).clone())));
    }
    erasure
}

fn terms_of(item: &Item) -> Vec<String> {
    words(&text_of(item)).iter().map(|word| term(word.written)).collect()
}

pub fn has_any_term(item: &Item, terms: &BTreeSet<String>) -> bool {
    terms_of(item).iter().any(|term| terms.contains(term))
}

/// A quote with `…` for each of some terms, but for grammar and those that its own item has.
pub fn quote_without(quote: &str, lost_terms: &BTreeSet<String>, own: &Item) -> String {
    let (kept, mut left, mut read) = (stems(&text_of(own)), String::new(), 0);
    for span in spans(quote, true) {
        let word = &quote[span.clone()];
        if lost_terms.contains(&term(word)) && !stems(word).is_subset(&kept) {
            left.extend([quote.get(read..span.start).unwrap_or_default(), "…"]);
            read = span.end;
        }
    }
    left + &quote[read..]
}

impl Taint {
    fn add(&mut self, erased: &Item, base: Option<&Item>) {
        let (new, old) = (text_of(erased), base.map(text_of).unwrap_or_default());
        let old_lines: HashSet<_> = old.lines().collect();
        let is_new =
            |line: &&str| line.contains(char::is_alphanumeric) && !old_lines.contains(line);
        self.lines.extend(new.lines().filter(is_new).map(str::to_owned));
        self.stems.extend(stems(&new).difference(&stems(&old)).cloned());

        if let Some((new, old)) = erased.as_skill().zip(base.and_then(Item::as_skill)) {
            self.displaced = displaced(&old.body, &new.body);
        }
        let [new, old] = [Some(erased), base].map(|item| -> HashSet<_> {
            let files = item.and_then(Item::as_skill).into_iter().flat_map(|skill| &skill.files);
            files.map(|file| (file.path.clone(), file.sha256.clone())).collect()
        });
        self.paths.extend(new.difference(&old).map(|(path, _)| path.clone()));
    }

    /// To pin a memory, or to give it to a project, is not to write it.
    fn is_only_moved(&self, edit: &EditRecord) -> bool {
        edit.item()
            .as_memory()
            .is_some_and(|memory| Some(&memory.content) == self.previous.as_ref())
    }

    /// A memory's `when` may be an erased version's.
    fn without_when(&self, mut item: Item) -> Item {
        if let Some(Kind::Memory(memory)) = item.kind.as_mut().filter(|_| !self.lines.is_empty()) {
            memory.when.clear();
        }
        item
    }

    /// The edit's item without what it carries on. `None` if nothing whole is left.
    fn cleanse(&mut self, edit: &EditRecord, base: Option<&Item>) -> Option<Item> {
        if edit.leaves_a_remainder() {
            return Some(edit.item().clone()).filter(|item| !self.is_in(item.gist()));
        }
        let evidence: Vec<_> = edit.citations.iter().flat_map(|cited| &cited.evidence).collect();
        for stem in evidence.iter().flat_map(|evidence| stems(&evidence.quote)) {
            self.stems.remove(&stem);
        }
        match &edit.item().kind {
            Some(Kind::Skill(skill)) => self.cleanse_skill(skill, base.and_then(Item::as_skill)),
            // A memory is one statement, and its quote is all of it that is surely its own.
            Some(Kind::Memory(memory)) if self.is_in(&memory.content) => {
                let said = evidence.iter().rfind(|evidence| evidence.role() == Role::User)?;
                let content = format!("The user said: {}", said.quote);
                let content = cut(&content, MAX_MEMORY_BYTES).to_owned();
                Some(Memory { content, ..memory.clone() }.into())
            }
            Some(Kind::Memory(_)) | None => Some(edit.item().clone()),
        }
    }

    fn cleanse_skill(&self, skill: &Skill, base: Option<&Skill>) -> Option<Item> {
        let mut skill = skill.clone();
        if self.is_in(&skill.description) {
            skill.description.clone_from(&base?.description);
        }
        skill.body = self.cleanse_lines(&skill.body);
        if skill.body.trim().is_empty() {
            skill.body.clone_from(&base?.body);
        }
        let earlier = base.iter().flat_map(|base| &base.files);
        skill.files.retain(|file| !self.paths.contains(&file.path));
        skill.files.extend(earlier.filter(|file| self.paths.contains(&file.path)).cloned());
        skill.files.sort_by(|one, other| one.path.cmp(&other.path));
        Some(skill.into())
    }

    /// Where a line goes, those come back that it had taken the place of.
    fn cleanse_lines(&self, body: &str) -> String {
        let present: HashSet<_> = body.lines().collect();
        let is_adrift =
            |(before, _): &(&String, _)| before.is_empty() || !present.contains(before.as_str());
        let mut due: Vec<_> = self.displaced.iter().filter(is_adrift).collect();
        due.sort();
        let (mut clean, mut restored) = (String::new(), HashSet::new());
        for line in body.split_inclusive('\n') {
            if !self.is_in(line) {
                clean.push_str(line);
                due.extend(line.lines().next().and_then(|line| self.displaced.get_key_value(line)));
                continue;
            }
            let lines = due
                .drain(..)
                .filter(|(before, _)| restored.insert(*before))
                .flat_map(|(_, lines)| lines.lines());
            clean
                .extend(lines.filter(|line| !present.contains(line)).flat_map(|line| [line, "\n"]));
        }
        clean
    }

    fn is_in(&self, text: &str) -> bool {
        text.lines().any(|line| self.lines.contains(line))
            || !self.stems.is_empty() && stems(text).iter().any(|stem| self.stems.contains(stem))
    }
}

/// The lines of `old` that `new` lacks, by the last line before them that it has.
fn displaced(old: &str, new: &str) -> HashMap<String, String> {
    let (kept, mut before): (HashSet<_>, _) = (new.lines().collect(), "");
    let mut displaced = HashMap::<_, String>::new();
    for line in old.lines().filter(|line| !line.trim().is_empty()) {
        match kept.contains(line) {
            true => before = line,
            false => displaced.entry(before.to_owned()).or_default().extend([line, "\n"]),
        }
    }
    displaced
}

#[cfg(test)]
mod tests {
    use afterword_proto::{
        internal::v1::Citation,
        v1::{EditAction, Evidence},
    };

    use super::*;

    /// Each step is an edit's text and its quote. One without a quote is doomed, `-` is a removal, and `!` as the
    /// quote is the user's own edit.
    #[track_caller]
    fn check(item: fn(&str) -> Item, steps: &[(&str, &str)], expected: &[&str]) {
        let edit = |(number, (text, quote)): (usize, &(&str, &str))| {
            let evidence =
                Evidence { quote: (*quote).into(), role: Role::User.into(), ..Evidence::default() };
            let citation = Citation { evidence: Some(evidence), ..Citation::default() };
            EditRecord {
                edit_id: number.to_string(),
                before_edit_id: number.checked_sub(1).map(|n| n.to_string()).unwrap_or_default(),
                author: if *quote == "!" { Author::User } else { Author::Agent }.into(),
                action: if *text == "-" { EditAction::Remove } else { EditAction::Replace }.into(),
                item: Some(item(text)),
                citations: Vec::from_iter((!matches!(*quote, "" | "!")).then_some(citation)),
                ..EditRecord::default()
            }
        };
        let history: Vec<_> = steps.iter().enumerate().map(edit).collect();
        let changes = erase(history.clone(), Reach::Text, |edit| {
            edit.citations.is_empty() && edit.author() == Author::Agent
        })
        .changes;
        let after = |edit: &EditRecord| match changes.iter().find(|(old, _)| old == edit) {
            Some((_, new)) => new.clone(),
            None => Some(edit.clone()),
        };
        let text = |edit: EditRecord| {
            edit.item().as_skill().map_or(edit.item().gist(), |s| &s.body).to_owned()
        };
        assert_eq!(history.iter().filter_map(after).map(text).collect::<Vec<_>>(), expected);
    }

    fn memory(content: &str) -> Item {
        Memory { content: content.into(), ..Memory::default() }.into()
    }

    fn skill(body: &str) -> Item {
        Skill { description: "For releases.".into(), body: body.into(), ..Skill::default() }.into()
    }

    #[test]
    fn a_correction_in_the_users_own_words_stays() {
        let steps = [("Lives in Oslo.", ""), ("Lives in Bergen.", "I live in Bergen")];
        check(memory, &steps, &["Lives in Bergen."]);
    }

    #[test]
    fn a_memory_that_carries_erased_words_becomes_its_quote() {
        let steps = [("Keeps bees.", ""), ("Keeps bees and goats.", "I also keep goats")];
        check(memory, &steps, &["The user said: I also keep goats"]);
    }

    #[test]
    fn later_patches_lose_the_erased_lines_even_if_they_reworded_them() {
        let steps = [
            ("Tag it.\n", "tag it"),
            ("Tag it.\nAsk zebra.\n", ""),
            ("Tag it.\nAsk zebra.\nSign it.\n", "sign it"),
            ("Tag it.\nPhone zebra twice on Monday.\nSign it.\n", "phone twice on Monday"),
        ];
        check(skill, &steps, &["Tag it.\n", "Tag it.\nSign it.\n", "Tag it.\nSign it.\n"]);
    }

    #[test]
    fn a_line_that_an_erased_edit_reworded_comes_back() {
        let steps = [
            ("Tag it.\nBuild it.\n", "tag it"),
            ("Tag it.\nBuild it on zebra.\n", ""),
            ("Tag it.\nBuild it on zebra.\nSign it.\n", "sign it"),
        ];
        check(skill, &steps, &["Tag it.\nBuild it.\n", "Tag it.\nBuild it.\nSign it.\n"]);
    }

    #[test]
    fn patches_go_with_the_skill_that_they_were_made_on() {
        check(skill, &[("Ask zebra.\n", ""), ("Ask zebra.\nSign it.\n", "sign it")], &[]);
    }

    #[test]
    fn what_the_user_wrote_since_is_left_alone() {
        let steps =
            [("Keeps bees.", ""), ("Keeps many bees.", "!"), ("Keeps many wild bees.", "wild")];
        check(memory, &steps, &["Keeps many bees.", "Keeps many wild bees."]);
    }

    #[test]
    fn a_pin_is_erased_with_the_memory_that_it_pinned() {
        check(memory, &[("Keeps bees.", ""), ("Keeps bees.", "!")], &[]);
    }

    #[test]
    fn a_removal_stays_only_while_it_keeps_something_away() {
        check(
            memory,
            &[("In Oslo.", "Oslo"), ("In Bergen.", ""), ("-", "forget")],
            &["In Oslo.", "-"],
        );
        check(memory, &[("In Oslo.", ""), ("-", "forget")], &[]);
    }
}
