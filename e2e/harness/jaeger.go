package harness

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Jaeger is a running Jaeger with its traces in memory.
type Jaeger struct {
	*Process
	// OTLPGRPC and OTLPHTTP are host:port. URL is the base of the query API.
	OTLPGRPC, OTLPHTTP, URL string
}

// StartJaeger starts the jaeger on the PATH.
func StartJaeger(t *testing.T) *Jaeger {
	t.Helper()
	grpc, http, query := FreeAddr(t), FreeAddr(t), FreeAddr(t)
	config := WriteFile(t, "jaeger.yaml", fmt.Sprintf(`
receivers:
  otlp: {protocols: {grpc: {endpoint: %q}, http: {endpoint: %q}}}
exporters:
  jaeger_storage_exporter: {trace_storage: memory}
extensions:
  jaeger_storage: {backends: {memory: {memory: {max_traces: 100000}}}}
  jaeger_query: {storage: {traces: memory}, http: {endpoint: %q}, grpc: {endpoint: %q}}
service:
  telemetry: {metrics: {level: none}}
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
`, grpc, http, query, FreeAddr(t)))
	cmd := exec.Command("jaeger", "--config", config)
	// Jaeger would send traces of its own queries to port 4317, which is not the test's.
	cmd.Env = append(os.Environ(), "OTEL_TRACES_SAMPLER=always_off", "OTEL_EXPORTER_OTLP_ENDPOINT=http://"+grpc)
	process := Start(t, cmd, grpc, http, query)
	return &Jaeger{Process: process, OTLPGRPC: grpc, OTLPHTTP: http, URL: "http://" + query}
}

// Trace returns one trace.
func (j *Jaeger) Trace(id string) (Trace, error) {
	var answer struct{ Data []Trace }
	if err := GetJSON(j.URL+"/api/traces/"+id, &answer); err != nil {
		return Trace{}, err
	}
	return answer.Data[0], nil
}

// Find returns the traces, of any service, that have a span with this tag.
func (j *Jaeger) Find(key, value string) ([]Trace, error) {
	var services struct{ Data []string }
	if err := GetJSON(j.URL+"/api/services", &services); err != nil {
		return nil, err
	}
	tags, err := json.Marshal(map[string]string{key: value})
	if err != nil {
		return nil, err
	}
	var found []Trace
	for _, service := range services.Data {
		var answer struct{ Data []Trace }
		query := url.Values{"service": {service}, "tags": {string(tags)}, "limit": {"10000"}}
		if err := GetJSON(j.URL+"/api/traces?"+query.Encode(), &answer); err != nil {
			return nil, err
		}
		found = append(found, answer.Data...)
	}
	return found, nil
}

// Trace is a trace as Jaeger's query API gives it.
type Trace struct {
	TraceID string
	Spans   []Span
}

// Span is a span of a Trace.
type Span struct {
	SpanID, OperationName string
	References            []struct{ RefType, SpanID string }
	Tags                  []struct {
		Key   string
		Value any
	}
}

// Tag returns a tag's value as text, or "".
func (s *Span) Tag(key string) string {
	for _, tag := range s.Tags {
		if tag.Key == key {
			return fmt.Sprint(tag.Value)
		}
	}
	return ""
}

// Parent returns the parent's span id, or "".
func (s *Span) Parent() string {
	for _, reference := range s.References {
		if reference.RefType == "CHILD_OF" {
			return reference.SpanID
		}
	}
	return ""
}

// Tree draws the trace as indented lines: each span's name, then the values it
// has for tags. Siblings are sorted by their text, and an orphan stands at the top level.
func (t Trace) Tree(tags ...string) string {
	children := map[string][]Span{}
	for _, span := range t.Spans {
		parent := span.Parent()
		if !slices.ContainsFunc(t.Spans, func(other Span) bool { return other.SpanID == parent }) {
			parent = ""
		}
		children[parent] = append(children[parent], span)
	}
	var draw func(parent, indent string) string
	draw = func(parent, indent string) string {
		var branches []string
		for _, span := range children[parent] {
			words := []string{span.OperationName}
			for _, tag := range tags {
				if value := span.Tag(tag); value != "" {
					words = append(words, "["+value+"]")
				}
			}
			branches = append(branches, indent+strings.Join(words, " ")+"\n"+draw(span.SpanID, indent+"  "))
		}
		slices.Sort(branches)
		return strings.Join(branches, "")
	}
	return draw("", "")
}
