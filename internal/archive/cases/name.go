// Package cases names the problems of an agreement, and says where a file of decisions leaves each.
// Every command that raises an alarm asks it, so that one decision means the same to all.
package cases

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/odexaevidence/odexa-evidence/archive/types"
	"github.com/odexaevidence/odexa-evidence/internal/archive/storage"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Name is what stays the same while a problem grows. Two agents may use one event id, and a
// history may be rewritten twice at one line, so those that would share a name are numbered.
type Name struct {
	Kind, Subject string
	Ordinal       int
}

// BrokenChain names the case of a service's missing shipment. Its agreement has no id.
func BrokenChain(missingSequence int64) Name {
	return Name{Kind: types.BrokenChainKind, Subject: strconv.FormatInt(missingSequence, 10)}
}

const (
	idPrefix = "case-"
	idBytes  = 12
)

// ID returns the id of an agreement's case. Files of decisions hold these, so it must never change.
func ID(of storage.Agreement, name Name) string {
	const lines = "odexa-case-1\n%s\n%s\n%s\n%s\n%s\n%d\n"
	digest := wire.DigestOf(fmt.Appendf(nil, lines,
		of.Origin, of.ServiceID, of.AgreementID, name.Kind, name.Subject, name.Ordinal))
	return idPrefix + hex.EncodeToString(digest[:idBytes])
}

var startOfID = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{6,%d}$`, 2*idBytes))

// TypedID reads an id, or the start of one, as people paste it: in any case, with or without its prefix.
func TypedID(text string) (id string, isWhole, ok bool) {
	digits := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), idPrefix)
	return idPrefix + digits, len(digits) == 2*idBytes, startOfID.MatchString(digits)
}

// Issue is a finding, a gap or an unresolved copy, with its name.
type Issue struct {
	Name
	Item *storage.Item
}

// Issues names one snapshot's items, and returns them by name. Of those that share a
// subject the worst is first, so that the numbers do not depend on the order of the rows.
func Issues(items []*storage.Item) []Issue {
	issues := make([]Issue, len(items))
	for i, item := range items {
		issues[i] = Issue{Name{Kind: cmp.Or(item.Kind, item.Class), Subject: item.About}, item}
	}
	slices.SortFunc(issues, func(a, b Issue) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Subject, b.Subject),
			cmp.Compare(b.Item.Seconds, a.Item.Seconds), cmp.Compare(b.Item.Count, a.Item.Count),
			cmp.Compare(a.Item.CopyID, b.Item.CopyID), cmp.Compare(a.Item.Reasons, b.Item.Reasons))
	})
	for i := 1; i < len(issues); i++ {
		if before := issues[i-1]; before.Kind == issues[i].Kind && before.Subject == issues[i].Subject {
			issues[i].Ordinal = before.Ordinal + 1
		}
	}
	return issues
}

// Describe fills in all that the item says of its problem.
func (i Issue) Describe(p *types.Problem) {
	p.Kind, p.Class, p.Subject = i.Kind, i.Item.Class, i.Subject
	p.CopyID, p.Seconds, p.Count = i.Item.CopyID, i.Item.Seconds, i.Item.Count
	switch i.Item.Class {
	case storage.FindingItem:
		p.Party = metrics.FindingKind(i.Kind).Party()
	case storage.UnresolvedItem:
		p.Reasons = strings.Split(i.Item.Reasons, ",")
	}
}

// Extent returns how bad it is.
func (i Issue) Extent() types.Extent {
	var c types.Case
	i.Describe(&c.Problem)
	return c.Extent()
}
