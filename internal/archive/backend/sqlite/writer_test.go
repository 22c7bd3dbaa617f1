package sqlite

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
)

func TestAWriteSaysThatItWaitsForAReader(t *testing.T) {
	// These overflow the small cache. Each statement that spills it would wait afresh.
	const blobs, frameBytes = 2000, 4096
	for name, options := range map[string]storage.WriteOptions{"ordinary": {}, "large": {Large: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ok := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			h, err := OpenToWrite(t.Context(), filepath.Join(t.TempDir(), "evidence.db"))
			ok(err)
			defer h.Close()
			ok(h.Write(t.Context(), storage.WriteOptions{}, func(storage.Writer) error { return nil }))

			reader, err := h.db.Conn(t.Context())
			ok(err)
			defer reader.Close()
			_, err = reader.ExecContext(t.Context(), "BEGIN; SELECT count(*) FROM imports")
			ok(err)
			release := func() { reader.ExecContext(context.Background(), "ROLLBACK") }
			timeout := time.AfterFunc(time.Minute, release)

			ctx := progress.WithWaiting(t.Context(), func(string) { release() })
			ok(h.Write(ctx, options, func(w storage.Writer) error {
				for range blobs {
					ok(w.Append(&storage.Blob{Kind: storage.FileBlob, Frame: make([]byte, frameBytes)}))
				}
				return nil
			}))
			if !timeout.Stop() {
				t.Error("it waited in silence")
			}
		})
	}
}
