package store

import (
	"context"
	"time"

	"github.com/klauspost/compress/s2"
)

var (
	upsertShards = newBulk(`INSERT INTO runstitch_live (shard, collector, expires, runs) VALUES`, `(?, ?, ?, ?)`, `, `,
		`ON CONFLICT (shard, collector) DO UPDATE SET expires = excluded.expires, runs = excluded.runs`)
	deleteShards = newBulk(`DELETE FROM runstitch_live WHERE`, `(shard = ? AND collector = ?)`, ` OR `, ``)
)

// PutShards replaces parts of one collector's live view, which then last for the
// given time. An empty part is removed.
func (s *Store) PutShards(ctx context.Context, collector int64, shards map[int][]byte, life time.Duration) error {
	var kept, emptied []any
	for shard, runs := range shards {
		if len(runs) == 0 {
			emptied = append(emptied, shard, collector)
		} else {
			kept = append(kept, shard, collector, int64(s.now())+int64(life), s2.Encode(nil, runs))
		}
	}
	return s.write(ctx, func(w *session) error {
		if err := w.execBulk(deleteShards, emptied); err != nil {
			return err
		}
		return w.execBulk(upsertShards, kept)
	})
}

// Shards passes to each the unexpired parts, from first to last, of the live
// views of all collectors but one.
func (s *Store) Shards(ctx context.Context, except int64, first, last int, each func(runs string)) error {
	var packed, runs []byte
	return s.read(ctx).query(`SELECT runs FROM runstitch_live WHERE shard >= ? AND shard <= ? AND collector <> ? AND expires > ?`,
		[]any{first, last, except, int64(s.now())}, []any{&packed}, func() (err error) {
			if runs, err = s2.Decode(runs[:cap(runs)], packed); err == nil {
				each(string(runs))
			}
			return err
		})
}

// DropExpiredShards removes what collectors that are gone have left.
func (s *Store) DropExpiredShards(ctx context.Context) error {
	return s.write(ctx, func(w *session) error { return w.exec(`DELETE FROM runstitch_live WHERE expires <= ?`, int64(s.now())) })
}
