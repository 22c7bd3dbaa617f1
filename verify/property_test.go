package verify_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/seeded"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func TestAnyOneByteChangeToAnExtractedBundleIsRefused(t *testing.T) {
	b, dir := sample(t), t.TempDir()
	files, roots := b.All(), rootsOf(b)
	write := func(path string, data []byte) {
		path = filepath.Join(dir, path)
		must(0, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666)))
	}
	check := func() error {
		src := must(bundle.Open(dir))
		defer src.Close()
		_, err := verify.Bundle(t.Context(), src, roots, verify.Options{})
		return err
	}
	for _, f := range files {
		write(f.Path, f.Data)
	}
	wantFaults(t, check())

	// Every other file is covered by a digest, so the manifest gets half the cases.
	choices := slices.Concat(files, slices.Repeat(files[:1], len(files)))
	seeded.Check(t, 600, func(t *rapid.T) {
		f := choices[rapid.IntRange(0, len(choices)-1).Draw(t, "file")]
		position := rapid.IntRange(0, len(f.Data)-1).Draw(t, "position")
		if rapid.Bool().Draw(t, "from the end") {
			position = len(f.Data) - 1 - position
		}
		data, value := slices.Clone(f.Data), rapid.ByteMin(1).Draw(t, "value")
		switch rapid.SampledFrom([]string{"change", "insert", "delete"}).Draw(t, "edit") {
		case "change":
			data[position] ^= value
		case "insert":
			data = slices.Insert(data, position+1, value)
		case "delete":
			data = slices.Delete(data, position, position+1)
		}
		write(f.Path, data)
		defer write(f.Path, f.Data)
		if faults, _ := errors.AsType[verify.Faults](check()); len(faults) == 0 {
			t.Fatalf("a change to %s was not a fault", f.Path)
		}
	})
}
