package verifier

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// head is the files before the logs that match the manifest, by path.
type head map[string][]byte

func (r *run) readHead(ctx context.Context) (head, error) {
	files := head{}
	for {
		if err := cmp.Or(ctx.Err(), r.stopIfFull()); err != nil {
			return nil, err
		}
		e, err := r.inventory.next()
		switch {
		case err == io.EOF:
			return files, nil
		case err != nil:
			return nil, err
		case len(e.faults) > 0:
			r.add(e.faults)
			continue
		case e.place.Section.IsLog():
			r.inventory.held = e
			return files, nil
		}
		data := make([]byte, e.Bytes)
		if _, err := io.ReadFull(r.inventory.src, data); err != nil {
			return nil, err
		}
		if faults := e.checkDigest(wire.DigestOf(data)); len(faults) > 0 {
			r.add(faults)
		} else {
			files[e.Path] = data
		}
	}
}

// parseFile returns nil for a file that is not intact, or that is malformed.
func parseFile[T any](r *run, files head, path, what string, parse func([]byte) (*T, error)) *T {
	data, intact := files[path]
	if !intact {
		return nil
	}
	parsed, err := parse(data)
	if err != nil {
		r.addAt(path, wire.Malformed(what, err))
	}
	return parsed
}

func parseToken[T wire.Record](data []byte) (*wire.Signed[T], error) {
	return wire.ParseSigned[T](string(data))
}

// checkHead checks everything before the logs, and stops the run if the manifest
// is not to be trusted. It reports whether the agreement is established well
// enough to hold the logs against it.
func (r *run) checkHead(manifest *wire.Signed[wire.Manifest], files head) (established bool, err error) {
	revisions, chainWhole, faults := r.checkAuthority(files)
	if len(faults) > 0 {
		return false, faults
	}

	a := r.facts.Agreement
	a.Offer = parseFile(r, files, wire.OfferPath, "offer", wire.ParseDoc[wire.Offer])
	// A damaged authority file leaves the manifest unproved, but is named anyway.
	var refused wire.Faults
	if manifest == nil {
		r.inventory.vouched = true
	} else if chainWhole || r.facts.Chain.Revision(manifest.Body.AuthorityDigest) != nil {
		var forged bool
		refused, forged = r.checkSigner(wire.ManifestPath, &manifest.Envelope, manifest.Body.Cite())
		if forged {
			return false, refused
		}
		r.inventory.vouched = len(refused) == 0
	}

	established = r.checkAgreement(files, revisions, chainWhole) && chainWhole
	if len(refused) > 0 {
		return false, refused
	}
	return established, nil
}

// checkSigner checks a file signed under the authority. forged says that the
// signature does not verify under the listed key.
func (r *run) checkSigner(path string, record *wire.Envelope, cited wire.Citation) (faults wire.Faults, forged bool) {
	authorization, faults := r.authorize(cited, record.Kid, r.facts.Agreement.Scope())
	if key := authorization.Key; key != nil {
		more, bad := r.checkSignature(record, *key)
		faults, forged = append(faults, more...), bad
	}
	return wire.At(path, 0, faults), forged
}

func (r *run) checkSignature(record *wire.Envelope, key wire.JWK) (faults wire.Faults, forged bool) {
	if !record.SignedBy(key) {
		return rules.BadSignature(record), true
	}
	return r.Anchors.CheckRevoked(record.Kid, key), false
}

// checkPartySigner reports whether the record may be used: it is not forged.
func (r *run) checkPartySigner(path string, record *wire.Envelope, party wire.ID, role wire.Role) bool {
	if r.facts.Parties == nil {
		return true
	}
	key, faults := r.facts.Parties.Key(party, role, record.Kid)
	forged := false
	if key != nil {
		faults, forged = r.checkSignature(record, *key)
	}
	r.addAt(path, faults)
	return !forged
}

// checkAgreement drops a forged record, since what it says is no one's word.
func (r *run) checkAgreement(files head, revisions []*wire.Revision, chainWhole bool) (established bool) {
	a := r.facts.Agreement
	a.Policy = parseFile(r, files, wire.PolicyPath, "policy", wire.ParsePolicy)
	a.Request = parseFile(r, files, wire.RequestPath, "request", wire.ParseDoc[wire.Request])
	if terms, intact := files[wire.TermsPath]; intact {
		r.facts.TermsText, a.Terms = terms, new(wire.DigestOf(terms))
	}
	if a.Offer != nil {
		a.Authority = r.facts.Chain.Revision(a.Offer.Body.AuthorityDigest)
		r.addAt(wire.OfferPath, r.checkBundled(a.Offer.Body.AuthorityDigest))
	}
	if listed := parseFile(r, files, wire.PartiesPath, "parties", wire.Decode[wire.Parties]); listed != nil {
		var faults wire.Faults
		r.facts.Parties, faults = rules.NewParties(listed.Parties, revisions, r.Anchors.Origins[a.Binding.Origin])
		r.addAt(wire.PartiesPath, faults)
	}
	if m := parseFile(r, files, wire.MandatePath, "mandate", parseToken[wire.Mandate]); m != nil &&
		r.checkPartySigner(wire.MandatePath, &m.Envelope, m.Body.PayerID, wire.RolePayer) {
		a.Mandate = m
	}
	if assent := parseFile(r, files, wire.AcceptancePath, "acceptance", parseToken[wire.Acceptance]); assent != nil &&
		r.checkPartySigner(wire.AcceptancePath, &assent.Envelope, assent.Body.ReporterID, wire.RoleAgent) {
		a.Acceptance = assent
	}
	a.Receipt = parseFile(r, files, wire.ReceiptPath, "receipt", parseToken[wire.Receipt])
	if a.Receipt != nil && chainWhole {
		faults, forged := r.checkSigner(wire.ReceiptPath, &a.Receipt.Envelope, a.Receipt.Body.Cite())
		if r.add(faults); forged {
			a.Receipt = nil
		} else {
			r.addAt(wire.ReceiptPath, r.checkNotAfterSnapshot(a.Receipt.Body.IssuedAt))
		}
	}

	faults := a.Check()
	r.add(faults)
	disputed := slices.ContainsFunc(faults, func(f wire.Fault) bool { return f.Code == wire.RecordMismatch || f.Code == wire.ProfileMismatch })
	return !disputed && r.facts.Parties != nil && a.Authority != nil && a.Acceptance != nil && a.Receipt != nil && (a.Mandate != nil || !a.Profile.Paid)
}
