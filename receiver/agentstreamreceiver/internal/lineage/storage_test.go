package lineage_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/runstitch/runstitch/internal/content"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/statestore/storagetest"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect/aisdk"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/lineage"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

// version1 returns the keys and values that the first release stored for a few waiting runs.
func version1(t *testing.T) map[string]string {
	text, err := os.ReadFile("testdata/version1.txt")
	require.NoError(t, err)
	entries := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(line, " ")
		entries[key] = value
	}
	return entries
}

// upgraded returns a rig that has started twice on what the first release stored.
func upgraded(t *testing.T, a *api) *rig {
	g := newRig(t, a)
	for key, value := range version1(t) {
		g.store.Put(key, []byte(value))
	}
	g.restart()
	g.restart()
	assert.NotContains(t, fmt.Sprintf("%s", g.disk.Entries()), "waiting/")
	return g
}

func TestTheWaitingRunsOfVersion1AreContinued(t *testing.T) {
	key := caller{key: "Bearer key"}
	round := func(id string) []message { return []message{asks(search(id, "a")), result(id, "found")} }
	for name, c := range map[string]struct {
		api     *api
		caller  caller
		history []message
		run     string
		story   []string
	}{
		"a loop": {
			chatAPI, key, with([]message{user("loop")}, with(round("call_0"), round("call_0")...)...),
			"32ba50e4d3989a8963e05ebfae039e43",
			[]string{"/call_0@2 returned", "turn 3 awaiting_input", "/call_0@3 returned"},
		},
		"a named run": {
			chatAPI,
			caller{key: key.key, runID: "job"},
			with([]message{user("named")}, round("call_0")...),
			"job",
			[]string{"/call_0 returned", "turn 2 awaiting_input", "/call_0@2 returned"},
		},
		"Anthropic's": {
			anthropicAPI, key, with([]message{user("two parts")}, round("toolu_1")...),
			"9107ada79a71dcef1d9511002c1872b5",
			[]string{"/toolu_1 succeeded", "turn 2 awaiting_input", "/call_0 succeeded"},
		},
		"a replayed input": {
			responsesAPI, key, with([]message{user("replayed")}, round("call_a")...),
			"f44df5be3d9ecbe4660e75f5ae9e8191",
			[]string{"/call_a returned", "turn 2 awaiting_input", "/call_0 returned"},
		},
		"a previous response": {
			responsesAPI,
			caller{key: key.key, more: object{"previous_response_id": "resp_b"}},
			round("call_b")[1:],
			"4eb6da83c1af47d111d6effec0df63d4",
			[]string{"/call_b returned", "turn 2 awaiting_input", "/call_0 returned"},
		},
		"a run that was stopped": {
			chatAPI, key, with([]message{user("stopped")}, round("call_0")...),
			"d20ff3d9f822494486f8d43846468734",
			[]string{"retry", "turn 3 awaiting_input", "/call_0@3 returned"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := upgraded(t, c.api)
			assert.False(t, g.send(caller{key: "another", more: c.caller.more}, c.history...).Continues)
			require.Equal(t, c.run, g.send(c.caller, c.history...).answer(asks(firstCall)))
			g.send(key, with(c.history, round("call_0")...)...)
			assert.Equal(t, c.story, g.story(c.run))
		})
	}
}

func TestAnApprovalOfVersion1IsContinuedOnceTheAgentAccepts(t *testing.T) {
	g := upgraded(t, chatAPI)
	request := g.recognize(caller{key: "Bearer key"}, aisdk.New(aisdk.Config{}), &dialect.Request{
		Method: http.MethodPost, Path: "/api/chat",
		Body: `{"id":"chat-1","trigger":"submit-message","messages":[{"role":"assistant","parts":[{"type":"tool-wire_money","toolCallId":"cx"}]}]}`,
	})
	assert.Nil(t, g.join(request).Exchange)
	request.Accepted = true
	x := g.join(request)
	assert.Equal(t, "c68d84bf0edec3c0436861a1bd0677a4", x.Run.ID)
	assert.Equal(t, event.Known(10), x.turn.Approval("a1").Call.ArgumentsBytes)
	assert.Equal(t, int64(6), g.events[x.Run.ID][0].Seq)
}

func TestThePushedTurnsOfVersion1AreKept(t *testing.T) {
	g := upgraded(t, chatAPI)
	for number, seq := range map[int]int64{1: 5, 2: 8} {
		snapshot := g.table.ByTurn("", "pushed", number, g.now)
		require.NotNil(t, snapshot)
		assert.Equal(t, seq, snapshot.Run.Seq)
		assert.Equal(t, "cx", snapshot.Open.Approvals[0].CallID)
		assert.Equal(t, "cx@2", snapshot.Open.IDs.Unique(turn.IDCall, "cx"))
	}
}

func TestASnapshotReadsBothVersions(t *testing.T) {
	for _, value := range version1(t) {
		var old, again lineage.Snapshot
		require.NoError(t, json.Unmarshal([]byte(value), &old))
		require.NoError(t, json.Unmarshal([]byte(marshal(&old)), &again))
		assert.NotEmpty(t, old.Run.ID)
		assert.Equal(t, old.Run, again.Run)
		assert.Equal(t, old.Open.Calls, again.Open.Calls)
	}
}

