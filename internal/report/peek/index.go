package peek

import (
	"errors"
	"math"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// indexer puts unchecked reports into the verifier's compact index, so that a
// large bundle takes no more memory here than there.
type indexer struct {
	// facts has a blank agreement, since the real one may be what is damaged.
	facts    claims.Facts
	segment  *claims.Builder
	capacity int
	repeats  int
}

func newIndexer(manifest *wire.Manifest) *indexer {
	x := &indexer{segment: claims.NewBuilder(wire.SegmentLines)}
	for _, member := range manifest.Members {
		if wire.PlaceOf(member.Path).Section == wire.Reports {
			x.capacity = min(x.capacity+wire.SegmentLines, wire.MaxLogLines)
		}
	}
	profile, _ := ProfileOf(manifest)
	x.facts.Reports = claims.NewIndex(x.capacity)
	x.facts.Agreement = &rules.Agreement{
		Profile: profile, Authority: new(wire.Revision), Offer: new(wire.Doc[wire.Offer]),
		Receipt: &wire.Signed[wire.Receipt]{Body: new(wire.Receipt)},
	}
	return x
}

func (x *indexer) add(envelope wire.Envelope) error {
	switch {
	case x.capacity == 0:
		return errors.New("the log has more lines than its segments may hold")
	case x.repeats >= verifier.MaxFaults: // each one slows the index down
		return errors.New("too many event ids are repeated")
	}
	report, err := wire.Open[wire.Report](envelope)
	if err != nil {
		return err
	}
	if faults := rules.CheckReportShape(x.facts.Agreement.Profile, report.Body); len(faults) > 0 {
		return faults
	}
	report.Body.AssetDigest = nil // the assets are not read
	x.segment.Add(report, &wire.Signed[wire.Intake]{Body: new(wire.Intake)}, x.facts.Agreement)
	x.capacity--
	if x.segment.Len() == wire.SegmentLines {
		x.flush()
	}
	return nil
}

func (x *indexer) flush() {
	x.facts.Reports.Append(x.segment.Finish(), func(int, int) { x.repeats++ })
	x.segment = claims.NewBuilder(wire.SegmentLines)
}

func (x *indexer) view() *claims.View {
	x.flush()
	x.facts.Reports.Close()
	return x.facts.ViewAt(math.MaxInt64)
}
