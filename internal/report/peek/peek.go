// Package peek decodes a bundle's records without checking any signature, digest
// or rule, so that a person can look into a bundle that fails. Start with [Read].
// Nothing that Read returns is evidence. It keeps to the format's limits.
package peek

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/verifier"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/progress"
)

// maxEvents bounds the reports that share one event id. In a valid bundle each
// is another reporter's.
const maxEvents = 100

// Query says what to look for in the reports log, whose lines are otherwise only counted.
type Query struct {
	Event   string
	Members []string // if not nil, the only segments in which to look for Event
	Copies  bool
}

// Bundle is what a bundle says of itself. A record that cannot be read is nil.
type Bundle struct {
	SnapshotID wire.Digest
	Manifest   *wire.Manifest
	Offer      *wire.Offer
	Receipt    *wire.Receipt
	Parties    []wire.Party
	Lines      map[wire.Section]int

	Events []Event
	// Copies has the claims alone: its reasons and deadlines mean nothing.
	Copies *claims.View

	Unread []string // what was skipped, and why
}

// Event is one line of the reports log.
type Event struct {
	Member string  `json:"member"`
	Line   int     `json:"line"`
	Report Record  `json:"report"`
	Intake *Record `json:"intake"`
}

// Record is a signed record whose payload is JSON, of whatever shape.
type Record struct {
	Kid     wire.ID        `json:"kid"`
	Digest  wire.Digest    `json:"digest"`
	Payload jsontext.Value `json:"payload"`
}

// ProfileOf returns the profile that a manifest names, if it is known.
func ProfileOf(manifest *wire.Manifest) (wire.Profile, bool) {
	profiles := wire.Profiles()
	i := slices.IndexFunc(profiles, func(p wire.Profile) bool { return p.ManifestName() == manifest.Profile })
	return profiles[max(i, 0)], i >= 0
}

type reader struct {
	Bundle
	query Query
	index *indexer // nil unless the query is for copies
}

// Read fails if there is no readable manifest. After that it returns whatever
// it could read before any damage.
func Read(ctx context.Context, src verifier.Source, query Query) (*Bundle, error) {
	manifest, err := verifier.ReadManifest(src)
	if err != nil {
		return nil, err
	}
	r := &reader{
		Bundle: Bundle{SnapshotID: manifest.Digest, Manifest: manifest.Body, Lines: map[wire.Section]int{}},
		query:  query,
	}
	if query.Copies {
		r.index = newIndexer(r.Manifest)
	}
	err = r.readMembers(ctx, src)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		r.Unread = append(r.Unread, "the rest of the bundle: "+err.Error())
	}
	if query.Copies {
		r.Copies = r.index.view()
	}
	return &r.Bundle, nil
}

func (r *reader) readMembers(ctx context.Context, src verifier.Source) error {
	awaited := map[string]bool{}
	var listed, total int64
	for _, member := range r.Manifest.Members {
		awaited[member.Path] = true
		listed = min(listed+int64(member.Bytes), wire.MaxBundleBytes)
	}
	report := progress.Of(ctx)
	report(listed, 0)
	for ctx.Err() == nil {
		path, size, err := src.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return err
		}
		if faults := verifier.CheckSize(path, size); len(faults) > 0 {
			return faults
		}
		total += size
		if total > wire.MaxBundleBytes {
			return errors.New("it is over the limit for all members together")
		}
		switch section := wire.PlaceOf(path).Section; {
		case !awaited[path]:
			err = r.skip("%s: the manifest does not list it, or it came before", wire.Quote(path))
		case section.IsLog():
			err = r.readSegment(src, path, section)
		default:
			err = r.readFile(src, path)
		}
		if err != nil {
			return err
		}
		delete(awaited, path)
		report(0, size)
	}
	return nil
}

// skip notes something unreadable, and gives up where the verifier would.
func (r *reader) skip(format string, args ...any) error {
	r.Unread = append(r.Unread, fmt.Sprintf(format, args...))
	if len(r.Unread) >= verifier.MaxFaults {
		return errors.New("too much of it is unreadable")
	}
	return nil
}

func (r *reader) readFile(src io.Reader, path string) error {
	data, err := io.ReadAll(src)
	if err != nil {
		return err
	}
	switch path {
	case wire.OfferPath:
		r.Offer, err = wire.Decode[wire.Offer](data)
	case wire.ReceiptPath:
		var receipt *wire.Signed[wire.Receipt]
		if receipt, err = wire.ParseSigned[wire.Receipt](string(data)); err == nil {
			r.Receipt = receipt.Body
		}
	case wire.PartiesPath:
		var parties *wire.Parties
		if parties, err = wire.Decode[wire.Parties](data); err == nil {
			r.Parties = parties.Parties
		}
	}
	if err != nil {
		return r.skip("%s: %v", path, err)
	}
	return nil
}

func (r *reader) readSegment(src io.Reader, path string, log wire.Section) error {
	wanted := log == wire.Reports && (r.query.Copies || r.query.Event != "" && (r.query.Members == nil ||
		slices.Contains(r.query.Members, path)))
	lines := bufio.NewScanner(src)
	lines.Buffer(make([]byte, wire.MaxLineBytes), wire.MaxLineBytes)
	number := 1
	for ; lines.Scan(); number++ {
		r.Lines[log]++
		if r.Lines[log] > wire.MaxLogLines {
			return fmt.Errorf("the %s log is over the limit of lines", log)
		}
		if !wanted {
			continue
		}
		if err := r.readReport(lines.Bytes(), path, number); err != nil {
			if err := r.skip("%s:%d: %v", path, number, err); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return wire.LineTooLong(path, number)
	}
	return lines.Err()
}

func (r *reader) readReport(text []byte, member string, number int) error {
	line, err := wire.Decode[wire.ReportLine](text)
	if err != nil {
		return err
	}
	envelope, err := wire.ParseEnvelope(line.Report)
	if err != nil {
		return err
	}
	if r.query.Copies {
		return r.index.add(envelope)
	}
	// A report of the wrong shape is just the one that a person wants to see.
	var named struct {
		EventID string `json:"event_id"`
	}
	if json.Unmarshal(envelope.Payload, &named) != nil {
		return errors.New("the report is not a sound JSON object")
	}
	if named.EventID != r.query.Event {
		return nil
	}
	if len(r.Events) == maxEvents {
		return errors.New("too many reports have this event id")
	}
	event := Event{Member: member, Line: number, Report: *recordOf(envelope)}
	if intake, err := wire.ParseEnvelope(line.Intake); err == nil && jsontext.Value(intake.Payload).IsValid() {
		event.Intake = recordOf(intake)
	}
	r.Events = append(r.Events, event)
	return nil
}

func recordOf(e wire.Envelope) *Record { return &Record{e.Kid, e.Digest, e.Payload} }
