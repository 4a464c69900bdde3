package turn

import (
	"strings"
	"time"

	"github.com/runstitch/runstitch/internal/event"
)

// paragraphBytes is how much text gathers before a blank line sends it.
const paragraphBytes = 1000

// reply gathers text deltas. Where content is kept, each stretch of text
// becomes one event; otherwise the turn gets one, for the last stretch.
type reply struct {
	pending bool
	at      time.Time
	text    strings.Builder
}

// WantsText reports whether the words of a text delta would be kept. If not, a
// decoder can call SawText without parsing the frame.
func (t *Turn) WantsText() bool { return t.reply.text.Len() < t.settings.ContentBytes }

// SawText notes a piece of the agent's reply.
func (t *Turn) SawText() {
	if !t.begun {
		t.Begin()
	}
	t.reply.pending, t.reply.at = true, t.tick()
}

// Text adds a piece of the agent's reply.
func (t *Turn) Text(delta string) {
	if delta == "" {
		return
	}
	t.SawText()
	if !t.WantsText() {
		return
	}
	t.reply.text.WriteString(delta)
	if t.settings.Paragraphs && t.reply.text.Len() >= paragraphBytes && (strings.Contains(delta, "\n\n") || !t.WantsText()) {
		t.flushReply()
	}
}

func (t *Turn) flushReply() {
	if !t.reply.pending {
		return
	}
	e := t.blank(event.TypeReply, event.EvidenceClaimed)
	e.Time, e.Text, e.CloseOut = t.reply.at, t.reply.text.String(), t.closing
	t.reply.pending = false
	t.reply.text.Reset()
	t.emit(e)
}
