-- The new name makes the writes of a version 1 collector fail, so that it keeps
-- its spans until it is upgraded.
ALTER TABLE runstitch_runs RENAME COLUMN spans TO span_count;

-- Version 1 also had these, and its live view had another form.
DROP TABLE IF EXISTS runstitch_state_totals;
DROP TABLE IF EXISTS runstitch_tool_totals;
DELETE FROM runstitch_live;

-- A row for each change to a head since its segment was packed. A stamp is random.
CREATE TABLE runstitch_changes (run INTEGER NOT NULL, stamp INTEGER NOT NULL);

-- A segment that is not packed has no block, and no bounds on its runs' starts.
CREATE TABLE runstitch_segments (
  segment INTEGER PRIMARY KEY, stamp INTEGER NOT NULL, packed BOOLEAN NOT NULL,
  first_started INTEGER NOT NULL, last_started INTEGER NOT NULL);
CREATE TABLE runstitch_blocks (segment INTEGER NOT NULL, section INTEGER NOT NULL, block BLOB NOT NULL, PRIMARY KEY (segment, section));

-- Requests to stop or forget a run, on their way to the process that holds it.
CREATE TABLE runstitch_commands (
  number INTEGER PRIMARY KEY, action TEXT NOT NULL, id TEXT NOT NULL, tenant TEXT NOT NULL, expires INTEGER NOT NULL, result INTEGER NOT NULL);
