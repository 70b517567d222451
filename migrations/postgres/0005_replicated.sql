-- The newest revision that a synchronous standby is known to have. It moves only while one is configured.
-- It is a sequence because a change to one shows at once, takes no lock and leaves no dead row.
DROP SEQUENCE IF EXISTS replicated; -- pg_restore --clean leaves what an older dump does not have
CREATE SEQUENCE replicated MINVALUE 0;
