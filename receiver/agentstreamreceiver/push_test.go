package agentstreamreceiver

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"go.opentelemetry.io/collector/consumer/consumertest"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/statestore/storagetest"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
)

func TestAPushIsAnsweredOnceThePipelineHasItAll(t *testing.T) {
	g := startRig(t, nil, rigOptions{})
	response := g.push(strings.Join(packed(t, "gzip", oneCall), ""), "Content-Encoding", "gzip", source.HeaderAgent, "nightly", source.HeaderConversation, "jobs")
	events := g.events()
	require.Equal(t, oneCallStory, story(events))
	assert.Equal(t, events[0].RunID, response.header.Get(source.HeaderRunID))
	assert.JSONEq(t, `{"run_id":"`+events[0].RunID+`","stop":false}`, response.text(t))
	assert.Equal(t, event.Labels{
		Source: event.SourcePush, Route: "push", Dialect: "aisdk", Agent: "nightly", ConversationID: "jobs", Trigger: event.TriggerInteractive,
	}, events[0].Labels)
}

func TestAPushThatIsStillBeingWrittenIsReadAsItComes(t *testing.T) {
	g := startRig(t, nil, rigOptions{})
	body, write := io.Pipe()
	go func() {
		defer write.Close()
		_, _ = io.WriteString(write, sse(partStep, partCall("c")))
		assert.Eventually(t, func() bool { return len(g.events()) == 2 }, patience, time.Millisecond)
		_, _ = io.WriteString(write, sse(partResult("c"), partStep, partText, partStop))
	}()
	assert.Equal(t, http.StatusOK, g.do(http.MethodPost, g.pushURL, body).status)
	assert.Equal(t, oneCallStory, story(g.events()))
}

func TestEveryTurnThatIsPushedAgainHasTheSameEventsInTheSamePlaces(t *testing.T) {
	run := approvalSample(t)
	g := startRig(t, nil, rigOptions{})
	pushBoth := func() (lines []string) {
		before := len(g.events())
		g.push(run.stream1, source.HeaderRunID, "r")
		g.push(run.stream2, source.HeaderRunID, "r", source.HeaderTurn, "2")
		g.push(run.stream2, source.HeaderRunID, "r", source.HeaderTurn, "2")
		for _, e := range g.events()[before:] {
			lines = append(lines, fmt.Sprint(e.Turn, e.Seq, story([]event.Event{e})))
		}
		return slices.Compact(slices.Sorted(slices.Values(lines)))
	}
	lines := pushBoth()
	assert.Len(t, lines, int(g.ending(t, 2).Seq))
	assert.Equal(t, lines, pushBoth())
	assert.Contains(t, story(g.events()), "tool.finished call_x1 deleteFile succeeded")
}

func TestAPushThatCanNeverBeReadGets400WithTheCause(t *testing.T) {
	g := startRig(t, nil, rigOptions{top: "max_event_size: 200"})
	for want, c := range map[string]struct {
		body    string
		headers []string
	}{
		"it is empty":                     {},
		"line 2: this is no stream":       {body: "\n<html>\n"},
		"line 1: the stream is in no":     {body: sse(`{"price":1}`)},
		"line 3: the event is larger":     {body: sse(partStep, partCall(strings.Repeat("c", 200)))},
		"line 2: the JSON that begins":    {body: "[\n{\"type\":}]"},
		"Runstitch-Turn needs":            {oneCall, []string{source.HeaderTurn, "2"}},
		"Runstitch-Dialect: the name":     {oneCall, []string{source.HeaderDialect, "morse"}},
		"the Content-Encoding is none of": {oneCall, []string{"Content-Encoding", "lzma"}},
	} {
		response := g.push(c.body, c.headers...)
		assert.Equal(t, http.StatusBadRequest, response.status, want)
		assert.Contains(t, response.text(t), want)
	}
}

func TestOneBrokenEventOfAPushCostsOnlyItself(t *testing.T) {
	g := startRig(t, nil, rigOptions{})
	response := g.push(sse(partStep, `{"type":`) + oneCall)
	assert.Equal(t, http.StatusOK, response.status)
	assert.Contains(t, response.text(t), `"unreadable":["line 3: `)
	assert.Equal(t, oneCallStory, story(g.events()))
}

func TestAPushThatIsNotSafeGets503(t *testing.T) {
	refusing := startRig(t, nil, rigOptions{next: consumertest.NewErr(errors.New("the outbox is full"))})
	response := refusing.push(oneCall)
	assert.Equal(t, http.StatusServiceUnavailable, response.status)
	assert.NotEmpty(t, response.header.Get("Retry-After"))

	disk := storagetest.NewDisk()
	full := startRig(t, replying(oneCall), rigOptions{top: withStorage, host: disk})
	disk.Fail(errors.New("no space left"))
	assert.Equal(t, http.StatusServiceUnavailable, full.push(approvalSample(t).stream1).status)
	assert.Equal(t, oneCall, full.chat(chatRequest).text(t), "conversations go on")
	disk.Fail(nil)
}

func TestAPushsBudgetNoticesReachTheLogs(t *testing.T) {
	g := startRig(t, nil, rigOptions{next: startProcessor(t, noBudget)})
	assert.Contains(t, g.push(oneCall, source.HeaderBudget, "tool_calls=0").text(t), `"stop":true`)
	g.stop()
	var types []string
	for _, logs := range g.logs.AllLogs() {
		for _, record := range logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().All() {
			types = append(types, gjson.Get(record.Body().AsString(), "type").Str)
		}
	}
	assert.Contains(t, types, string(event.TypeBudgetExhausted))
}

func TestUnifiedRunsGoOnHoweverManyAPushHasOpen(t *testing.T) {
	const runs = 20_001
	var body strings.Builder
	for n := range runs {
		body.WriteString(`{"type":"run.started","seq":1,"run_id":"` + strconv.Itoa(n) + "\"}\n")
	}
	body.WriteString(`{"type":"run.finished","seq":2,"run_id":"0"}` + "\n")
	g := startRig(t, nil, rigOptions{})
	require.Equal(t, http.StatusOK, g.push(body.String()).status)
	events := g.events()
	require.Len(t, events, runs+1, "none was ended to make room")
	last := events[runs]
	assert.Equal(t, []any{"0", 1, int64(2), event.StateCompleted}, []any{last.RunID, last.Turn, last.Seq, last.State})
}
