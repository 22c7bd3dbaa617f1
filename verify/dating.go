package verify

import (
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
)

//lint:ignore U1000 reached through sealed.Open
type stampFiles = sealed.Box[[][]byte]

// Stamps holds timestamps that are not yet checked.
type Stamps struct {
	//lint:ignore U1000 reached through sealed.Open
	stampFiles
}

// StampsOf takes the bytes of stamps over one bundle: RFC 4998 evidence records,
// such as its .ers file, or RFC 3161 replies or tokens over its manifest.jws.
// The caller must not change them afterwards.
func StampsOf(files ...[]byte) *Stamps {
	stamps := new(Stamps)
	sealed.Fill(stamps, &files)
	return stamps
}

// Dating says when evidence is known to have existed, and what of it depends on that.
type Dating struct {
	// StampedAt is the time of the earliest trusted stamp, or zero without one.
	StampedAt time.Time
	// StampedBy names the authority of that stamp.
	StampedBy string
	// Renewals are the accepted ones of that stamp.
	Renewals []Renewal
	Skipped  []UntrustedStamp
	// CompromisedKeys has those that signed something in the bundle, by thumbprint.
	CompromisedKeys []CompromisedKey
}

// Renewal is another timestamp over a stamp, which keeps its date good if its authority's key is stolen later.
type Renewal struct {
	At time.Time `json:"renewed_at"`
	By string    `json:"renewed_by"`
}

// UntrustedStamp is a sound stamp that the trust file gives no reason to believe, or a renewal that does not count.
type UntrustedStamp struct {
	Index     int // among those given to [StampsOf]
	Authority string
	Reason    string
	IsRenewal bool
}

// CompromisedKey is a key that the trust file doubts from a time on, and whose
// records in the bundle are still accepted.
type CompromisedKey struct {
	Thumbprint string    `json:"thumbprint"`
	KeyID      string    `json:"-"`
	Party      string    `json:"-"` // empty for a service's key
	Since      time.Time `json:"since"`
	RestsOn    Support   `json:"rests_on"`
}

// Support is why the records of a compromised key are still accepted.
type Support string

const (
	// RestsOnStamp means that the bundle was stamped before the key was lost.
	RestsOnStamp = Support(rules.RestsOnStamp)
	// RestsOnService means that only the service dates them before the loss.
	RestsOnService = Support(rules.RestsOnService)
)

// Dating describes the stamps and compromised keys. It is zero for the zero value.
func (e *Evidence) Dating() Dating {
	var dating Dating
	if e.SnapshotID() == "" {
		return dating
	}
	f := sealed.Open(e)
	if f.Stamp != nil {
		dating.StampedAt, dating.StampedBy = f.Stamp.At.Std(), f.Stamp.Authority
		for _, renewal := range f.Stamp.Renewals {
			dating.Renewals = append(dating.Renewals, Renewal{renewal.At.Std(), renewal.Authority})
		}
	}
	for _, stamp := range f.UntrustedStamps {
		dating.Skipped = append(dating.Skipped, UntrustedStamp(stamp))
	}
	for _, key := range f.Compromised {
		dating.CompromisedKeys = append(dating.CompromisedKeys, CompromisedKey{
			Thumbprint: key.Thumbprint.String(), KeyID: string(key.Kid), Party: string(key.Party),
			Since: key.Since.Std(), RestsOn: Support(key.RestsOn),
		})
	}
	return dating
}

// StampedWithin reports whether a trusted stamp is at most that long after the
// time at which the snapshot says it was taken. It exposes a backdated snapshot.
func (e *Evidence) StampedWithin(limit time.Duration) bool {
	if e.SnapshotID() == "" {
		return false
	}
	f := sealed.Open(e)
	return f.Stamp != nil && !f.Stamp.At.Std().After(f.Manifest.SnapshotAt.Std().Add(limit))
}
