// Package rounds says how often a test repeats a long loop, such as one that kills a process at a random point.
package rounds

import (
	"math/rand/v2"
	"os"
	"slices"
)

// Full reports whether the environment variable ODEXA_TEST_FULL is set, as it is in CI.
func Full() bool { return os.Getenv("ODEXA_TEST_FULL") != "" }

// Of returns full in a [Full] run, and few otherwise.
func Of(few, full int) int {
	if Full() {
		return full
	}
	return few
}

// Sample returns all the cases in a [Full] run, and otherwise a few. The same cases give the same sample.
func Sample[T any](few int, cases []T) []T {
	sample := slices.Clone(cases)
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(sample), func(i, j int) { sample[i], sample[j] = sample[j], sample[i] })
	return sample[:Of(min(few, len(sample)), len(sample))]
}
