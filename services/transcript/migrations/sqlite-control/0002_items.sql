ALTER TABLE profiles ADD COLUMN instructions BLOB NOT NULL DEFAULT x''; -- google.protobuf.StringValue
ALTER TABLE profiles ADD COLUMN time_zone TEXT NOT NULL DEFAULT '';
-- Set for a one-time token.
ALTER TABLE tokens ADD COLUMN redeem_by INTEGER;

-- Set if its response has users' text, which goes when its subject does.
ALTER TABLE profile_receipts ADD COLUMN item_key TEXT;
CREATE INDEX profile_receipts_by_item ON profile_receipts (profile, item_key) WHERE item_key IS NOT NULL;

CREATE TABLE schedules (
  schedule_id TEXT PRIMARY KEY,
  profile     TEXT NOT NULL REFERENCES profiles ON DELETE CASCADE,
  version     INTEGER NOT NULL,
  wake_at     INTEGER,
  made_in     TEXT,
  record      BLOB NOT NULL -- ScheduleRecord
) STRICT;
CREATE INDEX schedules_by_profile ON schedules (profile, schedule_id);
CREATE INDEX schedules_by_maker ON schedules (made_in) WHERE made_in IS NOT NULL;
CREATE INDEX due_schedules ON schedules (wake_at, schedule_id) WHERE wake_at IS NOT NULL;
