package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/runstitch/runstitch/e2e/harness"
)

// halfPushed is runs that are pushed in pieces, so that a member can die between two of them.
type halfPushed []string

// fleetRuns is enough runs that each of two members all but surely gets some.
const fleetRuns = 24

func startPushedRuns(t *testing.T, pushAddr string) halfPushed {
	t.Helper()
	var runs halfPushed
	for i := range fleetRuns {
		runs = append(runs, fmt.Sprint("pushed-", i))
	}
	runs.push(t, pushAddr, 0, 1)
	return runs
}

func (runs halfPushed) push(t *testing.T, pushAddr string, from, to int) {
	t.Helper()
	for _, id := range runs {
		for _, piece := range loadEvents(id)[from:to] {
			require.True(t, deliver(t, "http://"+pushAddr+"/v1/streams", piece, "Runstitch-Run-Id", id))
		}
	}
}

// requireNothingLost waits until the member that died has timed out its share of
// the runs, and then requires their real endings, all their calls, and totals
// that are right or say that they may not be.
func (runs halfPushed) requireNothingLost(t *testing.T, restarted *example) {
	t.Helper()
	harness.Eventually(t, func(c *assert.CollectT) {
		metrics := restarted.scrape(c)
		assert.Regexp(c, `(?m)^otelcol_processor_agent_run_open_runs(\{.*\})? 0$`, metrics)
		assert.Regexp(c, `(?m)^otelcol_processor_agent_run_outbox_size(\{.*\})? 0$`, metrics)
	})
	split := 0
	for _, id := range runs {
		waitForCalls(t, restarted.Records, id, loadCalls)
		record := restarted.Records.Wait(t, id, "completed")
		assert.Equal(t, slices.Repeat([]string{"search succeeded"}, loadCalls), record.Outcomes(), id)
		if len(record.Gaps) == 0 {
			assertWholeRun(t, &record)
			continue
		}
		split++
		assert.Contains(t, record.Gaps, "missing_events", id)
	}
	assert.Positive(t, split, "no run moved to another member")
	assert.Less(t, split, len(runs), "the other member's runs are not touched")
}

// withPostgres points a fleet example at a database.
func withPostgres(cmd *exec.Cmd, dsn string) *exec.Cmd {
	cmd.Env = append(os.Environ(), "RUNSTITCH_POSTGRES="+dsn)
	return cmd
}

// shortIdleTimeout is a replacement that makes a processor give up on a silent run within the test.
var shortIdleTimeout = []string{"  agent_run:\n", "  agent_run:\n    idle_timeout: 8s\n"}

func TestFleetOfReplicasBehindNginx(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	agent := loadAgent(t, func(s harness.Stream, frame int) {
		if frame == 3 {
			select {
			case <-release:
			case <-s.Request.Context().Done():
			}
		}
	})
	dsn := harness.StartPostgres(t)
	var replicas [2]*example
	for i := range replicas {
		replicas[i] = startExample(t, withPostgres(harness.Runstitch("serve"), dsn), "examples/fleet-replicas/replica.yaml",
			append([]string{"http://127.0.0.1:8080", agent}, shortIdleTimeout...)...)
	}
	victim, survivor := replicas[0], replicas[1]
	proxy, push := harness.FreeAddr(t), harness.FreeAddr(t)
	config := harness.Rewrite(t, "examples/fleet-replicas/nginx.conf", "127.0.0.1:4380", proxy, "127.0.0.1:4382", push,
		"127.0.0.1:5380", victim.Proxy, "127.0.0.1:5382", victim.Push, "127.0.0.1:6380", survivor.Proxy, "127.0.0.1:6382", survivor.Push)
	harness.Start(t, exec.Command("nginx", "-p", t.TempDir(), "-e", "stderr", "-c", config, "-g", "daemon off;"), proxy, push)

	streams := map[string]io.Reader{}
	for i := range fleetRuns {
		chat := fmt.Sprint("chat-", i)
		response, err := harness.Open("http://"+proxy+"/api/chat", loadChatRequest(chat), "Runstitch-Conversation", chat)
		require.NoError(t, err)
		defer response.Body.Close()
		streams[response.Header.Get("Runstitch-Run-Id")] = response.Body
	}
	for id := range streams {
		harness.Eventually(t, func(c *assert.CollectT) {
			record, err := survivor.Records.Get(id)
			require.NoError(c, err)
			assert.Equal(c, []string{"search succeeded"}, record.Outcomes())
		})
	}
	// Acknowledging these also puts the proxy's earlier state on disk.
	pushed := startPushedRuns(t, push)

	victim.Kill()
	close(release)
	var cut []string
	for id, stream := range streams {
		if _, err := io.ReadAll(stream); err != nil {
			cut = append(cut, id)
		} else {
			requireWholeRuns(t, survivor.Records, id)
		}
	}
	assert.NotEmpty(t, cut)
	assert.Less(t, len(cut), len(streams))
	pushed.push(t, push, 1, loadCalls)
	for i := range fleetRuns {
		requireWholeRuns(t, survivor.Records, proxyWholeRun(t, "http://"+proxy, "Runstitch-Conversation", fmt.Sprint("chat-", i)))
	}

	victim.Restart()
	for _, id := range cut {
		record := survivor.Records.Wait(t, id, "interrupted")
		assert.Equal(t, "collector_restarted", record.Reason)
		assert.Equal(t, []string{"search succeeded"}, record.Outcomes())
	}
	pushed.requireNothingLost(t, victim)
}

