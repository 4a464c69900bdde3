package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/runstitch/runstitch/exporter/runrecordexporter/internal/api"
	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/words"
)

const (
	// limitsPeriod is how far back the page looks for runs.
	limitsPeriod = 7 * 24 * time.Hour
	// shownAllowances bounds the rows of one quota. The others are found by name.
	shownAllowances = "20"
)

type limitsPage struct {
	// Label is the owner that the reader looked for, within Tenant.
	Label, Tenant string
	Quotas        []quotaView
	HasCostQuota  bool
	// Bypasses are where a limit could not act.
	Bypasses []bypass
	// Stopped counts the runs that a limit ended, by reason.
	Stopped []stopReason
}

type stopReason struct {
	Reason string
	Runs   runCount
	Width  string
}

type quotaView struct {
	api.Quota
	// Amounts are the limits in words.
	Amounts []string
	// RenewsIn is the time until RenewsAt, in words.
	RenewsIn string
	Rows     []allowanceRow
}

type allowanceRow struct {
	api.Allowance
	// Href lists all the owner's runs, if runs can be filtered by such an owner. No filter
	// gives just those that were charged, since a quota goes by when a run spent.
	Href   string
	Meters []meter
}

// meter is the use of one limit.
type meter struct{ Used, Limit, Width string }

// bypass is one route's requests, or runs, on which a limit could not act for one cause.
type bypass struct {
	Route    string
	Requests int64
	Runs     runCount
	remedy
}

type remedy struct{ Cause, Advice string }

// requestRemedies is by the cause that a receiver counts requests under.
var requestRemedies = map[event.Gap]remedy{
	event.GapUnknownDialect: {
		"The response is in no known dialect.",
		"Set the route's dialect, or describe the stream under custom. Until then only a limit on duration acts.",
	},
	event.GapUnreadableStream: {
		"The response could not be read.",
		"Turn off a compression that Runstitch cannot undo, at the agent or at a proxy in front of it.",
	},
	event.GapOversizedRequest: {"The request was too large to read.", "Raise max_request_copy, or send Runstitch-Run-Id so that the request need not be read."},
	"unreadable_request":      {"The request's Content-Encoding could not be undone.", "Have the client send it plain or with gzip."},
	"usage_refused":           {"The server refused to report usage.", "Upgrade or configure it to report usage. Until then limit tool calls or duration."},
}

// runRemedies is by the label that such runs have.
var runRemedies = []struct {
	label record.Label
	remedy
}{
	{record.Label{Dimension: record.ByGap, Value: string(event.GapBudgetNotEnforced)}, remedy{
		"A limit could not act.",
		"If the run's stream was not read, set the route's dialect. If it has no token counts, have its server report usage. Otherwise put agent_run first in the pipeline, ahead of batch.",
	}},
	{record.Label{Dimension: record.ByBudgetStatus, Value: string(event.BudgetUnknown)}, remedy{
		"A budget could not be checked.",
		"Open a run: its budget says what was missing, such as token counts or a model's price.",
	}},
}

func (s site) limits(r *http.Request, values url.Values) (page, error) {
	body := &limitsPage{Label: values.Get("label"), Tenant: values.Get("tenant"), Bypasses: s.unenforcedRequests()}
	quotas, err := api.ReadQuotas(r.Context(), url.Values{"tenant": {body.Tenant}, "label": {body.Label}, "limit": {shownAllowances}}, s.now())
	if err != nil {
		return page{}, err
	}
	for _, q := range quotas.Quotas {
		body.Quotas = append(body.Quotas, viewQuota(q, s.now()))
		body.HasCostQuota = body.HasCostQuota || q.Limits.Cost.Known()
	}
	err = s.addLimitedRuns(r.Context(), body)
	return page{Name: "limits", Title: "Limits", RefreshMS: refreshOften, Body: body}, err
}

