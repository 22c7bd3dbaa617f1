package verifier

import (
	"context"
	"io"
	"slices"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/es256"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
)

// head is the files before the logs that match the manifest, by path.
type head map[string]*headFile

// headFile is one file, with what is known of it whoever is trusted.
type headFile struct {
	wire.Listed
	data     []byte
	parsed   any       // nil until it has been parsed without a fault
	signedBy *wire.JWK // nil until its signature has verified
}

func (r *run) readHead(ctx context.Context) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := r.stopIfFull(); err != nil {
			return err
		}
		e, err := r.inventory.next()
		switch {
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		case len(e.faults) > 0:
			r.add(e.faults)
			continue
		case e.place.Section.IsLog():
			r.inventory.held = e
			return nil
		}
		if err := r.readHeadFile(e); err != nil {
			return err
		}
	}
}

func (r *run) readHeadFile(e *entry) error {
	file := r.knownFile(e.Listed)
	if file != nil && r.skipPrefix(e.Listed) {
		r.next.head[e.Path] = file
		return nil
	}
	data := make([]byte, e.Bytes)
	if _, err := io.ReadFull(r.inventory.src, data); err != nil {
		return err
	}
	if faults := e.checkDigest(wire.DigestOf(data)); len(faults) > 0 {
		r.add(faults)
		return nil
	}
	if file == nil {
		file = &headFile{Listed: e.Listed, data: data}
	}
	if isShared(e.Path) {
		r.Batch.files.store(e.Digest, file.data, len(data), maxSharedBytes)
	}
	r.next.head[e.Path] = file
	return nil
}

// knownFile returns a copy of what the earlier snapshot or the batch has of a file, or nil.
func (r *run) knownFile(listed wire.Listed) *headFile {
	if earlier := r.earlier.head[listed.Path]; earlier != nil && earlier.Listed == listed && earlier.data != nil {
		return new(*earlier)
	}
	if data, ok := r.Batch.files.load(listed.Digest); ok && len(data) == int(listed.Bytes) {
		return &headFile{Listed: listed, data: data}
	}
	return nil
}

// isShared reports whether many agreements have the same file at that path.
func isShared(path string) bool {
	return path == wire.PolicyPath || path == wire.TermsPath || wire.PlaceOf(path).Section == wire.AuthoritySection
}

// parseFile returns nil for a file that is not intact, or that is malformed.
func parseFile[T any](r *run, path, what string, parse func([]byte) (*T, error)) *T {
	file := r.next.head[path]
	if file == nil {
		return nil
	}
	if parsed, ok := file.parsed.(*T); ok {
		return parsed
	}
	parsed, err := parse(file.data)
	if err != nil {
		r.addAt(path, wire.Malformed(what, err))
		return nil
	}
	file.parsed = parsed
	return parsed
}

func parseToken[T wire.Record](data []byte) (*wire.Signed[T], error) {
	return wire.ParseSigned[T](string(data))
}

// checkHead checks everything before the logs, and stops the run if the manifest
// is not to be trusted. It reports whether the agreement is established well
// enough to compare the logs with it.
func (r *run) checkHead(manifest *wire.Signed[wire.Manifest]) (established bool, err error) {
	revisions, chainWhole, faults := r.checkAuthority()
	if len(faults) > 0 {
		return false, faults
	}

	r.facts.Agreement.Offer = parseFile(r, wire.OfferPath, "offer", wire.ParseDoc[wire.Offer])
	// A damaged authority file leaves the manifest unproved, but is named anyway.
	var refused wire.Faults
	if manifest == nil {
		r.inventory.vouched = true
	} else if chainWhole || r.facts.Chain.Revision(manifest.Body.AuthorityDigest) != nil {
		var forged bool
		refused, forged = r.checkManifestSigner(manifest)
		if forged {
			return false, refused
		}
		r.inventory.vouched = len(refused) == 0
	}

	established = r.checkAgreement(revisions, chainWhole) && chainWhole
	if len(refused) > 0 {
		return false, refused
	}
	return established, nil
}

// checkManifestSigner does not wait for checkSigners, since a manifest that a
// thief may have signed vouches for nothing that follows.
func (r *run) checkManifestSigner(manifest *wire.Signed[wire.Manifest]) (faults wire.Faults, forged bool) {
	faults, forged = r.checkSigner(wire.ManifestPath, &manifest.Envelope, manifest.Body.Cite())
	for _, use := range r.uses.list {
		_, doubts := r.checkCompromised(use)
		faults = append(faults, doubts...)
	}
	return faults, forged
}

// checkSigner checks a file signed under the authority. forged says that the
// signature does not verify under the listed key.
func (r *run) checkSigner(path string, record *wire.Envelope, cited wire.Citation) (faults wire.Faults, forged bool) {
	authorization, faults := r.authorize(cited, record.Kid, r.facts.Agreement.Scope())
	if authorization.Key != nil {
		var more wire.Faults
		more, forged = r.checkSignature(path, record, *authorization.Key, cited.At)
		faults = append(faults, more...)
	}
	return wire.At(path, 0, faults), forged
}

