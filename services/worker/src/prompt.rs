//! The system prompt. Pure, and free of clocks and counters, so that providers' caches stay warm.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use afterword_kit::text::{abridge, preview};
use afterword_proto::{
    handle,
    internal::v1::LaunchPolicy,
    v1::{Author, Memory, RecalledItem, Skill},
};

use crate::{calendar::Calendar, model::ModelOptions, offer::Offer, workspace::briefing};

const OPENING: &str = include_str!("../prompts/system.md");
const MEMORY_TOOLS: &str = include_str!("../prompts/memory_tools.md");
const STANDING: &str = include_str!("../prompts/standing.md");
const MEMORIES: &str = include_str!("../prompts/memories.md");
const SKILLS: &str = include_str!("../prompts/skills.md");
const SKILLS_BY_NAME: &str = include_str!("../prompts/skills_by_name.md");
const SKILLS_NAMED: &str = include_str!("../prompts/skills_named.md");
const TOOL_SERVERS: &str = include_str!("../prompts/tool_servers.md");

/// The specification's limit, which published skills go beyond.
const DESCRIPTION_CHARS: usize = 1024;
/// All MCP servers' instructions together may fill this share of the model's window, up to this many bytes.
const SERVERS_SHARE: usize = 8;
const MAX_SERVERS_BYTES: usize = 32 << 10;
/// Knowledge may fill this share of the model's window.
const WINDOW_SHARE: usize = 4;
/// Where not all memories fit: what the system prompt has of them, unless more is pinned, and what one prompt recalls.
const CORE_BYTES: usize = 2048;
const RECALL_BYTES: usize = 5120;

/// A system prompt that speaks of no tool and no knowledge.
pub(crate) fn opening(policy: &LaunchPolicy) -> &str {
    if policy.instructions.is_empty() { OPENING.trim_end() } else { &policy.instructions }
}

pub(crate) fn system(
    policy: &LaunchPolicy,
    servers: &BTreeMap<String, String>,
    knowledge: &Lists,
    model: &ModelOptions,
) -> String {
    let mut opening = match &*policy.instructions {
        "" if model.tools && policy.parent.is_none() => {
            format!("{} {}", OPENING.trim_end(), MEMORY_TOOLS.trim_end())
        }
        _ => opening(policy).to_owned(),
    };
    if !policy.project.is_empty() {
        opening
            .push_str(&format!("\n\nThis conversation belongs to the project: {}", policy.project));
    }
    if let Some(workspace) = &policy.workspace {
        opening = format!("{opening}\n\n{}", briefing(workspace, model.window_bytes()));
    }
    let servers = server_lines(servers, model);
    let skills_heading = if model.tools { SKILLS_BY_NAME } else { SKILLS };
    let sections = [
        (STANDING, &policy.standing_instructions),
        (TOOL_SERVERS, &servers),
        (MEMORIES, &knowledge.memories),
        (skills_heading, &knowledge.skills),
    ]
    .into_iter()
    .filter(|(_, list)| !list.is_empty());
    sections.fold(opening, |prompt, (heading, list)| format!("{prompt}\n\n{heading}{list}"))
}

/// Each server's instructions, in an equal share of the room.
fn server_lines(servers: &BTreeMap<String, String>, model: &ModelOptions) -> String {
    let room = MAX_SERVERS_BYTES.min(model.window_bytes() / SERVERS_SHARE) / servers.len().max(1);
    let entry = |(server, said): (&String, &String)| {
        abridge(&indented(format!("- {server}:"), said), room).replace("\n[…]\n", " […] ")
    };
    servers.iter().filter(|_| model.tools).map(entry).collect::<Vec<_>>().join("\n")
}

/// What a model is told of skills that the system prompt does not list, at the head of a message that names them. So
/// the requests before that message stay as they were.
pub(crate) fn named_skills<'a>(
    skills: impl Iterator<Item = &'a Skill>,
    model: &ModelOptions,
) -> Option<String> {
    let lines = |skill: &Skill| match Offer::of(skill) {
        Offer::Never => format!("- {}: (It is for another operating system. Say so.)", skill.name),
        Offer::Always | Offer::WhenNamed => skill_lines(skill, model.tools),
    };
    let list = skills.map(lines).collect::<Vec<_>>().join("\n");
    let room = model.window_bytes() / WINDOW_SHARE;
    (!list.is_empty()).then(|| format!("{SKILLS_NAMED}{}", abridge(&list, room)))
}

/// All that the lists of memories and skills depend on, beside those.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Room {
    pub(crate) bytes: usize,
    pub(crate) has_tools: bool,
}

impl Room {
    pub(crate) fn of(model: &ModelOptions, max_bytes: usize) -> Self {
        Self { bytes: max_bytes.min(model.window_bytes() / WINDOW_SHARE), has_tools: model.tools }
    }

    /// The least that a memory's line takes beside its text.
    pub(crate) fn bytes_per_memory(self) -> usize {
        "-  (2026-01-01)\n".len() + if self.has_tools { ", id 01234567".len() } else { 0 }
    }

    pub(crate) fn for_recall(self) -> usize {
        RECALL_BYTES.min(self.bytes.max(1024) / 2)
    }
}

/// The memories and the skills that fit. Either may use what the other leaves of its half.
#[derive(Default)]
pub(crate) struct Lists {
    pub(crate) memories: String,
    pub(crate) skills: String,
    /// Their places among those that were given, in order.
    pub(crate) listed_skills: Vec<usize>,
    /// Each as its [`Self::mark`].
    pub(crate) listed_memories: Vec<u64>,
    leaves_some_out: bool,
}

