package terminal

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
)

const progressInterval = 250 * time.Millisecond

// Progress keeps one line about a long read at the bottom of a terminal, and
// shows nothing anywhere else. It is safe for concurrent use.
type Progress struct {
	w   io.Writer
	now func() time.Time

	mu      sync.Mutex
	drawnAt time.Time
	visible bool
}

// NewProgress returns a Progress that stays away until a read has taken a while.
func NewProgress(w io.Writer) *Progress {
	if _, ok := drawable(w); !ok {
		w = io.Discard
	}
	return &Progress{w: w, now: time.Now, drawnAt: time.Now()}
}

// Show reports the bytes read so far, of a total where 0 is unknown.
func (p *Progress) Show(read, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := p.now()
	if now.Sub(p.drawnAt) < progressInterval {
		return
	}
	p.drawnAt, p.visible = now, true
	text := "Read " + humanize.Bytes(uint64(max(read, 0)))
	if total > 0 {
		text += fmt.Sprintf(" of %s (%d%%)", humanize.Bytes(uint64(total)), min(100*read/total, 100))
	}
	fmt.Fprint(p.w, "\r\x1b[K"+text)
}

// Aside takes the line away while write prints something else.
func (p *Progress) Aside(write func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.visible {
		p.visible = false
		fmt.Fprint(p.w, "\r\x1b[K")
	}
	write()
}
