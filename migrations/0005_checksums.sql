-- The checksum of a version, which both of its rows carry. It is 0 until the server has added it to a row
-- from before this format, and 1 in a damaged row that has been deleted or overwritten.
ALTER TABLE log ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;
ALTER TABLE latest ADD COLUMN checksum INTEGER NOT NULL DEFAULT 0;

-- What tells the database file, and the WAL of a running server, from their copies. A clean stop empties wal_id.
ALTER TABLE state ADD COLUMN file_id TEXT NOT NULL DEFAULT '';
ALTER TABLE state ADD COLUMN wal_id TEXT NOT NULL DEFAULT '';