// checkSignature takes the date that the service gives the record.
func (r *run) checkSignature(
	path string, record *wire.Envelope, key wire.JWK, at wire.Time,
) (faults wire.Faults, forged bool) {
	if !r.signedBy(path, record, key) {
		return rules.BadSignature(record), true
	}
	return r.noteUse(&r.uses, signedRecord{member: path, kid: record.Kid, key: key, at: at}), false
}

func (r *run) signedBy(path string, record *wire.Envelope, key wire.JWK) bool {
	file := r.next.head[path] // nil for the manifest
	if file != nil && wire.Same(file.signedBy, &key) {
		return true
	}
	check := record.Check(key)
	r.signatures.Verify([]*es256.Check{&check})
	if check.Valid && file != nil {
		file.signedBy = &key
	}
	return check.Valid
}

// checkPartySigner reports whether the record may be used: it is not forged.
func (r *run) checkPartySigner(path string, record *wire.Envelope, party wire.ID, role wire.Role) bool {
	if r.facts.Parties == nil {
		return true
	}
	var at wire.Time // a bundle without a receipt is refused whatever the date
	if receipt := r.facts.Agreement.Receipt; receipt != nil {
		at = receipt.Body.IssuedAt
	}
	key, faults := r.facts.Parties.Key(party, role, record.Kid)
	forged := false
	if key != nil {
		faults, forged = r.checkSignature(path, record, *key, at)
	}
	r.addAt(path, faults)
	return !forged
}

// checkAgreement drops a forged record, since what it says is no one's word.
func (r *run) checkAgreement(revisions []*wire.Revision, chainWhole bool) (established bool) {
	a := r.facts.Agreement
	a.Policy = parseFile(r, wire.PolicyPath, "policy", wire.ParsePolicy)
	a.Request = parseFile(r, wire.RequestPath, "request", wire.ParseDoc[wire.Request])
	if terms := r.next.head[wire.TermsPath]; terms != nil {
		r.facts.TermsText, a.Terms = terms.data, &terms.Digest
	}
	if a.Offer != nil {
		a.Authority = r.facts.Chain.Revision(a.Offer.Body.AuthorityDigest)
		r.addAt(wire.OfferPath, r.checkBundled(a.Offer.Body.AuthorityDigest))
	}
	a.Receipt = parseFile(r, wire.ReceiptPath, "receipt", parseToken[wire.Receipt])
	r.checkParties(revisions)
	if a.Receipt != nil && chainWhole {
		r.checkReceipt()
	}

	faults := a.Check()
	r.add(faults)
	disputed := slices.ContainsFunc(faults, func(f wire.Fault) bool {
		return f.Code == wire.RecordMismatch || f.Code == wire.ProfileMismatch
	})
	whole := r.facts.Parties != nil && a.Authority != nil && a.Acceptance != nil && a.Receipt != nil &&
		(a.Mandate != nil || !a.Profile.Paid)
	return whole && !disputed
}

// checkParties checks their list, and the mandate and acceptance that they signed.
func (r *run) checkParties(revisions []*wire.Revision) {
	a := r.facts.Agreement
	origin := r.Anchors.Origins[a.Binding.Origin]
	if listed := parseFile(r, wire.PartiesPath, "parties", wire.Decode[wire.Parties]); listed != nil {
		var faults wire.Faults
		r.facts.Parties, faults = rules.NewParties(listed.Parties, revisions, origin)
		r.addAt(wire.PartiesPath, faults)
	}
	mandate := parseFile(r, wire.MandatePath, "mandate", parseToken[wire.Mandate])
	if mandate != nil && r.checkPartySigner(wire.MandatePath, &mandate.Envelope, mandate.Body.PayerID, wire.RolePayer) {
		a.Mandate = mandate
	}
	acceptance := parseFile(r, wire.AcceptancePath, "acceptance", parseToken[wire.Acceptance])
	if acceptance != nil && r.checkPartySigner(wire.AcceptancePath, &acceptance.Envelope, acceptance.Body.ReporterID,
		wire.RoleAgent) {
		a.Acceptance = acceptance
		r.addAt(wire.AcceptancePath, origin.CheckPrincipal(acceptance.Body.ReporterID, acceptance.Body.PrincipalID))
	}
}

func (r *run) checkReceipt() {
	a := r.facts.Agreement
	faults, forged := r.checkSigner(wire.ReceiptPath, &a.Receipt.Envelope, a.Receipt.Body.Cite())
	r.add(faults)
	if forged {
		a.Receipt = nil
		return
	}
	r.addAt(wire.ReceiptPath, r.checkNotAfterSnapshot(a.Receipt.Body.IssuedAt))
}
