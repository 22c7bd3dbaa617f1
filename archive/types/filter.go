// Package types has the options and results of package archive. They are declared
// apart from it so that the packages which do its work can use them too.
package types

import (
	"reflect"
	"slices"
	"time"

	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Filter narrows a question to some agreements. All that is set must hold, and
// the zero value lets everything through.
type Filter struct {
	Origin      string
	ServiceID   string
	ClientID    string
	PrincipalID string
	AgreementID string
	// ResourcePrefix is the start of the resource's URL.
	ResourcePrefix string
	// Verdicts are some of [RetentionVerdicts].
	Verdicts []metrics.Retention
	// From and Before bound the acquisition of a copy, and for all else the
	// agreement's receipt. From is within the range, and Before is not. An answer also
	// covers the copies that were acquired earlier, and held in the range. A case goes by when it happened.
	From, Before time.Time
	// Over and Overdue narrow a list of copies to those kept past their deadline, and to those
	// whose deletion is overdue. With both, either will do. They change no total.
	Over, Overdue bool
}

// IsZero reports whether the filter lets every agreement through.
func (f Filter) IsZero() bool { return reflect.ValueOf(f).IsZero() }

// HasCopy reports whether Over and Overdue let a copy through.
func (f Filter) HasCopy(c ReportedCopy) bool {
	return !f.Over && !f.Overdue || f.Over && c.SecondsOver > 0 || f.Overdue && c.SecondsOverdue > 0
}

// HasVerdict reports whether the filter lets a verdict through.
func (f Filter) HasVerdict(verdict metrics.Retention) bool {
	return len(f.Verdicts) == 0 || slices.Contains(f.Verdicts, verdict)
}

// Coverage says what an answer leaves out, or has on weaker ground. It takes no
// notice of a filter's Verdicts, since a hidden breach would not be among them.
type Coverage struct {
	// TrustChecked is false if no trust file was given.
	TrustChecked bool
	// Untrusted counts the agreements of which the trust file accepts no snapshot.
	Untrusted int
	// Fallbacks counts those that go by an older snapshot than their newest.
	Fallbacks int
	// Forked counts those with a fork or a rollback.
	Forked int
	// Outstanding counts those of which a shipment owed a later snapshot, and BehindBreak those whose
	// service's chain of shipments is broken.
	Outstanding, BehindBreak int
	// Absent has the outstanding agreements of which the archive has nothing, and BrokenChains the
	// chains that may hide more. Those could be any company's, so they are a doubt on every group.
	Absent       []Outstanding
	BrokenChains []Chain
	// Discarded counts the agreements that a [Discard] leaves out. Whose they were is not known, so
	// only a filter's Origin, ServiceID and AgreementID narrow it.
	Discarded int
	// OtherVerdicts counts those that the filter's Verdicts leave out.
	OtherVerdicts int
	// Damaged says that the archive is damaged, so that anything may be missing.
	Damaged bool
	// Unknown has what the filter names and no agreement has, such as "client" and its id.
	Unknown map[string]string
}
