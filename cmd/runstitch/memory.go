package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// The heap may grow by headroomBytes between collections, within these shares
// of what is live.
const (
	headroomBytes = 24 << 20
	minGCPercent  = 25
	maxGCPercent  = 600
)

// paceGC replaces Go's rule of collecting when the heap has doubled, unless GOGC
// is set. That rule spends much CPU on a small heap, and doubles the memory of
// thousands of idle streams.
func paceGC() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	live := samples[0].Value.Uint64() + samples[1].Value.Uint64() + 1
	debug.SetGCPercent(int(min(max(100*headroomBytes/live, minGCPercent), maxGCPercent))) //nolint:gosec // It is at most maxGCPercent.
	// The clean-up of an object that nothing holds runs after the next collection.
	runtime.AddCleanup(new(*byte), func(struct{}) { paceGC() }, struct{}{})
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
