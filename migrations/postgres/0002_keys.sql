-- What the servers hold in common beside objects. It has one row once the first of them has started.
CREATE TABLE common (
    data_key    bytea NOT NULL, -- encrypts the Secrets and the credentials
    wrapped_by  bytea NOT NULL, -- the ID of the key that data_key is encrypted under, if it is
    origin      bytea NOT NULL, -- where that key was last found
    credentials bytea NOT NULL,
    settings    bytea NOT NULL
);

-- A random number that changes with that row. It is here because each request reads this table anyway.
ALTER TABLE state ADD COLUMN common_stamp bigint NOT NULL DEFAULT 0;
