-- One profile's data. The `profile` columns are here so that each query is written once, for
-- this file and for PostgreSQL. Times are microseconds since 1970. Whatever holds users' text is
-- a protobuf message of afterword.internal.v1, named beside its column.

CREATE TABLE sessions (
    session_key        INTEGER PRIMARY KEY,
    profile            TEXT NOT NULL,
    session_id         TEXT NOT NULL,
    instance_id        TEXT NOT NULL,
    owner              TEXT,
    epoch              INTEGER NOT NULL,
    commit_count       INTEGER NOT NULL,
    revision           INTEGER NOT NULL,
    event_seq          INTEGER NOT NULL,
    rewritten_at       INTEGER NOT NULL,
    last_position      INTEGER NOT NULL,
    reset_after        INTEGER NOT NULL,
    indexed_through    INTEGER NOT NULL DEFAULT 0,
    knowledge_snapshot INTEGER NOT NULL,
    has_open_runs      INTEGER NOT NULL,
    quiet_since        INTEGER,
    source             TEXT NOT NULL,
    source_key         TEXT,
    pinned             INTEGER NOT NULL,
    archived           INTEGER NOT NULL,
    updated_at         INTEGER NOT NULL,
    detail             BLOB NOT NULL, -- SessionDetail
    UNIQUE (profile, session_id)
) STRICT;
CREATE INDEX sessions_by_activity ON sessions (profile, updated_at, session_id);
CREATE INDEX sessions_with_open_runs ON sessions (profile) WHERE has_open_runs = 1;
CREATE INDEX quiet_sessions ON sessions (profile, quiet_since) WHERE quiet_since IS NOT NULL;
CREATE INDEX sessions_to_index ON sessions (profile) WHERE indexed_through < last_position;
CREATE UNIQUE INDEX sessions_by_source_key ON sessions (profile, source_key)
    WHERE source_key IS NOT NULL;

CREATE TABLE messages (
    message_key  INTEGER PRIMARY KEY,
    session_key  INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position     INTEGER NOT NULL,
    message_id   TEXT NOT NULL,
    role         INTEGER NOT NULL,
    turn_id      TEXT NOT NULL,
    turn_ordinal INTEGER NOT NULL,
    visibility   INTEGER NOT NULL,
    interrupted  INTEGER NOT NULL,
    steering     INTEGER NOT NULL,
    rewound_by   TEXT,
    created_at   INTEGER NOT NULL,
    external_id  TEXT,
    origin_id    TEXT,
    -- In a fork, the message_key of the first original, which may be gone.
    root_key     INTEGER,
    parts        BLOB NOT NULL, -- Parts
    UNIQUE (session_key, position)
) STRICT;
CREATE INDEX copies ON messages (root_key) WHERE root_key IS NOT NULL;
CREATE UNIQUE INDEX messages_by_external_id ON messages (session_key, external_id)
    WHERE external_id IS NOT NULL;

-- Attachments and tool sets, by content. One is erased with the last session that refers to it.
CREATE TABLE blobs (
    profile TEXT NOT NULL,
    sha256  TEXT NOT NULL,
    data    BLOB NOT NULL,
    PRIMARY KEY (profile, sha256)
) STRICT;

CREATE TABLE blob_refs (
    session_key INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    profile     TEXT NOT NULL,
    sha256      TEXT NOT NULL,
    PRIMARY KEY (session_key, sha256)
) STRICT;
CREATE INDEX blob_refs_by_blob ON blob_refs (profile, sha256);

-- Standing approvals. One without a session holds for the whole profile.
CREATE TABLE grants (
    profile     TEXT NOT NULL,
    tool        TEXT NOT NULL,
    session_key INTEGER REFERENCES sessions ON DELETE CASCADE
) STRICT;
CREATE INDEX grants_by_session ON grants (session_key, profile);

CREATE TABLE compactions (
    session_key      INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    revision         INTEGER NOT NULL,
    through_position INTEGER NOT NULL,
    rewound_by       TEXT,
    record           BLOB NOT NULL, -- CompactionRecord
    PRIMARY KEY (session_key, revision)
) STRICT;

