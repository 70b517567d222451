ALTER TABLE log ADD COLUMN checksum bigint NOT NULL DEFAULT 0;
ALTER TABLE latest ADD COLUMN checksum bigint NOT NULL DEFAULT 0;

-- Servers are upgraded one at a time. One that knows no checksums would leave that of the version before in place.
CREATE OR REPLACE FUNCTION drop_checksum() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.checksum := 0; RETURN new; END';
CREATE TRIGGER drop_stale_checksum BEFORE UPDATE OF revision ON latest FOR EACH ROW
    WHEN (new.revision <> old.revision AND new.checksum = old.checksum) EXECUTE FUNCTION drop_checksum();
