package e2e

import (
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/e2e/harness"
)

// chatbotAgent replays an AURA sample, and waits at an approval for the bot's decision.
func chatbotAgent(t *testing.T, saved string) string {
	decisions := make(chan string, 8)
	return harness.Upstream(t, func(s harness.Stream) {
		if id, isDecision := strings.CutPrefix(s.Request.URL.Path, "/v1/approvals/"); isDecision {
			body, _ := io.ReadAll(s.Request.Body)
			decisions <- id + " " + string(body)
			s.WriteHeader(http.StatusNoContent)
			return
		}
		for frame := range strings.SplitAfterSeq(saved, "\n\n") {
			approved, denied := strings.Contains(frame, `"kind":"approved"`), strings.Contains(frame, `"kind":"denied"`)
			if approved || denied {
				select {
				case decision := <-decisions:
					id, body, _ := strings.Cut(decision, " ")
					assert.Contains(t, frame, id)
					assert.Equal(t, approved, body == `{"approved":true}`)
				case <-s.Request.Context().Done():
					return
				}
			}
			s.Send(frame)
		}
	})
}

func TestChatbotNeverAnnouncesACallThatIsHeldOrDenied(t *testing.T) {
	t.Parallel()
	stories := map[string]struct {
		answers string
		want    []string
	}{
		"orch_approval_approved": {"y\n", []string{"pods_delete needs approval", "was granted", "pods_delete started", "pods_delete succeeded"}},
		"orch_approval_denied":   {"n\n", []string{"pods_delete needs approval", "was denied", "pods_delete was denied and did not run"}},
		"orch_approval_held":     {"", []string{"pods_delete needs approval", "pods_delete did not run", "The stream stopped"}},
		"single_approvals":       {"y\nn\n", []string{"pods_delete started", "resources_scale was denied and", "resources_delete did not run"}},
		"single_events_off":      {"y\n", []string{"was granted", "pods_delete started", "pods_delete has no known result"}},
	}
	paths, err := filepath.Glob(harness.Path("testdata/streams/aura/*.sse"))
	require.NoError(t, err)
	for _, path := range paths {
		saved := harness.ReadFile(t, "testdata/streams/aura/"+filepath.Base(path))
		if !strings.Contains(saved, "aura.approval_requested") {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			story, known := stories[strings.TrimSuffix(strings.TrimSuffix(filepath.Base(path), ".sse"), "_executing")]
			require.True(t, known)
			bot := harness.Node("examples/chatbot/bot.ts", harness.Serve(t, chatbotAgent(t, saved)).Proxy, "Restart the pod")
			bot.Stdin = strings.NewReader(story.answers)
			output, err := bot.CombinedOutput()
			chat := string(output)
			require.NoError(t, err, chat)
			assert.Regexp(t, "(?s)"+strings.Join(story.want, ".*"), chat)
			assert.NotRegexp(t, `resources_\w+ started`, chat)
			assert.Equal(t, strings.HasPrefix(story.answers, "y"), strings.Contains(chat, "pods_delete started"), chat)
			assert.NotRegexp(t, `Approve\? \(y/n\)\n.*(started|succeeded|requested)`, chat)
			t.Log(chat)
		})
	}
}
