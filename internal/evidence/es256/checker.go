package es256

import (
	"crypto/sha256"
	"sync"
)

const (
	// tableAfter keeps an ordinary bundle on the standard library: a key earns a
	// table only once it has been used this often.
	tableAfter = 2000
	// eagerTableAfter is about twice the uses that a table costs to build.
	eagerTableAfter = 200
	// maxTables bounds memory, at 1.2 MiB a table.
	maxTables      = 16
	maxEagerTables = 48
	// A table gives way to another key's after this many checks without a use.
	idleChecks = 20_000
	// maxCounted bounds the keys whose uses are counted.
	maxCounted = 32 << 10
)

// Check is one signature to verify. [Checker.Verify] sets Valid.
type Check struct {
	Key       Point
	Input     string
	Signature Signature
	Valid     bool
}

// Checker verifies batches of signatures, faster for the few keys that sign
// thousands. The zero value is ready, and safe for concurrent use.
type Checker struct {
	// Reference keeps every check on the standard library.
	Reference bool
	// Eager gives more keys a table, and sooner. It is for many bundles.
	Eager bool

	mu     sync.Mutex
	checks int
	uses   map[Point]int
	tables map[Point]*earnedTable
}

type earnedTable struct {
	build   func() *table
	lastUse int // in Checker.checks
}

// Verify sets Valid on every check.
func (c *Checker) Verify(checks []*Check) {
	var batch []tableCheck
	var batched []*Check
	var input []byte // one buffer for all
	for _, check := range checks {
		input = append(input[:0], check.Input...)
		if t := c.tableFor(check.Key); t != nil {
			batch = append(batch, tableCheck{t, sha256.Sum256(input), check.Signature})
			batched = append(batched, check)
		} else {
			check.Valid = Verify(check.Key, input, check.Signature)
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
	earned := c.countUse(key)
	if earned == nil {
		return nil
	}
	return earned.build()
}

func (c *Checker) countUse(key Point) *earnedTable {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.checks++
	if earned := c.tables[key]; earned != nil {
		earned.lastUse = c.checks
		return earned
	}
	if c.tables == nil {
		c.uses, c.tables = map[Point]int{}, map[Point]*earnedTable{}
	}
	if len(c.uses) == maxCounted {
		clear(c.uses)
	}
	after, most := tableAfter, maxTables
	if c.Eager {
		after, most = eagerTableAfter, maxEagerTables
	}
	c.uses[key]++
	if c.uses[key] <= after {
		return nil
	}
	delete(c.uses, key)
	if len(c.tables) == most && !c.dropIdleTable() {
		return nil
	}
	c.tables[key] = &earnedTable{sync.OnceValue(func() *table { return newTable(key) }), c.checks}
	return c.tables[key]
}

func (c *Checker) dropIdleTable() bool {
	for key, earned := range c.tables {
		if c.checks-earned.lastUse > idleChecks {
			delete(c.tables, key)
			return true
		}
	}
	return false
}
