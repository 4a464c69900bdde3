package agentstreamreceiver

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/jonboulle/clockwork"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/dialect"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/frame"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/source"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

var (
	oneCall      = sse(partStep, partCall("c"), partResult("c"), partStep, partText, partStop, partDone)
	oneCallStory = []string{
		"run.started", "tool.requested c search", "tool.started c search", "tool.finished c search succeeded",
		"reply", "run.finished completed finished",
	}
)

func TestEveryFramingPassesUnchangedAndReadsTheSame(t *testing.T) {
	for name, stream := range map[string]string{
		"plain":              oneCall,
		"CRLF":               strings.ReplaceAll(oneCall, "\n", "\r\n"),
		"BOM":                "\xef\xbb\xbf" + oneCall,
		"no space":           strings.ReplaceAll(oneCall, "data: ", "data:"),
		"several data lines": strings.ReplaceAll(oneCall, `,"`, ",\ndata: \""),
		"U+2028":             strings.ReplaceAll(oneCall, `"q":"`, "\"q\":\"\u2028"),
		"no last blank line": strings.TrimSuffix(oneCall, "\n\ndata: [DONE]\n\n"),
		"a 5 MB event":       strings.Replace(oneCall, `"hits":1`, `"hits":"`+strings.Repeat("x", 5<<20)+`"`, 1),
	} {
		for _, route := range []string{"", "notices: true"} {
			t.Run(name+" "+route, func(t *testing.T) {
				g := startRig(t, replying(stream), rigOptions{route: route})
				got := g.chat(chatRequest).text(t)
				if before, after, found := strings.Cut(got, `data: {"type":"data-runstitch"`); found {
					_, after, _ = strings.Cut(after, "\n\n")
					got = before + after
				}
				assert.Equal(t, sha256.Sum256([]byte(stream)), sha256.Sum256([]byte(got)))
				assert.Equal(t, oneCallStory, story(g.turns(t, 1)))
				assert.Empty(t, g.ending(t, 1).Gaps)
			})
		}
	}
}

func TestHeadersAndEveryByteArriveAtOnce(t *testing.T) {
	agent := newPuppet()
	g := startRig(t, agent.serve, rigOptions{})
	response := g.chat(chatRequest)
	for piece := range strings.SplitSeq(": heartbeat\n\n"+oneCall, "") {
		agent.say <- piece
		response.expect(t, piece)
	}
	assert.Equal(t, oneCallStory, story(g.turns(t, 1)))
	assert.Equal(t, g.ending(t, 1).RunID, response.header.Get(source.HeaderRunID))
}

func TestAnEventThatJustFillsABufferWaitsForNoOther(t *testing.T) {
	agent := newPuppet()
	response := startRig(t, agent.serve, rigOptions{}).chat(chatRequest)
	for _, size := range []int{512, 32 << 10, 20, 512, 4 << 10} {
		comment := ":" + strings.Repeat("x", size-3) + "\n\n"
		agent.say <- comment
		response.expect(t, comment)
	}
}

func TestAStreamThatComesWholeGetsNoLengthAndKeepsItsTrailer(t *testing.T) {
	g := startRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Trailer", "Checksum")
		_, _ = io.WriteString(w, oneCall)
		w.Header().Set("Checksum", "7")
	}, rigOptions{})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, g.proxyURL+"/api/chat", strings.NewReader(chatRequest))
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	assert.Equal(t, oneCall, string(body))
	assert.EqualValues(t, -1, response.ContentLength)
	assert.Equal(t, "7", response.Trailer.Get("Checksum"))
	assert.Equal(t, oneCallStory, story(g.turns(t, 1)))
}

type flushWriter interface {
	io.WriteCloser
	Flush() error
}

var packers = map[string]func(io.Writer) flushWriter{
	"gzip":    func(w io.Writer) flushWriter { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) flushWriter { return zlib.NewWriter(w) },
	"br":      func(w io.Writer) flushWriter { return brotli.NewWriter(w) },
	"zstd": func(w io.Writer) flushWriter {
		packer, _ := zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
		return packer
	},
}

