package archive

import (
	"cmp"
	"slices"
)

// addEarlierProofs adds, for each finding of the snapshot that counts, the snapshot
// with the earliest trusted stamp that shows it. If a key is later said to have been
// stolen, only a stamp from before that day still proves the breach.
func (c familyChoice) addEarlierProofs(one *surveyed, counting *packEntry) error {
	current, err := c.q.troubles(one.view)
	if err != nil || len(current.findings) == 0 || one.trust != Trusted {
		return err
	}
	inBreach := map[string]bool{}
	for _, finding := range current.findings {
		inBreach[finding.About] = true
	}
	candidates, err := c.stampedBefore(one.view)
	if err != nil {
		return err
	}
	proven := map[troubleName]bool{}
	for _, v := range candidates {
		shown, err := c.q.troubles(v)
		if err != nil {
			return err
		}
		provenBefore := len(proven)
		for _, finding := range shown.findings {
			if inBreach[finding.About] {
				proven[troubleName{kind: finding.Kind, about: finding.About}] = true
			}
		}
		if len(proven) == provenBefore {
			continue
		}
		e := c.entries[v.Snapshot.String()]
		if e == nil {
			e = c.add(v)
		}
		e.EarlierProof, e.Doubts = true, counting.Doubts
	}
	return nil
}

// stampedBefore returns the trusted snapshots of the same subject that have an earlier
// stamp than this one, the earliest stamp first.
func (c familyChoice) stampedBefore(counting *view) (stamped []*view, err error) {
	summaries, err := c.family.summaries(c.q.rows)
	if err != nil {
		return nil, err
	}
	for _, summary := range summaries {
		if summary.AgreementRow != counting.AgreementRow || summary.Snapshot == counting.Snapshot {
			continue
		}
		v, err := c.q.view(counting.subject, summary)
		if err != nil {
			return nil, err
		}
		if v.trust == Trusted && v.stamp != nil && (counting.stamp == nil || v.stamp.At < counting.stamp.At) {
			stamped = append(stamped, v)
		}
	}
	// Of those under one stamp, the newest shows the most.
	slices.Reverse(stamped)
	slices.SortStableFunc(stamped, func(a, b *view) int { return cmp.Compare(a.stamp.At, b.stamp.At) })
	return stamped, nil
}
