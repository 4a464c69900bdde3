package outbox

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/runstitch/runstitch/internal/spanform"
)

// Origin is a resource and a scope, which many spans may share.
type Origin struct {
	// template has the one resource and the one scope, and no spans.
	template ptrace.Traces
	encoded  []byte
}

// NewOrigin copies a resource, and all of a scope but its spans.
func NewOrigin(resource pcommon.Resource, schemaURL string, scope ptrace.ScopeSpans) *Origin {
	o := &Origin{template: ptrace.NewTraces()}
	resourceSpans := o.template.ResourceSpans().AppendEmpty()
	resource.CopyTo(resourceSpans.Resource())
	resourceSpans.SetSchemaUrl(schemaURL)
	scopeSpans := resourceSpans.ScopeSpans().AppendEmpty()
	scope.Scope().CopyTo(scopeSpans.Scope())
	scopeSpans.SetSchemaUrl(scope.SchemaUrl())
	return o
}

// DecodeOrigin reads what Encode wrote. Anything else gives an empty resource.
func DecodeOrigin(encoded []byte) *Origin {
	traces, err := decode(encoded)
	if err != nil || traces.ResourceSpans().Len() != 1 || traces.ResourceSpans().At(0).ScopeSpans().Len() != 1 {
		return NewOrigin(pcommon.NewResource(), "", ptrace.NewScopeSpans())
	}
	return &Origin{template: traces}
}

// Encode returns bytes that the caller must not change.
func (o *Origin) Encode() []byte {
	if o.encoded == nil {
		o.encoded = encode(o.template)
	}
	return o.encoded
}

// AppendTo adds the origin to traces, and returns the place for its spans.
func (o *Origin) AppendTo(traces ptrace.Traces) ptrace.SpanSlice {
	resourceSpans := traces.ResourceSpans().AppendEmpty()
	o.template.ResourceSpans().At(0).CopyTo(resourceSpans)
	return resourceSpans.ScopeSpans().At(0).Spans()
}

// EncodeSpan returns another producer's span, with its origin, in the form that may be saved.
func (o *Outbox) EncodeSpan(origin *Origin, span ptrace.Span) []byte {
	spans := origin.template.ResourceSpans().At(0).ScopeSpans().At(0).Spans()
	span.MoveTo(spans.AppendEmpty())
	encoded := encode(o.settings.Strip(origin.template))
	spans.At(0).MoveTo(span)
	spans.RemoveIf(func(ptrace.Span) bool { return true })
	return encoded
}

// DecodeSpan reads what EncodeSpan wrote.
func DecodeSpan(encoded []byte) (*Origin, ptrace.Span) {
	origin, span := DecodeOrigin(encoded), ptrace.NewSpan()
	origin.template.ResourceSpans().At(0).ScopeSpans().At(0).Spans().RemoveIf(func(saved ptrace.Span) bool {
		saved.MoveTo(span)
		return true
	})
	return origin, span
}

func (o *Origin) foreign() bool {
	return o.template.ResourceSpans().At(0).ScopeSpans().At(0).Scope().Name() != spanform.RunScope
}

func encode(traces ptrace.Traces) []byte {
	data, _ := (&ptrace.ProtoMarshaler{}).MarshalTraces(traces) // It never fails.
	return data
}

func decode(data []byte) (ptrace.Traces, error) {
	return (&ptrace.ProtoUnmarshaler{}).UnmarshalTraces(data)
}
