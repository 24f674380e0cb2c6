-- The item table, and the links by which an erasure finds each copy of a text. Their rows come from records that
-- SQL cannot read, so `tables/upgrade.rs` makes them, for each profile whose generation is empty.

ALTER TABLE knowledge ADD COLUMN generation TEXT NOT NULL DEFAULT '';
ALTER TABLE knowledge ADD COLUMN skills_revision BIGINT NOT NULL DEFAULT 0;
ALTER TABLE knowledge ADD COLUMN redacted_at BIGINT NOT NULL DEFAULT 0;
-- Erasures whose bytes may still be in the file, and those of them that the search index may still hold.
ALTER TABLE knowledge ADD COLUMN unpurged BIGINT NOT NULL DEFAULT 0;
ALTER TABLE knowledge ADD COLUMN unmerged BIGINT NOT NULL DEFAULT 0;
INSERT INTO knowledge (profile, revision)
  SELECT DISTINCT profile, 0 FROM sessions WHERE profile NOT IN (SELECT profile FROM knowledge);
-- So that a store of the last release, which would leave the items behind, can write no knowledge.
ALTER TABLE knowledge ALTER COLUMN generation DROP DEFAULT;

-- What each item is now. It has a row for as long as it has an edit that was not refused.
CREATE TABLE items (
  profile  TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
  item_key TEXT COLLATE "C" NOT NULL,
  -- The knowledge revision that last touched any of its edits. A write to it names this.
  revision BIGINT NOT NULL,
  -- Its latest edit that stands, with that edit's revision. NULL if that is a removal, or there is none.
  edit_id  TEXT COLLATE "C",
  made_in  BIGINT NOT NULL,
  -- No snapshot before this revision has it.
  began_in BIGINT NOT NULL,
  -- A memory's claim to a place in a prompt: 2 if it is pinned, 1 if it is the user's own.
  priority BIGINT NOT NULL,
  project  TEXT NOT NULL,
  unembedded BIGINT NOT NULL,
  PRIMARY KEY (profile, item_key)
);

CREATE INDEX memories_by_rank ON items (profile, priority, made_in, item_key, project)
  WHERE edit_id IS NOT NULL AND item_key < 'skill/';
CREATE INDEX changed_memories ON items (profile, made_in)
  WHERE edit_id IS NOT NULL AND item_key < 'skill/' AND began_in < made_in;
CREATE INDEX items_by_revision ON items (profile, revision, item_key);
CREATE INDEX memories_by_handle ON items (profile, substr(item_key, 36));
CREATE INDEX items_to_embed ON items (profile) WHERE unembedded = 1;

-- What an edit is found by: its likeness, or if it was refused the hashes of its words.
CREATE TABLE edit_keys (
  profile TEXT NOT NULL,
  key     BIGINT NOT NULL,
  edit_id TEXT COLLATE "C" NOT NULL REFERENCES edits ON DELETE CASCADE,
  PRIMARY KEY (profile, key, edit_id)
);

CREATE INDEX keys_by_edit ON edit_keys (edit_id);

-- A skill's file is erased with the last edit that has it.
CREATE TABLE skill_file_refs (
  profile TEXT NOT NULL,
  sha256  TEXT NOT NULL,
  edit_id TEXT COLLATE "C" NOT NULL REFERENCES edits ON DELETE CASCADE,
  PRIMARY KEY (profile, sha256, edit_id)
);

CREATE INDEX file_refs_by_edit ON skill_file_refs (edit_id);

-- A built-in tool's call or result that repeats a source: an edit by its id, or a session by its instance's.
CREATE TABLE mentions (
  profile     TEXT NOT NULL,
  source      TEXT NOT NULL,
  message_key BIGINT NOT NULL REFERENCES messages ON DELETE CASCADE,
  -- Which of the message's parts.
  part        BIGINT NOT NULL,
  erased      BIGINT NOT NULL,
  PRIMARY KEY (message_key, part, source)
);

CREATE INDEX mentions_by_source ON mentions (profile, source);

-- The likeness of what the agent had learned and the user has erased, so that no old message teaches it again.
CREATE TABLE unlearned (
  profile   TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
  likeness  BIGINT NOT NULL,
  erased_at BIGINT NOT NULL,
  PRIMARY KEY (profile, likeness)
);

-- A response may hold an item's text, so it is erased with that item.
ALTER TABLE receipts ADD COLUMN item_key TEXT;

CREATE INDEX receipts_by_item ON receipts (profile, item_key) WHERE item_key IS NOT NULL;
CREATE INDEX receipts_by_session ON receipts (session_key) WHERE session_key IS NOT NULL;
CREATE INDEX changesets_by_session ON changesets (profile, session_id, revision);
CREATE INDEX pending_edits ON edits (profile) WHERE outcome = 2;

