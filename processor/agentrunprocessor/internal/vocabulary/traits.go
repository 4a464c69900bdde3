package vocabulary

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// Traits is the part of a Reading that is usually the same for many spans, such as all
// successful calls of one tool. Readings share it, so it is never changed, only replaced.
type Traits struct {
	description
	Ending
	// ChildRules are the endings that a child span would give this one, the
	// strongest first. ParentRules are the ids of the rules whose condition on a
	// child this span meets. ApplyChild brings the two together.
	ChildRules  []ChildRule
	ParentRules []uint64
}

type description struct {
	// Name is that of the tool, the task or the requested model.
	Name string
	// InTask is the id of the task that a tool span says it belongs to.
	InTask                  string
	Agent, Worker           string
	Provider, ResponseModel string
	Scheduled               bool
	// Resumed says that the span belongs to a run that went on after a wait.
	Resumed bool
	// InAgent says that a model call is an agent's, even if no other span shows one.
	InAgent bool
}

// sharedTraits has the Traits that a Reader gave out lately, by a hash of what usually
// tells them apart.
type sharedTraits [1024]*Traits

// share returns Traits that equal draft and may be kept.
func (s *sharedTraits) share(draft *Traits) *Traits {
	hash := xxhash.Sum64String(draft.Name)
	for _, text := range [...]string{draft.Agent, draft.InTask, draft.Word} {
		if text != "" {
			hash = hash*31 + xxhash.Sum64String(text)
		}
	}
	hash += uint64(len(draft.Outcome) + 7*len(draft.State) + 31*len(draft.Provider) + 61*len(draft.ResponseModel) + 127*len(draft.ParentRules)) //nolint:gosec // Lengths.
	slot := &s[hash%uint64(len(s))]
	if kept := *slot; kept == nil || kept.description != draft.description || kept.Ending != draft.Ending ||
		!slices.Equal(kept.ChildRules, draft.ChildRules) || !slices.Equal(kept.ParentRules, draft.ParentRules) {
		*slot = new(*draft)
	}
	return *slot
}
