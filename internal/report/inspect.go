package report

import (
	"bytes"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report/peek"
	"github.com/odexaevidence/odexa-evidence/internal/text"
	"github.com/odexaevidence/odexa-evidence/metrics"
)

// Inspection is the result of `inspect`: one of Agreement, Events and Lineage.
// Unless it is Verified, they are only what the bundle says of itself.
type Inspection struct {
	Bundle    string       `json:"bundle"`
	Verified  bool         `json:"verified"`
	Agreement *Glance      `json:"agreement"`
	Events    []peek.Event `json:"events"`
	Lineage   *Lineage     `json:"lineage"`
	Dating
	Unread []string    `json:"unread"` // what could not be read of an unverified bundle
	Faults wire.Faults `json:"faults"`
	Error  *string     `json:"error"`
}

// Glance is an agreement in a screenful. A record that cannot be read is nil.
type Glance struct {
	SnapshotID  wire.Digest    `json:"snapshot_id"`
	Profile     string         `json:"profile"`
	Binding     wire.Binding   `json:"binding"`
	AgreementID wire.ID        `json:"agreement_id"`
	SnapshotAt  wire.Time      `json:"snapshot_at"`
	Offer       *wire.Offer    `json:"offer"`
	Receipt     *wire.Receipt  `json:"receipt"`
	Parties     []PartyKey     `json:"parties"`
	Lines       map[string]int `json:"lines"` // by log

	snapshot rows
	opening  *Reply
	aCopy    wire.ID // to suggest for --copy
}

// PartyKey is one listed key. Its Trust is "unverified" in a bundle that is.
type PartyKey struct {
	PartyTrust
	Kid        wire.ID      `json:"kid"`
	Thumbprint wire.Bytes32 `json:"thumbprint"`
}

var trustWords = map[string]string{
	rules.Pinned: "pinned", rules.ServiceAttested: "on the service's word", unverified: unverified,
}

// GlanceAtUnverified shows what a bundle says of itself.
func GlanceAtUnverified(b *peek.Bundle) *Glance {
	m := b.Manifest
	g := &Glance{
		SnapshotID: b.SnapshotID, Profile: m.Profile, Binding: m.Binding,
		AgreementID: m.AgreementID, SnapshotAt: m.SnapshotAt,
		Offer: b.Offer, Receipt: b.Receipt, Lines: map[string]int{}, snapshot: snapshotRows(b.SnapshotID, m),
	}
	for _, party := range b.Parties {
		g.Parties = append(g.Parties, PartyKey{
			PartyTrust{string(party.PartyID), string(party.Role), unverified}, party.Kid, party.JWK.Thumbprint(),
		})
	}
	for _, log := range wire.Logs {
		g.Lines[log.String()] = b.Lines[log]
	}
	return g
}

// GlanceAt shows verified evidence.
func GlanceAt(measured *metrics.Measurement) *Glance {
	y := custodyOf(measured)
	f := y.Facts
	g := GlanceAtUnverified(&peek.Bundle{
		SnapshotID: *f.Snapshot, Manifest: f.Manifest, Offer: &f.Agreement.Offer.Body,
		Receipt: f.Agreement.Receipt.Body, Parties: f.Parties.Listed,
		Lines: map[wire.Section]int{
			wire.Payments: len(f.Payments), wire.Assets: len(f.Assets), wire.Statuses: len(f.Statuses),
			wire.Admissions: f.Admissions.Len(), wire.Reports: f.Reports.Len(),
		},
	})
	for i := range g.Parties {
		g.Parties[i].Trust = trustOf(f.Pinned(wire.ID(g.Parties[i].PartyID)))
	}
	g.opening = new(y.opening(metrics.Doubts{}))
	g.snapshot = append(g.snapshot, authorityRow(f))
	for position := 0; position < f.Reports.Len() && g.aCopy == ""; position++ {
		if report := f.Reports.At(position); report.Kind == claims.Write {
			g.aCopy = report.Key()
		}
	}
	return g
}

// WriteText writes the inspection for a terminal. An error is not part of it.
func (in *Inspection) WriteText(w io.Writer) {
	name := text.Plain(in.Bundle)
	switch {
	case in.Verified:
		fmt.Fprintf(w, "%s %s\n", Paint(w, Good, "VERIFIED"), name)
	case len(in.Faults) > 0:
		fmt.Fprintf(w, "%s %s: %s\n", Paint(w, Bad, "UNVERIFIED"), name, text.Count(len(in.Faults), "fault"))
		Faults(w, in.Faults)
	default:
		fmt.Fprintf(w, "%s %s: not checked\n", Paint(w, Bad, "UNVERIFIED"), name)
	}
	if in.Agreement != nil {
		in.Agreement.write(w, in.Verified)
	} else { // an agreement's answer has them
		text.WriteLines(w, "  ", in.sentences())
	}
	for _, event := range in.Events {
		fmt.Fprintf(w, "\n%s\n", Paint(w, Neutral, fmt.Sprintf("%s:%d", event.Member, event.Line)))
		writeRecord(w, "report", &event.Report)
		writeRecord(w, "intake", event.Intake)
	}
	if in.Lineage != nil {
		in.Lineage.write(w)
	}
	if in.Verified {
		return
	}
	fmt.Fprintln(w)
	text.WriteLines(w, "not read: ", in.Unread)
	fmt.Fprintf(w, "%s: this is only what the bundle says of itself. Anyone could have written it.\n",
		Paint(w, Bad, "UNVERIFIED"))
}

func (g *Glance) write(w io.Writer, verified bool) {
	mark := ""
	if !verified {
		mark = " (unverified)"
	}
	if g.opening != nil {
		g.opening.write(w)
	}
	g.snapshot.write(w, "Snapshot"+mark)
	termsRows(g.Offer, g.Receipt).write(w, "Terms"+mark)
	var parties, logs rows
	for _, party := range g.Parties {
		parties.add(party.Role, "%s, key %s (%s), %s", party.PartyID, party.Kid,
			party.Thumbprint, trustWords[party.Trust])
	}
	parties.write(w, "Parties"+mark)
	for _, log := range wire.Logs {
		logs.add(log.String(), "%s", text.Count(g.Lines[log.String()], "line"))
	}
	logs.write(w, "Logs"+mark)
	if g.aCopy != "" {
		fmt.Fprintf(w, "\n--copy shows the lineage of a copy, such as %q; `metrics --csv copies` lists them all.\n",
			g.aCopy)
	}
}

func writeRecord(w io.Writer, kind string, record *peek.Record) {
	if record == nil {
		fmt.Fprintf(w, "%s: cannot be read\n", kind)
		return
	}
	// Indenting grows with the square of the depth, and no sound record nests much.
	payload := record.Payload.Clone()
	if bytes.Count(payload, []byte("["))+bytes.Count(payload, []byte("{")) < 100 {
		payload.Indent(jsontext.WithIndent("  ")) // peek gives only valid JSON
	}
	fmt.Fprintf(w, "%s %s, key %q\n%s\n", kind, record.Digest, record.Kid, text.PlainLines(string(payload)))
}
