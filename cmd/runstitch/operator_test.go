package main

import (
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// pushServer is a serve that takes runs as unified events.
type pushServer struct {
	t         *testing.T
	data, url string
	printed   *output
}

func startPushServer(t *testing.T, flags ...string) *pushServer {
	s := &pushServer{t: t, data: t.TempDir()}
	s.printed, _ = background(t, "Records", append([]string{"serve", "--data", s.data, "--ui", "0", "--push", "0"}, flags...)...)
	s.url = regexp.MustCompile(`http://\S+/v1/streams`).FindString(s.printed.String())
	return s
}

// push takes the members of each event but for its run and its seq, and returns the answer.
func (s *pushServer) push(runID string, firstSeq int, events ...string) string {
	var body strings.Builder
	for i, members := range events {
		fmt.Fprintf(&body, `{"run_id":%q,"seq":%d,%s}`+"\n", runID, firstSeq+i, members)
	}
	response, err := http.Post(s.url, "application/x-ndjson", strings.NewReader(body.String()))
	require.NoError(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, response.StatusCode, string(answer))
	return string(answer)
}

// spend pushes a whole run that uses a million input tokens.
func (s *pushServer) spend(runID, user, model string) string {
	return s.push(runID, 1, fmt.Sprintf(`"type":"run.started","user":%q,"tags":{"v":"1"}`, user),
		fmt.Sprintf(`"type":"usage","model":%q,"input_tokens":1000000,"output_tokens":0`, model), `"type":"run.finished"`)
}

func (s *pushServer) awaitRuns(n int, filters ...string) {
	require.Eventually(s.t, func() bool {
		return len(records(s.t, runstitch(s.t, append([]string{"runs", "--json", "--data", s.data}, filters...)...).stdout)) == n
	}, patience, 20*time.Millisecond)
}

func TestTotalsAsATableAndForASpreadsheet(t *testing.T) {
	s := startPushServer(t, "--price", "model=own, input=2, output=2")
	for i, run := range [][2]string{{"=1+1", "own"}, {"=1+1", "own"}, {"a;@b\u202e", "own"}, {"", "unheard-of"}} {
		s.spend(fmt.Sprint("run", i), run[0], run[1])
	}
	s.awaitRuns(4, "--state", "completed")

	table := succeed(t, "totals", "--data", s.data, "--group-by", "user")
	assert.Regexp(t, `^USER +RUNS +COMPLETED .*\n=1\+1 +2 +2 .* 2,000,000 +\$4\.00 +\$2\.00 .*\na;@b\\u202e +1 .*\n\(none\) +1 .*\nAll runs +4 .* ≥\$6\.00 `, table)
	assert.Contains(t, table, "leaves out 1,000,000 tokens")

	rows, err := csv.NewReader(strings.NewReader(succeed(t, "totals", "--data", s.data, "--group-by", "user", "--csv"))).ReadAll()
	require.NoError(t, err)
	var got []string
	for _, row := range rows {
		got = append(got, strings.Join([]string{row[0], row[1], row[2+len(event.States)]}, "|"))
	}
	assert.Equal(t, []string{"user|runs|cost_usd", "'=1+1|2|4", `a;'@b\u202e|1|2`, "|1|"}, got)

	assert.Contains(t, succeed(t, "totals", "--data", s.data, "--json", "--user", "=1+1", "--tag", "v=1"), `"runs":2,`)
	assert.Contains(t, runstitch(t, "totals", "--data", s.data, "--group-by", "user", "-n", "1").stderr, "the first 1 of 3 groups")
	assert.Equal(t, "run3", records(t, succeed(t, "runs", "--data", s.data, "--json", "--priced=false"))[0].ID)
}

func TestTotalsFromAServerAreThoseOfItsStore(t *testing.T) {
	s := startPushServer(t, "--price", "model=own, input=0.123456, output=2")
	var body strings.Builder
	const users = record.MaxLimit + 2
	for i := range users {
		for seq, members := range []string{fmt.Sprintf(`"type":"run.started","user":"u%d"`, i), fmt.Sprintf(`"type":"usage","model":"own","input_tokens":%d`, i), `"type":"run.finished"`} {
			fmt.Fprintf(&body, `{"run_id":"r%d","seq":%d,%s}`+"\n", i, seq+1, members)
		}
	}
	response, err := http.Post(s.url, "application/x-ndjson", strings.NewReader(body.String()))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Eventually(t, func() bool {
		return strings.Contains(runstitch(t, "totals", "--data", s.data, "--json").stdout, fmt.Sprintf(`{"completed":%d}`, users))
	}, patience, 20*time.Millisecond)

	pages := regexp.MustCompile(`Page +(\S+)`).FindStringSubmatch(s.printed.String())[1]
	for _, flags := range []string{"--json", "--json --group-by user", "--csv --group-by user --priced", "--group-by user -n 3", "--user nobody"} {
		args := append([]string{"totals"}, strings.Fields(flags)...)
		assert.Equal(t, runstitch(t, append(args, "--data", s.data)...), runstitch(t, append(args, "--server", pages)...), flags)
	}
	assert.Contains(t, fail(t, "totals", "--server", "4381"), "must be the URL of the pages")
	assert.Contains(t, fail(t, "totals", "--server", pages+"elsewhere"), "it answered 404")
}

func TestStopEndsARunOfAnotherCommand(t *testing.T) {
	s := startPushServer(t)
	s.push("job", 1, `"type":"run.started"`)
	assert.Contains(t, succeed(t, "stop", "job", "--data", s.data), "told to stop")
	assert.Contains(t, s.push("job", 2, `"type":"progress"`), `"stop":true`)
	s.awaitRuns(1, "--state", "cancelled", "--reason", "operator")

	s.spend("over", "", "m")
	s.awaitRuns(1, "--state", "completed")
	assert.Contains(t, fail(t, "stop", "over", "--data", s.data), "already ended")
}

func TestAQuotaFromFlagsStopsAndNotifies(t *testing.T) {
	messages := make(chan string, 10)
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		messages <- string(body)
	}))
	t.Cleanup(hook.Close)
	s := startPushServer(t, "--quota", "per=user, every=month, cost=$3", "--price", "model=own, input=2, output=2", "--notify", hook.URL+"/secret")
	assert.Contains(t, s.spend("first", "ann", "own"), `"stop":false`)
	assert.Contains(t, s.spend("other", "bob", "own"), `"stop":false`)
	assert.Contains(t, s.spend("second", "ann", "own"), `"stop":true`)
	select {
	case message := <-messages:
		assert.Contains(t, message, regexp.MustCompile(`Page +(\S+)`).FindStringSubmatch(s.printed.String())[1]+"runs/second")
	case <-time.After(patience):
		require.Fail(t, "no message came")
	}

	config := printedConfig(t, "--notify", hook.URL+"/secret", "--retention", "2w")
	assert.Contains(t, config, "retention: 336h")
	assert.NotContains(t, s.printed.String()+config+fail(t, "serve", "--notify", "hooks.test/secret"), "/secret")
	t.Setenv("RUNSTITCH_NOTIFY_URL", hook.URL)
	succeed(t, "validate", file(t, "c.yaml", config))
}
