// Package archivetest runs a test on each of the archive's backends.
package archivetest

import (
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

// Place returns the name of a new archive, which has not been created yet.
type Place func(testing.TB) string

// File is a [Place] for a SQLite file.
func File(t testing.TB) string { return filepath.Join(t.TempDir(), "a.db") }

// Bucket is a [Place] for an S3 bucket. The package's TestMain must call [Main].
func Bucket(testing.TB) string { return s3test.New(s3test.Plain).URL() }

// EachBackend runs a test once for each backend, in parallel.
func EachBackend(t *testing.T, test func(*testing.T, Place)) {
	for name, place := range map[string]Place{"file": File, "bucket": Bucket} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, place)
		})
	}
}

// Main runs a package's tests with buckets on loopback, and keeps their indexes out of the user's cache.
func Main(m *testing.M) {
	folder, err := os.MkdirTemp("", "odexa-cache-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)
	os.Setenv(cache.Variable, folder)
	s3test.SetEnv()
	m.Run()
}
