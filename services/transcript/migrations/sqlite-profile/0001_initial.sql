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
    parts        BLOB NOT NULL, -- Parts
    UNIQUE (session_key, position)
) STRICT;
CREATE UNIQUE INDEX messages_by_external_id ON messages (session_key, external_id)
    WHERE external_id IS NOT NULL;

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
    record      BLOB NOT NULL, -- RunRecord
    PRIMARY KEY (session_key, number)
) STRICT;
CREATE INDEX runs_by_id ON runs (run_id);
CREATE INDEX open_runs ON runs (session_key, number) WHERE is_open = 1;

CREATE TABLE events (
    session_key INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq         INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    record      BLOB NOT NULL, -- EventRecord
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

-- The highest revision here is the profile's knowledge revision.
CREATE TABLE changesets (
    profile      TEXT NOT NULL,
    revision     INTEGER NOT NULL,
    changeset_id TEXT NOT NULL,
    record       BLOB NOT NULL, -- Changeset
    PRIMARY KEY (profile, revision)
) STRICT;

-- A version holds from `from_revision` up to, but not at, `until_revision`.
CREATE TABLE memory_versions (
    profile        TEXT NOT NULL,
    memory_id      TEXT NOT NULL,
    version        INTEGER NOT NULL,
    from_revision  INTEGER NOT NULL,
    until_revision INTEGER,
    withdrawn      INTEGER NOT NULL DEFAULT 0,
    record         BLOB NOT NULL, -- afterword.v1.Memory
    PRIMARY KEY (profile, memory_id, version)
) STRICT;

-- The search index: each message's terms, under its message_key. It is derived, and no commit touches it.
CREATE VIRTUAL TABLE message_terms USING fts5 (
    terms, content = '', contentless_delete = 1, detail = none, tokenize = 'ascii'
);
