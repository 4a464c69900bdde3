package spanform

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/pdata/pcommon"

	"github.com/runstitch/runstitch/internal/event"
)

// AddEnding is PutEvent for the ending of a run on another producer's span: it leaves
// the standard attributes that the span has as they are, and clears their fields in e.
func AddEnding(attrs pcommon.Map, e *event.Event) {
	clearWritten(attrs, e)
	PutEvent(attrs, e)
}

// Step is what another producer's span is to its run: a task, a call or a model call.
// One Step serves for span after span, and only the fields that a step can have are
// looked at. Measured alone, that saves 20% of the CPU time of interleaved runs.
type Step struct {
	// Event has the ids, and the task or the call with how it ended. Its labels and
	// times are not written.
	event.Event
	// ModelCall is room for the Event's ModelStep.
	ModelCall event.ModelStep
	scratch   step
}

var (
	stepTable = newTable(slices.Concat(idFields, workFields, endingFields)...)
	// These have the fields of stepTable that a call and a model call can have.
	modelCallTable = stepTable.with(KeyEventType, KeyRunID, KeyTenant, KeyTaskID, keyWorker, KeyErrorType)
	callTable      = stepTable.with(KeyEventType, KeyRunID, KeyTenant, KeyTaskID, keyWorker, KeyErrorType,
		KeyCallID, KeyToolName, KeyCallOutcome, keyArgumentsBytes, keyResultBytes, keyRequestedAt)
)

// AddTo is like AddEnding.
func (s *Step) AddTo(attrs pcommon.Map) {
	attrs.EnsureCapacity(attrs.Len() + s.attributesFor(attrs))
	if s.ModelStep != nil {
		addModelStep(attrs, s.ModelStep, &s.scratch, s.Model)
		s.Model = ""
	}
	clearWritten(attrs, &s.Event)
	switch {
	case s.ModelStep != nil:
		modelCallTable.put(attrs, &s.Event)
	case s.Type == event.TypeToolFinished:
		callTable.put(attrs, &s.Event)
	default:
		stepTable.put(attrs, &s.Event)
	}
}

// attributesFor returns about how many attributes AddTo adds. Their list is the largest
// allocation for a span, and one that proves too short is doubled.
func (s *Step) attributesFor(attrs pcommon.Map) int {
	count := countSet(s.Type != "", s.RunID != "", s.Tenant != "", s.TaskID != "", s.ParentTaskID != "", s.TaskName != "", s.WorkerID != "",
		s.CallID != "", s.Outcome != "", s.State != "", s.Reason != "", s.ErrorType != "", s.ArgumentsBytes.Known(), s.ResultBytes.Known())
	lacks := func(key string) bool {
		_, written := attrs.Get(key)
		return !written
	}
	call := s.ModelStep
	if call == nil {
		return count + countSet(s.ToolName != "" && lacks(KeyToolName))
	}
	const always = 3
	count += always + 2*countSet(call.Cost.Known()) +
		countSet(call.CacheReadTokens.Known(), call.CacheWriteTokens.Known(), call.ReasoningTokens.Known(), call.FirstTokenMS.Known(), call.FinishReason != "")
	if lacks(KeyInputTokens) {
		const standard = 5
		count += standard
	}
	return count
}

func countSet(flags ...bool) (count int) {
	for _, set := range flags {
		if set {
			count++
		}
	}
	return count
}

// clearWritten clears the fields whose standard attributes a span has already.
func clearWritten(attrs pcommon.Map, e *event.Event) {
	for _, standard := range [...]struct {
		key   string
		value *string
	}{{keyAgent, &e.Agent}, {keyModel, &e.Model}, {keyConversation, &e.ConversationID}, {keyUser, &e.User}, {KeyToolName, &e.ToolName}, {KeyErrorType, &e.ErrorType}} {
		if *standard.value != "" {
			if _, written := attrs.Get(standard.key); written {
				*standard.value = ""
			}
		}
	}
}

// correctedPrefix goes before a standard attribute's name to hold our reading of
// it, where another producer's span has another value there or another type. An
// empty value says that we do not believe theirs.
const correctedPrefix = "runstitch.corrected."

// addModelStep is putModelStep for another producer's span. It adds the standard
// attributes that the span lacks, and changes none that it has.
func addModelStep(attrs pcommon.Map, call, scratch *step, model string) {
	for i := range modelStepTable.fields {
		f := &modelStepTable.fields[i]
		if strings.HasPrefix(f.key, "runstitch.") {
			f.put(attrs, call)
			continue
		}
		theirs, written := attrs.Get(f.key)
		if !written {
			f.put(attrs, call)
			continue
		}
		// Theirs must read as something, and as what we have.
		*scratch = step{}
		f.read(theirs, scratch)
		readable := *scratch != step{}
		*scratch = *call
		f.read(theirs, scratch)
		if readable && *scratch == *call {
			continue
		}
		ours := pcommon.NewMap()
		f.put(ours, call)
		corrected := attrs.PutEmpty(correctedPrefix + f.key)
		if value, ok := ours.Get(f.key); ok {
			value.MoveTo(corrected)
		}
	}
	addMissing(attrs, keyModel, cmp.Or(call.RequestModel, model))
	if model != cmp.Or(call.RequestModel, model) {
		addMissing(attrs, keyResponseModel, model)
	}
}

func addMissing(attrs pcommon.Map, key, value string) {
	if _, written := attrs.Get(key); !written && value != "" {
		attrs.PutStr(key, value)
	}
}

// applyCorrections reads a model call again, if addModelStep corrected any of it.
func applyCorrections(attrs pcommon.Map, call *event.ModelStep) {
	corrected := false
	for key := range attrs.All() {
		corrected = corrected || strings.HasPrefix(key, correctedPrefix)
	}
	if !corrected {
		return
	}
	*call = step{}
	for _, f := range modelStepTable.fields {
		value, ok := attrs.Get(correctedPrefix + f.key)
		if !ok {
			value, ok = attrs.Get(f.key)
		}
		if ok {
			f.read(value, call)
		}
	}
}
