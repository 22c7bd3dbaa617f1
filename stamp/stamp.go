// Package stamp has a timestamp authority attest that bundles existed at a
// time. Start with [Manifests]. A stamp shows that the bytes existed by then;
// it does not show that the bundle is valid, so verify first.
package stamp

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority/tsa"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// Authority says how to reach an RFC 3161 timestamp authority. Printing or
// logging one shows its host alone.
type Authority struct {
	URL      string       // http or https, with the user name if one is needed: https://user@host/path
	Client   *http.Client `json:"-"` // nil means the default one
	Password string       `json:"-"` // if set, sent by HTTP basic authentication
}

func (a Authority) String() string {
	address, err := tsa.ParseURL(a.URL)
	if err != nil {
		return "(not a URL)"
	}
	return address.Host
}

// GoString keeps the password out of %#v.
func (a Authority) GoString() string { return a.String() }

// LogValue keeps the password out of logs.
func (a Authority) LogValue() slog.Value { return slog.StringValue(a.String()) }

// Batch is manifests that were stamped together. Only [Manifests] makes one.
type Batch struct {
	At        time.Time // by when they existed: the authority's time plus its stated accuracy
	Authority string    // the name in its certificate

	batch tsa.Batch
	dates []wire.Time // of each snapshot
}

// Manifests stamps the exact bytes of any number of manifest.jws files with one
// request, which holds one digest and a nonce. It fails unless the reply comes
// within 20 seconds, answers that request, and is trusted under roots.
func Manifests(ctx context.Context, authority Authority, roots *trust.Roots, manifests [][]byte) (*Batch, error) {
	if len(manifests) == 0 || roots == nil {
		return nil, errors.New("stamping needs a manifest and a trust file")
	}
	leaves := make([]wire.Digest, len(manifests))
	dates := make([]wire.Time, len(manifests))
	for i, manifest := range manifests {
		leaves[i] = wire.DigestOf(manifest)
		if parsed, err := wire.ParseSigned[wire.Manifest](string(manifest)); err == nil {
			dates[i] = parsed.Body.SnapshotAt
		}
	}
	batch, err := tsa.StampBatch(ctx, tsa.Authority(authority), sealed.Open(roots), leaves)
	if err != nil {
		return nil, err
	}
	return &Batch{At: batch.At.Std(), Authority: batch.Authority, batch: batch, dates: dates}, nil
}

// Record returns the stamp of manifest i, an RFC 4998 evidence record that
// shows only digests of the others. Keep it beside the bundle, as NAME.ers.
// It is an error if the snapshot is dated after the stamp, since it would not verify with it.
func (b *Batch) Record(i int) ([]byte, error) {
	if err := b.batch.CheckDate(b.dates[i]); err != nil {
		return nil, err
	}
	return b.batch.Tree.Record(i, b.batch.Token), nil
}
