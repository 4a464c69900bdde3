package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// headroom bounds how many bytes the heap may grow between two collections.
type headroom struct{ least, most uint64 }

var (
	servingHeadroom = headroom{least: 20 << 20, most: 96 << 20}
	readingHeadroom = headroom{least: 20 << 20, most: 20 << 20}
)

// paceCollections replaces Go's rule of collecting when the heap has doubled, unless
// GOGC is set. Our heap is usually small and makes much garbage, so that rule collects
// too often. For a large heap it takes too much memory.
//
// Measured alone, it saves about 20% of the CPU of a proxied tool loop, and of read.
func paceCollections(bounds headroom) {
	if os.Getenv("GOGC") != "" {
		return
	}
	const leastPercent, mostPercent = 25, 600
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	metrics.Read(samples)
	live := samples[0].Value.Uint64() + samples[1].Value.Uint64() + 1
	// A small heap is quick to collect. Each byte beyond that earns three of headroom.
	const smallHeap = 24 << 20
	growth := min(bounds.least+3*(max(live, smallHeap)-smallHeap), bounds.most)
	debug.SetGCPercent(int(min(max(100*growth/live, leastPercent), mostPercent)))
	// The cleanup of an object that nothing holds runs after the next collection.
	runtime.AddCleanup(new(*byte), paceCollections, bounds)
}

// returnMemoryWhenIdle gives the garbage and the grown stacks of a busy spell back to
// the system once it is over. Go would keep them for minutes.
//
// Measured alone, 5 s after a load the process holds 19 MiB in place of 58.
func returnMemoryWhenIdle() {
	const idleBytesPerSecond, worthReturning = 2 << 20, 24 << 20
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastTick, atLastReturn uint64
	for range time.Tick(time.Second) {
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-atLastTick < idleBytesPerSecond && now-atLastReturn > worthReturning {
			// Collect twice: each collection only halves a stack, and pooled objects survive the first.
			runtime.GC()
			debug.FreeOSMemory()
			atLastReturn = now
		}
		atLastTick = now
	}
}
