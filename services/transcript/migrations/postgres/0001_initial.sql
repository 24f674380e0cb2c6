-- The tables of SQLite's control file and profile files, in one database. Times are microseconds
-- since 1970. Whatever holds users' text is a protobuf message of afterword.internal.v1, named
-- beside its column, because PostgreSQL's text cannot hold NUL.

CREATE TABLE profiles (
    name                      TEXT COLLATE "C" PRIMARY KEY,
    created_at                BIGINT NOT NULL,
    require_learning_approval BIGINT NOT NULL DEFAULT 0,
    -- 1 from the moment a delete is acknowledged until the profile's data is gone.
    erasing                   BIGINT NOT NULL DEFAULT 0
);

-- Receipts for what is done to profiles and tokens, which have to outlive the profile.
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
    address    TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE tokens (
    token_id   TEXT COLLATE "C" PRIMARY KEY,
    sha256     TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    access     BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE token_profiles (
    token_id TEXT COLLATE "C" NOT NULL REFERENCES tokens ON DELETE CASCADE,
    profile  TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    PRIMARY KEY (token_id, profile)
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
    quiet_since        BIGINT,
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
CREATE INDEX quiet_sessions ON sessions (profile, quiet_since) WHERE quiet_since IS NOT NULL;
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
    -- In a fork, the message_key of the first original, which may be gone.
    root_key     BIGINT,
    parts        BYTEA NOT NULL, -- Parts
    UNIQUE (session_key, position)
);
CREATE INDEX copies ON messages (root_key) WHERE root_key IS NOT NULL;
CREATE UNIQUE INDEX messages_by_external_id ON messages (session_key, external_id)
    WHERE external_id IS NOT NULL;

-- Attachments and tool sets, by content. One is erased with the last session that refers to it.
CREATE TABLE blobs (
    profile TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    sha256  TEXT NOT NULL,
    data    BYTEA NOT NULL,
    PRIMARY KEY (profile, sha256)
);

CREATE TABLE blob_refs (
    session_key BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    profile     TEXT NOT NULL,
    sha256      TEXT NOT NULL,
    PRIMARY KEY (session_key, sha256)
);
CREATE INDEX blob_refs_by_blob ON blob_refs (profile, sha256);

-- Standing approvals. One without a session holds for the whole profile.
CREATE TABLE grants (
    profile     TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    tool        TEXT NOT NULL,
    session_key BIGINT REFERENCES sessions ON DELETE CASCADE
);
CREATE INDEX grants_by_session ON grants (session_key, profile);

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
    record      BYTEA NOT NULL, -- RunRecord, without its id and number
    PRIMARY KEY (session_key, number)
);
CREATE INDEX runs_by_id ON runs (run_id);
CREATE INDEX open_runs ON runs (session_key, number) WHERE is_open = 1;

CREATE TABLE events (
    session_key BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    seq         BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    record      BYTEA NOT NULL, -- EventRecord, without its seq and time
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

-- Whatever changes a profile's knowledge locks its row here first, and raises the revision.
CREATE TABLE knowledge (
    profile  TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE PRIMARY KEY,
    revision BIGINT NOT NULL
);

CREATE TABLE changesets (
    changeset_id TEXT PRIMARY KEY,
    profile      TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    revision     BIGINT NOT NULL,
    session_id   TEXT NOT NULL,
    record       BYTEA NOT NULL, -- ChangesetRecord
    UNIQUE (profile, revision)
);

CREATE TABLE edits (
    edit_id      TEXT COLLATE "C" PRIMARY KEY,
    changeset_id TEXT NOT NULL REFERENCES changesets ON DELETE CASCADE,
    profile      TEXT NOT NULL,
    item_key     TEXT COLLATE "C" NOT NULL,
    removes      BIGINT NOT NULL,
    -- It stands only as long as one of its citations does.
    anchored     BIGINT NOT NULL,
    outcome      BIGINT NOT NULL,
    version      BIGINT NOT NULL,
    ruled_at     BIGINT NOT NULL,
    -- The knowledge revision that gave it its outcome.
    revision     BIGINT NOT NULL,
    record       BYTEA NOT NULL -- EditRecord
);
CREATE INDEX edits_by_item ON edits (profile, item_key, edit_id);
CREATE INDEX edits_by_changeset ON edits (changeset_id);

CREATE TABLE citations (
    edit_id     TEXT COLLATE "C" NOT NULL REFERENCES edits ON DELETE CASCADE,
    message_key BIGINT NOT NULL REFERENCES messages ON DELETE CASCADE,
    -- The message's root_key, or else its own.
    lineage     BIGINT NOT NULL,
    quote       BYTEA NOT NULL, -- google.protobuf.StringValue
    PRIMARY KEY (edit_id, lineage)
);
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
    profile TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    sha256  TEXT NOT NULL,
    data    BYTEA NOT NULL,
    PRIMARY KEY (profile, sha256)
);

CREATE TABLE skill_uses (
    profile  TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    item_key TEXT COLLATE "C" NOT NULL,
    uses     BIGINT NOT NULL,
    used_at  BIGINT NOT NULL,
    PRIMARY KEY (profile, item_key)
);

-- The search index: each message's terms, under its message_key. It is derived, and no commit touches it.
CREATE TABLE message_terms (
    message_key BIGINT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    terms       TEXT[] COLLATE "C" NOT NULL
);
CREATE INDEX messages_by_term ON message_terms USING gin (terms);
