-- The tables of SQLite's control file and profile files, in one database. Times are microseconds
-- since 1970. Whatever holds users' text is a protobuf message of afterword.internal.v1, named
-- beside its column, because PostgreSQL's text cannot hold NUL.

CREATE TABLE profiles (
    name       TEXT COLLATE "C" PRIMARY KEY,
    created_at BIGINT NOT NULL,
    -- 1 from the moment a delete is acknowledged until the profile's data is gone.
    erasing    BIGINT NOT NULL DEFAULT 0
);

-- Receipts for creating and deleting profiles, which have to outlive the profile.
CREATE TABLE profile_receipts (
    profile     TEXT NOT NULL,
    request_id  TEXT NOT NULL,
    fingerprint BYTEA NOT NULL,
    response    BYTEA NOT NULL,
    created_at  BIGINT NOT NULL,
    session_key BIGINT, -- always NULL: the two tables of receipts have one shape
    PRIMARY KEY (profile, request_id)
);

CREATE TABLE leases (
    node_name  TEXT PRIMARY KEY,
    node_id    TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE sessions (
    session_key        BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    profile            TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    session_id         TEXT COLLATE "C" NOT NULL,
    instance_id        TEXT NOT NULL,
    owner              TEXT,
    epoch              BIGINT NOT NULL,
    commit_count       BIGINT NOT NULL,
    revision           BIGINT NOT NULL,
    event_seq          BIGINT NOT NULL,
    rewritten_at       BIGINT NOT NULL,
    last_position      BIGINT NOT NULL,
    reset_after        BIGINT NOT NULL,
    indexed_through    BIGINT NOT NULL DEFAULT 0,
    knowledge_snapshot BIGINT NOT NULL,
    has_open_runs      BIGINT NOT NULL,
    source             TEXT NOT NULL,
    source_key         TEXT,
    pinned             BIGINT NOT NULL,
    archived           BIGINT NOT NULL,
    updated_at         BIGINT NOT NULL,
    detail             BYTEA NOT NULL, -- SessionDetail
    UNIQUE (profile, session_id)
);
CREATE INDEX sessions_by_activity ON sessions (profile, updated_at, session_id);
CREATE INDEX sessions_with_open_runs ON sessions (profile) WHERE has_open_runs = 1;
CREATE INDEX sessions_to_index ON sessions (profile) WHERE indexed_through < last_position;
CREATE UNIQUE INDEX sessions_by_source_key ON sessions (profile, source_key)
    WHERE source_key IS NOT NULL;

CREATE TABLE messages (
    message_key  BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    session_key  BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position     BIGINT NOT NULL,
    message_id   TEXT NOT NULL,
    role         BIGINT NOT NULL,
    turn_id      TEXT NOT NULL,
    turn_ordinal BIGINT NOT NULL,
    visibility   BIGINT NOT NULL,
    interrupted  BIGINT NOT NULL,
    steering     BIGINT NOT NULL,
    rewound_by   TEXT,
    created_at   BIGINT NOT NULL,
    external_id  TEXT,
    origin_id    TEXT,
    parts        BYTEA NOT NULL, -- Parts
    UNIQUE (session_key, position)
);
CREATE UNIQUE INDEX messages_by_external_id ON messages (session_key, external_id)
    WHERE external_id IS NOT NULL;

CREATE TABLE compactions (
    session_key      BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    revision         BIGINT NOT NULL,
    through_position BIGINT NOT NULL,
    rewound_by       TEXT,
    record           BYTEA NOT NULL, -- CompactionRecord
    PRIMARY KEY (session_key, revision)
);

CREATE TABLE runs (
    session_key BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number      BIGINT NOT NULL,
    run_id      TEXT NOT NULL,
    is_open     BIGINT NOT NULL,
    record      BYTEA NOT NULL, -- RunRecord
    PRIMARY KEY (session_key, number)
);
CREATE INDEX runs_by_id ON runs (run_id);
CREATE INDEX open_runs ON runs (session_key, number) WHERE is_open = 1;

CREATE TABLE events (
    session_key BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq         BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    record      BYTEA NOT NULL, -- EventRecord
    PRIMARY KEY (session_key, seq)
);

CREATE TABLE receipts (
    profile     TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    request_id  TEXT NOT NULL,
    fingerprint BYTEA NOT NULL,
    response    BYTEA NOT NULL,
    created_at  BIGINT NOT NULL,
    -- A response may hold a session's text, so it is erased with that session.
    session_key BIGINT,
    PRIMARY KEY (profile, request_id)
);

-- The highest revision here is the profile's knowledge revision.
CREATE TABLE changesets (
    profile      TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    revision     BIGINT NOT NULL,
    changeset_id TEXT COLLATE "C" NOT NULL,
    record       BYTEA NOT NULL, -- Changeset
    PRIMARY KEY (profile, revision)
);

-- A version holds from `from_revision` up to, but not at, `until_revision`.
CREATE TABLE memory_versions (
    profile        TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    memory_id      TEXT COLLATE "C" NOT NULL,
    version        BIGINT NOT NULL,
    from_revision  BIGINT NOT NULL,
    until_revision BIGINT,
    withdrawn      BIGINT NOT NULL DEFAULT 0,
    record         BYTEA NOT NULL, -- afterword.v1.Memory
    PRIMARY KEY (profile, memory_id, version)
);

-- The search index: each message's terms, under its message_key. It is derived, and no commit touches it.
CREATE TABLE message_terms (
    message_key BIGINT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    terms       TEXT[] COLLATE "C" NOT NULL
);
CREATE INDEX messages_by_term ON message_terms USING gin (terms);
