package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/container"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/stamp"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// KeepEarlierStamp is for an export that is about to overwrite a bundle and its
// stamp. It reports whether that stamp must stay, being of this bundle and no worse
// than the archive's; e then describes it. An earlier stamp of the snapshot that
// cannot go with this export is an error, since nothing can make it again.
func (e *Exported) KeepEarlierStamp(bundlePath, stampPath string) (kept bool, err error) {
	existing, err := os.ReadFile(stampPath)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	parsed, bad := stamp.Parse(existing)
	if bad != nil {
		return false, nil
	}
	result, bad := e.checker.CheckToken(parsed.Token())
	if bad != nil {
		return false, nil
	}
	at := result.At.Std()
	covers := parsed.Covers([]byte(e.manifest))
	isEarlier := e.Stamp == nil || at.Before(e.StampedAt)
	lessTrusted := e.StampTrusted && !result.Trusted
	moreTrusted := result.Trusted && !e.StampTrusted
	switch {
	case covers && !lessTrusted && (isEarlier || moreTrusted || at.Equal(e.StampedAt)):
		e.Stamp, e.StampedAt, e.StampTrusted = existing, at, result.Trusted
		return true, nil
	case isEarlier && (covers || snapshotIDOf(bundlePath) == e.SnapshotID):
		const message = "%s is an earlier stamp of this snapshot, of %s, so it is not replaced; " +
			"move it away with its bundle and keep them, or export to another file"
		return false, fmt.Errorf(message, stampPath, result.At)
	}
	return false, nil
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
	if _, _, err := src.Next(); err != nil {
		return ""
	}
	token, _ := io.ReadAll(io.LimitReader(src, wire.MaxSegmentBytes))
	manifest, err := wire.ParseEnvelope(string(token))
	if err != nil {
		return ""
	}
	return manifest.Digest.String()
}
