// Package rounds says how often a test repeats a long loop, such as one that kills a process at a random point.
package rounds

import "os"

// Of returns full if the environment variable ODEXA_TEST_FULL is set, as it is in CI, and few otherwise.
func Of(few, full int) int {
	if os.Getenv("ODEXA_TEST_FULL") != "" {
		return full
	}
	return few
}
