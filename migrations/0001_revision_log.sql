-- One row per change. The revision is the resourceVersion.
CREATE TABLE log (
    revision  INTEGER PRIMARY KEY AUTOINCREMENT,
    resource  TEXT    NOT NULL,
    key       TEXT    NOT NULL, -- namespace/name
    operation INTEGER NOT NULL, -- 1 create, 2 update, 3 delete
    previous  INTEGER NOT NULL, -- the key's row before this one, or 0
    uptime    INTEGER NOT NULL, -- accumulated uptime at the commit, in milliseconds
    garbage   INTEGER NOT NULL, -- running total of the bytes that changes have superseded
    labels    TEXT    NOT NULL,
    fields    TEXT    NOT NULL,
    encoding  INTEGER NOT NULL, -- 0 plain JSON
    body      BLOB              -- NULL for a delete: the previous row has it
) STRICT;

-- The newest row of each key. A deleted key stays until compaction passes it,
-- so that a list at an older revision finds the way back to its object.
-- Labels and fields are repeated here so that a selector scans no bodies.
CREATE TABLE latest (
    resource TEXT    NOT NULL,
    key      TEXT    NOT NULL,
    revision INTEGER NOT NULL,
    live     INTEGER NOT NULL,
    uptime   INTEGER NOT NULL,
    labels   TEXT    NOT NULL,
    fields   TEXT    NOT NULL,
    PRIMARY KEY (resource, key)
) STRICT, WITHOUT ROWID;

-- One row. Ordinary commits leave it alone, since every table touched costs a page of flash.
CREATE TABLE state (
    watermark INTEGER NOT NULL, -- the oldest revision that can be listed or watched from
    garbage   INTEGER NOT NULL, -- log.garbage at the watermark
    uptime    INTEGER NOT NULL  -- as of the last compaction or clean stop
) STRICT;

INSERT INTO state VALUES (0, 0, 0);
