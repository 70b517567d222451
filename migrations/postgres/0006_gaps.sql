-- The revisions between two ranges, neither bound included. The log shows them too, but only until it is compacted.
DROP TABLE IF EXISTS gaps; -- pg_restore --clean leaves what an older dump does not have
CREATE TABLE gaps (
    after  bigint NOT NULL,
    before bigint PRIMARY KEY
);
