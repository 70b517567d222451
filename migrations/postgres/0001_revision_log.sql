-- The tables are SQLite's, whose files describe the columns. Text is bytea, so that it sorts
-- and compares by its bytes whatever the database's encoding and locale, and can hold any of them.

-- A revision is given out under the write lock, as the next after the newest row or the watermark.
-- A sequence would leave gaps, and could be seen to move before its transaction has committed.
CREATE TABLE log (
    revision  bigint   PRIMARY KEY,
    previous  bigint   NOT NULL,
    uptime    bigint   NOT NULL,
    garbage   bigint   NOT NULL,
    operation smallint NOT NULL,
    encoding  smallint NOT NULL,
    resource  bytea    NOT NULL,
    key       bytea    NOT NULL,
    labels    bytea    NOT NULL,
    fields    bytea    NOT NULL,
    body      bytea
) WITH (toast_tuple_target = 8160);

-- Room on each page lets an update leave the index alone.
CREATE TABLE latest (
    revision bigint  NOT NULL,
    uptime   bigint  NOT NULL,
    live     boolean NOT NULL,
    resource bytea   NOT NULL,
    key      bytea   NOT NULL,
    labels   bytea   NOT NULL,
    fields   bytea   NOT NULL,
    PRIMARY KEY (resource, key)
) WITH (fillfactor = 80);

CREATE TABLE tags (
    tag      bytea NOT NULL,
    resource bytea NOT NULL,
    key      bytea NOT NULL,
    PRIMARY KEY (tag, resource, key)
);

CREATE TABLE state (
    watermark  bigint NOT NULL DEFAULT 0,
    garbage    bigint NOT NULL DEFAULT 0,
    uptime     bigint NOT NULL DEFAULT 0,
    reserved   bigint NOT NULL DEFAULT 0,
    in_memory  bytea  NOT NULL DEFAULT '',
    sealed     bytea  NOT NULL DEFAULT '',
    key_id     bytea  NOT NULL DEFAULT '',
    key_origin bytea  NOT NULL DEFAULT ''
);

INSERT INTO state DEFAULT VALUES;

CREATE FUNCTION instr(whole bytea, part bytea) RETURNS integer
    LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN position(part IN whole);
