//! The report's rows: what each one means, which scenario measures it, and the figure it should reach.

use serde::{Deserialize, Serialize};

/// An experiment, which gives the figures of one or more rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scenario {
    Start,
    ShortTurn,
    LongTurn,
    Completions,
    Schedules,
    Throughput,
    Memory,
    Read,
    Undo,
    Edit,
    Append,
    Library,
    Disk,
    Rest,
    Resume,
    Command,
    Indexer,
    Watchers,
    Streams,
    Refine,
    LongerHistory,
    MoreSessions,
    MoreMemories,
    LongerReview,
    SharedKnowledge,
    Recall,
    BusyIndexer,
    Neighbour,
    Erasure,
    Workspace,
    SmallImport,
    LargeImport,
    LongRollout,
    Soak,
}

/// What a figure was measured on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    /// Afterword as one process.
    Sqlite,
    /// Afterword as three processes.
    Postgres,
    /// Afterword as one process, with its embedder on and the Responses API.
    Embedding,
    Hermes,
    SqliteSession,
    Codex,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Group {
    Main,
    Codex,
    Scale,
    Soak,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Unit {
    Milliseconds,
    PerSecond,
    Bytes,
    Ratio,
    Count,
}

#[derive(Clone, Copy)]
pub(crate) enum Reach {
    None,
    /// This many times better than the group's peer.
    Times(f64),
    /// The same, in CPU time.
    CpuTimes(f64),
    /// This many times better than SQLiteSession.
    OverSession(f64),
    AtMost(f64),
}

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) title: &'static str,
    pub(crate) group: Group,
    pub(crate) scenario: Scenario,
    pub(crate) unit: Unit,
    pub(crate) reach: Reach,
}

impl Row {
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let group = match self.group {
            Group::Main => "main",
            Group::Codex => "codex",
            Group::Scale => "scale",
            Group::Soak => "soak",
        };
        [Some(self.name), Some(group), self.name.split('-').next()].contains(&Some(name))
    }

    /// What its scenario calls it, which may serve two groups.
    pub(crate) fn measure(&self) -> &'static str {
        self.name.trim_start_matches("codex-")
    }

    /// Afterword as this row has it, and the peer that it is held against.
    pub(crate) fn rivals(&self) -> (Subject, Subject) {
        match self.group {
            Group::Codex => (Subject::Embedding, Subject::Codex),
            Group::Main | Group::Scale | Group::Soak => (Subject::Sqlite, Subject::Hermes),
        }
    }
}

/// One subject's result in one row.
#[derive(Serialize, Deserialize)]
pub(crate) struct Figure {
    #[serde(skip_serializing)]
    pub(crate) row: String,
    /// In the row's unit.
    pub(crate) value: f64,
    /// The server's mean CPU time for one operation.
    pub(crate) cpu_ms: Option<f64>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) note: String,
    /// Readings at even intervals, of a figure that is followed over time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) series: Vec<f64>,
}

impl Figure {
    pub(crate) fn new(row: &str, value: f64) -> Self {
        Self { row: row.into(), value, cpu_ms: None, note: String::new(), series: Vec::new() }
    }

    pub(crate) fn with_cpu(self, cpu_ms: f64) -> Self {
        Self { cpu_ms: Some(cpu_ms), ..self }
    }

    pub(crate) fn with_note(self, note: String) -> Self {
        Self { note, ..self }
    }
}

macro_rules! rows {
    ($($group:ident $scenario:ident $name:literal $unit:ident $reach:ident $(($figure:expr))? $title:literal;)*) => {
        &[$(Row {
            name: $name,
            title: $title,
            group: Group::$group,
            scenario: Scenario::$scenario,
            unit: Unit::$unit,
            reach: Reach::$reach $(($figure))?,
        }),*]
    };
}

const MIB: f64 = (1 << 20) as f64;
const GIB: f64 = (1 << 30) as f64;

