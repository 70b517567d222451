-- What the servers hold in common beside objects. One row, which is empty until the first of them starts.
CREATE TABLE common (
    data_key    bytea NOT NULL DEFAULT '', -- encrypts the Secrets and the credentials
    wrapped_by  bytea NOT NULL DEFAULT '', -- the ID of the key that data_key is encrypted under, if it is
    origin      bytea NOT NULL DEFAULT '', -- where that key was last found
    credentials bytea NOT NULL DEFAULT '',
    settings    bytea NOT NULL DEFAULT ''
);

INSERT INTO common DEFAULT VALUES;

-- A random number that changes with that row. It is here because each request reads this table anyway.
ALTER TABLE state ADD COLUMN common_stamp bigint NOT NULL DEFAULT 0;
