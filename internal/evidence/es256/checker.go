package es256

import (
	"crypto/sha256"
	"sync"
)

const (
	// tableAfter keeps ordinary bundles on the standard library: a key earns a
	// table only once it has been used this often.
	tableAfter = 2000
	// maxTables bounds memory, at 0.75 MiB a table.
	maxTables = 16
)

// Check is one signature to verify. [Checker.Verify] sets Valid.
type Check struct {
	Key       Point
	Input     []byte
	Signature Signature
	Valid     bool
}

// Checker verifies batches of signatures, faster for the few keys that sign
// thousands. The zero value is ready, and safe for concurrent use.
type Checker struct {
	// Reference keeps every check on the standard library.
	Reference bool

	mu     sync.Mutex
	uses   map[Point]int
	tables map[Point]func() *table
}

// Verify sets Valid on every check.
func (c *Checker) Verify(checks []*Check) {
	var batch []tableCheck
	var batched []*Check
	for _, check := range checks {
		if t := c.tableFor(check.Key); t != nil {
			batch = append(batch, tableCheck{t, sha256.Sum256(check.Input), check.Signature})
			batched = append(batched, check)
		} else {
			check.Valid = Verify(check.Key, check.Input, check.Signature)
		}
	}
	for i, valid := range verifyWithTables(batch) {
		batched[i].Valid = valid
	}
}

// tableFor counts one use of key, and returns its table if it has earned one.
func (c *Checker) tableFor(key Point) *table {
	if c.Reference {
		return nil
	}
	c.mu.Lock()
	build := c.tables[key]
	if build == nil && len(c.tables) < maxTables {
		if c.uses == nil {
			c.uses, c.tables = map[Point]int{}, map[Point]func() *table{}
		}
		if c.uses[key]++; c.uses[key] > tableAfter {
			build = sync.OnceValue(func() *table { return newTable(key) })
			c.tables[key] = build
		}
	}
	c.mu.Unlock()
	if build == nil {
		return nil
	}
	return build()
}
