-- The resources that were kept in memory in the last run, with spaces around each,
-- and a revision that none of their objects has passed.
ALTER TABLE state ADD COLUMN in_memory TEXT NOT NULL DEFAULT '';
ALTER TABLE state ADD COLUMN reserved INTEGER NOT NULL DEFAULT 0;