func (s site) addLimitedRuns(ctx context.Context, body *limitsPage) error {
	recent := record.Query{Tenant: event.Name(body.Tenant), From: s.now().Add(-limitsPeriod)}
	for _, kind := range runRemedies {
		totals, err := s.runs.Totals(ctx, record.TotalsQuery{Query: recent.With(kind.label.Dimension, kind.label.Value), GroupBy: record.ByRoute, Detail: record.CountsOnly})
		if err != nil {
			return err
		}
		for _, group := range totals.Groups {
			body.Bypasses = append(body.Bypasses, bypass{Route: string(group.Key), Runs: runSet{Tally: group.Tally}.All(), remedy: kind.remedy})
		}
	}
	recent.States = []event.State{event.StateBudgetExhausted}
	totals, err := s.runs.Totals(ctx, record.TotalsQuery{Query: recent, GroupBy: record.ByReason, Detail: record.CountsOnly})
	if err != nil {
		return err
	}
	for _, group := range totals.Groups {
		body.Stopped = append(body.Stopped, stopReason{Reason: string(group.Key), Runs: runSet{Tally: group.Tally}.All(), Width: percent(ratio(group.Runs, totals.Runs))})
	}
	return nil
}

// unenforcedRequests is what this process's receivers have counted, for all tenants together.
func (s site) unenforcedRequests() (bypasses []bypass) {
	if s.Confined {
		return nil
	}
	for _, counted := range control.ReceiverStatus().Unenforced {
		if counted.Requests > 0 {
			known := cmp.Or(requestRemedies[counted.Cause], remedy{Cause: record.ExplainGap(counted.Cause)})
			bypasses = append(bypasses, bypass{Route: counted.Route, Requests: counted.Requests, remedy: known})
		}
	}
	return bypasses
}

func viewQuota(q api.Quota, now time.Time) quotaView {
	view := quotaView{Quota: q, RenewsIn: formatWait(q.RenewsAt.Time().Sub(now))}
	limited := slices.DeleteFunc(slices.Clone(quota.Measures), func(measure event.BudgetName) bool { return !amountOf(q.Limits, measure).Known() })
	for _, measure := range limited {
		_, named := formatAmount(measure, amountOf(q.Limits, measure).Int())
		view.Amounts = append(view.Amounts, named)
	}
	for _, allowance := range q.Allowances {
		row := allowanceRow{Allowance: allowance, Href: ownerLink(q.Per, allowance)}
		for i, measure := range limited {
			used, limit := amountOf(allowance.Amounts, measure).Int(), amountOf(q.Limits, measure).Int()
			bare, _ := formatAmount(measure, used)
			row.Meters = append(row.Meters, meter{Used: bare, Limit: view.Amounts[i], Width: percent(ratio(used, limit))})
		}
		view.Rows = append(view.Rows, row)
	}
	return view
}

func formatWait(wait time.Duration) string {
	const day = 24 * time.Hour
	if wait >= 2*day {
		return words.Count(int64(wait/day), "day", "days")
	}
	return words.FormatMS(max(wait.Round(time.Minute), time.Minute).Milliseconds())
}

func amountOf(amounts api.Amounts, measure event.BudgetName) event.Count {
	switch measure {
	case event.BudgetCost:
		return amounts.Cost.Nanos()
	case event.BudgetTokens:
		return amounts.Tokens
	case event.BudgetToolCalls:
		return amounts.ToolCalls
	default:
		return amounts.Runs
	}
}

// formatAmount gives an amount without and with the name of what is counted.
func formatAmount(measure event.BudgetName, amount int64) (bare, named string) {
	switch kind := budget.KindOf(measure); {
	case measure == event.BudgetRuns:
		return humanize.Comma(amount), formatCount(amount, "run", "runs")
	case kind.Unit == budget.UnitCount:
		return humanize.Comma(amount), formatCount(amount, kind.One, kind.Many)
	}
	return words.BareAmount(measure, amount), words.Amount(measure, amount)
}

func ownerLink(per quota.Per, allowance api.Allowance) string {
	filters := url.Values{"tenant": {string(allowance.Tenant)}}
	switch {
	case per == quota.PerTenant && allowance.Tenant != "":
		return listLink(filters)
	case per == quota.PerCredential || allowance.Label == "":
		return ""
	}
	return listLink(filters, string(per), string(allowance.Label))
}
