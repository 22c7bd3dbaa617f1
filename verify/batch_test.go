package verify_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/odexaevidence/odexa-evidence/internal/authority/localtsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/forge"
	"github.com/odexaevidence/odexa-evidence/trust"
	"github.com/odexaevidence/odexa-evidence/verify"
)

func TestABatchLetsNoBundleOrTrustFileVouchForAnother(t *testing.T) {
	t.Parallel()
	b := sample(t)
	sound := newAudit(t, b).stamp("14:00:00").lose("agreements", "15:00:00")
	options := verify.Options{Batch: verify.NewBatch(), Stamps: verify.StampsOf(sound.stamps...)}
	for range 100 { // enough for the service's and the agent's key to earn a table
		must(verifyFiles(t, sound.files, sound.roots, options))
	}
	unpinned := newAudit(t, b).lose("agreements", "15:00:00")
	_, err := verifyFiles(t, sound.files, unpinned.roots, options)
	wantFaults(t, err, "revoked_key manifest.jws")
	_, err = verifyFiles(t, sound.files, rootsOf(sample(t)), options)
	wantFaults(t, err, "untrusted_authority "+authority)

	report := b.Tokens(reports)[6]
	b.File(reports).Data = bytes.Replace(b.File(reports).Data, []byte(report), []byte(alterPayload(report, "48000", "48001")), 1)
	b.Relist()
	_, err = verifyFiles(t, b.All(), rootsOf(b), verify.Options{Batch: options.Batch})
	wantFaults(t, err, "bad_signature "+reports+":4")
}

func TestABatchChecksANightsSharedTokenOnce(t *testing.T) {
	t.Parallel()
	b := sample(t)
	var night [][]forge.File
	var leaves []wire.Digest
	for range 7 {
		b.Manifest.SnapshotAt++
		files := b.All()
		night = append(night, files)
		leaves = append(leaves, wire.DigestOf(files[0].Data))
	}
	tsa := must(localtsa.New("authority"))
	tsa.SetTime(clock("14:00:00").Std())
	tree := stamp.NewTree(leaves)
	token := must(tsa.Token(tree.Root()))
	roots := newAudit(t, b).edit(func(e *trust.Editor) (bool, error) { return e.PinTimestampAuthority(tsa.Certificate()) }).roots

	batch := verify.NewBatch()
	for i, files := range night {
		evidence := must(verifyFiles(t, files, roots, verify.Options{Batch: batch, Stamps: verify.StampsOf(tree.Record(i, token))}))
		if evidence.Dating().StampedAt.IsZero() {
			t.Errorf("bundle %d is not stamped", i)
		}
	}
	if checked := sealed.Open(batch).Stamps(sealed.Open(roots)).TokensChecked(); checked != 1 {
		t.Errorf("the token was checked %d times", checked)
	}
}

func TestKeptRecordsThatWereReadInPartPassNoBundle(t *testing.T) {
	t.Parallel()
	b := sample(t)
	broken := errors.New("the disk failed")
	kept := new(verify.KeptRecords)
	failed := kept.Add(t.Context(), "kept", io.MultiReader(strings.NewReader(b.Tokens(statuses)[0]+"\n"), iotest.ErrReader(broken)))
	_, err := verifyFiles(t, b.All(), rootsOf(b), verify.Options{KeptRecords: kept})
	if failed == nil || err == nil {
		t.Errorf("Add gave %v, and Bundle %v", failed, err)
	}
}

func TestConvertedLineEndsAreNamedAsACause(t *testing.T) {
	t.Parallel()
	b := sample(t)
	files := slices.Clone(b.All())
	for i := range files {
		files[i].Data = bytes.ReplaceAll(files[i].Data, []byte("\n"), []byte("\r\n"))
	}
	_, err := verifyFiles(t, files, rootsOf(b), verify.Options{})
	faults, _ := errors.AsType[verify.Faults](err)
	if len(faults) == 0 || !strings.Contains(faults[0].Hint, "line ends converted") {
		t.Errorf("got %#v", err)
	}
}
