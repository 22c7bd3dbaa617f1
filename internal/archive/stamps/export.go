package stamps

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/verify"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/blobs"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
)

// Pair is a snapshot under the signature that its best stamp covers.
type Pair struct {
	Snapshot *blobs.Snapshot
	Result   types.Exported

	chain stamp.Chain // of the stamp
}

// Pair returns a snapshot with its best stamp: a trusted one first, and then the earliest.
// With firstKeyOnly it skips those over another key's signature. If a stamp is lost,
// which may have been the best, it returns the pair with a fault.
func (x *Index) Pair(files *blobs.Store, link storage.Link, firstKeyOnly bool) (*Pair, error) {
	s, err := files.Snapshot(link.Snapshot)
	if err != nil {
		return nil, err
	}
	found, lost, err := x.Of(link.Number)
	if err != nil {
		return nil, err
	}
	pair := &Pair{Snapshot: s, Result: types.Exported{SnapshotID: link.Snapshot.String()}}
	for _, candidate := range found {
		manifest := candidate.Covered(s)
		if manifest == "" {
			lost++
			continue
		}
		if pair.Result.Stamp != nil || firstKeyOnly && candidate.Row.OtherKey {
			continue
		}
		loaded, err := x.Load(candidate.Row, s.Tokens)
		if err != nil {
			return nil, err
		}
		if loaded == nil {
			lost++
			continue
		}
		file, result, err := x.record(loaded)
		if err != nil {
			return nil, err
		}
		pair.setStamp(file, result)
		if pair.Snapshot, err = s.Under(manifest); err != nil {
			return nil, err
		}
	}
	if lost > 0 {
		return pair, Lost(link.Snapshot)
	}
	return pair, storage.AsError(x.Damage())
}

func (p *Pair) setStamp(file []byte, token stamp.Result) {
	p.Result.Stamp, p.Result.StampedAt, p.Result.StampTrusted = file, token.At.Std(), token.Trusted
	p.Result.Renewals, p.chain = Describe(token.Renewals), token.Chain
}

// Describe returns some renewals for a caller.
func Describe(renewals []stamp.Renewal) (all []verify.Renewal) {
	for _, renewal := range renewals {
		all = append(all, verify.Renewal{At: renewal.At.Std(), By: renewal.Authority})
	}
	return all
}

// KeepEarlier takes the stamp beside a bundle file that is about to be overwritten, if it
// is of this bundle and no worse than the archive's. An earlier stamp of the snapshot
// that cannot go with this export is an error, since nothing can make it again.
func (x *Index) KeepEarlier(p *Pair, bundlePath string) error {
	path := bundlePath + stamp.Suffix
	existing, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	parsed, bad := stamp.Parse(existing)
	if bad != nil {
		return nil
	}
	token, bad := x.checker.CheckChain(parsed.Chain())
	if bad != nil {
		return nil
	}
	at, own := token.At.Std(), p.Result
	covers := parsed.Covers([]byte(p.Snapshot.Token))
	isEarlier := own.Stamp == nil || at.Before(own.StampedAt)
	lessTrusted := own.StampTrusted && !token.Trusted
	moreTrusted := token.Trusted && !own.StampTrusted
	switch {
	case covers && len(p.chain) > len(token.Chain) && p.chain.StartsWith(token.Chain): // the archive has renewed it
	case covers && !lessTrusted && (isEarlier || moreTrusted || at.Equal(own.StampedAt)):
		p.setStamp(existing, token)
		p.Result.StampInPlace = true
	case isEarlier && (covers || snapshotIDOf(bundlePath) == own.SnapshotID):
		const message = "%s is an earlier stamp of this snapshot, of %s, so it is not replaced; " +
			"move it away with its bundle and keep them, or export to another file"
		return fmt.Errorf(message, path, token.At)
	}
	return nil
}

// snapshotIDOf returns the id that a bundle file claims, or "".
func snapshotIDOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	src := container.NewReader(file)
	defer src.Close()
	manifest, err := verifier.ReadManifest(src)
	if err != nil {
		return ""
	}
	return manifest.Digest.String()
}
