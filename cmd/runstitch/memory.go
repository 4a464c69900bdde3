package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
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
