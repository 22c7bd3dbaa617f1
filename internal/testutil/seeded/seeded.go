// Package seeded runs property tests that try the same cases every time.
package seeded

import (
	"flag"
	"strconv"
	"testing"

	"pgregory.net/rapid"
)

// Check tries a property on a number of cases, or a fifth as many with -short.
// The flags -rapid.seed and -rapid.checks search further. rapid is configured
// through those flags, so Check must not run in a parallel test.
func Check(t *testing.T, cases int, property func(*rapid.T)) {
	t.Helper()
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		set(t, "rapid.seed", "1")
		set(t, "rapid.checks", strconv.Itoa(cases))
	}
	set(t, "rapid.nofailfile", "true")
	rapid.Check(t, property)
}

func set(t *testing.T, name, value string) {
	setting := flag.Lookup(name).Value
	before := setting.String()
	t.Cleanup(func() { setting.Set(before) })
	if err := setting.Set(value); err != nil {
		t.Fatal(err)
	}
}