CREATE TABLE runs (
    session_key INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number      INTEGER NOT NULL,
    run_id      TEXT NOT NULL,
    is_open     INTEGER NOT NULL,
    record      BLOB NOT NULL, -- RunRecord, without its id and number
    PRIMARY KEY (session_key, number)
) STRICT;
CREATE INDEX runs_by_id ON runs (run_id);
CREATE INDEX open_runs ON runs (session_key, number) WHERE is_open = 1;

CREATE TABLE events (
    session_key INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq         INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    record      BLOB NOT NULL, -- EventRecord, without its seq and time
    PRIMARY KEY (session_key, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE receipts (
    profile     TEXT NOT NULL,
    request_id  TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    response    BLOB NOT NULL,
    created_at  INTEGER NOT NULL,
    -- A response may hold a session's text, so it is erased with that session.
    session_key INTEGER,
    PRIMARY KEY (profile, request_id)
) STRICT;

-- Whatever changes a profile's knowledge locks its row here first, and raises the revision.
CREATE TABLE knowledge (
    profile  TEXT NOT NULL PRIMARY KEY,
    revision INTEGER NOT NULL
) STRICT;

CREATE TABLE changesets (
    changeset_id TEXT PRIMARY KEY,
    profile      TEXT NOT NULL,
    revision     INTEGER NOT NULL,
    session_id   TEXT NOT NULL,
    record       BLOB NOT NULL, -- ChangesetRecord
    UNIQUE (profile, revision)
) STRICT;

CREATE TABLE edits (
    edit_id      TEXT PRIMARY KEY,
    changeset_id TEXT NOT NULL REFERENCES changesets ON DELETE CASCADE,
    profile      TEXT NOT NULL,
    item_key     TEXT NOT NULL,
    removes      INTEGER NOT NULL,
    -- It stands only as long as one of its citations does.
    anchored     INTEGER NOT NULL,
    outcome      INTEGER NOT NULL,
    version      INTEGER NOT NULL,
    ruled_at     INTEGER NOT NULL,
    -- The knowledge revision that gave it its outcome.
    revision     INTEGER NOT NULL,
    record       BLOB NOT NULL -- EditRecord
) STRICT;
CREATE INDEX edits_by_item ON edits (profile, item_key, edit_id);
CREATE INDEX edits_by_changeset ON edits (changeset_id);

CREATE TABLE citations (
    edit_id     TEXT NOT NULL REFERENCES edits ON DELETE CASCADE,
    message_key INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    -- The message's root_key, or else its own.
    lineage     INTEGER NOT NULL,
    quote       BLOB NOT NULL, -- google.protobuf.StringValue
    PRIMARY KEY (edit_id, lineage)
) STRICT;
CREATE INDEX citations_by_message ON citations (message_key);
CREATE INDEX citations_by_lineage ON citations (lineage);

-- Every active copy of every cited message.
CREATE VIEW witnesses AS
    SELECT c.edit_id, c.lineage, m.session_key, m.position
    FROM citations c JOIN messages m ON m.message_key = c.lineage OR m.root_key = c.lineage
    WHERE m.rewound_by IS NULL;

-- Being withdrawn is never stored, so no undo, redo or fork can leave it wrong.
CREATE VIEW judged_edits AS
    SELECT e.*, CAST(CASE WHEN e.anchored = 1
        AND NOT EXISTS (SELECT 1 FROM witnesses w WHERE w.edit_id = e.edit_id)
        THEN 1 ELSE 0 END AS BIGINT) AS withdrawn
    FROM edits e;

-- By content, so that the versions of a skill share what they did not change.
CREATE TABLE skill_files (
    profile TEXT NOT NULL,
    sha256  TEXT NOT NULL,
    data    BLOB NOT NULL,
    PRIMARY KEY (profile, sha256)
) STRICT;

CREATE TABLE skill_uses (
    profile  TEXT NOT NULL,
    item_key TEXT NOT NULL,
    uses     INTEGER NOT NULL,
    used_at  INTEGER NOT NULL,
    PRIMARY KEY (profile, item_key)
) STRICT;

-- The search index: each message's terms, under its message_key. It is derived, and no commit touches it.
CREATE VIRTUAL TABLE message_terms USING fts5 (
    terms, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii'
);
