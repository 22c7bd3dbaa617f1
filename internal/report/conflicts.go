package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

const (
	maxComparisons = 20
	maxSideBySide  = 4
)

// comparison sets side by side the claims behind one reason of one copy.
type comparison struct {
	Copy, Reason, Meaning string
	Headings              []string
	Rows                  []comparedRow
	More                  int // claims that did not fit
}

type comparedRow struct {
	Label   string
	Cells   []string
	AtIssue bool
}

// The rows of a comparison.
const (
	fieldEvent = iota
	fieldCopy
	fieldSession
	fieldTime
	fieldAcquired
	fieldSize
	fieldContent
	fieldReceived
	fieldRecord
	fields
)

var fieldLabels = [fields]string{
	"Event", "Copy", "Session", "Stated time", "Acquired", "Size", "Content", "Received", "Record",
}

var fieldsAtIssue = map[claims.Reasons][]int{
	claims.AssetMismatch:        {fieldSize, fieldContent},
	claims.DuplicateCopy:        {fieldCopy},
	claims.LineageMismatch:      {fieldAcquired, fieldSize, fieldContent},
	claims.MultipleEnds:         {fieldTime},
	claims.MultipleSessions:     {fieldSession},
	claims.MultipleStarts:       {fieldTime},
	claims.OutOfOrder:           {fieldAcquired, fieldTime},
	claims.OutsideParentCustody: {fieldTime},
	claims.SharedSession:        {fieldSession},
}

var claimHeadings = map[claims.Kind]string{
	claims.Write: "Copy made", claims.Started: "Custody began",
	claims.Checkpoint: "Still held", claims.Ended: "Deleted",
}

// comparisons covers the first unresolved copies, and says how many. Those that
// only inherit the problem come last. Every write must be in view.
func (y *custody) comparisons() (all []comparison, copies int) {
	for _, inherited := range []bool{false, true} {
		for i := range y.Copies {
			c := &y.Copies[i]
			if c.Reasons == 0 || (c.Reasons == claims.UnresolvedParent) != inherited || len(all) >= maxComparisons {
				continue
			}
			copies++
			for reason := claims.Reasons(1); reason != 0; reason <<= 1 {
				if c.Reasons&reason != 0 {
					all = append(all, y.compare(c, reason))
				}
			}
		}
	}
	return all, copies
}

func (y *custody) compare(c *claims.Copy, reason claims.Reasons) comparison {
	write := y.Reports.At(int(c.Write))
	name := reason.Names()[0]
	positions := y.claimsBehind(c, reason)
	result := comparison{
		Copy: string(write.Key()), Reason: name, Meaning: Reasons[name], More: max(len(positions)-maxSideBySide, 0),
	}
	var columns [][fields]string
	if result.More > 0 { // the last is the one that counts against the deadline
		positions = slices.Concat(positions[:maxSideBySide-1], positions[len(positions)-1:])
	}
	for _, position := range positions {
		result.Headings = append(result.Headings, claimHeadings[y.Reports.At(int(position)).Kind])
		columns = append(columns, y.claimFields(int(position)))
	}
	if reason == claims.AssetMismatch {
		asset := y.Assets[*write.Asset()]
		result.Headings = append(result.Headings, "Published asset")
		columns = append(columns,
			[fields]string{fieldSize: text.Count(asset.Bytes, "byte"), fieldContent: asset.Content.String()})
	}
	for field, label := range fieldLabels {
		row := comparedRow{Label: label, AtIssue: slices.Contains(fieldsAtIssue[reason], field)}
		for _, column := range columns {
			row.Cells = append(row.Cells, column[field])
		}
		// Of several fields that must agree, only those that do not are at issue.
		if reason == claims.AssetMismatch || reason == claims.LineageMismatch {
			row.AtIssue = row.AtIssue && row.Cells[0] != row.Cells[1]
		}
		if cmp.Or(row.Cells...) != "" {
			result.Rows = append(result.Rows, row)
		}
	}
	return result
}

