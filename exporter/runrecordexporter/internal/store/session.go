package store

import (
	"context"
	"database/sql"
	"strings"
)

// session runs statements: a reader's on the pool, the writer's on its own
// connection, where they stay prepared.
type session struct {
	ctx     context.Context
	backend backend
	pool    *sql.DB

	conn     *sql.Conn
	prepared map[string]*sql.Stmt
}

// transaction leaves the rollback to the caller, who drops the connection.
func (s *session) transaction(do func(*session) error) error {
	if err := s.backend.begin(s); err != nil {
		return err
	}
	if err := do(s); err != nil {
		return err
	}
	return s.exec("COMMIT")
}

func (s *session) prepare(statement string) (*sql.Stmt, error) {
	if prepared, ok := s.prepared[statement]; ok {
		return prepared, nil
	}
	prepared, err := s.conn.PrepareContext(s.ctx, s.backend.rewrite(statement))
	if err == nil {
		s.prepared[statement] = prepared
	}
	return prepared, err
}

func (s *session) exec(statement string, args ...any) error {
	prepared, err := s.prepare(statement)
	if err == nil {
		_, err = prepared.ExecContext(s.ctx, args...)
	}
	return err
}

// query scans each row into the given places and then calls each, which may be nil.
func (s *session) query(statement string, args, into []any, each func() error) error {
	rows, err := s.rows(statement, args)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(into...); err != nil {
			return err
		}
		if each != nil {
			if err := each(); err != nil {
				return err
			}
		}
	}
	return rows.Err()
}

func (s *session) rows(statement string, args []any) (*sql.Rows, error) {
	if s.conn == nil {
		return s.pool.QueryContext(s.ctx, s.backend.rewrite(statement), args...)
	}
	prepared, err := s.prepare(statement)
	if err != nil {
		return nil, err
	}
	return prepared.QueryContext(s.ctx, args...)
}

// bulk is a statement about many rows. It is written out for a few group sizes
// only, so that each can stay prepared.
type bulk struct {
	width      int // parameters for each row
	statements [len(groupSizes)]string
}

var groupSizes = [...]int{64, 16, 4, 1}

func newBulk(before, row, separator, after string) *bulk {
	b := &bulk{width: strings.Count(row, "?")}
	for i, size := range groupSizes {
		b.statements[i] = before + " " + strings.Repeat(row+separator, size-1) + row + " " + after
	}
	return b
}

// each calls run for groups of rows, whose parameters follow each other in args.
func (b *bulk) each(args []any, run func(statement string, args []any) error) error {
	for i, size := range groupSizes {
		for n := size * b.width; len(args) >= n; args = args[n:] {
			if err := run(b.statements[i], args[:n]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) execBulk(b *bulk, args []any) error {
	return b.each(args, func(statement string, args []any) error { return s.exec(statement, args...) })
}

func (s *session) queryBulk(b *bulk, args, into []any, each func() error) error {
	return b.each(args, func(statement string, args []any) error { return s.query(statement, args, into, each) })
}
