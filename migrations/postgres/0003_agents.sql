-- Which server answers for each board that has an agent. A row counts for as long as that server holds its lease.
-- None of this is in a backup: it is made again from the Nodes, and as the agents connect.
CREATE TABLE agents (
    server bigint NOT NULL,
    ticket bigint NOT NULL, -- of the newest socket to have reported, or 0
    uid    bytea  PRIMARY KEY,
    name   bytea  NOT NULL
);

-- Tickets put a board's sockets in order, whichever servers they lead to.
CREATE SEQUENCE agent_tickets;
