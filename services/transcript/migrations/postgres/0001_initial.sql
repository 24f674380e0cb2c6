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
    knowledge_snapshot BIGINT NOT NULL,
    has_open_runs      BIGINT NOT NULL,
    source             TEXT NOT NULL,
    updated_at         BIGINT NOT NULL,
    detail             BYTEA NOT NULL, -- SessionDetail
    UNIQUE (profile, session_id)
);
CREATE INDEX sessions_by_activity ON sessions (profile, updated_at, session_id);
CREATE INDEX sessions_with_open_runs ON sessions (profile) WHERE has_open_runs = 1;

CREATE TABLE messages (
    session_key  BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position     BIGINT NOT NULL,
    message_id   TEXT NOT NULL,
    role         BIGINT NOT NULL,
    turn_id      TEXT NOT NULL,
    turn_ordinal BIGINT NOT NULL,
    visibility   BIGINT NOT NULL,
    interrupted  BIGINT NOT NULL,
    rewound_by   TEXT,
    created_at   BIGINT NOT NULL,
    external_id  TEXT,
    parts        BYTEA NOT NULL, -- Parts
    PRIMARY KEY (session_key, position)
);
CREATE UNIQUE INDEX messages_by_external_id ON messages (session_key, external_id)
    WHERE external_id IS NOT NULL;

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
    record      BYTEA NOT NULL, -- EventRecord
    PRIMARY KEY (session_key, seq)
);

CREATE TABLE receipts (
    profile     TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    request_id  TEXT NOT NULL,
    fingerprint BYTEA NOT NULL,
    response    BYTEA NOT NULL,
    created_at  BIGINT NOT NULL,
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
