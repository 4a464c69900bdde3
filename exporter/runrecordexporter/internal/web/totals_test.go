package web

import (
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/internal/record/recordtest"
	"github.com/runstitch/runstitch/internal/recordstore/storetest"
)

func TestEveryNumberLinksToTheRunsThatItCounts(t *testing.T) {
	counted := regexp.MustCompile(`<a([^>]*) href="([^"]*)" data-runs="(\d+)"[^>]*>([^<]*)`)
	storetest.Each(t, func(t *testing.T, database *storetest.Database) {
		database.Clock.Advance(25*time.Minute + 1500*time.Millisecond)
		s := newStoredSite(t, database)
		s.addHistory(90)
		listed := map[string]int{}
		for _, address := range []string{
			"", "?quiet=all&agent=default", "?state=failed,running&from=24h",
			"overview", "overview?from=all&failed_tool=search", "overview?from=7d&to=1d&state=failed,completed&quiet=false",
			"spending", "spending?group_by=model&from=24h", "spending?group_by=user&priced=false&limit=2", "spending?group_by=tag.version&agent=a%26b+c",
			"compare", "compare?by=tag.version", "compare?by=model&a=large&b=local&from=7d", "conversation?id=chat_1", "limits",
		} {
			links := counted.FindAllStringSubmatch(s.page(address), -1)
			assert.NotEmpty(t, links, address)
			for _, found := range links {
				attributes, href, runs, label := found[1], html.UnescapeString(found[2]), found[3], found[4]
				if _, followed := listed[href]; !followed {
					listed[href] = len(s.runsAt(href))
				}
				assert.Equal(t, runs, strconv.Itoa(listed[href]), "%s links to %s", address, href)
				if strings.Contains(attributes, `class="count"`) {
					assert.Equal(t, runs, label)
				}
			}
		}
	})
}

func spentRun(id, agent, tags string, age time.Duration) *recordtest.Run {
	run := recordtest.NewRun("", id, recordtest.Epoch.Add(-age))
	run.Labels.Agent, run.Labels.Tags, run.Labels.ConversationID, run.Labels.User = agent, event.Tags(tags), "chat_"+agent, "user_"+agent
	return run
}

func spend(run *recordtest.Run, model string, dollars float64) *recordtest.Run {
	return run.ModelCall(model, event.ModelStep{Usage: recordtest.Spent(900, 100, dollars)})
}

func TestSpendingShowsWhoSpentWhatAndWhatHasNoPrice(t *testing.T) {
	s := newStoredSite(t, storetest.SQLite(t))
	s.add(
		spend(spentRun("dear", "shop", "team=a", time.Hour), "large", 3).Complete(),
		spend(spentRun("cheap", "shop", "team=b", 2*time.Hour), "small", 1).Complete(),
		spend(spend(spentRun("mixed", "ops", "", 3*time.Hour), "large", 1), "local", -1).Complete(),
		spend(spentRun("old", "ops", "", 40*24*time.Hour), "large", 100).Complete(),
	)
	page := s.page("spending")
	text := textOf(page)
	assert.Contains(t, text, "Costat least $5.00 at list price missing or partial for 1 of the runs")
	assert.Contains(t, text, "Cost per run at least $1.67 at list price")
	assert.Contains(t, text, "shop $4.00 at list price 80% 2 0 0 2,000")
	assert.Contains(t, text, "Tokens without a price Runs local 1,000 1")
	assert.Equal(t, "dear", find(listedRun, page)[0])
	assert.Contains(t, page, "group_by=tag.team", "the tags in use are offered")
	assert.Contains(t, textOf(s.page("spending?group_by=model")), "large at least $4.00 at list price 80% 2")
	assert.Contains(t, textOf(s.page("spending?group_by=tag.team")), "no tag team at least $1.00 at list price")
	assert.Contains(t, textOf(s.page("spending?from=all")), "$105.00")
}

func TestAComparisonJudgesOnlyWhatChanceDoesNotExplain(t *testing.T) {
	s := newStoredSite(t, storetest.SQLite(t))
	var runs []*recordtest.Run
	for i := range 40 {
		before, after := spentRun(fmt.Sprint("a", i), "shop", "version=9", 10*24*time.Hour), spentRun(fmt.Sprint("b", i), "shop", "version=10", time.Hour)
		spend(before, "m", 1).Call("charge_card", event.OutcomeSucceeded)
		spend(after, "m", 1.5).Call("charge_card", []event.Outcome{event.OutcomeSucceeded, event.OutcomeFailed}[i%2])
		after.Totals.Looped = i == 0
		runs = append(runs, before.Complete(), after.Complete())
	}
	s.add(runs...)
	for _, address := range []string{"compare", "compare?by=tag.version", "compare?by=tag.version&b=10"} {
		text := textOf(s.page(address))
		assert.Contains(t, text, "charge_card 0% (0) 50% (20) worse +50.0 points", address)
		assert.Contains(t, text, "Looped 0% (0) 2.5% (1) +2.5 points", address)
		assert.Contains(t, text, "Mean cost $1.00 at list price $1.50 at list price +50%", address)
	}
	assert.Contains(t, textOf(s.page("compare?by=tag.version&a=10&b=9")), "charge_card 50% (20) 0% (0) better")
	assert.Contains(t, textOf(s.page("compare?by=tag.version&a=10&b=11")), "charge_card 50% (20) no runs")
	assert.Contains(t, textOf(s.page("compare?by=agent")), "There are not two values")

	s.add(spend(spend(spentRun("local", "ops", "", time.Hour), "m", 1), "local", -1).Complete())
	assert.Contains(t, textOf(s.page("compare?by=agent")), "at least $1.00 at list price $1.25 at list price too much has no cost")
}

