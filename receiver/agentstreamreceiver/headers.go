package agentstreamreceiver

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/runstitch/runstitch/internal/budget"
	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/ids"
	"github.com/runstitch/runstitch/receiver/agentstreamreceiver/internal/turn"
)

const (
	headerPrefix       = "Runstitch-"
	headerRunID        = headerPrefix + "Run-Id"
	headerBudget       = headerPrefix + "Budget"
	headerTrigger      = headerPrefix + "Trigger"
	headerConversation = headerPrefix + "Conversation"
	headerEvents       = headerPrefix + "Events"
	headerTurn         = headerPrefix + "Turn"
	headerDialect      = headerPrefix + "Dialect"
	headerAgent        = headerPrefix + "Agent"
	headerTraceParent  = "Traceparent"

	maxTurn = 1_000_000
)

var requestHeaders = []string{headerRunID, headerBudget, headerTrigger, headerConversation, headerEvents, headerTurn, headerDialect, headerAgent}

func isOurHeader(name string) bool {
	return len(name) > len(headerPrefix) && strings.EqualFold(name[:len(headerPrefix)], headerPrefix)
}

func hasOurHeader(header http.Header) bool {
	return slices.ContainsFunc(requestHeaders, func(name string) bool { return header[name] != nil })
}

// parseRunHeaders reads the headers that the proxy and push have in common. A
// misspelt budget header is refused, or the run would go without its limit.
func parseRunHeaders(header http.Header) (turnSpec, error) {
	for name := range header {
		if name != headerBudget && (strings.HasPrefix(name, headerPrefix+"Bu") || strings.HasPrefix(name, headerPrefix+"Limit")) {
			return turnSpec{}, fmt.Errorf("there is no header %s: limits go in %s", name, headerBudget)
		}
	}
	spec := turnSpec{runID: header.Get(headerRunID), trace: callerTrace(header)}
	if len(spec.runID) > event.MaxNameBytes || strings.ContainsFunc(spec.runID, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return spec, fmt.Errorf("%s must be at most %d ASCII characters, with no space", headerRunID, event.MaxNameBytes)
	}
	limits, err := budget.Parse(strings.Join(header.Values(headerBudget), ", "))
	if err != nil {
		return spec, fmt.Errorf("%s: %w", headerBudget, err)
	}
	spec.labels = event.Labels{
		RequestedBudget: limits.String(),
		ConversationID:  event.Name(header.Get(headerConversation)),
		Trigger:         event.Trigger(strings.ToLower(header.Get(headerTrigger))),
	}
	return spec, oneOf(headerTrigger, cmp.Or(spec.labels.Trigger, event.TriggerInteractive), event.TriggerInteractive, event.TriggerScheduled)
}

func parseTurnHeader(header http.Header) (int, error) {
	number, err := strconv.Atoi(cmp.Or(header.Get(headerTurn), "1"))
	switch {
	case err != nil || number < 1 || number > maxTurn:
		return 0, fmt.Errorf("%s must be a number from 1 to %d", headerTurn, maxTurn)
	case number > 1 && header.Get(headerRunID) == "":
		return 0, errors.New(headerTurn + " needs " + headerRunID + " to say which run goes on")
	}
	return number, nil
}

func parseEventsHeader(header http.Header, fallback Events) (Events, error) {
	words := strings.FieldsFunc(strings.ToLower(strings.Join(header.Values(headerEvents), ",")), func(c rune) bool {
		return strings.ContainsRune(",; \t_", c)
	})
	slices.Sort(words)
	switch strings.Join(words, " ") {
	case "":
		return fallback, nil
	case "native":
		return EventsNative, nil
	case "unified":
		return EventsUnified, nil
	case "hold unified":
		return EventsUnifiedHold, nil
	}
	return "", fmt.Errorf(`%s must be "unified", "unified, hold" or "native", not %q`, headerEvents, event.Name(header.Get(headerEvents)))
}

func callerTrace(header http.Header) event.Trace {
	if header[headerTraceParent] == nil {
		return event.Trace{}
	}
	caller := trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), propagation.HeaderCarrier(header)))
	return event.Trace{ID: caller.TraceID(), Parent: caller.SpanID()}
}

// traceParent makes the turn's span the parent of the agent's own. It is marked
// as sampled, since every run is exported.
func traceParent(run turn.Run) string {
	span := ids.TurnSpan(run.Tenant, run.ID, run.Turn)
	return "00-" + hex.EncodeToString(run.Trace.ID[:]) + "-" + hex.EncodeToString(span[:]) + "-01"
}

// refusal is an answer of our own, in the shape that model API clients show.
type refusal struct {
	status  int
	Type    string `json:"type"`
	Message string `json:"message"`
}

func badRequest(err error) *refusal {
	return &refusal{http.StatusBadRequest, "invalid_request", err.Error()}
}

func unavailable(message string) *refusal {
	return &refusal{http.StatusServiceUnavailable, "unavailable", message}
}

// budgetRefusal has a status that none of the known clients retries.
func budgetRefusal(limit *event.Budget) *refusal {
	return &refusal{http.StatusPaymentRequired, string(event.StateBudgetExhausted), stopMessage(limit)}
}

func stopMessage(limit *event.Budget) string {
	return "Budget exhausted (" + string(limit.Name) + "). " + limit.Explanation
}

func (r *refusal) write(w http.ResponseWriter) {
	if r.status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	writeJSON(w, r.status, struct {
		Error *refusal `json:"error"`
	}{r})
}

// writeJSON gives the length, so that the answer is whole even while the
// request's body is still being read.
func writeJSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value, event.JSONOptions)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	body = append(body, '\n')
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // A client that has left needs no answer.
	_ = http.NewResponseController(w).Flush()
}
