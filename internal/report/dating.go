package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/sealed"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Whoever makes a certificate chooses its names.
const (
	maxAuthorityBytes = 200
	maxReasonBytes    = 400
)

// maxKeysInWords keeps a page small. JSON lists every key.
const maxKeysInWords = 10

// Dating says when a bundle was stamped, and what the records of its compromised
// keys rest on.
type Dating struct {
	StampedAt       *time.Time              `json:"stamped_at"`
	Renewals        []verify.Renewal        `json:"renewals,omitzero"`
	CompromisedKeys []verify.CompromisedKey `json:"compromised_keys"`

	// Stamp says when and by whom. It is empty without a trusted stamp.
	Stamp string `json:"-"`
	// Renewed says the same of each of its renewals.
	Renewed []string `json:"-"`
	// Keys has a few sentences for each compromised key, a timestamp authority's included.
	Keys []string `json:"-"`
	// Warnings has a line for each stamp that was skipped.
	Warnings []string `json:"-"`
}

// DatingOf describes verified evidence.
func DatingOf(evidence *verify.Evidence) Dating { return datingOf(sealed.Open(evidence)) }

func datingOf(facts *claims.Facts) (d Dating) {
	if stamp := facts.Stamp; stamp != nil {
		d.StampedAt = new(stamp.At.Std())
		d.Stamp = fmt.Sprintf("%s by %s, %s", when(stamp.At), text.Clipped(stamp.Authority, maxAuthorityBytes),
			delayOf(stamp.At, facts.Manifest.SnapshotAt))
		for _, renewal := range stamp.Renewals {
			d.Renewals = append(d.Renewals, verify.Renewal{At: renewal.At.Std(), By: renewal.Authority})
			d.Renewed = append(d.Renewed, when(renewal.At)+" by "+text.Clipped(renewal.Authority, maxAuthorityBytes))
		}
	}
	for _, stamp := range facts.UntrustedStamps {
		what := "stamp"
		if stamp.IsRenewal {
			what = "renewal"
		}
		d.Warnings = append(d.Warnings, fmt.Sprintf("a %s by %s is not trusted, and was passed over: %s", what,
			text.Clipped(stamp.Authority, maxAuthorityBytes), text.Clipped(stamp.Reason, maxReasonBytes)))
	}
	for _, found := range facts.Compromised {
		key := verify.CompromisedKey{
			Thumbprint: found.Thumbprint.String(), KeyID: string(found.Kid), Party: string(found.Party),
			Since: found.Since.Std(), RestsOn: verify.Support(found.RestsOn),
		}
		d.CompromisedKeys = append(d.CompromisedKeys, key)
		if len(d.Keys) < maxKeysInWords {
			d.Keys = append(d.Keys, KeyInWords(key))
		}
	}
	if more := len(d.CompromisedKeys) - len(d.Keys); more > 0 {
		d.Keys = append(d.Keys, fmt.Sprintf("`verify --json` lists %s.", text.Count(more, "more compromised key")))
	}
	if stamp := facts.Stamp; stamp != nil && stamp.Since != nil {
		d.Keys = slices.Insert(d.Keys, 0, fmt.Sprintf("The stamp's authority is taken as compromised since %s. "+
			"A trusted renewal is older, so the stamp's date stands.", when(*stamp.Since)))
	}
	return d
}

func delayOf(stampedAt, snapshotAt wire.Time) string {
	if stampedAt <= snapshotAt {
		return "at the time of the snapshot"
	}
	return text.Duration(stampedAt-snapshotAt) + " after the snapshot"
}

// KeyInWords says what the records of a compromised key rest on.
func KeyInWords(key verify.CompromisedKey) string {
	holder := cmp.Or(key.Party, "a service")
	doubt := fmt.Sprintf("The key %q of %s is taken as compromised since %s.",
		key.KeyID, holder, when(wire.TimeOf(key.Since)))
	if key.RestsOn == verify.RestsOnStamp {
		return doubt + " The stamp is older, so what the key signed here stands."
	}
	return doubt +
		" No trusted stamp is older, so it is the provider's word that the key signed these records before then."
}

// sentences is what a reader needs beside the answer.
func (d Dating) sentences() []string {
	if d.Stamp == "" {
		return d.Keys
	}
	stamped := "The bundle was stamped on " + d.Stamp + ", so it existed by then."
	if len(d.Renewed) > 0 {
		stamped += " The stamp was renewed on " + strings.Join(d.Renewed, ", and on ") + "."
	}
	return append([]string{stamped}, d.Keys...)
}

// LateStamp says why evidence fails --stamped-within.
func LateStamp(evidence *verify.Evidence, limit time.Duration) string {
	facts := sealed.Open(evidence)
	allowed := text.Duration(int64(limit / time.Second))
	if facts.Stamp == nil {
		return fmt.Sprintf("--stamped-within: there is no trusted stamp, and one is required within %s of the snapshot",
			allowed)
	}
	return fmt.Sprintf("--stamped-within: stamped %s, where %s may pass",
		delayOf(facts.Stamp.At, facts.Manifest.SnapshotAt), allowed)
}
