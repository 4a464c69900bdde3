package e2e

import (
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
	"github.com/runstitch/runstitch/internal/orchatest"
)

func startOrcha(t *testing.T) (orcha *orchatest.Server, url string) {
	t.Helper()
	orcha = orchatest.New()
	server := httptest.NewServer(orcha)
	t.Cleanup(server.Close)
	return orcha, "ws" + strings.TrimPrefix(server.URL, "http")
}

func awaitOrchaSubscriber(t *testing.T, orcha *orchatest.Server, graph string) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		_, _, subscriptions := orcha.Standing(graph)
		assert.Positive(c, subscriptions)
	})
}

func orchaTasks(record *harness.Record) (tasks []string) {
	for _, task := range record.Tasks {
		tasks = append(tasks, task.ID+" "+task.State)
	}
	return tasks
}

// producerExample returns the first block in a language on a producer's page.
func producerExample(t *testing.T, producer, language string) string {
	t.Helper()
	block := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(harness.ReadFile(t, "docs/producers/"+producer+".md"))
	require.NotNil(t, block)
	return block[1]
}

func TestOrchaThroughTheProxy(t *testing.T) {
	t.Parallel()
	orcha, url := startOrcha(t)
	s := harness.Serve(t, url, "--budget", "duration=2h")
	call := func(method, graph, budget string) *websocket.Conn {
		options := &websocket.DialOptions{HTTPHeader: map[string][]string{"Runstitch-Budget": {budget}}}
		conn, _, err := websocket.Dial(t.Context(), s.Proxy, options) //nolint:bodyclose // Dial does.
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.CloseNow() })
		require.NoError(t, conn.Write(t.Context(), websocket.MessageText, orchatest.Request(1, method, `{"graph_id":"`+graph+`","after_seq":0}`)))
		return conn
	}

	call("run_tickets", "", "duration=1h")
	awaitOrchaSubscriber(t, orcha, "lattice-1")
	orcha.StartNode("lattice-1", "a")
	call("subscribe_graph", "lattice-1", "duration=1h")
	orcha.CompleteNode("lattice-1", "a")
	orcha.Complete("lattice-1")
	detached := s.Records.Wait(t, "lattice-1", "completed")
	assert.Equal(t, []string{"a completed"}, orchaTasks(&detached))
	assert.Nil(t, detached.Usage.ToolCalls)

	slow := orcha.Create()
	orcha.StartNode(slow, "b")
	call("run_graph", slow, "duration=300ms")
	assert.Equal(t, "duration", s.Records.Wait(t, slow, "budget_exhausted").Reason)
	_, over, _ := orcha.Standing(slow)
	assert.True(t, over, "the graph itself was cancelled")

	// A watcher that leaves and comes back gives one record, with each node once.
	watched := orcha.Create()
	orcha.StartNode(watched, "c")
	watcher := call("subscribe_graph", watched, "duration=1h")
	s.Records.Wait(t, watched, "running")
	require.NoError(t, watcher.CloseNow())
	s.Records.Wait(t, watched, "interrupted")
	orcha.CompleteNode(watched, "c")
	orcha.Complete(watched)
	call("subscribe_graph", watched, "duration=1h")
	resumed := s.Records.Wait(t, watched, "completed")
	assert.Equal(t, []string{"c completed"}, orchaTasks(&resumed))
	assert.Contains(t, resumed.Timeline, struct{ Type, Evidence, Line string }{"task.finished", "claimed", "Task c was reported done"}, "history has no times")

	runs, err := s.Records.List("")
	require.NoError(t, err)
	assert.Len(t, runs, 3)
}

func TestOrchaBySubscription(t *testing.T) {
	t.Parallel()
	orcha, url := startOrcha(t)
	orcha.Key = "key"
	graph, ui := orcha.Create(), harness.FreeAddr(t)
	config := strings.NewReplacer("ws://127.0.0.1:4444", url, "127.0.0.1:4381", ui).Replace(producerExample(t, "orcha", "yaml"))
	cmd := harness.Runstitch("serve", "--config", harness.WriteFile(t, "orcha.yaml", config))
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), "PLEXUS_API_KEY=key")
	process, records := harness.Start(t, cmd, ui), harness.Records{URL: "http://" + ui}

	awaitOrchaSubscriber(t, orcha, graph)
	started, _, _ := orcha.Standing(graph)
	assert.False(t, started)
	orcha.StartNode(graph, "a")
	orcha.CompleteNode(graph, "a")
	orcha.StartNode(graph, "b")
	records.Wait(t, graph, "running")

	process.Kill()
	orcha.CompleteNode(graph, "b")
	orcha.Complete(graph)
	process.Restart()
	record := records.Wait(t, graph, "completed")
	assert.Equal(t, []string{"a completed", "b completed"}, orchaTasks(&record))
	assert.NotNil(t, record.Usage.DurationMS)
}