func TestANewerFormatIsRefusedWithItsVersion(t *testing.T) {
	table := lineage.NewTable(lineage.Settings{MaxRuns: 1})
	require.ErrorContains(t, table.Load("runs/x", []byte(`{"version":9}`)), "runs/x: it has format version 9")
	require.ErrorContains(t, table.Load("snapshots/x", []byte(`{"vers`)), "snapshots/x")
	assert.NoError(t, table.Load("cursor/x", []byte(`anything`)))
}

func (g *rig) storedBytes() (total, largest int) {
	require.NoError(g.t, g.store.Sync(context.Background()))
	for _, value := range g.disk.Entries() {
		total, largest = total+len(value), max(largest, len(value))
	}
	return total, largest
}

func TestStorageGrowsLinearlyWithARunsTurns(t *testing.T) {
	grow := map[string]func(g *rig, number int){
		"a loop": func(g *rig, number int) {
			call := func(n int) call { return search("call_"+strconv.Itoa(1000+n), "a") }
			g.send(alice, user("go"), asks(call(number-1)), result(call(number-1).id, "found")).answer(asks(call(number)))
		},
		"pushed turns": func(g *rig, number int) {
			pushed := turn.New(turn.Run{ID: "pushed", Turn: number}, turn.Settings{}, &exchange{g: g}, g.now)
			if before := g.table.ByTurn("", "pushed", number-1, g.now); before != nil {
				pushed.Restore(&turn.Saved{IDs: before.Open.IDs})
			}
			pushed.Request(turn.CallSpec{ID: "call_" + strconv.Itoa(1000+number)})
			require.NoError(t, g.table.PutTurn(&lineage.Snapshot{Run: pushed.Run(), Open: pushed.Save(content.PolicyNone)}, g.now))
		},
	}
	for name, addTurn := range grow {
		t.Run(name, func(t *testing.T) {
			g := newRig(t, chatAPI)
			var totals, largest [2]int
			for half := range 2 {
				for number := range 200 {
					addTurn(g, 200*half+number+1)
				}
				totals[half], largest[half] = g.storedBytes()
			}
			assert.Len(t, g.calls, 1, "it is one run")
			assert.InEpsilon(t, 2*totals[0], totals[1], 0.05)
			assert.InEpsilon(t, largest[0], largest[1], 0.1)
		})
	}
}

func TestNothingOfAHistoryOrAKeyIsStoredAndAFinishedRunLeavesNothing(t *testing.T) {
	g, secret := newRig(t, chatAPI), caller{key: "sk-secret"}
	history := []message{user("secret words")}
	for i := range 20 {
		next := search("call_0", "secret "+strconv.Itoa(i))
		g.send(secret, history...).answer(asks(next))
		history = append(history, asks(next), result("call_0", "secret result"))
	}
	g.restart()
	assert.NotContains(t, fmt.Sprintf("%s", g.disk.Entries()), "secret")
	g.send(secret, history...).answer(assistant("Done."))
	total, _ := g.storedBytes()
	assert.Zero(t, total)
}

func FuzzJoin(f *testing.F) {
	for _, a := range apis {
		f.Add(a.body(afterFirstCall, nil))
		f.Add(a.body(nil, object{"previous_response_id": "response_1"}))
	}
	f.Fuzz(func(t *testing.T, body string) {
		for _, a := range apis {
			g := newRig(t, a)
			g.startLoop(alice)
			sent := &dialect.Request{Method: http.MethodPost, Path: a.path, Body: body}
			if _, recognized := a.dialect.Recognize(sent); recognized {
				g.join(g.recognize(alice, a.dialect, sent)).answer(assistant("Done."))
			}
		}
	})
}

// BenchmarkJoin measures one turn of a loop whose history has 50 rounds of 2 KB.
func BenchmarkJoin(b *testing.B) {
	g, history := newRig(b, chatAPI), []message{user("go")}
	for i := range 50 {
		history = append(history, asks(search("call_0", strconv.Itoa(i))), result("call_0", strings.Repeat("found ", 340)))
	}
	last := history[len(history)-2]
	g.send(alice, history[:len(history)-2]...).answer(last)
	body := chatAPI.body(history, nil)
	b.SetBytes(int64(len(body)))
	b.ReportAllocs()
	for b.Loop() {
		clear(g.events)
		g.join(g.recognize(alice, chatAPI.dialect, &dialect.Request{Method: http.MethodPost, Path: chatAPI.path, Body: body})).fail()
	}
}

func TestRunsThatAreLoadedLateJoinThoseBegunSince(t *testing.T) {
	g := newRig(t, chatAPI)
	key, round := caller{key: "Bearer key"}, []message{asks(firstCall), result("call_0", "found")}
	before := g.send(key, user("before")).answer(asks(firstCall))
	g.close()
	saved := g.disk.Entries()
	g.disk = storagetest.NewDisk()
	g.restart()
	during := g.send(key, user("during")).answer(asks(firstCall))

	for name, value := range saved {
		require.NoError(t, g.table.Load(name, value))
	}
	require.NoError(t, g.table.Start(g.store))
	assert.Equal(t, before, g.send(key, with([]message{user("before")}, round...)...).answer(asks(firstCall)))
	assert.Equal(t, during, g.send(key, with([]message{user("during")}, round...)...).answer(asks(firstCall)))
}
