package verify_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func TestEveryLimitIsNamedWithoutReadingOn(t *testing.T) {
	t.Parallel()
	b := sample(t)
	for name, oversized := range forge.OverLimit {
		t.Run(name, func(t *testing.T) {
			packed := bytes.NewReader(oversized.Make(b.Clone()))
			src := bundle.NewReader(packed)
			defer src.Close()
			_, err := verify.Bundle(t.Context(), src, rootsOf(b), verify.Options{})
			faults, _ := errors.AsType[verify.Faults](err)
			if !slices.ContainsFunc(faults, func(f verify.Fault) bool {
				return f.Code == oversized.Code && strings.Contains(f.Message, oversized.Names)
			}) {
				t.Errorf("got %v, want %s naming %q", err, oversized.Code, oversized.Names)
			}
			// Gigabytes follow in most; no more than one buffer of them may be taken.
			if read := packed.Size() - int64(packed.Len()); read > 128<<10 {
				t.Errorf("read %d of %d bytes", read, packed.Size())
			}
		})
	}
}

func TestALineAndAFileAtTheLimitPass(t *testing.T) {
	t.Parallel()
	for over, want := range [][]string{nil, {"limit_exceeded " + admissions + ":1"}} {
		b := sample(t)
		first := bytes.IndexByte(b.File(admissions).Data, '\n') + 1
		b.Edit(admissions, `^`, strings.Repeat(" ", wire.MaxLineBytes-first+over))
		b.Edit(wire.TermsPath, `(?s).*`, strings.Repeat("x", wire.MaxFileBytes))
		_, err := verifyFiles(t, b.All(), rootsOf(b), verify.Options{})
		wantFaults(t, err, want...)
	}
}
