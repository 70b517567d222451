-- Each body of the sealed resources, which have spaces around them, has encoding 1 and is encrypted under one key.
ALTER TABLE state ADD COLUMN sealed TEXT NOT NULL DEFAULT '';
ALTER TABLE state ADD COLUMN key_id TEXT NOT NULL DEFAULT '';
-- Where that key was last found, for messages.
ALTER TABLE state ADD COLUMN key_origin TEXT NOT NULL DEFAULT '';
-- 1 while the unused parts of the file may hold bodies as they were before that key.
ALTER TABLE state ADD COLUMN has_remnants INTEGER NOT NULL DEFAULT 0;