impl Lists {
    /// With `more`, the profile has other memories too.
    pub(crate) fn new(
        mut memories: Vec<Memory>,
        more: bool,
        skills: &[Skill],
        room: Room,
        calendar: &Calendar,
    ) -> Self {
        let Room { bytes, has_tools } = room;
        // Ids sort by age.
        memories.sort_by(|one, other| one.memory_id.cmp(&other.memory_id));
        let entry = |(place, memory): (usize, &Memory)| {
            let line = item_line(&memory.clone().into(), calendar, has_tools);
            Entry {
                is_pinned: memory.pinned,
                ..Entry::new(place, line, memory.author(), memory.updated_at)
            }
        };
        let mut entries: Vec<_> = memories.iter().enumerate().map(entry).collect();
        let offered = (0..).zip(skills).filter(|(_, skill)| Offer::of(skill) == Offer::Always);
        let skills: Vec<_> = offered
            .map(|(place, s)| {
                Entry::new(place, skill_lines(s, has_tools), s.author(), s.updated_at)
            })
            .collect();
        let size =
            |entries: &[Entry]| entries.iter().map(|entry| entry.text.len() + 1).sum::<usize>();
        let mut for_memories = bytes - size(&skills).min(bytes / 2);
        let overflows = more || size(&entries) > for_memories;
        if overflows {
            // The newest of the rest would be there by chance. Each prompt recalls those that bear on it.
            entries.retain(|entry| entry.is_pinned || !entry.rank.0);
            let pinned = entries
                .iter()
                .filter(|entry| entry.is_pinned)
                .map(|entry| entry.text.len() + 1)
                .sum();
            for_memories = for_memories.min(CORE_BYTES.max(pinned));
        }
        let (lines, places) = fit(entries, overflows, Room { bytes: for_memories, ..room });
        let offered = skills.len();
        let (skills, listed_skills) =
            fit(skills, false, Room { bytes: bytes.saturating_sub(lines.len()), ..room });
        let listed_memories = places
            .into_iter()
            .map(|place| Self::mark(&memories[place].memory_id, memories[place].version))
            .collect();
        Self {
            memories: lines,
            skills,
            leaves_some_out: overflows || listed_skills.len() < offered,
            listed_skills,
            listed_memories,
        }
    }

    /// Whether nothing was left out for want of room.
    pub(crate) fn is_whole(&self) -> bool {
        !self.leaves_some_out
    }

    pub(crate) fn len(&self) -> usize {
        self.memories.len() + self.skills.len()
    }

    /// Stands for one version of a memory, in less room than its id takes.
    pub(crate) fn mark(memory_id: &str, version: u32) -> u64 {
        let mut hasher = DefaultHasher::new();
        (memory_id, version).hash(&mut hasher);
        hasher.finish()
    }
}

/// One line, so that no content can pass for a heading or another entry.
pub(crate) fn item_line(item: &RecalledItem, calendar: &Calendar, has_tools: bool) -> String {
    let (text, day) = (preview(&item.text, usize::MAX), calendar.day(item.said_at));
    match &*item.skill_name {
        "" if has_tools => format!("- {text} ({day}, id {})", handle(&item.memory_id)),
        // Ids are for the memory tool. A model without it would only repeat them.
        "" => format!("- {text} ({day})"),
        name => format!("- The skill {name}: {text}"),
    }
}

/// A model that cannot call `skill_view` is given the body too.
pub(crate) fn skill_lines(skill: &Skill, has_tools: bool) -> String {
    let head = format!("- {}: {}", skill.name, preview(&skill.description, DESCRIPTION_CHARS));
    if has_tools { head } else { indented(head, &skill.body) }
}

/// So that no line of `text` can pass for a heading or another entry.
fn indented(mut head: String, text: &str) -> String {
    head.extend(text.trim().lines().flat_map(|line| ["\n    ", line]));
    head
}

struct Entry {
    place: usize,
    text: String,
    is_pinned: bool,
    /// Beside the pinned, the lowest is the last to be left out: the user's own, and then the newest.
    rank: (bool, Reverse<(i64, i32)>),
}

impl Entry {
    fn new(
        place: usize,
        text: String,
        author: Author,
        updated_at: Option<prost_types::Timestamp>,
    ) -> Self {
        let updated_at = updated_at.unwrap_or_default();
        Self {
            place,
            text,
            is_pinned: false,
            rank: (author == Author::Agent, Reverse((updated_at.seconds, updated_at.nanos))),
        }
    }
}

/// The lines that fit, and their places.
fn fit(mut entries: Vec<Entry>, more: bool, mut room: Room) -> (String, Vec<usize>) {
    let count = entries.len();
    entries.sort_by_key(|entry| (!entry.is_pinned, entry.rank));
    entries.retain(|entry| {
        room.bytes.checked_sub(entry.text.len() + 1).map(|left| room.bytes = left).is_some()
    });
    entries.sort_by_key(|entry| entry.place);
    let more = ((more || entries.len() < count) && room.has_tools)
        .then_some("(Some more are not shown; `session_search` finds them.)");
    let lines: Vec<_> = entries.iter().map(|entry| &*entry.text).chain(more).collect();
    (lines.join("\n"), entries.iter().map(|entry| entry.place).collect())
}
