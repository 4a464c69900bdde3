package record

import (
	"cmp"
	"slices"
	"strings"

	"github.com/runstitch/runstitch/internal/event"
)

// Dimension is something by which runs can be filtered or grouped. Its text is
// the name of its filter.
type Dimension string

// The dimensions that have names or ids as values. A run can have several models,
// tools, gaps and budgets, and at most one of the others.
const (
	ByAgent        Dimension = "agent"
	ByModel        Dimension = "model"
	ByUser         Dimension = "user"
	ByRoute        Dimension = "route"
	ByTool         Dimension = "tool"
	ByFailedTool   Dimension = "failed_tool"
	ByTenant       Dimension = "tenant"
	ByTrigger      Dimension = "trigger"
	ByState        Dimension = "state"
	ByReason       Dimension = "reason"
	ByGap          Dimension = "gap"
	ByBudgetStatus Dimension = "budget_status"
)

// ByTagNames has the names of a run's tags as one value, with commas between them.
// Grouping by it tells which tags are in use. It is no filter of the API.
const ByTagNames Dimension = "tag_names"

// The flags are dimensions in which a run has the value True, or none.
const (
	FlagQuiet               Dimension = "quiet"
	FlagLooped              Dimension = "looped"
	FlagClaimedAfterFailure Dimension = "claimed_after_failure"
	FlagFailedCalls         Dimension = "failed_calls"
	FlagPendingApproval     Dimension = "pending_approval"
	FlagPriced              Dimension = "priced"

	True = "true"
)

// Groupings lists the dimensions that totals can be grouped by, besides tags.
var Groupings = []Dimension{ByAgent, ByModel, ByUser, ByRoute, ByTool, ByFailedTool, ByTenant, ByTrigger, ByReason, ByGap, ByBudgetStatus}

// Flags lists every flag.
var Flags = []Dimension{FlagQuiet, FlagLooped, FlagClaimedAfterFailure, FlagFailedCalls, FlagPendingApproval, FlagPriced}

const tagPrefix = "tag."

// ByTag is the dimension of one tag.
func ByTag(name string) Dimension { return Dimension(tagPrefix + event.CleanText(name)) }

// Tag returns the name of the tag that d stands for, or "".
func (d Dimension) Tag() string {
	name, isTag := strings.CutPrefix(string(d), tagPrefix)
	if !isTag {
		return ""
	}
	return name
}

// Label is one value of a dimension.
type Label struct {
	Dimension Dimension
	Value     string
}

// Compare orders labels by dimension and then by value.
func (l Label) Compare(other Label) int {
	return cmp.Or(cmp.Compare(l.Dimension, other.Dimension), cmp.Compare(l.Value, other.Value))
}

// AppendLabels appends each of the run's labels once, but for its Tools and Models.
func (h *Head) AppendLabels(labels []Label) []Label {
	flag := func(set bool) string {
		if set {
			return True
		}
		return ""
	}
	before := len(labels)
	labels = append(labels,
		Label{ByAgent, h.Name()}, Label{ByUser, string(h.User)}, Label{ByRoute, string(h.Route)}, Label{ByTenant, string(h.Tenant)},
		Label{ByTrigger, string(h.Trigger)}, Label{ByState, string(h.State)}, Label{ByReason, string(h.Reason)},
		Label{FlagQuiet, flag(h.Quiet)}, Label{FlagLooped, flag(h.Looped)}, Label{FlagClaimedAfterFailure, flag(h.ClaimedAfterFailure)},
		Label{FlagFailedCalls, flag(h.FailedCalls() > 0)}, Label{FlagPendingApproval, flag(h.PendingApprovals > 0)}, Label{FlagPriced, flag(h.Usage.Priced())},
	)
	addOnce := func(label Label) {
		if !slices.Contains(labels[before:], label) {
			labels = append(labels, label)
		}
	}
	var tagNames []string
	for name, value := range h.Tags.All() {
		addOnce(Label{ByTag(name), value})
		tagNames = append(tagNames, name)
	}
	labels = append(labels, Label{ByTagNames, strings.Join(tagNames, ",")})
	for _, gap := range h.Gaps {
		addOnce(Label{ByGap, string(gap)})
	}
	for i := range h.Budgets {
		addOnce(Label{ByBudgetStatus, string(h.Budgets[i].Status)})
	}
	for i := range h.Tools {
		if h.Tools[i].Failed > 0 {
			labels = append(labels, Label{ByFailedTool, h.Tools[i].Name})
		}
	}
	return slices.DeleteFunc(labels, func(l Label) bool { return l.Value == "" })
}
