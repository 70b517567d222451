-- The tags among the fields of each live key: its owners, and what it holds alone, such as an address.
-- A commit touches this table only when it changes an object's tags.
CREATE TABLE tags (
    tag      TEXT NOT NULL,
    resource TEXT NOT NULL,
    key      TEXT NOT NULL,
    PRIMARY KEY (tag, resource, key)
) STRICT, WITHOUT ROWID;
