-- The new name makes the writes of a version 1 collector fail, so that it keeps
-- its spans until it is upgraded.
ALTER TABLE runstitch_runs RENAME COLUMN spans TO span_count;

-- Version 1 also had these, and its live view had another form.
DROP TABLE IF EXISTS runstitch_state_totals;
DROP TABLE IF EXISTS runstitch_tool_totals;
DELETE FROM runstitch_live;

-- A row for each change to a head since its segment was packed. A stamp is random.
CREATE TABLE runstitch_changes (run BIGINT NOT NULL, stamp BIGINT NOT NULL);
-- Logical replication needs to be able to tell which rows were deleted.
ALTER TABLE runstitch_changes REPLICA IDENTITY FULL;

-- A segment that is not packed has no block, and no bounds on its runs' starts.
CREATE TABLE runstitch_segments (
  segment BIGINT PRIMARY KEY, stamp BIGINT NOT NULL, packed BOOLEAN NOT NULL,
  first_started BIGINT NOT NULL, last_started BIGINT NOT NULL);
CREATE TABLE runstitch_blocks (segment BIGINT NOT NULL, section BIGINT NOT NULL, block BYTEA NOT NULL, PRIMARY KEY (segment, section));
-- A block is dense already, and compressing it would only cost time.
ALTER TABLE runstitch_blocks ALTER COLUMN block SET STORAGE EXTERNAL;

-- Requests to stop or forget a run, on their way to the process that holds it.
CREATE TABLE runstitch_commands (
  number BIGINT PRIMARY KEY, action TEXT NOT NULL, id TEXT NOT NULL, tenant TEXT NOT NULL, expires BIGINT NOT NULL, result BIGINT NOT NULL);