/// A scenario's rows stand together.
pub(crate) const ROWS: &[Row] = rows! {
    Main Start "start" Milliseconds Times(25.0) "Process start to first delta";
    Main ShortTurn "turn-20" Milliseconds Times(40.0) "Warm turn to completion, 20 messages";
    Main LongTurn "turn-2000" Milliseconds Times(75.0) "Warm turn to completion, 2,000 messages";
    Main Throughput "throughput" PerSecond Times(75.0) "Turns a second, 16 sessions";
    Main Memory "memory" Bytes Times(400.0) "Memory per live session, after one turn";
    Main Read "read" Milliseconds OverSession(1.5) "Read all of 10,000 messages";
    Main Undo "undo" Milliseconds Times(50.0) "Undo at 10,000 messages";
    Main Edit "edit" Milliseconds Times(200.0) "Edit-and-resend to first delta at 10,000";
    Main Append "append" PerSecond Times(5.0) "Synced single-message appends, 8 writers";
    Main Library "list" Milliseconds Times(50.0) "List 50 of 10,000 sessions by activity";
    Main Library "search-common" Milliseconds Times(3.0) "Search 100,000 messages, common word";
    Main Library "search-rare" Milliseconds Times(1.0 / 1.5) "Search 100,000 messages, rare word";
    Main Library "search-fresh" Milliseconds None "The same, with autovacuum off and no ANALYZE by hand";
    Main Library "imported" Bytes None "Disk per imported message, with index";
    Main Disk "disk" Bytes Times(2.0) "Disk per message of a turn, with index and events";

    Codex Start "codex-start" Milliseconds Times(1.0) "Process start to first delta";
    Codex ShortTurn "codex-turn-20" Milliseconds CpuTimes(15.0) "Warm turn to completion, 20 messages";
    Codex LongTurn "codex-turn-2000" Milliseconds Times(1.0) "Warm turn to completion, 2,000 messages";
    Codex Throughput "codex-throughput" PerSecond Times(1.0) "Turns a second, 16 sessions";
    Codex Rest "codex-rest" Bytes Times(1.0) "Memory at rest, with five sessions";
    Codex Memory "codex-memory" Bytes Times(25.0) "Memory per live session, after one turn";
    Codex Resume "codex-resume" Milliseconds Times(1.0) "A cold session of 10,000 messages, to its first delta";
    Codex Command "codex-command" Milliseconds Times(1.0) "A turn with a sandboxed command";
    Codex Indexer "codex-indexer" Milliseconds None "The embedder's CPU for a message, in the background";

    Scale Completions "completions-named" Milliseconds AtMost(1.0) "A turn by chat completions over one by gRPC, 20 messages";
    Scale Completions "completions-unnamed" Milliseconds AtMost(1.0) "The same, in a session that is found by its history";
    Scale Schedules "schedules-idle" Milliseconds AtMost(0.1) "CPU a second that 10,000 idle schedules add to a server at rest";
    Scale Watchers "watchers" Bytes AtMost(GIB) "Resident memory with 10,000 watched live sessions";
    Scale Streams "streams-failed" Count AtMost(0.0) "1,000 turns streaming 50 deltas a second: failures";
    Scale Streams "streams-p50" Milliseconds None "Delay added to their deltas, p50";
    Scale Streams "streams-p99" Milliseconds AtMost(100.0) "Delay added to their deltas, p99";
    Scale Refine "refine-169" Milliseconds None "Cold Refine to its first model request, 169 messages";
    Scale Refine "refine-10000" Milliseconds None "Cold Refine to its first model request, 10,000 messages";
    Scale LongerHistory "growth-page" Ratio AtMost(1.5) "Newest page, 100,000 messages over 10,000";
    Scale LongerHistory "growth-watch" Ratio AtMost(1.5) "Watch until caught up, 100,000 messages over 10,000";
    Scale LongerHistory "growth-undo" Ratio AtMost(1.5) "Undo, 100,000 messages over 10,000";
    Scale MoreSessions "growth-list" Ratio AtMost(1.5) "List 50, 100,000 sessions over 10,000";

    Scale MoreMemories "learn-turn" Ratio AtMost(2.0) "CPU of a turn with a memory call, 30,000 memories over 300";
    Scale LongerReview "learn-review" Ratio AtMost(12.0) "CPU of a review, 10,000 messages and 250 facts over a tenth";
    Scale SharedKnowledge "learn-memory" Bytes AtMost(20.0 * MIB) "Memory that 100 live sessions add, at 3,000 memories";
    Scale Recall "recall-cpu" Milliseconds AtMost(30.0) "CPU of a Recall over 100,000 messages and 30,000 memories";
    Scale Recall "recall-growth" Ratio AtMost(10.0) "The same, over a tenth of the size";
    Scale Recall "recall-memory" Bytes AtMost(200.0 * MIB) "Memory for the embedder, that index and its vectors";
    Scale BusyIndexer "recall-turn" Ratio AtMost(1.1) "A turn while the embedder is busy, over one without an embedder";
    Scale Neighbour "wall-scans" Milliseconds AtMost(100.0) "Another profile's slowest call during the costliest checks on text";
    Scale Erasure "wall-erasure" Milliseconds AtMost(100.0) "A profile's slowest write while it deletes a session, at 400,000 messages";
    Scale Workspace "files-checkpoint" Ratio AtMost(2.0) "A checkpoint of 50,000 unchanged files, over `git status`";
    Scale Workspace "files-search" Ratio AtMost(1.5) "`search_files` in those, over ripgrep";
    Scale Workspace "files-sandbox" Milliseconds AtMost(5.0) "What the supervisor and its walls add to a command";
    Scale SmallImport "import-small" PerSecond None "Megabytes a second of a ChatGPT export of 200 MB";
    Scale SmallImport "import-small-memory" Bytes AtMost(300.0 * MIB) "Peak memory of that command and the server";
    Scale LargeImport "import-large" PerSecond None "The same of 2 GB";
    Scale LargeImport "import-large-memory" Bytes AtMost(300.0 * MIB) "Peak memory of that command and the server";
    Scale LongRollout "import-rollout" PerSecond None "The same of one rollout of Codex's of 700 MB";
    Scale LongRollout "import-rollout-memory" Bytes AtMost(300.0 * MIB) "Peak memory of that command and the server";
    Soak Soak "soak-rate" PerSecond None "Turns a second, paced";
    Soak Soak "soak-memory" Ratio AtMost(1.1) "Resident memory, last quarter's peak over the second's";
    Soak Soak "soak-descriptors" Ratio AtMost(1.1) "Descriptors, last quarter's peak over the second's";
    Soak Soak "soak-wal" Ratio AtMost(1.1) "WAL size, last quarter's peak over the second's";
};