-- The items that a turn was given with a user's message.
CREATE TABLE recalled (
  session_key BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
  position    BIGINT NOT NULL,
  place       BIGINT NOT NULL,
  edit_id     TEXT COLLATE "C" NOT NULL REFERENCES edits ON DELETE CASCADE,
  PRIMARY KEY (session_key, position, place)
);

CREATE INDEX recalled_by_edit ON recalled (edit_id);

-- Recall's index is in memory, and follows the rows by these. A tick orders the changes to one profile's messages
-- and vectors; the other two are the last ticks that took messages, and items, away for good.
ALTER TABLE knowledge ADD COLUMN tick BIGINT NOT NULL DEFAULT 0;
ALTER TABLE knowledge ADD COLUMN erased_in BIGINT NOT NULL DEFAULT 0;
ALTER TABLE knowledge ADD COLUMN items_erased_in BIGINT NOT NULL DEFAULT 0;
-- The model that made the profile's vectors, or 0.
ALTER TABLE knowledge ADD COLUMN embedder BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN changed_in BIGINT NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN embedded_through BIGINT NOT NULL DEFAULT 0;

CREATE INDEX sessions_by_change ON sessions (profile, changed_in);
CREATE INDEX sessions_to_embed ON sessions (profile, updated_at) WHERE embedded_through < last_position;

-- Vectors are derived, and no conversation's commit writes one.
CREATE TABLE message_vectors (
  message_key BIGINT PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
  profile     TEXT NOT NULL,
  tick        BIGINT NOT NULL,
  vector      BYTEA NOT NULL
);

CREATE INDEX message_vectors_by_tick ON message_vectors (profile, tick);

CREATE TABLE edit_vectors (
  edit_id     TEXT COLLATE "C" PRIMARY KEY REFERENCES edits ON DELETE CASCADE,
  profile     TEXT NOT NULL,
  tick        BIGINT NOT NULL,
  vector      BYTEA NOT NULL,
  -- Of a memory's `when`. Empty if it has none.
  when_vector BYTEA NOT NULL
);

CREATE INDEX edit_vectors_by_tick ON edit_vectors (profile, tick);

ALTER TABLE profiles ADD COLUMN instructions BYTEA NOT NULL DEFAULT ''; -- google.protobuf.StringValue
ALTER TABLE profiles ADD COLUMN time_zone TEXT NOT NULL DEFAULT '';

-- The turns that recall passes over, for as long as the edit that forgets them stands, or once that is erased.
CREATE TABLE forgotten_turns (
  session_key BIGINT NOT NULL REFERENCES sessions ON DELETE CASCADE,
  turn_id     TEXT NOT NULL,
  edit_id     TEXT COLLATE "C" REFERENCES edits ON DELETE SET NULL
);

CREATE INDEX forgotten_by_turn ON forgotten_turns (session_key, turn_id);
CREATE INDEX forgotten_by_edit ON forgotten_turns (edit_id);

-- The lineage of the message that a quote refers to.
ALTER TABLE citations ADD COLUMN referent BIGINT;

CREATE INDEX citations_by_referent ON citations (referent) WHERE referent IS NOT NULL;

-- The edits that a curation's edit rests on.
CREATE TABLE edit_sources (
  edit_id     TEXT COLLATE "C" NOT NULL REFERENCES edits ON DELETE CASCADE,
  source_id   TEXT COLLATE "C" NOT NULL REFERENCES edits ON DELETE CASCADE,
  chore       BIGINT NOT NULL,
  PRIMARY KEY (edit_id, source_id)
);

CREATE INDEX edits_by_source ON edit_sources (source_id);

-- Set for a one-time token.
ALTER TABLE tokens ADD COLUMN redeem_by BIGINT;

-- Set if its response has users' text, which goes when its subject does.
ALTER TABLE profile_receipts ADD COLUMN item_key TEXT;
CREATE INDEX profile_receipts_by_item ON profile_receipts (profile, item_key) WHERE item_key IS NOT NULL;

CREATE TABLE schedules (
  schedule_id TEXT COLLATE "C" PRIMARY KEY,
  profile     TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
  version     BIGINT NOT NULL,
  wake_at     BIGINT,
  made_in     TEXT,
  record      BYTEA NOT NULL -- ScheduleRecord
);
CREATE INDEX schedules_by_profile ON schedules (profile, schedule_id);
CREATE INDEX schedules_by_maker ON schedules (made_in) WHERE made_in IS NOT NULL;
CREATE INDEX due_schedules ON schedules (wake_at, schedule_id) WHERE wake_at IS NOT NULL;

-- Of a child: its parent, and that one's newest row when it was made.
ALTER TABLE sessions ADD COLUMN parent_key BIGINT;
ALTER TABLE sessions ADD COLUMN parent_position BIGINT;
CREATE INDEX sessions_by_parent ON sessions (parent_key, parent_position) WHERE parent_key IS NOT NULL;
