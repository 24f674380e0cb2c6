ALTER TABLE profiles ADD COLUMN instructions BLOB NOT NULL DEFAULT x''; -- google.protobuf.StringValue
ALTER TABLE profiles ADD COLUMN time_zone TEXT NOT NULL DEFAULT '';
