package event

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const maxQuotedRunes = 200

// Line is a ready sentence for a person. It quotes only the content that the
// event still has, so it obeys whatever policy was applied before.
func (e *Event) Line() string {
	switch e.Type {
	case TypeRunStarted:
		if e.Turn > 1 {
			return "Turn " + strconv.Itoa(e.Turn) + " started"
		}
		return "Run started"
	case TypePlanCreated:
		if e.StepCount == nil {
			return quoting("Made a plan", e.Text)
		}
		return quoting("Made a plan of "+Count(*e.StepCount, "step", "steps"), e.Text)
	case TypeTaskStarted:
		return quoting(e.task()+" started", e.Text)
	case TypeTaskFinished:
		return quoting(e.task()+" "+taskEndings[e.State]+e.took(" after "), e.Error)
	case TypeToolRequested:
		return e.tool() + " was requested"
	case TypeApprovalRequested:
		return e.tool() + " needs approval"
	case TypeApprovalDecided:
		return quoting("Approval for "+e.tool()+" "+decisions[e.Decision]+e.took(" after "), e.Text)
	case TypeToolStarted:
		return e.tool() + " started"
	case TypeToolFinished:
		return quoting(e.tool()+" "+outcomes[e.Outcome]+e.took(" in "), e.Error)
	case TypeCheckStarted:
		return quoting("Check started", e.Text)
	case TypeCheckFinished:
		return quoting("Check "+outcomes[e.Outcome]+e.took(" in "), e.Text)
	case TypeRetry:
		return quoting(e.retry(), e.Text)
	case TypeUsage:
		return e.usage()
	case TypeProgress:
		return e.progress()
	case TypeReply:
		return quoting("The agent replied", e.Text)
	case TypeBudgetApproaching, TypeBudgetExhausted:
		if e.Budget == nil {
			return "A budget was crossed"
		}
		return e.Budget.Explanation
	case TypeRunWaiting, TypeRunFinished:
		sentence := Ending(e.State, e.Reason)
		if limit, ours := strings.CutPrefix(sentence, "Disconnected "); ours && e.Source != SourceProxy {
			sentence = "Told to stop " + limit
		}
		return quoting(sentence, e.Error)
	}
	return string(e.Type)
}

var taskEndings = map[State]string{
	StateAwaitingInput:   "is waiting for input",
	StateCompleted:       "was reported done",
	StateFailed:          "failed",
	StateCancelled:       "was cancelled",
	StateInterrupted:     "showed no ending",
	StateBudgetExhausted: "hit a limit",
}

var decisions = map[Decision]string{
	DecisionPending:   "got no decision",
	DecisionApproved:  "was granted",
	DecisionDenied:    "was denied",
	DecisionTimedOut:  "timed out",
	DecisionCancelled: "was cancelled",
	DecisionAnswered:  "was answered",
}

var outcomes = map[Outcome]string{
	OutcomeRunning:   "is running",
	OutcomeWaiting:   "is waiting",
	OutcomeSucceeded: "succeeded",
	OutcomeFailed:    "failed",
	OutcomeReturned:  "returned a result",
	OutcomeDenied:    "was denied and did not run",
	OutcomeNotRun:    "did not run",
	OutcomeUnknown:   "has no known result",
}

var endingsByReason = map[Reason]string{
	ReasonApproval:           "Waiting for an approval",
	ReasonClientTool:         "Waiting for the client to run a tool",
	ReasonQuestion:           "Waiting for an answer from the user",
	ReasonPaused:             "Waiting for the client to let the paused work go on",
	ReasonStoppedAfterTools:  "The agent ended after its tool calls, with no further answer",
	ReasonRefused:            "The agent refused the request",
	ReasonUpstreamError:      "The agent or its model provider could not serve the request",
	ReasonValidationFailed:   "The agent gave up after its checks failed",
	ReasonClientDisconnected: "The client left and we disconnected; the agent may have gone on",
	ReasonSuperseded:         "A new message came while the run was waiting",
	ReasonStreamEnded:        "The stream stopped before the run showed an ending",
	ReasonIdleTimeout:        "The run went silent and showed no ending",
	ReasonCollectorRestarted: "The collector restarted before the run showed an ending",
	ReasonAbandoned:          "The input that the run was waiting for never came",
	ReasonOutputLimit:        "The model reached its own output limit",
	ReasonAgentLimit:         "The agent reached one of its own limits",
	Reason(BudgetToolCalls):  "Disconnected at the limit on tool calls",
	Reason(BudgetRetries):    "Disconnected at the limit on retries",
	Reason(BudgetTokens):     "Disconnected at the limit on tokens",
	Reason(BudgetDuration):   "Disconnected at the time limit",
}

