package agentstreamreceiver

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/event"
)

const tokenQuota = "quotas: [{per: all, every: day, tokens: 1000}]"

func TestAResponseThatBreaksOffBeforeItsUsageDoesNotBarItsModel(t *testing.T) {
	var requests atomic.Int64
	g := startRig(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		send(w, answerChunks)
		if requests.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
		send(w, usageChunk+sse(partDone))
	}, rigOptions{next: startProcessor(t, tokenQuota)})

	g.complete(completionRequest("")).expect(t, answerChunks)
	require.Equal(t, event.StateCompleted, g.ending(t, 1).State)
	assert.Equal(t, http.StatusOK, g.complete(completionRequest("")).status)
}

func TestARequestThatNamesNoModelDoesNotEscapeAQuota(t *testing.T) {
	answer := strings.Replace(answerChunks, `"choices"`, `"model":"local.gguf","choices"`, 1)
	for name, test := range map[string]struct{ quota, response, advice string }{
		"no price": {"quotas: [{per: all, every: day, cost: 1}]", answer + usageChunk, "has no price"},
		"no usage": {tokenQuota, answer, "reports no usage"},
	} {
		t.Run(name, func(t *testing.T) {
			g := startRig(t, replying(test.response+sse(partDone)), rigOptions{next: startProcessor(t, test.quota)})
			unnamed := strings.Replace(completionRequest(""), `"model":"m",`, "", 1)
			require.Contains(t, g.complete(unnamed).text(t), "Hi")
			g.ending(t, 1)

			refusal := g.complete(unnamed)
			assert.Equal(t, http.StatusPaymentRequired, refusal.status)
			assert.Contains(t, refusal.text(t), test.advice)
			assert.Equal(t, http.StatusOK, g.complete(completionRequest("")).status, "another model may be fine")
		})
	}
}
