package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

func TestChatAppInABrowser(t *testing.T) {
	t.Parallel()
	appAddr := harness.FreeAddr(t)
	collector := startExample(t, harness.Runstitch("serve"), "examples/chatapp/runstitch.yaml", "127.0.0.1:3000", appAddr)
	server := harness.Node("examples/chatapp/server.ts")
	server.Env = append(server.Env, "PORT="+harness.Port(t, appAddr),
		"RUNSTITCH_RECORDS="+collector.Records.URL, "RUNSTITCH_PUSH=http://"+collector.Push)
	app := harness.Start(t, server, appAddr)

	page := harness.RunJSON[struct {
		Notice, Error string
		// Records is the text under each answer after the last reload.
		Records []string
	}](t, harness.Node("e2e/node/chatapp.ts", "http://"+collector.Proxy+"/#chat", os.Getenv("CHATAPP_SCREENSHOT")))

	assert.Contains(t, page.Notice, "4 tool calls, close to the limit of 5")
	assert.Contains(t, page.Error, "limit of 5 tool calls")
	require.Len(t, page.Records, 5)
	assert.Empty(t, page.Records[0], "a quiet turn has no record under it")
	assert.Contains(t, page.Records[1], "The agent replied, but 1 call failed")
	assert.Contains(t, page.Records[2], "limit of 5 tool calls")
	assert.Contains(t, page.Records[3], "limit of 15 tool calls", "a reload does not escape the budget")
	assert.Contains(t, page.Records[4], "Scheduled run")
	assert.Contains(t, page.Records[4], "limit of 3 tool calls")

	runs, err := collector.Records.List("conversation=chat")
	require.NoError(t, err)
	var endings []string
	for _, run := range runs {
		endings = append(endings, run.Trigger+" "+run.State)
	}
	assert.Equal(t, []string{
		"scheduled budget_exhausted", "interactive budget_exhausted", "interactive budget_exhausted",
		"interactive completed", "interactive completed",
	}, endings, "the stream that the reload resumed is no run of its own")

	assert.Contains(t, app.Log(), "was told to stop")
	assert.Equal(t, 3, strings.Count(app.Log(), "aborted"), "each audit was aborted")
}
