package record

import (
	"cmp"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/words"
)

const notReported = "not reported"

// Figure is one labelled part of a run's usage, ready to show.
type Figure struct {
	Label, Value string
}

// Figures says in words what the run spent, what was not reported, and which
// counts are partial.
func (u Usage) Figures() []Figure {
	spent := u.Spent()
	input, output := formatTokens(spent)
	atLeast := func(tokens event.Count, text string) string {
		if tokens.Known() && u.TokensPartial {
			return "at least " + text
		}
		return text
	}
	return []Figure{
		{"Duration", FormatDuration(u.DurationMS)},
		{"Cost", u.FormatCost()},
		{"Input tokens", atLeast(u.InputTokens, input)},
		{"Output tokens", atLeast(u.OutputTokens, output)},
		{"Context size", formatCount(u.ContextTokens)},
		{"Tool calls", formatCount(u.ToolCalls)},
		{"Retries", formatCount(u.Retries)},
	}
}

// FormatCost writes the run's cost, or why there is none.
func (u Usage) FormatCost() string { return formatCost(u.Spent(), u.CostPartial || u.TokensPartial) }

// FormatCost writes the call's cost, or why there is none.
func (c *ModelCall) FormatCost() string { return formatCost(c.Spent(), false) }

// FormatCost writes the cost of the runs, or why there is none.
func (t Tally) FormatCost() string {
	spent := event.Usage{InputTokens: t.InputTokens, OutputTokens: t.OutputTokens, Cost: t.Cost, CostSource: event.CostSource(t.CostSource)}
	return formatCost(spent, t.UnpricedTokens > 0 || t.UnpricedRuns > 0)
}

func formatCost(spent event.Usage, partial bool) string {
	switch {
	case spent.Cost.Known():
		return words.Cost(spent.Cost, spent.CostSource, partial)
	case spent.Tokens().Known():
		return "no price"
	}
	return notReported
}

// FormatTokens writes the call's tokens, or "" if it reported none.
func (c *ModelCall) FormatTokens() string {
	input, output := formatTokens(c.Spent())
	var parts []string
	if c.InputTokens.Known() {
		parts = append(parts, "in "+input)
	}
	if c.OutputTokens.Known() {
		parts = append(parts, "out "+output)
	}
	return strings.Join(parts, ", ")
}

// formatTokens writes input and output, each with those of its parts that are not 0.
func formatTokens(spent event.Usage) (input, output string) {
	type part struct {
		tokens event.Count
		kind   string
	}
	format := func(whole event.Count, parts ...part) string {
		var details []string
		for _, p := range parts {
			if p.tokens.Int() > 0 {
				details = append(details, formatCount(p.tokens)+" "+p.kind)
			}
		}
		if len(details) == 0 {
			return formatCount(whole)
		}
		return formatCount(whole) + " (" + strings.Join(details, ", ") + ")"
	}
	return format(spent.InputTokens, part{spent.CacheReadTokens, "cache read"}, part{spent.CacheWriteTokens, "cache write"}),
		format(spent.OutputTokens, part{spent.ReasoningTokens, "reasoning"})
}

// Name is the call's model. It says so if the call is only a total.
func (c *ModelCall) Name() string {
	if c.Total {
		return "total for " + string(cmp.Or(c.Model, "an unnamed model"))
	}
	return string(cmp.Or(c.Model, "an unnamed model"))
}

// FormatTags writes tags as their header takes them.
func FormatTags(tags event.Tags) string { return strings.ReplaceAll(string(tags), ",", ", ") }

func formatCount(n event.Count) string {
	if !n.Known() {
		return notReported
	}
	return humanize.Comma(n.Int())
}

// FormatDuration is words.FormatMS for a duration that may be unknown.
func FormatDuration(ms event.Count) string {
	if !ms.Known() {
		return notReported
	}
	return words.FormatMS(ms.Int())
}

var gapSentences = map[event.Gap]string{
	event.GapOversizedEvent:    "An event was too large to read.",
	event.GapUnreadableEvent:   "An event could not be read.",
	event.GapUnreadableStream:  "Part of the stream could not be read.",
	event.GapOversizedRequest:  "A request was too large to read in full.",
	event.GapUnknownDialect:    "The stream is in no known dialect.",
	event.GapEarlierTurn:       "An earlier turn of this run was not seen.",
	event.GapRestart:           "The collector restarted during the run.",
	event.GapDroppedTelemetry:  "Some telemetry had to be dropped.",
	event.GapMissingEvents:     "Some events never arrived, so counts may be too low.",
	event.GapNoModelTraffic:    "No request to a model was seen, so nothing could be counted. A client may have ignored the settings that lead to the proxy.",
	event.GapRunTooLarge:       "The run has more tasks or calls than can be followed.",
	event.GapBudgetNotEnforced: "A limit that should stop the run could not act.",
}

// ExplainGap says in a sentence what a gap means.
func ExplainGap(gap event.Gap) string { return cmp.Or(gapSentences[gap], string(gap)) }
