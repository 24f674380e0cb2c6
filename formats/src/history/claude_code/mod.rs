//! Claude Code's transcripts: a file for each session, whose rows name their parents. It keeps what was rewound.

mod rows;
mod typed;

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    path::Path,
};

use anyhow::{Result, ensure};

use super::{
    Conversation, Header, Journal, Sink, conversation::Slot, journal, object::Object, row::unknown,
    tree, values::Span,
};

const SUBAGENTS: &str = "subagents' transcripts, whose tasks and answers their parents have";
/// Rows that hold nothing of a conversation.
const BOOKKEEPING: [&str; 16] = [
    "agent-color",
    "agent-name",
    "agent-setting",
    "attribution-snapshot",
    "content-replacement",
    "file-history-delta",
    "file-history-snapshot",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "progress",
    "queue-operation",
    "system",
    "tag",
    "worktree-state",
];

/// In Claude Code's own folder, its `projects`, one of those, or one file.
pub fn find(path: &Path) -> Result<Vec<Journal>> {
    let folder = Some(path.join("projects")).filter(|projects| projects.is_dir());
    let files = journal::find(folder.as_deref().unwrap_or(path), usize::MAX, |name| {
        name.ends_with(".jsonl")
    })?;
    Ok(files
        .into_iter()
        .map(|file| Journal { files: vec![file], title: String::new(), others: Default::default() })
        .collect())
}

pub async fn read(sink: &mut impl Sink, journal: &Journal) -> Result<()> {
    let (path, mut survey) = (journal.path(), Survey::default());
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    // The rows of one that the SDK started have no mark.
    let is_subagents = name.starts_with("agent-")
        || path.ancestors().skip(1).take(3).any(|folder| folder.ends_with("subagents"));
    if !is_subagents {
        journal::each_row(sink, path, |sink, row, span| survey.note(sink, row, span))?;
    }
    if is_subagents || survey.has_sidechain && survey.leaf.is_none() {
        sink.tally(SUBAGENTS);
        sink.progress(0, journal.bytes());
        return Ok(());
    }
    ensure!(
        survey.leaf.is_some() || !survey.has_unknown,
        "it has no message of a kind that is known"
    );
    let (slots, title) = (survey.slots(), survey.title());
    let id =
        Some(survey.header.id).filter(|id| !id.is_empty()).unwrap_or_else(|| name.into_owned());
    let header = Header { id, title, source: "claude-code", ..survey.header };
    let file = File::open(path)?;
    let read = |place: usize, row: &mut _| {
        journal::revisit(&file, survey.nodes[place].span, row, rows::read)
    };
    sink.take(Conversation::new(header, slots, read), journal.bytes()).await
}

/// What a first reading finds.
#[derive(Default)]
struct Survey {
    header: Header,
    nodes: Vec<Node>,
    places: HashMap<String, usize>,
    /// The last message.
    leaf: Option<usize>,
    titles: HashMap<String, String>,
    /// Each with the row that it ends at, which may be in another file.
    summaries: Vec<(String, String)>,
    has_sidechain: bool,
    has_unknown: bool,
}

struct Node {
    span: Span,
    parent: Option<usize>,
    kind: NodeKind,
}

enum NodeKind {
    /// Anything in the user's name but results.
    Prompt,
    /// With the id that all rows of one reply have.
    Reply(String),
    /// It goes with its parent.
    Follower,
    /// It only links others.
    Link,
}

impl Survey {
    fn note(&mut self, sink: &mut impl Sink, row: &Object<'_>, span: Span) {
        if row.flag("isSidechain") {
            self.has_sidechain = true;
            return sink.tally("rows of subagents");
        }
        let kind = match &*row.text("type") {
            "assistant" => NodeKind::Reply(row.object("message").text("id")),
            "user" if rows::has_results(row) || row.flag("isMeta") => NodeKind::Follower,
            "user" => NodeKind::Prompt,
            "attachment" => NodeKind::Follower,
            "summary" => return self.summaries.push((row.text("leafUuid"), row.text("summary"))),
            kind @ ("custom-title" | "ai-title") => {
                self.titles.insert(kind.to_owned(), row.any_text(&["customTitle", "aiTitle"]));
                return;
            }
            kind if BOOKKEEPING.contains(&kind) => NodeKind::Link,
            kind => {
                self.has_unknown = true;
                sink.tally(&unknown("rows", kind));
                NodeKind::Link
            }
        };
        let (id, place) = (row.text("uuid"), self.nodes.len());
        let is_message = matches!(&*row.text("type"), "user" | "assistant");
        // A resumed session may write its earlier rows again.
        if self.places.contains_key(&id) || id.is_empty() && !is_message {
            return;
        }
        let parent = match row.any_text(&["parentUuid", "logicalParentUuid"]) {
            // Only a rewind to the very start begins anew.
            parent
                if parent.is_empty()
                    && !id.is_empty()
                    && row.text("subtype") != "compact_boundary"
                    && !row.flag("isCompactSummary") =>
            {
                None
            }
            parent => self.places.get(&parent).copied().or(self.leaf),
        };
        self.places.extend((!id.is_empty()).then_some((id, place)));
        self.nodes.push(Node { span, parent, kind });
        if is_message {
            self.leaf = Some(place);
            self.header.id = row.text("sessionId");
            self.header.created_at = self.header.created_at.or(row.time("timestamp"));
            if self.header.folder.is_empty() {
                self.header.folder = row.text("cwd");
            }
        }
    }

    /// Calls that run side by side are branches too, of which the way to the leaf has only one. So a row is abandoned
    /// only if it follows a prompt or a reply that is.
    fn slots(&self) -> Vec<Slot> {
        let Some(leaf) = self.leaf else { return Vec::new() };
        let parents = Vec::from_iter(self.nodes.iter().map(|node| node.parent));
        let mut stands = tree::way_to(&parents, leaf);
        let taken = self.nodes.iter().zip(&stands).filter(|(_, is_taken)| **is_taken);
        let replies: HashSet<_> = taken.filter_map(|(node, _)| node.reply_id()).collect();
        for (place, node) in self.nodes.iter().enumerate() {
            let follows = node.parent.is_some_and(|parent| stands[parent]);
            stands[place] |= match &node.kind {
                NodeKind::Prompt => false,
                NodeKind::Reply(_) => node.reply_id().is_some_and(|id| replies.contains(id)),
                NodeKind::Follower | NodeKind::Link => follows,
            };
        }
        let (mut slots, mut last_reply) = (Vec::new(), None);
        for (row, node) in self.nodes.iter().enumerate() {
            let is_new_reply = matches!(node.kind, NodeKind::Reply(_))
                && std::mem::replace(&mut last_reply, node.reply_id()) != node.reply_id();
            if !matches!(node.kind, NodeKind::Link) {
                slots.push(Slot { row, is_abandoned: !stands[row], goes_on: !is_new_reply });
            }
        }
        slots
    }

    fn title(&self) -> String {
        let own = self.summaries.iter().rev().filter(|(leaf, _)| self.places.contains_key(leaf));
        let given =
            ["custom-title", "ai-title"].into_iter().filter_map(|kind| self.titles.get(kind));
        given.chain(own.map(|(_, summary)| summary)).next().cloned().unwrap_or_default()
    }
}

impl Node {
    fn reply_id(&self) -> Option<&str> {
        match &self.kind {
            NodeKind::Reply(id) if !id.is_empty() => Some(id),
            _ => None,
        }
    }
}
