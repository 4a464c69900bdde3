package collector

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/open-telemetry/opentelemetry-collector-contrib/extension/storage/filestorage"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/pipeline"
)

// usedComponents returns the configs of the receivers and exporters that are in a pipeline.
func usedComponents(cfg *otelcol.Config) (receivers, exporters map[string]component.Config) {
	receivers, exporters = map[string]component.Config{}, map[string]component.Config{}
	for _, pipeline := range cfg.Service.Pipelines {
		for _, id := range pipeline.Receivers {
			receivers[id.String()] = cfg.Receivers[id]
		}
		for _, id := range pipeline.Exporters {
			exporters[id.String()] = cfg.Exporters[id]
		}
	}
	return receivers, exporters
}

// usedRunProcessors lists each agent_run once for each pipeline that it is in.
func usedRunProcessors(cfg *otelcol.Config) (ids []component.ID) {
	for _, pipeline := range cfg.Service.Pipelines {
		for _, id := range pipeline.Processors {
			if id.Type() == runProcessorType {
				ids = append(ids, id)
			}
		}
	}
	return ids
}

// feedsOnlyProcessor reports whether a receiver is in one traces pipeline, which begins with agent_run.
func feedsOnlyProcessor(cfg *otelcol.Config, receiverID component.ID) bool {
	fed, beginsWithProcessor := 0, false
	for id, p := range cfg.Service.Pipelines {
		if id.Signal() == pipeline.SignalTraces && slices.Contains(p.Receivers, receiverID) {
			fed++
			beginsWithProcessor = len(p.Processors) > 0 && p.Processors[0].Type() == runProcessorType
		}
	}
	return fed == 1 && beginsWithProcessor
}

// sameFoundation reports whether two configs agree in all that a running agent_stream
// or agent_run has taken from outside itself: its storage, its telemetry, and the way
// from one to the other.
func sameFoundation(a, b *otelcol.Config) bool {
	for id, config := range a.Extensions {
		if _, isStorage := config.(*filestorage.Config); isStorage && !reflect.DeepEqual(config, b.Extensions[id]) {
			return false
		}
	}
	return reflect.DeepEqual(a.Service.Telemetry, b.Service.Telemetry) && maps.Equal(survivorWiring(a), survivorWiring(b))
}

// wire is a pipeline's use of an agent_stream, of an agent_run, or of both.
type wire struct {
	signal              pipeline.Signal
	receiver, processor component.ID
	// before names the processors in front of the agent_run.
	before string
}

// survivorWiring returns the signals that agent_stream emits, and what feeds agent_run.
// Any other part of the pipelines can change around those two.
func survivorWiring(cfg *otelcol.Config) map[wire]bool {
	wires := map[wire]bool{}
	for id, p := range cfg.Service.Pipelines {
		ends := []wire{{signal: id.Signal()}}
		for i, processor := range p.Processors {
			if processor.Type() == runProcessorType {
				ends = append(ends, wire{signal: id.Signal(), processor: processor, before: fmt.Sprint(p.Processors[:i])})
				wires[ends[len(ends)-1]] = true
			}
		}
		for _, receiver := range p.Receivers {
			if receiver.Type() != streamReceiverType {
				continue
			}
			for _, end := range ends {
				end.receiver = receiver
				wires[end] = true
			}
		}
	}
	return wires
}