func TestSearchLeadsToWhatHasTheID(t *testing.T) {
	s := newStoredSite(t, storetest.SQLite(t))
	first, second := spend(spentRun("first", "shop", "", time.Hour), "m", 1).Complete(), spend(spentRun(".", "shop", "", time.Minute), "m", 2).Complete()
	s.add(second, first)
	for id, want := range map[string]string{
		"first": "./runs/first", ".": "./runs/-?id=.", strings.ToUpper(string(first.Record().TraceID)): "./runs/first",
		"chat_shop": "./conversation?id=chat_shop", "user_shop": "./?quiet=all&search=user_shop", "nothing": "./?quiet=all&search=nothing", "": "./",
	} {
		assert.Equal(t, want, s.get("search?q="+url.QueryEscape(id)).Header().Get("Location"), id)
		s.page(want)
	}
	assert.Equal(t, "./runs/first", s.get("search?q=+first+").Header().Get("Location"), "a pasted id often has spaces around it")
	conversation := s.page("conversation?id=chat_shop")
	assert.Equal(t, []string{"first", "-?id=."}, find(listedRun, conversation))
	assert.Contains(t, textOf(conversation), "Cost$3.00 at list price")
}

func TestLimitsShowQuotasAndWhereALimitCouldNotAct(t *testing.T) {
	written, err := quota.ParseFlag("per=user, every=day, cost=5, runs=10")
	require.NoError(t, err)
	daily, err := written.Quota()
	require.NoError(t, err)
	book := quota.NewBook([]quota.Quota{daily}, func(limit int64) int64 { return limit * 4 / 5 }, func() {}, recordtest.Epoch)
	t.Cleanup(quota.Register(book))
	book.Charge(&quota.Account{}, "", &event.Labels{User: "ann"}, quota.Amounts{Cost: 4_500_000_000, Runs: 3}, recordtest.Epoch)
	t.Cleanup(control.AddReceiver(func() control.Status {
		return control.Status{Unenforced: []control.Unenforced{
			{Route: "legacy", Cause: event.GapUnknownDialect, Requests: 7}, {Route: "fine", Cause: event.GapUnknownDialect},
		}}
	}))

	database := storetest.SQLite(t)
	s := newStoredSite(t, database)
	text := textOf(s.page("limits"))
	assert.Contains(t, text, "$5.00, 10 runs for each user, every day Stops runs when spent · Renews in 14 h, at 2027-01-02 00:00:00 UTC")
	assert.Contains(t, text, "ann All runs so far $4.50 of $5.003 of 10 runs approaching")
	assert.Contains(t, text, "7 requests on the route legacy The response is in no known dialect. Set the route's dialect")
	assert.NotContains(t, text, "fine")
	assert.Contains(t, textOf(s.page("limits?label=bob")), "bob All runs so far $0.00 of $5.00")
	assert.Contains(t, s.page("overview"), "A limit could not act")

	s.handler = New(s.view, Settings{Confined: true, Clock: database.Clock, Logger: zap.NewNop()})
	assert.NotContains(t, s.page("limits"), "legacy", "the count is over all tenants")
}

func TestTagsAreOfferedFromAllTheRunsOfThePage(t *testing.T) {
	s := newStoredSite(t, storetest.SQLite(t))
	tagged := func(tenant string, tags event.Tags) *recordtest.Run {
		run := recordtest.NewRun(tenant, "old", recordtest.Epoch.Add(-48*time.Hour))
		run.Labels.Tags = tags
		return run.Complete()
	}
	runs := []*recordtest.Run{tagged("a", "release=7,team=x"), tagged("b", "project=y")}
	for i := range 3 * sampledRuns {
		runs = append(runs, recordtest.NewRun("a", fmt.Sprint(i), recordtest.Epoch.Add(-time.Hour)).Complete())
	}
	s.add(runs...)
	for _, page := range []string{"spending", "compare"} {
		text := s.page(page + "?tenant=a")
		assert.Contains(t, text, "by=tag.release")
		assert.Contains(t, text, "by=tag.team")
		assert.NotContains(t, text, "project")
	}
}
