package agentstreamreceiver

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/waiting"
)

const (
	cursorPrefix  = "subscribe/"
	cursorVersion = 1
)

// place is how far a feed has been read.
type place struct {
	LastID string `json:"last_event_id"`
	// Unnumbered counts the frames since then.
	Unnumbered int `json:"unnumbered,omitzero"`
}

// cursor is a feed's saved place, with the runs that were open there.
type cursor struct {
	Version int        `json:"version"`
	Place   place      `json:"place"`
	Dialect string     `json:"dialect,omitzero"`
	Runs    []savedRun `json:"runs,omitzero"`
}

type savedRun struct {
	Key   string         `json:"key,omitzero"`
	Entry *waiting.Entry `json:"entry"`
}

func (r *streamReceiver) loadCursor(key string, value []byte) {
	if strings.HasPrefix(key, cursorPrefix) {
		if r.cursors == nil {
			r.cursors = map[string][]byte{}
		}
		r.cursors[key] = bytes.Clone(value)
	}
}

// cursorKey changes with the URL, since one stream's ids mean nothing to another.
// The query is left out: it may hold a token that is replaced from time to time.
func (f *feed) cursorKey() string {
	sum := ids.Trace(f.spec.tenant, f.target.Host+f.target.Path)
	return cursorPrefix + f.route() + "/" + hex.EncodeToString(sum[:8])
}

// save is called only when the pipeline has acknowledged all that was read.
func (f *feed) save() {
	if f.receiver.store == nil || f.LastID == "" {
		return
	}
	saved := cursor{Version: cursorVersion, Place: f.place}
	if d := f.reader.Dialect(); d != nil {
		saved.Dialect = d.Name
	}
	now := f.receiver.clock.Now()
	for _, run := range f.open {
		if f.unified() && run.key != "" {
			continue // Its next event names it, and says all there is to know.
		}
		saved.Runs = append(saved.Runs, savedRun{run.key, waiting.NewEntry(run.turn.Run(), run.turn.Save(f.receiver.cfg.Content), now)})
	}
	value, err := json.Marshal(&saved, event.JSONOptions)
	if err != nil {
		f.receiver.reporter.sampled.Error("A subscription's place cannot be saved", zap.String("route", f.route()), zap.Error(err))
		return
	}
	f.saved = f.place
	f.receiver.store.Put(f.cursorKey(), value)
}

// restore takes up the saved place, if there is one.
func (f *feed) restore() error {
	f.batch = batch{pipeline: f.receiver.pipeline, agent: f.reading.labels.Agent}
	f.newReader()
	value := f.receiver.cursors[f.cursorKey()]
	if value == nil {
		return nil
	}
	var saved cursor
	if err := json.Unmarshal(value, &saved, event.JSONOptions); err != nil {
		return fmt.Errorf("its saved place is damaged; give it another `name` to start over: %w", err)
	}
	if saved.Version != cursorVersion {
		return fmt.Errorf("its saved place has format version %d, and this release reads version %d", saved.Version, cursorVersion)
	}
	f.place = saved.Place
	d := f.reading.dialect(saved.Dialect)
	if d == nil || f.reading.fixed != nil && d != f.reading.fixed {
		return nil
	}
	f.reader.Use(d)
	for _, run := range saved.Runs {
		if f.resumed = run.Entry; run.Entry != nil {
			f.reader.Reopen(run.Key, f.receiver.clock.Now())
		}
	}
	f.resumed = nil
	return nil
}