func TestFleetAroundKafka(t *testing.T) {
	t.Parallel()
	broker := startBroker(t)
	dsn, jaeger := harness.StartPostgres(t), harness.StartJaeger(t)
	agent := loadAgent(t, func(s harness.Stream, frame int) {
		if s.Request.URL.Path == "/hangs" && frame == 3 {
			<-s.Request.Context().Done()
		}
	})

	var receivers, processors [2]*example
	for i := range 2 {
		receivers[i] = startExample(t, harness.Collector(), "examples/fleet-kafka/receiver.yaml",
			"127.0.0.1:9092", broker, "http://127.0.0.1:8080", agent)
		processors[i] = startExample(t, withPostgres(harness.Collector(), dsn), "examples/fleet-kafka/processor.yaml",
			append([]string{"127.0.0.1:9092", broker, "127.0.0.1:4317", jaeger.OTLPGRPC}, shortIdleTimeout...)...)
	}
	waitForConsumers(t, broker)
	victim, survivor := processors[0], processors[1]

	proxied := proxyWholeRun(t, "http://"+receivers[0].Proxy)
	limited := harness.Post(t, "http://"+receivers[0].Proxy, loadChatRequest("limited"), "Runstitch-Budget", "tool_calls=1")
	assert.Equal(t, http.StatusServiceUnavailable, limited.Status, "no budget can be enforced here")
	hanging, err := harness.Open("http://"+receivers[0].Proxy+"/hangs", loadChatRequest("cut"))
	require.NoError(t, err)
	defer hanging.Body.Close()
	cut := hanging.Header.Get("Runstitch-Run-Id")
	pushed := startPushedRuns(t, receivers[0].Push)
	for _, id := range append([]string{cut}, pushed...) {
		waitForCalls(t, survivor.Records, id, 1)
	}

	// Events that were not yet committed would be read again, and no run would be split.
	waitForConsumers(t, broker)

	// A member of each tier dies, the receiver with events that it has only just acknowledged.
	victim.Kill()
	pushed.push(t, receivers[0].Push, 1, 2)
	receivers[0].Kill()
	pushed.push(t, receivers[1].Push, 2, loadCalls)
	receivers[0].Restart()
	for _, id := range pushed {
		survivor.Records.Wait(t, id, "completed")
	}

	victim.Restart()
	pushed.requireNothingLost(t, victim)
	record := survivor.Records.Wait(t, cut, "interrupted")
	assert.Equal(t, []string{"search succeeded"}, record.Outcomes())
	requireWholeRuns(t, survivor.Records, proxied)
	requireWholeTraces(t, jaeger, proxied)
}

func TestAPushLargerThanAKafkaMessageArrivesWhole(t *testing.T) {
	t.Parallel()
	const calls = 300
	broker := startBroker(t)
	receiver := startExample(t, harness.Collector(), "examples/fleet-kafka/receiver.yaml",
		"127.0.0.1:9092", broker, "  agent_stream:\n", "  agent_stream:\n    content: redacted\n")
	processor := startExample(t, withPostgres(harness.Collector(), harness.StartPostgres(t)), "examples/fleet-kafka/processor.yaml",
		"127.0.0.1:9092", broker, "[run_record, otlp_grpc/traces]", "[run_record]")

	var stream strings.Builder
	text := strings.Repeat("some words ", 400)
	for i := range calls {
		fmt.Fprintf(&stream, `data: {"type":"tool-input-available","toolCallId":"c%d","toolName":"search","input":{"query":"%[1]d %s"}}`+"\n\n", i, text)
		fmt.Fprintf(&stream, `data: {"type":"tool-output-available","toolCallId":"c%d","output":"%s"}`+"\n\n", i, text)
	}
	stream.WriteString(`data: {"type":"finish","finishReason":"stop"}` + "\n\ndata: [DONE]\n\n")
	answer := harness.Post(t, "http://"+receiver.Push+"/v1/streams", stream.String())
	require.Equal(t, http.StatusOK, answer.Status)

	record := processor.Records.Wait(t, answer.RunID(), "completed")
	assert.Equal(t, slices.Repeat([]string{"search succeeded"}, calls), record.Outcomes())
	assert.Empty(t, record.Gaps)
}

// startBroker returns the address of a Kafka that has the examples' topic.
func startBroker(t *testing.T) string {
	t.Helper()
	broker := harness.FreeAddr(t)
	port, err := strconv.Atoi(harness.Port(t, broker))
	require.NoError(t, err)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.Ports(port), kfake.SeedTopics(4, "agent_events"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return broker
}

// waitForConsumers waits until the two processors share the partitions, and have committed all that is in them.
func waitForConsumers(t *testing.T, broker string) {
	t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(broker))
	require.NoError(t, err)
	defer admin.Close()
	harness.Eventually(t, func(c *assert.CollectT) {
		groups, err := admin.Lag(t.Context(), "runstitch")
		require.NoError(c, err)
		group := groups["runstitch"]
		assert.Zero(c, group.Lag.Total())
		require.Len(c, group.Members, 2)
		for _, member := range group.Members {
			assigned, ok := member.Assigned.AsConsumer()
			require.True(c, ok)
			require.Len(c, assigned.Topics, 1)
			assert.Len(c, assigned.Topics[0].Partitions, 2)
		}
	})
}
