package recordstore

import (
	"sync"
	"sync/atomic"

	"github.com/runstitch/runstitch/internal/recordstore/index"
)

// maxCachedBytes holds what the pages read of three million runs, or every section of
// one and a half. Only sections that a query needed are in memory.
const maxCachedBytes = 192 << 20

// indexCache keeps decoded blocks and heads from one query to the next. Each has the
// stamp that it had in the database, and is used only while that is the same.
type indexCache struct {
	mu     sync.Mutex
	blocks map[int64]stampedBlock
	bytes  int
	// changed is as the last query found it.
	changed atomic.Pointer[changedRuns]

	memory index.Memory
}

type stampedBlock struct {
	stamp int64
	block *index.Block
}

var noBlock = &index.Block{}

// block returns what there is of a segment's block, which may be no section at all.
func (c *indexCache) block(seg segment) *index.Block {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, ok := c.blocks[seg.number]; ok && cached.stamp == seg.stamp {
		return cached.block
	}
	return noBlock
}

// addBlock makes room by dropping the oldest segments. Dropping the least recently
// used would make each scan of a larger index evict what the next one needs first.
func (c *indexCache) addBlock(seg segment, block *index.Block) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.blocks == nil {
		c.blocks = map[int64]stampedBlock{}
	}
	c.remove(seg.number)
	c.blocks[seg.number] = stampedBlock{stamp: seg.stamp, block: block}
	c.bytes += block.Size()
	for c.bytes > maxCachedBytes {
		oldest := seg.number
		for number := range c.blocks {
			if _, cached := c.blocks[oldest]; !cached || number < oldest {
				oldest = number
			}
		}
		c.remove(oldest)
	}
}

// keepOnly drops the blocks of segments that no longer exist.
func (c *indexCache) keepOnly(segments []segment) {
	exists := make(map[int64]bool, len(segments))
	for _, seg := range segments {
		exists[seg.number] = true
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for number := range c.blocks {
		if !exists[number] {
			c.remove(number)
		}
	}
}

func (c *indexCache) remove(number int64) {
	if cached, ok := c.blocks[number]; ok {
		c.bytes -= cached.block.Size()
		delete(c.blocks, number)
	}
}