var endingsByState = map[State]string{
	StateRunning:         "No ending yet",
	StateAwaitingInput:   "Waiting for input",
	StateCompleted:       "The agent ended by itself",
	StateFailed:          "The agent reported an error",
	StateCancelled:       "The run was cancelled",
	StateInterrupted:     "The run showed no ending",
	StateBudgetExhausted: "A limit ended the run",
}

// Ending says why a run is in its state, as a sentence with no full stop.
func Ending(state State, reason Reason) string {
	return cmp.Or(endingsByReason[reason], endingsByState[state])
}

func (e *Event) task() string {
	if e.TaskName == "" || e.TaskName == e.TaskID {
		return "Task " + e.TaskID
	}
	return "Task " + e.TaskName
}

func (e *Event) tool() string {
	return cmp.Or(e.ToolName, "an unnamed tool")
}

func (e *Event) retry() string {
	switch {
	case e.ToolName != "":
		return "Retrying " + e.ToolName
	case e.TaskID != "":
		return e.task() + " is being retried"
	}
	return "Retrying"
}

func (e *Event) progress() string {
	switch {
	case len(e.Gaps) > 0 && e.Text == "":
		return "Part of the stream could not be read"
	case e.ToolName != "":
		return quoting(e.ToolName+" reported progress", e.Text)
	}
	return quoting("The agent reported progress", e.Text)
}

func (e *Event) usage() string {
	var parts []string
	if e.InputTokens != nil {
		parts = append(parts, Count(*e.InputTokens, "input token", "input tokens"))
	}
	if e.OutputTokens != nil {
		parts = append(parts, Count(*e.OutputTokens, "output token", "output tokens"))
	}
	switch {
	case len(parts) > 0:
		return "Used " + strings.Join(parts, " and ")
	case e.ModelStep != nil:
		return fmt.Sprintf("Model call %d ended", e.ModelStep.Number)
	case e.ContextTokens != nil:
		return "The context holds " + Count(*e.ContextTokens, "token", "tokens")
	}
	return "No usage was reported"
}

func (e *Event) took(joiner string) string {
	if e.DurationMS == nil {
		return ""
	}
	return joiner + FormatMS(*e.DurationMS)
}

// quoting adds the start of text to a sentence, on one line.
func quoting(sentence, text string) string {
	if start := FirstRunes(text, maxQuotedRunes); len(start) < len(text) {
		text = start + "…"
	}
	if text = OneLine(text); text == "" {
		return sentence
	}
	return sentence + ": " + text
}

// Count writes a number with its noun.
func Count(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.FormatInt(n, 10) + " " + many
}

// FormatMS writes a duration in milliseconds the way a person would say it.
func FormatMS(ms int64) string {
	switch {
	case ms < 100:
		return strconv.FormatInt(ms, 10) + " ms"
	case ms < 60_000:
		return strings.TrimSuffix(strconv.FormatFloat(float64(ms)/1000, 'f', 1, 64), ".0") + " s"
	}
	d := (time.Duration(ms) * time.Millisecond).Round(time.Second)
	large, largeUnit, small, smallUnit := d/time.Minute, "min", d%time.Minute/time.Second, "s"
	if d >= time.Hour {
		large, largeUnit, small, smallUnit = d/time.Hour, "h", d%time.Hour/time.Minute, "min"
	}
	if small == 0 {
		return fmt.Sprintf("%d %s", int64(large), largeUnit)
	}
	return fmt.Sprintf("%d %s %d %s", int64(large), largeUnit, int64(small), smallUnit)
}
