package words

import (
	"strconv"

	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/event"
)

// Amount writes a quantity of what a budget counts: "3 tool calls", "2 min", "$2.50".
func Amount(name event.BudgetName, n int64) string {
	if kind := budget.KindOf(name); kind != nil && kind.Unit == budget.UnitCount {
		return Count(n, kind.One, kind.Many)
	}
	return BareAmount(name, n)
}

// BareAmount is Amount without the name of what is counted: "3", "2 min", "$2.50".
func BareAmount(name event.BudgetName, n int64) string {
	switch kind := budget.KindOf(name); {
	case kind == nil || kind.Unit == budget.UnitCount:
		return strconv.FormatInt(n, 10)
	case kind.Unit == budget.UnitMilliseconds:
		return FormatMS(n)
	}
	return Dollars(event.Nanodollars(event.Known(n)))
}

// Caveats say how far a reading of a budget can be trusted.
type Caveats struct {
	// NotRead says why the run's stream showed nothing or too little: it is
	// GapUnreadableStream, GapUnknownDialect, GapNoModelTraffic, or empty.
	NotRead event.Gap
	// UnreadEvents were too large to read, and were counted as tool calls.
	UnreadEvents int64
	// UsageMissing says that some usage was not reported.
	UsageMissing bool
	// NoPrice is the advice about a model whose cost cannot be known, if there was one.
	NoPrice string
	// AtListPrice says that some of the cost is by the built-in list.
	AtListPrice bool
}

// Standing explains how near a run is to a limit, in whole sentences.
func Standing(b *event.Budget, caveats Caveats) string {
	kind, limit, consumed := budget.KindOf(b.Name), Amount(b.Name, b.Limit), b.Consumed.Int()
	if b.Status == event.BudgetUnknown {
		return "The limit of " + limit + " could not be checked" + whyUnknown(kind, caveats)
	}
	text := kind.Verb + " " + Amount(b.Name, consumed)
	if caveats.AtListPrice {
		text += " at list price"
	}
	switch {
	case b.Status == event.BudgetExhausted:
		text += ", " + BareAmount(b.Name, consumed-b.Limit) + " over the limit of " + limit + "."
	case consumed == b.Limit:
		text += ", all that the limit allows."
	case b.Status == event.BudgetApproaching:
		text += ", close to the limit of " + limit + "."
	default:
		text += ", within the limit of " + limit + "."
	}
	switch {
	case caveats.UnreadEvents > 0:
		text += " That counts " + Count(caveats.UnreadEvents, "event", "events") + " too large to read, which may have held a call."
	case kind.FromUsage && b.Status == event.BudgetExhausted:
		text += " Tokens are reported after they are spent, so a run can overshoot."
	case caveats.NoPrice != "":
		text += " " + caveats.NoPrice
	case caveats.UsageMissing:
		text += " Some usage was not reported, so the real figure may be higher."
	}
	return text
}

func whyUnknown(kind *budget.Kind, caveats Caveats) string {
	switch {
	case caveats.NoPrice != "":
		return ". " + caveats.NoPrice
	case caveats.NotRead == event.GapNoModelTraffic:
		return ": no request to a model was seen."
	case caveats.NotRead != "":
		return ": the stream could not be read."
	}
	return ": " + kind.WhyUnknown + "."
}

// NoUsage is the advice about a model whose server reports no usage.
func NoUsage(model string) string {
	subject := "The model's server"
	if model != "" {
		subject = "The server of the model " + strconv.Quote(model)
	}
	return subject + " reports no usage. Have it report usage, or limit tool_calls or duration instead."
}
