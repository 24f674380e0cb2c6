-- What is not any one profile's. The PostgreSQL schema has the same tables.

CREATE TABLE profiles (
    name                      TEXT PRIMARY KEY,
    created_at                INTEGER NOT NULL,
    require_learning_approval INTEGER NOT NULL DEFAULT 0,
    -- 1 from the moment a delete is acknowledged until the profile's data is gone.
    erasing                   INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Receipts for what is done to profiles and tokens, which have to outlive the profile.
CREATE TABLE profile_receipts (
    profile     TEXT NOT NULL,
    request_id  TEXT NOT NULL,
    fingerprint BLOB NOT NULL,
    response    BLOB NOT NULL,
    created_at  INTEGER NOT NULL,
    session_key INTEGER, -- always NULL: the two tables of receipts have one shape
    PRIMARY KEY (profile, request_id)
) STRICT;

CREATE TABLE leases (
    node_name  TEXT PRIMARY KEY,
    node_id    TEXT NOT NULL,
    address    TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE tokens (
    token_id   TEXT PRIMARY KEY,
    sha256     TEXT NOT NULL UNIQUE,
    name       TEXT NOT NULL,
    access     INTEGER NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;

CREATE TABLE token_profiles (
    token_id TEXT NOT NULL REFERENCES tokens ON DELETE CASCADE,
    profile  TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
    PRIMARY KEY (token_id, profile)
) STRICT;
