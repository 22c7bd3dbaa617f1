package wire

import (
	"fmt"
	"strings"
)

// StorageSessions is the value of reporting_profile and event_profile.
const StorageSessions = "storage_sessions_v1"

// Profile is one of the eight combinations of the three choices.
type Profile struct{ Storage, Paid, Asset bool }

// Profiles lists all eight.
func Profiles() []Profile {
	var all []Profile
	for bits := range 8 {
		all = append(all, Profile{Storage: bits&4 != 0, Paid: bits&2 != 0, Asset: bits&1 != 0})
	}
	return all
}

// String is the short name, such as storage-free.
func (p Profile) String() string {
	name := "free"
	if p.Paid {
		name = "paid"
	}
	if p.Storage {
		name = "storage-" + name
	}
	if p.Asset {
		name += "-asset"
	}
	return name
}

func (p Profile) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a short name.
func (p *Profile) UnmarshalText(text []byte) error {
	var names []string
	for _, candidate := range Profiles() {
		if candidate.String() == string(text) {
			*p = candidate
			return nil
		}
		names = append(names, candidate.String())
	}
	return fmt.Errorf("must be one of %s", strings.Join(names, ", "))
}

// ManifestName is the manifest's profile member.
func (p Profile) ManifestName() string { return "odexa-" + p.String() + "-evidence-snapshot-1" }

// SourceScope is the manifest's source_scope member.
func (p Profile) SourceScope() string {
	return "all_retained_" + strings.ReplaceAll(p.String(), "-", "_") + "_material_for_one_agreement_at_sqlite_snapshot"
}

// Selector is the reporting_profile or event_profile member: nil without storage.
func (p Profile) Selector() *string {
	if !p.Storage {
		return nil
	}
	return new(StorageSessions)
}
