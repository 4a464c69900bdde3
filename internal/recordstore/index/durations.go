package index

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/runstitch/runstitch/internal/event"
	"github.com/runstitch/runstitch/internal/record"
)

// durations are the working times of runs as figureDuration has them: in
// milliseconds plus one, or 0 for unknown.
type durations []int32

func (d durations) size() int { return 4 * len(d) }

// percentiles are by nearest rank, so each is the duration of a real run.
func percentiles(lists []durations) record.Durations {
	length := 0
	for _, list := range lists {
		length += len(list)
	}
	if length > histogramFrom {
		return percentilesByHistogram(lists, length)
	}
	all := slices.Concat(lists...)
	known := all[all.partition(1):]
	if len(known) == 0 {
		return record.Durations{}
	}
	median, high := percentileRanks(len(known))
	return durationsOf(known.nth(median), known.nth(high))
}

func percentileRanks(n int) (median, high int) { return (n*50+99)/100 - 1, (n*95+99)/100 - 1 }

func durationsOf(median, high int32) record.Durations {
	return record.Durations{MedianDurationMS: event.Known(int64(median - 1)), P95DurationMS: event.Known(int64(high - 1))}
}

const (
	// histogramFrom is about the length from which a histogram pays.
	histogramFrom = 1024
	// A class of durations is the top bits of their floating-point form, so it is about 3% wide.
	classShift = 18
	classCount = 1 << (32 - classShift)
)

func classOf(duration int32) uint32 { return math.Float32bits(float32(duration)) >> classShift }

// percentilesByHistogram searches only the two classes that hold the percentiles, which
// is twice as fast as searching all.
func percentilesByHistogram(lists []durations, length int) record.Durations {
	var histogram [classCount]int32
	for _, list := range lists {
		for _, duration := range list {
			histogram[classOf(duration)]++
		}
	}
	known := length - int(histogram[0])
	if known == 0 {
		return record.Durations{}
	}
	locate := func(rank int) (class uint32, rankInClass int) {
		for class = classOf(1); rank >= int(histogram[class]); class++ {
			rank -= int(histogram[class])
		}
		return class, rank
	}
	median, high := percentileRanks(known)
	medianClass, median := locate(median)
	highClass, high := locate(high)
	if highClass != medianClass {
		high += int(histogram[medianClass])
	}
	candidates := make(durations, 0, histogram[medianClass]+histogram[highClass])
	for _, list := range lists {
		for _, duration := range list {
			if class := classOf(duration); class == medianClass || class == highClass {
				candidates = append(candidates, duration)
			}
		}
	}
	return durationsOf(candidates.nth(median), candidates.nth(high))
}

// nth moves the value that a sort would put at n there, with none larger before
// it and none smaller after it, and returns it. It takes linear time (quickselect).
func (d durations) nth(n int) int32 {
	for len(d) > 1 {
		pivot := d[rand.IntN(len(d))]
		smaller := d.partition(uint64(pivot))
		if n < smaller {
			d = d[:smaller]
			continue
		}
		d, n = d[smaller:], n-smaller
		// If nothing was smaller, only setting aside the pivot's equals makes progress.
		if smaller == 0 {
			equal := d.partition(uint64(pivot) + 1)
			if n < equal {
				return pivot
			}
			d, n = d[equal:], n-equal
		}
	}
	return d[0]
}

// partition moves the values below a bound to the front, and counts them. It swaps
// at every step, since a branch on random data would cost more.
func (d durations) partition(bound uint64) (below int) {
	for i, value := range d {
		d[i], d[below] = d[below], value
		below += int((uint64(value) - bound) >> 63)
	}
	return below
}
