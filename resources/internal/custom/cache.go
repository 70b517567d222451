package custom

import (
	"slices"
	"sync"
)

// bytesPerNode is about what a node of a compiled schema takes, with its validator and field tracker.
const bytesPerNode = 4 << 10

// Cache keeps what has been built for the definitions that were used last. The zero Cache is ready.
type Cache struct {
	// MaxBytes bounds the schemas that are kept compiled. Zero sets no limit.
	MaxBytes int

	mu      sync.Mutex
	entries []*entry // the one used last is last
	// building has one definition read at a time, since that takes many times its size.
	building sync.Mutex
}

type entry struct {
	definition *Definition
	nodes      int // Cache.mu guards it
	parts      sync.Map
}

func (c *Cache) use(d *Definition) *entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	found := &entry{definition: d}
	if i := slices.IndexFunc(c.entries, func(e *entry) bool { return e.definition == d }); i >= 0 {
		found = c.entries[i]
		c.entries = slices.Delete(c.entries, i, i+1)
	}
	c.entries = append(c.entries, found)
	return found
}

// setSize records the size of a definition's schemas, and evicts the oldest entries. It always keeps the last two, however large.
func (c *Cache) setSize(d *Definition, nodes int) {
	used := c.use(d)
	c.mu.Lock()
	defer c.mu.Unlock()
	used.nodes = nodes
	total := 0
	for i, e := range slices.Backward(c.entries) {
		total += e.nodes
		if c.MaxBytes > 0 && total > c.MaxBytes/bytesPerNode && i < len(c.entries)-2 {
			c.entries = slices.Delete(c.entries, 0, i+1)
			return
		}
	}
}

// Forget drops what was built for a definition that is no longer served.
func (c *Cache) Forget(d *Definition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries = slices.DeleteFunc(c.entries, func(e *entry) bool { return e.definition == d })
}

// Cached returns what build makes of a definition, which it keeps under a name for as long as the schemas. A failure is not kept.
func Cached[T any](d *Definition, name string, build func() (T, error)) (T, error) {
	parts := &d.Cache.use(d).parts
	known, isKnown := parts.Load(name)
	if !isKnown {
		known, _ = parts.LoadOrStore(name, sync.OnceValues(build))
	}
	value, err := known.(func() (T, error))()
	if err != nil {
		parts.Delete(name)
	}
	return value, err
}
