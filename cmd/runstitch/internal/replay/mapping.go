package replay

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/runstitch/runstitch/cmd/runstitch/internal/collector"
	"github.com/runstitch/runstitch/internal/event"
)

// CheckMapping reports what is wrong with a mapping of the custom dialect.
func CheckMapping(mapping collector.Keys) error {
	if len(mapping) == 0 {
		return errors.New("the file has no mapping in it")
	}
	_, _, err := Options{Files: []string{"-"}, Dialect: "custom", Mapping: mapping}.configs()
	if err != nil {
		// The error's path begins with keys that we added around the user's mapping.
		above := strings.NewReplacer("'file.custom'", "the mapping", "'file.custom.", "'", "file: custom: ", "", "file: custom::", "")
		return errors.New(above.Replace(err.Error()))
	}
	return nil
}

// Tally counts kinds of event. The zero value is empty.
type Tally struct {
	times map[string]int64
}

// Count is how often one kind came.
type Count struct {
	Name  string
	Times int64
}

// A stream can give each event a kind of its own.
const mostKinds = 200

// Add counts one event.
func (t *Tally) Add(kind string) {
	if t.times == nil {
		t.times = map[string]int64{}
	}
	// The kind may be a slice of a buffer that is used again.
	kind = cmp.Or(strings.Clone(event.Name(kind)), "(no name)")
	if t.times[kind] == 0 && len(t.times) >= mostKinds {
		kind = "(other kinds)"
	}
	t.times[kind]++
}

// Commonest lists the kinds, most frequent first.
func (t *Tally) Commonest() (counts []Count) {
	for name, times := range t.times {
		counts = append(counts, Count{name, times})
	}
	slices.SortFunc(counts, func(a, b Count) int { return cmp.Or(cmp.Compare(b.Times, a.Times), cmp.Compare(a.Name, b.Name)) })
	return counts
}
