package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// sideParameters choose the two sides: a and b are values of the dimension in by,
// and without by, the others are two periods.
var sideParameters = []string{"a", "b", "a_from", "a_to", "b_from", "b_to"}

// periodPairs each set a recent period beside the one before it. The second is the default.
var periodPairs = []struct{ label, length, twice string }{
	{"24 hours", "24h", "48h"}, {"7 days", "7d", "14d"}, {"30 days", "30d", "60d"},
}

type comparePage struct {
	Filter *filter
	// By is empty if the sides are periods.
	By record.Dimension
	// Choices are what can be compared, and PeriodPairs the usual periods.
	Choices, PeriodPairs []link
	Form                 form

	// Sides and Sections are empty unless both sides are chosen.
	Sides    []side
	Sections []comparisonSection
}

type side struct {
	// Value is the side's value of the dimension. From and To bound its period.
	Value    string
	From, To record.Time

	query record.Query
	set   runSet
	tools []record.ToolTotals
}

func (s site) compare(r *http.Request, values url.Values) (page, error) {
	by, err := parseGrouping(values.Get("by"))
	if err != nil {
		return page{}, err
	}
	f, err := newFilter("compare", values, s.now(), filterOptions{pageParameters: append([]string{"by"}, sideParameters...), noPeriod: by == ""})
	if err != nil {
		return page{}, err
	}
	body := &comparePage{Filter: f, By: by}
	if f.Problem == nil {
		err = s.fillComparison(r.Context(), body)
	}
	shown := f.page("compare", "Compare", refreshSeldom, body)
	if slices.ContainsFunc(body.Form.Fields, func(f field) bool { return f.Problem != "" }) {
		shown.Status = http.StatusBadRequest
	}
	return shown, err
}

func (s site) fillComparison(ctx context.Context, body *comparePage) error {
	groupings, err := s.offerGroupings(ctx, body.Filter, body.By)
	if err != nil {
		return err
	}
	body.offerChoices(groupings)
	if body.By == "" {
		body.choosePeriods(s.now())
	} else if err := s.chooseValues(ctx, body); err != nil {
		return err
	}
	for i := range body.Sides {
		side := &body.Sides[i]
		totals, err := s.runs.Totals(ctx, record.TotalsQuery{Query: side.query})
		if err != nil {
			return err
		}
		side.set, side.tools = setOf(totals), totals.Tools
	}
	if len(body.Sides) > 0 {
		body.Sections = compareSides(&body.Sides[0], &body.Sides[1])
	}
	return nil
}

func (p *comparePage) offerChoices(dimensions []record.Dimension) {
	var noSides []string
	for _, name := range sideParameters {
		noSides = append(noSides, name, "")
	}
	for _, dimension := range append([]record.Dimension{""}, dimensions...) {
		p.Choices = append(p.Choices, link{
			Label: cmp.Or(capitalize(dimensionName(dimension)), "Periods"), Current: dimension == p.By,
			Href: p.Filter.Link(append([]string{"by", string(dimension)}, noSides...)...),
		})
	}
}

func (p *comparePage) choosePeriods(now time.Time) {
	values := p.Filter.Values
	if values.Get("a_from")+values.Get("a_to")+values.Get("b_from")+values.Get("b_to") == "" {
		week := periodPairs[1]
		values["a_from"], values["a_to"], values["b_from"] = []string{week.twice}, []string{week.length}, []string{week.length}
	}
	for _, pair := range periodPairs {
		href := p.Filter.Link("a_from", pair.twice, "a_to", pair.length, "b_from", pair.length, "b_to", "")
		p.PeriodPairs = append(p.PeriodPairs, link{Label: pair.label, Href: href, Current: href == p.Filter.Link()})
	}
	var fields []field
	var problem *record.ParameterError
	parse := func(name, label string) (t time.Time) {
		fields = append(fields, field{Name: name, Label: label, Hint: timeHint})
		if values.Get(name) == "" {
			return t
		}
		t, err := record.ParseTime(values.Get(name), now)
		if err != nil && problem == nil {
			problem = &record.ParameterError{Name: name, Problem: err.Error()}
		}
		return t
	}
	for _, name := range []string{"a", "b"} {
		q := p.Filter.Query.Filters()
		q.From, q.To = parse(name+"_from", strings.ToUpper(name)+" since (UTC)"), parse(name+"_to", strings.ToUpper(name)+" before (UTC)")
		if problem == nil && !q.To.IsZero() && q.From.After(q.To) {
			problem = &record.ParameterError{Name: name + "_to", Problem: endsBeforeStart}
		}
		p.Sides = append(p.Sides, side{query: q, From: record.TimeOf(q.From), To: record.TimeOf(q.To)})
	}
	p.Form = newForm(fields, nil, values, problem)
	if problem != nil {
		p.Sides = nil
	}
}

// chooseValues fills in a side that the reader left open with the most used value.
func (s site) chooseValues(ctx context.Context, p *comparePage) error {
	values, q := p.Filter.Values, p.Filter.Query.Filters()
	chosen := []string{event.Name(values.Get("a")), event.Name(values.Get("b"))}
	var common []string
	if slices.Contains(chosen, "") {
		totals, err := s.runs.Totals(ctx, record.TotalsQuery{Query: q, GroupBy: p.By, Detail: record.CountsOnly})
		if err != nil {
			return err
		}
		for _, group := range totals.Groups {
			if group.Key != "" {
				common = append(common, string(group.Key))
			}
		}
		fillOpenSides(chosen, common)
	}
	values["a"], values["b"] = chosen[:1], chosen[1:]
	p.Form = newForm([]field{
		{Name: "a", Label: "A", GroupBy: p.By, Suggestions: common}, {Name: "b", Label: "B", GroupBy: p.By, Suggestions: common},
	}, nil, values, nil)
	if !slices.Contains(chosen, "") {
		p.Sides = []side{{Value: chosen[0], query: q.With(p.By, chosen[0])}, {Value: chosen[1], query: q.With(p.By, chosen[1])}}
	}
	return nil
}

func fillOpenSides(chosen, common []string) {
	bothOpen := chosen[0] == "" && chosen[1] == ""
	for _, value := range common {
		if open := slices.Index(chosen, ""); open >= 0 && !slices.Contains(chosen, value) {
			chosen[open] = value
		}
	}
	if bothOpen && chosen[1] != "" {
		// Values are often versions, and the later one should be B: 9 before 10.
		slices.SortFunc(chosen, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	}
}
