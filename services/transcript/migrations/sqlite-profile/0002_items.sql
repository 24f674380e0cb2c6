-- The item table, and the links by which an erasure finds each copy of a text. Their rows come from records that
-- SQL cannot read, so `tables/upgrade.rs` makes them, for each profile whose generation is empty.

ALTER TABLE knowledge ADD COLUMN generation TEXT NOT NULL DEFAULT '';
ALTER TABLE knowledge ADD COLUMN skills_revision INTEGER NOT NULL DEFAULT 0;
ALTER TABLE knowledge ADD COLUMN redacted_at INTEGER NOT NULL DEFAULT 0;
-- Erasures whose bytes may still be in the file, and those of them that the search index may still hold.
ALTER TABLE knowledge ADD COLUMN unpurged INTEGER NOT NULL DEFAULT 0;
ALTER TABLE knowledge ADD COLUMN unmerged INTEGER NOT NULL DEFAULT 0;
INSERT INTO knowledge (profile, revision)
  SELECT DISTINCT profile, 0 FROM sessions WHERE profile NOT IN (SELECT profile FROM knowledge);

-- What each item is now. It has a row for as long as it has an edit that was not refused.
CREATE TABLE items (
  profile  TEXT NOT NULL,
  item_key TEXT NOT NULL,
  -- The knowledge revision that last touched any of its edits. A write to it names this.
  revision INTEGER NOT NULL,
  -- Its latest edit that stands, with that edit's revision. NULL if that is a removal, or there is none.
  edit_id  TEXT,
  made_in  INTEGER NOT NULL,
  -- No snapshot before this revision has it.
  began_in INTEGER NOT NULL,
  -- A memory's claim to a place in a prompt: 2 if it is pinned, 1 if it is the user's own.
  priority INTEGER NOT NULL,
  project  TEXT NOT NULL,
  unembedded INTEGER NOT NULL,
  PRIMARY KEY (profile, item_key)
) STRICT, WITHOUT ROWID;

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
  key     INTEGER NOT NULL,
  edit_id TEXT NOT NULL REFERENCES edits ON DELETE CASCADE,
  PRIMARY KEY (profile, key, edit_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX keys_by_edit ON edit_keys (edit_id);

-- A skill's file is erased with the last edit that has it.
CREATE TABLE skill_file_refs (
  profile TEXT NOT NULL,
  sha256  TEXT NOT NULL,
  edit_id TEXT NOT NULL REFERENCES edits ON DELETE CASCADE,
  PRIMARY KEY (profile, sha256, edit_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX file_refs_by_edit ON skill_file_refs (edit_id);

-- A built-in tool's call or result that repeats a source: an edit by its id, or a session by its instance's.
CREATE TABLE mentions (
  profile     TEXT NOT NULL,
  source      TEXT NOT NULL,
  message_key INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
  -- Which of the message's parts.
  part        INTEGER NOT NULL,
  erased      INTEGER NOT NULL,
  PRIMARY KEY (message_key, part, source)
) STRICT, WITHOUT ROWID;

CREATE INDEX mentions_by_source ON mentions (profile, source);

-- The likeness of what the agent had learned and the user has erased, so that no old message teaches it again.
CREATE TABLE unlearned (
  profile   TEXT NOT NULL,
  likeness  INTEGER NOT NULL,
  erased_at INTEGER NOT NULL,
  PRIMARY KEY (profile, likeness)
) STRICT, WITHOUT ROWID;

-- A response may hold an item's text, so it is erased with that item.
ALTER TABLE receipts ADD COLUMN item_key TEXT;

CREATE INDEX receipts_by_item ON receipts (profile, item_key) WHERE item_key IS NOT NULL;
CREATE INDEX receipts_by_session ON receipts (session_key) WHERE session_key IS NOT NULL;
CREATE INDEX changesets_by_session ON changesets (profile, session_id, revision);
CREATE INDEX pending_edits ON edits (profile) WHERE outcome = 2;

-- The items that a turn was given with a user's message.
CREATE TABLE recalled (
  session_key INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
  position    INTEGER NOT NULL,
  place       INTEGER NOT NULL,
  edit_id     TEXT NOT NULL REFERENCES edits ON DELETE CASCADE,
  PRIMARY KEY (session_key, position, place)
) STRICT, WITHOUT ROWID;

CREATE INDEX recalled_by_edit ON recalled (edit_id);

-- Recall's index is in memory, and follows the rows by these. A tick orders the changes to one profile's messages
-- and vectors; the other two are the last ticks that took messages, and items, away for good.
ALTER TABLE knowledge ADD COLUMN tick INTEGER NOT NULL DEFAULT 0;
ALTER TABLE knowledge ADD COLUMN erased_in INTEGER NOT NULL DEFAULT 0;
ALTER TABLE knowledge ADD COLUMN items_erased_in INTEGER NOT NULL DEFAULT 0;
-- The model that made the profile's vectors, or 0.
ALTER TABLE knowledge ADD COLUMN embedder INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN changed_in INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN embedded_through INTEGER NOT NULL DEFAULT 0;

-- The condition keeps the planner from taking this for a way through all sessions.
CREATE INDEX sessions_by_change ON sessions (profile, changed_in) WHERE changed_in <> 0;
CREATE INDEX sessions_to_embed ON sessions (profile, updated_at) WHERE embedded_through < last_position;

-- Vectors are derived, and no conversation's commit writes one.
CREATE TABLE message_vectors (
  message_key INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
  profile     TEXT NOT NULL,
  tick        INTEGER NOT NULL,
  vector      BLOB NOT NULL
) STRICT;

CREATE INDEX message_vectors_by_tick ON message_vectors (profile, tick);

CREATE TABLE edit_vectors (
  edit_id     TEXT PRIMARY KEY REFERENCES edits ON DELETE CASCADE,
  profile     TEXT NOT NULL,
  tick        INTEGER NOT NULL,
  vector      BLOB NOT NULL,
  -- Of a memory's `when`. Empty if it has none.
  when_vector BLOB NOT NULL
) STRICT;

CREATE INDEX edit_vectors_by_tick ON edit_vectors (profile, tick);

-- The turns that recall passes over, for as long as the edit that forgets them stands, or once that is erased.
CREATE TABLE forgotten_turns (
  session_key INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
  turn_id     TEXT NOT NULL,
  edit_id     TEXT REFERENCES edits ON DELETE SET NULL
) STRICT;

CREATE INDEX forgotten_by_turn ON forgotten_turns (session_key, turn_id);
CREATE INDEX forgotten_by_edit ON forgotten_turns (edit_id);

-- The lineage of the message that a quote refers to.
ALTER TABLE citations ADD COLUMN referent INTEGER;

CREATE INDEX citations_by_referent ON citations (referent) WHERE referent IS NOT NULL;

-- The edits that a curation's edit rests on.
CREATE TABLE edit_sources (
  edit_id     TEXT NOT NULL REFERENCES edits ON DELETE CASCADE,
  source_id   TEXT NOT NULL REFERENCES edits ON DELETE CASCADE,
  chore       INTEGER NOT NULL,
  PRIMARY KEY (edit_id, source_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX edits_by_source ON edit_sources (source_id);

-- Of a child: its parent, and that one's newest row when it was made.
ALTER TABLE sessions ADD COLUMN parent_key INTEGER;
ALTER TABLE sessions ADD COLUMN parent_position INTEGER;
CREATE INDEX sessions_by_parent ON sessions (parent_key, parent_position) WHERE parent_key IS NOT NULL;