// packed returns each text as it goes on the wire, and then the packed end.
func packed(t *testing.T, encoding string, texts ...string) (pieces []string) {
	var wire bytes.Buffer
	packer := packers[encoding](&wire)
	for _, text := range texts {
		_, err := io.WriteString(packer, text)
		require.NoError(t, err)
		require.NoError(t, packer.Flush())
		pieces = append(pieces, string(wire.Next(wire.Len())))
	}
	require.NoError(t, packer.Close())
	return append(pieces, wire.String())
}

func encoded(encoding string, agent http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", encoding)
		agent(w, r)
	}
}

func TestACompressedStreamPassesPackedAndIsReadAsItComes(t *testing.T) {
	for encoding := range packers {
		t.Run(encoding, func(t *testing.T) {
			agent := newPuppet()
			g := startRig(t, encoded(encoding, agent.serve), rigOptions{})
			response := g.chat(chatRequest, "Accept-Encoding", encoding)
			assert.Equal(t, encoding, response.header.Get("Content-Encoding"))
			pieces := packed(t, encoding, oneCall[:50], oneCall[50:])
			for _, piece := range pieces[:2] {
				agent.say <- piece
				response.expect(t, piece)
			}
			assert.Equal(t, oneCallStory, story(g.turns(t, 1)))
			agent.say <- pieces[2]
			close(agent.say)
			assert.Equal(t, pieces[2], response.text(t))
		})
	}
}

func TestABodyThatCannotBeUnpackedIsForwardedAndMarked(t *testing.T) {
	bomb := strings.Join(packed(t, "zstd", strings.Repeat(": "+strings.Repeat("x", 1<<20)+"\n", 80)), "")
	for encoding, body := range map[string]string{"gzip": oneCall, "lzma": oneCall, "zstd": bomb} {
		g := startRig(t, encoded(encoding, replying(body)), rigOptions{})
		assert.Equal(t, body, g.chat(chatRequest).text(t))
		assert.Equal(t, event.StateInterrupted, g.ending(t, 1).State)
		assert.Equal(t, []event.Gap{event.GapUnreadableStream}, g.ending(t, 1).Gaps)
	}
}

func TestARequestOfAnySizeReachesTheAgentWhole(t *testing.T) {
	body := strings.Replace(chatRequest, "hi", strings.Repeat("x", 30<<20), 1)
	agent := func(w http.ResponseWriter, r *http.Request) {
		digest := sha256.New()
		_, _ = io.Copy(digest, r.Body)
		w.Header().Set("Digest", fmt.Sprintf("%x", digest.Sum(nil)))
		send(w, oneCall)
	}
	for top, gaps := range map[string][]event.Gap{"": nil, "max_request_copy: 1000000": {event.GapOversizedRequest}} {
		g := startRig(t, agent, rigOptions{top: top})
		for i, reader := range []io.Reader{strings.NewReader(body), io.MultiReader(strings.NewReader(body))} {
			response := g.do(http.MethodPost, g.proxyURL+"/api/chat", reader)
			assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(body))), response.header.Get("Digest"))
			assert.Equal(t, oneCall, response.text(t))
			assert.Equal(t, gaps, g.ending(t, i+1).Gaps)
		}
	}
}

func TestAnUploadThatWaitsForItsResponseIsNotHeld(t *testing.T) {
	g := startRig(t, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		piece := make([]byte, 3)
		for {
			if _, err := io.ReadFull(r.Body, piece); err != nil {
				return
			}
			send(w, string(piece))
		}
	}, rigOptions{})
	upload, write := io.Pipe()
	defer write.Close()
	go func() { _, _ = io.WriteString(write, "{}\n") }()
	response := g.do(http.MethodPost, g.proxyURL, upload)
	response.expect(t, "{}\n")
	_, err := io.WriteString(write, "[]\n")
	require.NoError(t, err)
	response.expect(t, "[]\n")
}

func TestASilentStreamOutlastsEveryTimeout(t *testing.T) {
	agent, clock := newPuppet(), clockwork.NewFakeClock()
	g := startRig(t, agent.serve, rigOptions{clock: clock})
	server := g.receiver.servers[0]
	assert.Zero(t, server.ReadTimeout+server.WriteTimeout)
	response := g.chat(chatRequest)
	clock.Advance(48 * time.Hour)
	agent.say <- oneCall
	response.expect(t, oneCall)
	assert.Equal(t, event.StateCompleted, g.ending(t, 1).State)
}

