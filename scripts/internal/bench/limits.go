//go:build unix

package main

import (
	"bytes"
	"os"
	"path/filepath"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
)

const fullSegmentsFile = "full-segments"

func makeLimits(dir string) {
	b := forge.Load(filepath.Join(dir, bundleFile))
	for name, oversized := range forge.OverLimit {
		check(os.WriteFile(filepath.Join(dir, name), oversized.Make(b.Clone()), 0o666))
	}

	// A valid bundle of segments at the limit: one status, polled again and
	// again, on lines that are spaced out to the longest allowed.
	receipt := must(wire.ParseSigned[wire.Receipt](string(b.File(wire.ReceiptPath).Data)))
	r := receipt.Body
	line := wire.Encode(wire.StatusLine{Status: b.Sign(receipt.Kid, wire.KindStatus, wire.Encode(wire.Status{
		Binding: r.Binding, AuthorityDigest: r.AuthorityDigest, AgreementID: r.AgreementID, ReceiptDigest: receipt.Digest,
		Version: 1, State: wire.Active, EffectiveAt: r.IssuedAt, IssuedAt: r.IssuedAt,
	}))})
	line = append(append(line, bytes.Repeat([]byte(" "), wire.MaxLineBytes-len(line)-1)...), '\n')
	segment := bytes.Repeat(line, wire.SegmentLines)
	for number := range 24 {
		b.File(wire.Statuses.Path(number + 1)).Data = segment
	}
	b.Relist()
	check(os.WriteFile(filepath.Join(dir, fullSegmentsFile), forge.Pack(b.All()), 0o666))
}
