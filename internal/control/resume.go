package control

import (
	"context"

	"github.com/runstitch/runstitch/internal/event"
)

// OpenTurn is a turn that a processor took up from its saved state. No span tells of
// what is still open in it, and its logs may have been lost with the last process.
type OpenTurn struct {
	// Events are its run.started, and one that opens each thing that has not ended.
	// They have no content.
	Events []event.Event
	// LastSeq is that of the newest event that it has had.
	LastSeq int64
}

type openTurnsKey struct{}

// WithOpenTurns is for the context of an empty batch. That reaches just the exporters
// that the turns' spans will, and adds nothing to what they export.
func WithOpenTurns(ctx context.Context, turns []OpenTurn) context.Context {
	return context.WithValue(ctx, openTurnsKey{}, turns)
}

// OpenTurns returns what WithOpenTurns was given, or nil.
func OpenTurns(ctx context.Context) []OpenTurn {
	turns, _ := ctx.Value(openTurnsKey{}).([]OpenTurn)
	return turns
}