type decodeFunc func(*frame.Frame) error

func (decode decodeFunc) Decode(f *frame.Frame) error { return decode(f) }

func TestADecoderThatPanicsCostsOneEvent(t *testing.T) {
	stream := sse(partStep, `{"boom":1}`) + oneCall
	g := startRig(t, replying(stream), rigOptions{prepare: func(r *streamReceiver) {
		routes, err := r.cfg.Proxy.Get().routeSettings()
		require.NoError(t, err)
		require.NoError(t, r.proxy.SetRoutes(t.Context(), routes))
		aisdk := routes[0].Reading.Dialect("aisdk")
		sound := aisdk.NewDecoder
		aisdk.NewDecoder = func(t *turn.Turn, request *dialect.Request) dialect.Decoder {
			decoder := sound(t, request)
			return decodeFunc(func(f *frame.Frame) error {
				if bytes.Contains(f.Data, []byte("boom")) {
					panic("boom")
				}
				return decoder.Decode(f)
			})
		}
	}})
	assert.Equal(t, stream, g.chat(chatRequest).text(t))
	assert.Equal(t, oneCallStory, story(g.turns(t, 1)))
	assert.Equal(t, []event.Gap{event.GapUnreadableEvent}, g.ending(t, 1).Gaps)
}

func TestAnOversizedEventIsForwardedAndReadingResumes(t *testing.T) {
	stream := strings.Replace(oneCall, `"hits":1`, `"hits":"`+strings.Repeat("x", 5000)+`","isError":true`, 1)
	g := startRig(t, replying(stream), rigOptions{top: "max_event_size: 1000"})
	assert.Equal(t, stream, g.chat(chatRequest).text(t))
	assert.Contains(t, story(g.turns(t, 1)), "tool.finished c search returned")
	assert.Equal(t, event.StateCompleted, g.ending(t, 1).State)
	assert.Equal(t, []event.Gap{event.GapOversizedEvent}, g.ending(t, 1).Gaps)
}

func TestAPipelineThatBlocksHoldsUpNoStream(t *testing.T) {
	unblock := make(chan struct{})
	blocked, err := consumer.NewTraces(func(context.Context, ptrace.Traces) error { <-unblock; return nil })
	require.NoError(t, err)
	g := startRig(t, replying(oneCall), rigOptions{next: blocked})
	assert.Equal(t, oneCall, g.chat(chatRequest).text(t))
	close(unblock)
	assert.Equal(t, oneCallStory, story(g.turns(t, 1)))
}

func TestAClientThatLeavesCancelsTheRunAndDisconnectsTheAgent(t *testing.T) {
	agent := newPuppet()
	g := startRig(t, agent.serve, rigOptions{})
	response := g.chat(chatRequest)
	agent.say <- sse(partStep, partCall("c"))
	response.expect(t, sse(partStep, partCall("c")))
	require.NoError(t, response.leave())
	agent.awaitDisconnect(t)
	assert.Equal(t, []string{"tool.finished c search unknown", "run.finished cancelled client_disconnected"}, story(g.turns(t, 1))[2:])
}

