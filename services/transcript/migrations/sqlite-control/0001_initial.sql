-- What is not any one profile's. The PostgreSQL schema has the same tables.

CREATE TABLE profiles (
    name       TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL,
    require_approval INTEGER NOT NULL DEFAULT 0,
    -- 1 from the moment a delete is acknowledged until the profile's data is gone.
    erasing    INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Receipts for creating, changing and deleting profiles, which have to outlive the profile.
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
    expires_at INTEGER NOT NULL
) STRICT;
