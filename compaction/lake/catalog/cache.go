package catalog

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxCachedBytes bounds the cached tables, by their size as JSON. A usual one has about 7 KiB.
const maxCachedBytes = 16 << 20

// tableCache holds the last version seen of the tables that were used most recently.
type tableCache struct {
	mu     sync.Mutex
	tables *simplelru.LRU[string, cachedTable]
	bytes  int
}

type cachedTable struct {
	table *Table
	bytes int
}

func newTableCache() *tableCache {
	tables, _ := simplelru.NewLRU[string, cachedTable](math.MaxInt, nil) // It fails only on a size below 1.
	return &tableCache{tables: tables}
}

// get returns nil for a table that is not cached.
func (c *tableCache) get(name Name) *Table {
	c.mu.Lock()
	defer c.mu.Unlock()
	cached, _ := c.tables.Get(name.key())
	return cached.table
}

func (c *tableCache) put(table *Table, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	replaced, _ := c.tables.Peek(table.Name.key())
	c.tables.Add(table.Name.key(), cachedTable{table: table, bytes: bytes})
	c.bytes += bytes - replaced.bytes
	for c.bytes > maxCachedBytes {
		_, evicted, _ := c.tables.RemoveOldest()
		c.bytes -= evicted.bytes
	}
}
