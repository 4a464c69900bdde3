package record_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
	"github.com/runstitch/runstitch/internal/record/recordtest"
)

func markdown(t *testing.T, r *record.Record) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, r.WriteMarkdown(&out))
	return out.String()
}

func TestMarkdownSaysWhatWasNotReported(t *testing.T) {
	doc := markdown(t, build(record.AwaitAll, eventful()...))
	for _, line := range []string{
		"> **Note:** The agent replied although search failed.",
		"| Input tokens | at least 200 |",
		"| Output tokens | not reported |",
		"| gated | pods_delete | k8s | approved | 1 min 1 s |",
		`| 2027-01-01 10:01:02.000 UTC | claimed | The agent replied: All done\! |`,
	} {
		assert.Contains(t, doc, line+"\n")
	}
}

func TestNamesStayTextInMarkdown(t *testing.T) {
	run := newRun().Call("a|b\n# <img src=x> [c](https://www.x.example) `d` _e_ *f* &lt; \\ \x1b[2J\u202e", event.OutcomeFailed)
	run.Totals.Summary = "- a name came first"
	doc := markdown(t, build(record.AwaitAll, run.Complete().Spans...))
	assert.Contains(t, doc, "| a\\|b \\# \\<img src=x\\> \\[c\\](https\\://www\\.x.example) \\`d\\` \\_e\\_ \\*f\\* \\&lt; \\\\ \uFFFD\\[2J\uFFFD |")
	assert.NotContains(t, doc, "\x1b")
	assert.NotContains(t, doc, "\n- ")
}

func TestParseQuery(t *testing.T) {
	parse := func(query string) (record.Query, error) {
		values, err := url.ParseQuery(query)
		require.NoError(t, err)
		return record.ParseQuery(values, recordtest.Epoch)
	}
	q, err := parse("state=Failed,+running&state=cancelled&quiet=false&agent=&tool=a+b&limit=5&from=7d&to=2027-01-01T12:00:00+02:00")
	require.NoError(t, err)
	assert.True(t, q.To.Equal(recordtest.Epoch))
	assert.Equal(t, record.Query{
		States: []event.State{event.StateFailed, event.StateRunning, event.StateCancelled}, Quiet: new(false), Tool: "a b",
		Limit: 5, From: recordtest.Epoch.Add(-7 * 24 * time.Hour), To: q.To,
	}, q)

	for query, want := range map[string]string{
		"state=done":      `state must be one of [running awaiting_input`,
		"limit=1001":      `limit must be a number from 1 to 1000, not "1001"`,
		"quiet=maybe":     "quiet must be true or false",
		"from=yesterday":  "from must be a time",
		"user=ann":        `unknown parameter "user"`,
		"agent=a&agent=b": "agent is given more than once",
	} {
		_, err := parse(query)
		assert.ErrorIs(t, err, record.ErrBadQuery)
		assert.ErrorContains(t, err, want)
	}
}
