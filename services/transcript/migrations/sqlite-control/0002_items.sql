ALTER TABLE profiles ADD COLUMN instructions BLOB NOT NULL DEFAULT x''; -- google.protobuf.StringValue
ALTER TABLE profiles ADD COLUMN time_zone TEXT NOT NULL DEFAULT '';
-- Set for a one-time token.
ALTER TABLE tokens ADD COLUMN redeem_by INTEGER;
