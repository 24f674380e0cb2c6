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
    knowledge_snapshot INTEGER NOT NULL,
    has_open_runs      INTEGER NOT NULL,
    source             TEXT NOT NULL,
    updated_at         INTEGER NOT NULL,
    detail             BLOB NOT NULL, -- SessionDetail
    UNIQUE (profile, session_id)
) STRICT;
CREATE INDEX sessions_by_activity ON sessions (profile, updated_at, session_id);
CREATE INDEX sessions_with_open_runs ON sessions (profile) WHERE has_open_runs = 1;

CREATE TABLE messages (
    session_key  INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position     INTEGER NOT NULL,
    message_id   TEXT NOT NULL,
    role         INTEGER NOT NULL,
    turn_id      TEXT NOT NULL,
    turn_ordinal INTEGER NOT NULL,
    visibility   INTEGER NOT NULL,
    interrupted  INTEGER NOT NULL,
    rewound_by   TEXT,
    created_at   INTEGER NOT NULL,
    external_id  TEXT,
    parts        BLOB NOT NULL, -- Parts
    PRIMARY KEY (session_key, position)
) STRICT;
CREATE UNIQUE INDEX messages_by_external_id ON messages (session_key, external_id)
    WHERE external_id IS NOT NULL;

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
    record      BLOB NOT NULL, -- EventRecord
    PRIMARY KEY (session_key, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE receipts (
    profile     TEXT NOT NULL,
    request_id  TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    response    BLOB NOT NULL,
    created_at  INTEGER NOT NULL,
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