func TestAnAgentThatDiesInterruptsTheRunAndBreaksTheClientsStream(t *testing.T) {
	g := startRig(t, func(w http.ResponseWriter, _ *http.Request) {
		send(w, sse(partStep))
		panic(http.ErrAbortHandler)
	}, rigOptions{})
	got, err := io.ReadAll(g.chat(chatRequest).body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Equal(t, sse(partStep), string(got))
	assert.Equal(t, []string{"run.started", "run.finished interrupted stream_ended"}, story(g.turns(t, 1)))
}

func TestShutdownDrainsAndThenEndsTheRuns(t *testing.T) {
	agent := newPuppet()
	g := startRig(t, agent.serve, rigOptions{})
	response := g.chat(chatRequest)
	g.stop()
	_, err := io.ReadAll(response.body)
	require.Error(t, err)
	assert.Equal(t, []string{"run.started", "run.finished interrupted collector_restarted"}, story(g.events()))
}

func TestAnAgentRequestThatIsNotServedIsAFailedRun(t *testing.T) {
	g := startRig(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Drop") != "" {
			panic(http.ErrAbortHandler)
		}
		http.Error(w, "overloaded", http.StatusServiceUnavailable)
	}, rigOptions{})
	response := g.chat(chatRequest)
	assert.Equal(t, http.StatusServiceUnavailable, response.status)
	assert.Equal(t, "overloaded\n", response.text(t))
	assert.Equal(t, "http_503", g.ending(t, 1).ErrorType)
	assert.Equal(t, g.ending(t, 1).RunID, response.header.Get(source.HeaderRunID))

	assert.Equal(t, http.StatusBadGateway, g.chat(chatRequest, "Drop", "yes").status)
	assert.Equal(t, []string{"run.started", "retry", "run.finished failed upstream_error"}, story(g.turns(t, 2))[2:])
	assert.Equal(t, g.ending(t, 1).RunID, g.ending(t, 2).RunID)
}

func TestAStreamOfNoKnownDialectIsForwardedAndReportedOnce(t *testing.T) {
	ticker := strings.Repeat(sse(`{"price":1}`), 100)
	g := startRig(t, replying(ticker), rigOptions{})
	assert.Equal(t, ticker, g.do(http.MethodPost, g.proxyURL, nil).text(t))
	assert.Contains(t, g.chat(`{}`, source.HeaderEvents, "unified").text(t), ticker)
	assert.Equal(t, []string{"run.started", "run.finished interrupted stream_ended"}, story(g.turns(t, 1)))
	assert.Equal(t, []event.Gap{event.GapUnknownDialect}, g.ending(t, 1).Gaps)
	assert.Equal(t, 1, g.log.FilterMessageSnippet("in no dialect that Runstitch knows").Len())
}

func TestAnAnswerInPlainTextIsMarkedAsNotRead(t *testing.T) {
	agent := newPuppet()
	g := startRig(t, agent.serveText, rigOptions{})
	agent.say <- "Hello"
	close(agent.say)
	assert.Equal(t, "Hello", g.chat(chatRequest).text(t))
	assert.Equal(t, []event.Gap{event.GapUnknownDialect}, g.ending(t, 1).Gaps)
}

func TestAStreamShowsARunThatItsRequestDidNot(t *testing.T) {
	g := startRig(t, replying(oneCall), rigOptions{route: "agent: shop, trigger: scheduled"})
	response := g.do(http.MethodPost, g.proxyURL+"/anything", nil)
	assert.Equal(t, oneCall, response.text(t))
	assert.Equal(t, oneCallStory, story(g.turns(t, 1)))
	assert.Equal(t, response.header.Get(source.HeaderRunID), g.ending(t, 1).RunID)
	assert.Equal(t, event.Labels{Source: event.SourceProxy, Route: "default", Dialect: "aisdk", Agent: "shop", Trigger: event.TriggerScheduled}, g.ending(t, 1).Labels)
}

func TestContentStaysOutUnlessAskedFor(t *testing.T) {
	stream := strings.ReplaceAll(oneCall, `"q":"c"`, `"q":"Oslo","password":"hunter2"`)
	for top, keeps := range map[string]bool{"": false, "content: redacted": true} {
		g := startRig(t, replying(stream), rigOptions{top: top})
		assert.Contains(t, g.chat(chatRequest, source.HeaderEvents, "unified").text(t), "hunter2")
		g.stop()
		var bodies string
		for _, logs := range g.logs.AllLogs() {
			for _, record := range logs.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().All() {
				bodies += record.Body().Str()
			}
		}
		for _, kept := range []string{fmt.Sprint(g.events()), bodies} {
			assert.Contains(t, kept, "search")
			assert.NotContains(t, kept, "hunter2")
			assert.Equal(t, keeps, strings.Contains(kept, "Oslo"))
			assert.Equal(t, keeps, strings.Contains(kept, "Hello"))
		}
	}
}
