package export

import (
	"context"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// reach is what an agreement's rows name outside themselves.
type reach struct {
	authority map[wire.Digest]bool
	parties   map[wire.ID]bool
	assets    []wire.Digest // in order of mention
}

func newReach() *reach { return &reach{authority: map[wire.Digest]bool{}, parties: map[wire.ID]bool{}} }

// note adds what a signed record names. It checks nothing: whatever is wrong
// with the record, the verifier says so in the second reading.
func (r *reach) note(token string) {
	_, payload, _ := strings.Cut(token, ".")
	payload, _, _ = strings.Cut(payload, ".")
	text, _ := base64.RawURLEncoding.DecodeString(payload)
	var names struct {
		Authority *wire.Digest `json:"authority_digest"`
		Asset     *wire.Digest `json:"asset_digest"`
		Reporter  wire.ID      `json:"reporter_id"`
		Payer     wire.ID      `json:"payer_id"`
	}
	_ = json.Unmarshal(text, &names)
	if names.Authority != nil {
		r.authority[*names.Authority] = true
	}
	if names.Asset != nil && !slices.Contains(r.assets, *names.Asset) {
		r.assets = append(r.assets, *names.Asset)
	}
	if party := names.Reporter + names.Payer; party != "" {
		r.parties[party] = true
	}
}

func (s *Snapshot) reachOfAgreement() *reach {
	r := newReach()
	if s.offer.AssetDigest != nil {
		r.assets = append(r.assets, *s.offer.AssetDigest)
	}
	if s.row.Mandate != nil {
		r.note(*s.row.Mandate)
	}
	r.note(s.row.Acceptance)
	r.note(s.row.Receipt)
	return r
}

func (p *plan) reachOfRows(log wire.Section, rows []tables.Row) *reach {
	r := newReach()
	for _, row := range rows {
		switch {
		case log == wire.Admissions:
			r.parties[wire.ID(row[1])] = true
		case log == wire.Reports && p.offer.AssetDigest == nil:
			r.note(row[1]) // the intake names the reporter too
		default:
			for _, token := range row {
				r.note(token)
			}
		}
	}
	return r
}

// survey lists one log's segments, and adds what they name to all.
func (p *plan) survey(ctx context.Context, log wire.Section, all *reach) (listed []wire.Listed, err error) {
	err = parallel.Ordered(ctx, wire.MaxSegmentBytes, func(_ context.Context, queue *parallel.Queue) error {
		for next, err := range p.segments(log) {
			if err != nil {
				return err
			}
			err = queue.Go(int64(next.size), func() func() error {
				entry, named := next.list(), p.reachOfRows(log, next.rows)
				return func() error {
					listed = append(listed, entry)
					maps.Copy(all.authority, named.authority)
					maps.Copy(all.parties, named.parties)
					all.assets = append(all.assets, named.assets...)
					return nil
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	return listed, err
}
