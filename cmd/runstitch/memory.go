package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/otelcol"

	"github.com/runstitch/runstitch/exporter/runrecordexporter"
)

const (
	// headroomBytes is how much the heap usually grows between two collections.
	headroomBytes = 24 << 20
	// Under load it grows further, to keep them calmInterval apart. Storing records
	// makes much garbage, and a collector that only stitches should stay small.
	stitchingHeadroomBytes = 40 << 20
	storingHeadroomBytes   = 72 << 20
	calmInterval           = 250 * time.Millisecond
)

// gcPace replaces Go's rule of collecting when the heap has doubled. That rule
// spends much CPU on a small heap, and doubles the memory of a large one.
type gcPace struct {
	// wantedBytes, if set, is the size of heap that headroom gives way to.
	wantedBytes int64
	// leastPercent of what is live is the headroom in any case.
	leastPercent int64
	// mostBytes, if set, is the headroom under load.
	mostBytes atomic.Int64
}

var (
	servingPace = &gcPace{leastPercent: 25}
	readingPace = &gcPace{wantedBytes: 44 << 20, leastPercent: 10}
)

// keep sets the pace from now on, unless GOGC is set.
func (p *gcPace) keep() {
	if os.Getenv("GOGC") == "" {
		p.set(headroomBytes)
	}
}

func (p *gcPace) suit(cfg *otelcol.Config) {
	p.mostBytes.Store(stitchingHeadroomBytes)
	for _, exporter := range cfg.Exporters {
		if _, stores := exporter.(*runrecordexporter.Config); stores {
			p.mostBytes.Store(storingHeadroomBytes)
		}
	}
}

func (p *gcPace) set(headroom int64) {
	const mostPercent = 600
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	live := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64() + 1) //nolint:gosec // No heap has 2^63 bytes.
	if p.wantedBytes > 0 {
		headroom = min(headroom, p.wantedBytes-live)
	}
	debug.SetGCPercent(int(min(max(100*headroom/live, p.leastPercent), mostPercent)))
	// The clean-up of an object that nothing holds runs after the next collection.
	runtime.AddCleanup(new(*byte), func(since time.Time) { p.set(p.nextHeadroom(headroom, time.Since(since))) }, time.Now())
}

// nextHeadroom follows a headroom that was used up in the given time.
func (p *gcPace) nextHeadroom(last int64, lasted time.Duration) int64 {
	return max(min(last*int64(calmInterval)/int64(lasted+1), p.mostBytes.Load()), headroomBytes)
}

// returnMemoryWhenIdle gives the garbage and the grown stacks of a busy spell
// back to the system once it is over. Go would keep them for minutes.
func returnMemoryWhenIdle() {
	const idleBytesPerSecond = 2 << 20
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastTick, atLastReturn uint64
	for range time.Tick(time.Second) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-atLastTick < idleBytesPerSecond && now-atLastReturn > headroomBytes {
			// A collection halves a stack, and pooled objects last for two.
			runtime.GC()
			debug.FreeOSMemory()
			atLastReturn = now
		}
		atLastTick = now
	}
}