func (y *custody) claimFields(position int) (cells [fields]string) {
	report := y.Reports.At(position)
	member, line := wire.Reports.Locate(position)
	cells[fieldEvent] = string(report.EventID())
	cells[fieldRecord] = fmt.Sprintf("%s:%d", member, line)
	cells[fieldTime] = when(report.OccurredAt)
	cells[fieldReceived] = when(report.ReceivedAt)
	if report.Kind != claims.Write {
		_, write := y.Reports.Target(position)
		cells[fieldCopy] = string(y.Reports.At(write).Key())
		cells[fieldSession] = string(report.Key())
		return cells
	}
	made := report.Written()
	cells[fieldCopy] = string(made.CopyID)
	cells[fieldAcquired] = when(made.AcquiredAt)
	cells[fieldSize] = text.Count(made.Bytes, "byte")
	cells[fieldContent] = made.ContentDigest.String()
	return cells
}

// claimsBehind returns the positions of the reports that a reason speaks of.
// It only picks them out: the view has already judged.
func (y *custody) claimsBehind(c *claims.Copy, reason claims.Reasons) []int32 {
	switch reason {
	case claims.DuplicateCopy:
		positions := []int32{c.Write}
		id := y.key(c.Write)
		for i := range y.Copies {
			if other := &y.Copies[i]; other != c && other.Reasons&reason != 0 && y.key(other.Write) == id {
				positions = append(positions, other.Write)
			}
		}
		return positions
	case claims.MultipleStarts:
		return y.ofKind(c, claims.Started)
	case claims.MultipleEnds:
		return y.ofKind(c, claims.Ended)
	case claims.MultipleSessions:
		return slices.CompactFunc(slices.Clone(y.Lifecycle(c)), func(a, b int32) bool { return y.key(a) == y.key(b) })
	case claims.SharedSession:
		return y.sharing(c)
	case claims.MissingStart:
		return append([]int32{c.Write}, y.Lifecycle(c)...)
	case claims.OutOfOrder:
		return y.misordered(c)
	case claims.LineageMismatch, claims.UnresolvedParent:
		return []int32{y.Copies[c.Parent].Write, c.Write}
	case claims.OutsideParentCustody:
		parent := &y.Copies[c.Parent]
		ends := y.ofKind(parent, claims.Ended)
		return slices.Concat([]int32{parent.Write}, ends[:min(len(ends), 1)], []int32{c.Write})
	}
	return []int32{c.Write}
}

func (y *custody) key(position int32) wire.ID { return y.Reports.At(int(position)).Key() }

func (y *custody) occurred(position int32) wire.Time { return y.Reports.At(int(position)).OccurredAt }

// ofKind returns a copy's lifecycle reports of one kind, by stated time.
func (y *custody) ofKind(c *claims.Copy, kind claims.Kind) []int32 {
	positions := slices.DeleteFunc(slices.Clone(y.Lifecycle(c)), func(p int32) bool {
		return y.Reports.At(int(p)).Kind != kind
	})
	slices.SortStableFunc(positions, func(a, b int32) int { return cmp.Compare(y.occurred(a), y.occurred(b)) })
	return positions
}

// misordered returns the write and the lifecycle in its proper order. If that
// is too long to show, it keeps the neighbours whose times do not rise.
func (y *custody) misordered(c *claims.Copy) []int32 {
	all := slices.Concat([]int32{c.Write}, y.ofKind(c, claims.Started),
		y.ofKind(c, claims.Checkpoint), y.ofKind(c, claims.Ended))
	if len(all) <= maxSideBySide {
		return all
	}
	kept := []int32{c.Write}
	for i, position := range all[1:] {
		if before := all[i]; y.occurred(position) <= y.occurred(before) &&
			y.Reports.At(int(position)).Kind != y.Reports.At(int(before)).Kind {
			kept = append(kept, before, position)
		}
	}
	kept = slices.Compact(kept)
	if len(kept) > maxSideBySide { // the write and a start in its own second say least
		return kept[len(kept)-maxSideBySide:]
	}
	return kept
}

// sharing returns a report of the copy, and one of another copy in its session.
func (y *custody) sharing(c *claims.Copy) []int32 {
	own := map[wire.ID]int32{}
	for _, position := range slices.Backward(y.Lifecycle(c)) {
		own[y.key(position)] = position
	}
	for i := range y.Copies {
		other := &y.Copies[i]
		if other == c || other.Reasons&claims.SharedSession == 0 {
			continue
		}
		for _, position := range y.Lifecycle(other) {
			if ours, shared := own[y.key(position)]; shared {
				return []int32{ours, position}
			}
		}
	}
	return nil
}
