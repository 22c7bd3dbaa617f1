package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Row is a labelled fact, which the terminal and the HTML report word alike.
type Row struct{ Label, Value string }

type rows []Row

func (r *rows) add(label, format string, args ...any) {
	*r = append(*r, Row{label, text.Clipped(fmt.Sprintf(format, args...), 4096)})
}

// write prints the rows, if there are any, under a heading.
func (r rows) write(w io.Writer, heading string) {
	if len(r) == 0 {
		return
	}
	fmt.Fprintf(w, "\n%s\n", Paint(w, Neutral, heading))
	for _, row := range r {
		fmt.Fprintf(w, "  %-20s %s\n", row.Label, row.Value)
	}
}

// termsRows takes nil for a record that could not be read.
func termsRows(offer *wire.Offer, receipt *wire.Receipt) (r rows) {
	if offer != nil {
		r.add("Content", "%s", offer.ResourceURL)
		r.add("Client", "%s, acting for %s", offer.ClientID, offer.PrincipalID)
		r.add("Allowed actions", "%s", list(offer.Actions))
		r.add("Allowed purposes", "%s", list(offer.Purposes))
		r.add("Retention", "%s from acquisition, and never past the end of use", text.Duration(offer.RetentionSeconds))
		var duties []string
		for _, duty := range offer.ReportUsage {
			duties = append(duties, fmt.Sprintf("to %s within %s", duty.Endpoint, text.Duration(duty.DeadlineSeconds)))
		}
		r.add("Reports owed", "%s", cmp.Or(series(duties), "none"))
		if offer.Price != nil {
			r.add("Price", "%s, to %s", price(int64(offer.Price.Amount), string(offer.Price.Currency)),
				offer.Price.PayeeID)
		}
		r.add("Policy", "%s, revision %d", offer.PolicyID, offer.PolicyRevision)
	}
	if receipt != nil {
		r.add("Agreed", "%s", when(receipt.IssuedAt))
		r.add("Access until", "%s", when(receipt.AccessExpiresAt))
		r.add("Use until", "%s", when(receipt.UseExpiresAt))
	}
	return r
}

func activityRows(f *metrics.Figures) (r rows) {
	r.add("Access", "%s", f.State)
	r.add("Reports", "%s (%s from the agent, %s from gateways)", text.Number(f.Reports.Total),
		text.Number(f.Reports.Client), text.Number(f.Reports.Gateway))
	if d := f.Deliveries; d.Admitted == 0 {
		r.add("Deliveries", "none through a reporting gateway")
	} else {
		r.add("Deliveries", "%s allowed (%s sent in full, %s in part, %s not reported)", text.Number(d.Admitted),
			text.Number(d.Sent), text.Number(d.Partial), text.Number(d.Unreported))
		r.add("Delivered", "%s through %s; no other route is observed", size(exact(d.Bytes)), series(d.Gateways))
	}
	if p := f.Payment; p != nil {
		r.add("Payment", "%s; the price is %s", p.State, price(p.Amount, p.Currency))
	}
	if a := f.Assets; a != nil {
		r.add("Assets", "%s published; %s of derived work", text.Number(a.Published),
			text.Count(a.Derivations, "report"))
	}
	return r
}

func custodyRows(s *metrics.Storage) (r rows) {
	if s == nil {
		return nil
	}
	r.add("Copies", "%s (%s deleted, %s open, %s not started, %s unresolved)", text.Number(s.Copies),
		text.Number(s.Ended), text.Number(s.Open), text.Number(s.Unstarted), text.Number(s.Unresolved))
	if s.Copies == 0 {
		return r
	}
	r.add("Longest lineage", "%s", text.Count(s.MaxLineage, "generation"))
	r.add("Most held at once", "%s; by size, %s", text.Count(s.PeakCopies, "copy"), size(exact(s.PeakBytes)))
	r.add("Total custody", "%s", sizeOverTime(exact(s.ByteSeconds)))
	r.add("Missed checkpoints", "%s", text.Count(s.MissingCheckpoints, "day"))
	if s.Unresolved > 0 {
		r.add("", "The last three leave out unresolved copies.")
	}
	return r
}

// list gives every word: terms are never cut short.
func list(words wire.Words) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(words), "[]"), " ", ", ")
}
