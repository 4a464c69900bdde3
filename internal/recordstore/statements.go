package recordstore

// These are the statements about runs, their chunks and their terms. Where the two
// forms differ, the statement is usually about many rows: see the type rows.
// PostgreSQL's LATERAL with LIMIT leaves its planner no choice but the index.

var (
	beginRead  = statement{sqlite: `BEGIN`, postgres: `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; ` + transactionSettings}
	beginWrite = statement{sqlite: `BEGIN IMMEDIATE`, postgres: `BEGIN ISOLATION LEVEL READ COMMITTED; ` + transactionSettings}
	commit     = portable(`COMMIT`)
)

// runColumns are in every version of the schema.
const runColumns = `num, id, tenant, started, stage, patience, coalesce(due, 0), head`

func runsByKey(columns string) statement {
	return statement{
		sqlite: `SELECT ` + columns + ` FROM (SELECT key, value FROM json_each(?)) k CROSS JOIN runstitch_runs ON id = k.key AND tenant = k.value`,
		postgres: `SELECT r.* FROM unnest($1::text[], $2::text[]) k (wanted_id, wanted_tenant),
			LATERAL (SELECT ` + columns + ` FROM runstitch_runs WHERE id = wanted_id AND tenant = wanted_tenant LIMIT 1) r`,
	}
}

var (
	selectRunsByKey    = runsByKey(runColumns)
	selectRunsToChange = runsByKey(runColumns + `, span_count`)
	selectRunsByNum    = statement{
		sqlite:   `SELECT ` + runColumns + ` FROM runstitch_runs WHERE num = ?`,
		postgres: `SELECT ` + runColumns + ` FROM runstitch_runs WHERE num = ANY ($1::bigint[])`,
	}
	selectRunsInRange = portable(`SELECT ` + runColumns + ` FROM runstitch_runs WHERE num >= $1 AND num < $2`)
	selectLastNum     = portable(`SELECT coalesce(max(num), 0) FROM runstitch_runs`)
	selectNumsByID    = portable(`SELECT num FROM runstitch_runs WHERE id = $1`)
	selectTenants     = portable(`SELECT tenant FROM runstitch_runs WHERE id = $1 AND head IS NOT NULL ORDER BY tenant LIMIT 2`)
	selectDue         = portable(`SELECT id, tenant FROM runstitch_runs WHERE due <= $1 ORDER BY due LIMIT $2`)

	upsertRuns = statement{
		sqlite: `INSERT INTO runstitch_runs (num, id, tenant, started, stage, patience, span_count, due, head)
			VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?)` + updateRun,
		postgres: `INSERT INTO runstitch_runs (num, id, tenant, started, stage, patience, span_count, due, head)
			SELECT num, id, tenant, started, stage, patience, span_count, nullif(due, 0), head
			FROM unnest($1::bigint[], $2::text[], $3::text[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[], $9::bytea[])
				r (num, id, tenant, started, stage, patience, span_count, due, head)` + updateRun,
	}
	deleteRuns = statement{
		sqlite:   `DELETE FROM runstitch_runs WHERE num = ?`,
		postgres: `DELETE FROM runstitch_runs WHERE num = ANY ($1::bigint[])`,
	}
)

const updateRun = ` ON CONFLICT (num) DO UPDATE SET started = excluded.started, stage = excluded.stage,
	patience = excluded.patience, span_count = excluded.span_count, due = excluded.due, head = excluded.head`

func chunkInsert(onConflict string) statement {
	return statement{
		sqlite:   `INSERT INTO runstitch_chunks (run, digest, received, spans) VALUES (?, ?, ?, ?) ` + onConflict,
		postgres: `INSERT INTO runstitch_chunks (run, digest, received, spans) SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bytea[]) ` + onConflict,
	}
}

var (
	selectChunks = statement{
		sqlite:   `SELECT run, digest, received, spans FROM runstitch_chunks WHERE run = ?`,
		postgres: `SELECT run, digest, received, spans FROM runstitch_chunks WHERE run = ANY ($1::bigint[])`,
	}
	insertChunks  = chunkInsert(`ON CONFLICT DO NOTHING`)
	replaceChunks = chunkInsert(`ON CONFLICT (run, digest) DO UPDATE SET received = excluded.received, spans = excluded.spans`)
	deleteChunks  = statement{
		sqlite:   `DELETE FROM runstitch_chunks WHERE run = ?`,
		postgres: `DELETE FROM runstitch_chunks WHERE run = ANY ($1::bigint[])`,
	}
)

var (
	selectByTerm     = portable(`SELECT run FROM runstitch_terms WHERE term = $1`)
	selectByTwoTerms = portable(`SELECT run FROM runstitch_terms t WHERE term = $1
		AND (SELECT 1 FROM runstitch_terms o WHERE o.term = $2 AND o.started = t.started AND o.run = t.run) IS NOT NULL`)
	insertTerms = statement{
		sqlite:   `INSERT INTO runstitch_terms (term, started, run) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`,
		postgres: `INSERT INTO runstitch_terms (term, started, run) SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bigint[]) ON CONFLICT DO NOTHING`,
	}
	deleteTerms = statement{
		sqlite: `DELETE FROM runstitch_terms WHERE term = ? AND started = ? AND run = ?`,
		postgres: `DELETE FROM runstitch_terms t USING unnest($1::bigint[], $2::bigint[], $3::bigint[]) old (term, started, run)
			WHERE t.term = old.term AND t.started = old.started AND t.run = old.run`,
	}
)
