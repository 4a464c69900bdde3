package agentstreamreceiver

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/control"
	"github.com/runstitch/runstitch/internal/quota"
	"github.com/runstitch/runstitch/internal/statestore/storagetest"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
)

func TestDeletingARunGivesItsClientNoNewBudget(t *testing.T) {
	for name, headers := range map[string][]string{
		"by its history": nil, "by its id": {source.HeaderRunID, "named"}, "by its session": {"X-Job", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			g := startRig(t, alwaysCalling(), rigOptions{
				top: "clients: [{name: ours, session_headers: [X-Job]}]", next: startProcessor(t, "budgets: {default: {tool_calls: 3}}"),
			})
			history, calls := `{"role":"user","content":"go"}`, 0
			for turn := 1; turn <= 4; turn++ {
				response := g.complete(`{"messages":[`+history+`]}`, headers...).text(t)
				control.ForgetRun(control.RunKey{ID: g.ending(t, turn).RunID})
				if _, call, delivered := strings.Cut(response, `"delta":{`); delivered {
					call, _, _ = strings.Cut(call, `}]}`+"\n")
					history += `,{"role":"assistant",` + call + `,{"role":"tool","tool_call_id":"call_0","content":"ok"}`
					calls++
				}
			}
			assert.Equal(t, 3, calls)
			assert.Equal(t, http.StatusPaymentRequired, g.complete(`{"messages":[`+history+`]}`, headers...).status, "and it stays stopped")
		})
	}
}

func TestADeletedRunLeavesNoArgumentsInTheReceiversState(t *testing.T) {
	call := sse(partStep, `{"type":"tool-input-available","toolCallId":"c","toolName":"mail","input":{"to":"MARKER"}}`)
	wait := sse(`{"type":"finish","finishReason":"tool-calls"}`, partDone)
	for name, deleteRun := range map[string]func(*testing.T, *rig, *puppet){
		"waiting": func(t *testing.T, g *rig, agent *puppet) {
			agent.say <- call + wait
			close(agent.say)
			g.chat(chatRequest, source.HeaderRunID, "r").text(t)
			g.ending(t, 1)
			control.ForgetRun(control.RunKey{ID: "r"})
		},
		"by retention": func(t *testing.T, g *rig, _ *puppet) {
			g.push(call+wait, source.HeaderRunID, "r").text(t)
			control.ExpireRun(control.RunKey{ID: "r"})
		},
		"in mid-stream": func(t *testing.T, g *rig, agent *puppet) {
			agent.say <- call
			response := g.chat(chatRequest, source.HeaderRunID, "r")
			response.expect(t, call)
			control.ForgetRun(control.RunKey{ID: "r"})
			agent.say <- wait
			close(agent.say)
			response.text(t)
		},
		"in mid-push": func(t *testing.T, g *rig, _ *puppet) {
			body, write := io.Pipe()
			go func() {
				defer write.Close()
				_, _ = io.WriteString(write, call)
				assert.Eventually(t, func() bool { return len(g.events()) > 1 }, patience, time.Millisecond)
				control.ForgetRun(control.RunKey{ID: "r"})
				_, _ = io.WriteString(write, wait)
			}()
			g.do(http.MethodPost, g.pushURL, body, source.HeaderRunID, "r").text(t)
		},
		"pushed": func(t *testing.T, g *rig, _ *puppet) {
			g.push(call+wait, source.HeaderRunID, "r").text(t)
			control.ForgetRun(control.RunKey{ID: "r"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			disk, agent := storagetest.NewDisk(), newPuppet()
			g := startRig(t, agent.serve, rigOptions{top: withStorage + ", content: redacted", host: disk})
			deleteRun(t, g, agent)
			g.stop()
			saved := fmt.Sprintf("%s", disk.Entries())
			assert.Contains(t, saved, "mail")
			assert.NotContains(t, saved, "MARKER")
		})
	}
}

func TestDeletingAPushedRunGivesItNoNewBudget(t *testing.T) {
	g := startRig(t, nil, rigOptions{next: startProcessor(t, oneCallOnly)})
	wait := sse(`{"type":"finish","finishReason":"tool-calls"}`, partDone)
	assert.Contains(t, g.push(sse(partStep, partCall("c"))+wait, source.HeaderRunID, "r").text(t), `"stop":false`)
	control.ForgetRun(control.RunKey{ID: "r"})
	next := g.push(sse(partResult("c"), partStep, partCall("c"))+wait, source.HeaderRunID, "r", source.HeaderTurn, "2")
	assert.Contains(t, next.text(t), `"stop":true`)
}

func TestAPushThatEndsOnTheRepeatingCallIsToldToStop(t *testing.T) {
	call := func(id string) string {
		return `{"type":"tool-input-available","toolCallId":"` + id + `","toolName":"ls","input":{}}`
	}
	twice, wait := sse(partStep, call("a"), partResult("a"), call("b")), sse(`{"type":"finish","finishReason":"tool-calls"}`, partDone)
	g := startRig(t, nil, rigOptions{next: startProcessor(t, "budgets: {default: {repeats: 1}}")})
	assert.Contains(t, g.push(twice).text(t), `"stop":true`)
	assert.Contains(t, g.push(twice+wait).text(t), `"stop":true`)

	assert.Contains(t, g.push(sse(partStep, call("a"))+wait, source.HeaderRunID, "r").text(t), `"stop":false`)
	assert.Contains(t, g.push(sse(partResult("a"), call("b"))+wait, source.HeaderRunID, "r", source.HeaderTurn, "2").text(t), `"stop":true`)

	body, write := io.Pipe()
	go func() { _, _ = io.WriteString(write, twice) }()
	assert.Contains(t, g.do(http.MethodPost, g.pushURL, body).text(t), `"stop":true`, "while it is still being written")
	require.NoError(t, write.Close())
}

func TestACallerWhoNamesAnothersRunSpendsItsOwnAllowance(t *testing.T) {
	for per, header := range map[string]string{"user": source.HeaderUser, "credential": "Authorization"} {
		t.Run(per, func(t *testing.T) {
			g := startRig(t, replying(answerChunks+usageChunk+sse(partDone)), rigOptions{next: startProcessor(t, "quotas: [{per: "+per+", every: day, tokens: 15}]")})
			served := func(caller string, more ...string) bool {
				return strings.Contains(g.complete(completionRequest(""), slices.Concat([]string{header, caller}, more)...).text(t), "Hi")
			}
			require.True(t, served("ann", source.HeaderRunID, "anns"))
			require.True(t, served("bob", source.HeaderRunID, "anns"))
			require.True(t, served("bob", source.HeaderRunID, "anns"))
			assert.False(t, served("bob"), "bob has used 18 tokens")
			assert.False(t, served("bob", source.HeaderRunID, "anns"))
			assert.True(t, served("ann"), "ann has used 9")
		})
	}
}

func TestAFleetThatSharesAQuotaPerCredentialNeedsItsKey(t *testing.T) {
	const perCredential = "quotas: [{per: credential, every: day, runs: 1}]"
	alone := startRig(t, nil, rigOptions{next: startProcessor(t, perCredential)})
	require.NoError(t, alone.receiver.checkCredentialKey(t.Context()))

	defer quota.JoinFleet()()
	require.ErrorContains(t, alone.receiver.checkCredentialKey(t.Context()), "`credential::key` must be set")
	startRig(t, nil, rigOptions{top: "credential: {key: 0123456789abcdef}"})
}
