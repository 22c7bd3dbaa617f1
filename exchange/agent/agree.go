package agent

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// ErrPending says that a folder's acceptance was signed, and its answer never seen. The agreement may exist, so call
// [Client.Accept] again to find out.
var ErrPending = errors.New("an acceptance is still waiting for its receipt")

// ErrNotAccepted says that a folder holds no agreement and never has, so it is safe to ask for an offer in it.
var ErrNotAccepted = errors.New("no offer has been accepted")

// Request is what the agent asks for. Both windows begin at the receipt, and are rounded down to whole seconds.
type Request struct {
	ResourceURL string
	Actions     []string
	Purposes    []string
	Access      time.Duration // for how long it may fetch
	Use         time.Duration // for how long it may use what it fetched
}

// Offer is a verified offer, which binds no one yet.
type Offer struct {
	Terms
	ExpiresAt time.Time `json:"expires_at"`
	// Text is the exact human terms.
	Text []byte `json:"-"`
	// Document is the offer's exact bytes, for a payer's mandate.
	Document []byte `json:"-"`
}

// Offer asks for an offer, verifies it and keeps it in dir, which must be new, empty, or hold only an earlier offer.
func (c *Client) Offer(ctx context.Context, dir string, request Request) (offer *Offer, err error) {
	err = c.withOffer(ctx, c.folder(dir), request, func(r *records) error {
		offer = offerOf(r)
		return nil
	})
	return offer, err
}

// Agree is [Client.Offer] and then [Client.Accept], with the assent that decide gives for the offer. If decide returns
// an error, nothing is signed. It runs under the folder's lock, so it must make no other call on that folder. A free
// agreement comes with the token for a fetch in the next 30 seconds.
func (c *Client) Agree(
	ctx context.Context, dir string, request Request, decide func(*Offer) (Assent, error),
) (agreement *Agreement, err error) {
	ctx = api.Operation(ctx)
	f := c.folder(dir)
	err = c.withOffer(ctx, f, request, func(r *records) error {
		assent, err := decide(offerOf(r))
		if err != nil {
			return err
		}
		r.wantsToken = true
		agreement, err = c.accept(ctx, f, r, assent)
		return err
	})
	return agreement, err
}

func offerOf(r *records) *Offer {
	offer := &r.Offer.Body
	return &Offer{termsOf(r.Profile, offer), offer.ExpiresAt.Std(), bytes.Clone(r.terms), bytes.Clone(r.Offer.Bytes)}
}

// withOffer gets an offer, saves it, and calls use while the folder is still locked.
func (c *Client) withOffer(ctx context.Context, f folder, request Request, use func(*records) error) error {
	origin := c.service.Binding.Origin
	resource := wire.URL(address.URL(request.ResourceURL, origin))
	asked, err := wire.NewDoc(wire.Request{
		Binding: c.service.Binding, ClientID: c.service.ID, PrincipalID: c.principal, ResourceURL: resource,
		Actions: api.Words(request.Actions), Purposes: api.Words(request.Purposes), ReportingProfile: c.kind.Selector(),
		AccessSeconds: wire.Seconds(request.Access / time.Second), UseSeconds: wire.Seconds(request.Use / time.Second),
	})
	if err != nil {
		return fmt.Errorf("in the request, %w", err)
	}
	if asked.Body.ResourceURL.Origin() != origin {
		return fmt.Errorf("the credential is for resources of %s, not %s", origin, asked.Body.ResourceURL.Origin())
	}
	if err := f.create(); err != nil {
		return err
	}
	unlock, err := f.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	if f.has(receiptFile) {
		return fmt.Errorf("%s already holds an agreement; give each its own folder", f.dir)
	} else if f.has(acceptanceFile) {
		return fmt.Errorf("in %s, %w; accept again to get it", f.dir, ErrPending)
	}
	r, err := c.getOffer(ctx, f, asked)
	if err != nil {
		return err
	}
	if err := f.saveOffer(r); err != nil {
		return err
	}
	return use(r)
}

func (c *Client) getOffer(ctx context.Context, f folder, request *wire.Doc[wire.Request]) (*records, error) {
	seen, err := api.ObserveOnce(ctx, f.watch)
	if err != nil {
		return nil, err
	}
	reply, err := c.service.Send(ctx, api.Call{
		Route: "offers", Body: request.Bytes, Seen: seen, Capability: wire.IssueAgreements,
		Resource: request.Body.ResourceURL,
	})
	if err != nil {
		return nil, err
	}
	r := &records{Agreement: rules.Agreement{Request: request}}
	r.Offer, err = wire.ParseDoc[wire.Offer](reply)
	if err != nil {
		return nil, api.Distrust("offer", wire.Malformed("offer", err))
	}
	offer := &r.Offer.Body
	if offer.AuthorityDigest != seen.Chain.Newest().Digest {
		// The origin may have published during the call.
		seen, err = api.Observe(ctx, f.watch)
		if err != nil {
			return nil, err
		}
	}
	current, err := c.policy.Fetch(ctx)
	if err != nil {
		return nil, api.WithCause(api.PolicyUnavailable.Because("cannot get the origin's current policy: %v", err), err)
	}
	if offer.AuthorityDigest != seen.Chain.Newest().Digest || offer.PolicyDigest != current.Digest {
		return nil, api.OfferStale.Because(
			"the offer is not made under the authority and policy that the origin serves now; ask for a new one")
	}
	r.Policy = policy.Evidence(current)
	r.terms, err = c.getTerms(ctx, offer.TermsDigest)
	if err != nil {
		return nil, err
	}
	if offer.AssetDigest != nil {
		r.asset, err = api.FetchAsset(ctx, c.service.HTTP, seen.Chain, api.AssetPath(*offer.AssetDigest))
		if err != nil {
			return nil, fmt.Errorf("cannot get the offer's asset: %w", err)
		}
	}
	return r, api.Distrust("offer", c.check(r, seen.Chain), c.checkMatchesPolicy(offer, &current.Body),
		c.checkFresh("offer", offer.IssuedAt))
}

// getTerms returns what the service gives as the terms with that digest. Its caller checks them.
func (c *Client) getTerms(ctx context.Context, digest wire.Digest) ([]byte, error) {
	if last := c.lastTerms.Load(); last != nil && wire.DigestOf(*last) == digest {
		return *last, nil
	}
	terms, err := authority.Document(ctx, c.service.HTTP, string(c.service.BaseURL)+"contexts/"+digest.Hex())
	if err != nil {
		return nil, api.WithCause(api.ServiceUnavailable.Because("cannot get the offer's terms: %v", err), err)
	}
	c.lastTerms.Store(&terms)
	return terms, nil
}

func (c *Client) checkMatchesPolicy(offer *wire.Offer, current *policy.Document) wire.Faults {
	grant, err := current.Evaluate(&offer.Request, c.service.EventsEndpoint())
	switch {
	case err != nil:
		return wire.Faultf(wire.RecordMismatch, "the origin does not allow it: %v", err)
	case !grant.Matches(offer):
		return wire.Faultf(wire.RecordMismatch,
			"its retention, duties, price or asset are not those that the origin's policy sets")
	case !offer.IssuedAt.Within(current.IssuedAt, current.ExpiresAt):
		return wire.Faultf(wire.BadChronology, "the policy is valid from %s until %s, not at %s",
			current.IssuedAt, current.ExpiresAt, offer.IssuedAt)
	}
	return nil
}

// checkFresh refuses an old statement that is played back as a new one.
func (c *Client) checkFresh(what string, issued wire.Time) wire.Faults {
	if now := c.now(); issued < now.Add(-wire.Skew) || issued > now.Add(wire.Skew) {
		return wire.Faultf(wire.BadChronology,
			"the %s is issued at %s, but this machine's clock says %s; check both clocks", what, issued, now)
	}
	return nil
}

// saveOffer writes an offer and the documents that it cites. The offer goes last, so that a crash leaves no offer with
// another's files. An offer binds no one, so they are made durable only with its acceptance.
func (f folder) saveOffer(r *records) error {
	if err := f.remove(offerFile, mandateFile, assetFile); err != nil {
		return err
	}
	cited := map[string][]byte{policyFile: r.Policy.Bytes, termsFile: r.terms, requestFile: r.Request.Bytes}
	if r.asset != nil {
		cited[assetFile] = []byte(r.asset.Token)
	}
	for name, data := range cited {
		if err := files.WriteInPlace(f.path(name), data); err != nil {
			return err
		}
	}
	return files.WriteInPlace(f.path(offerFile), r.Offer.Bytes)
}

// Assent is the agent's explicit yes.
type Assent struct {
	// TermsDigest is that of the human terms which it has read and agrees to.
	TermsDigest string
	// Mandate is a payer's signed mandate for this offer, if it has a price.
	Mandate string
}

// Accept signs the offer in dir, and verifies and keeps the receipt. The acceptance is on disk before it is sent, so
// after any failure Accept can be called again, and never makes a second agreement.
func (c *Client) Accept(ctx context.Context, dir string, assent Assent) (*Agreement, error) {
	f := c.folder(dir)
	if err := f.checkFormat(); err != nil {
		return nil, err
	}
	unlock, err := f.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	r, err := c.read(f)
	if err != nil {
		return nil, err
	}
	return c.accept(ctx, f, r, assent)
}

// accept takes the records as far as the receipt. The caller holds the folder's lock.
func (c *Client) accept(ctx context.Context, f folder, r *records, assent Assent) (_ *Agreement, err error) {
	offered := r.Offer.Body.TermsDigest.String()
	if assent.TermsDigest != offered {
		return nil, fmt.Errorf("the offer's terms have the digest %s, not %s, so nothing was signed; "+
			"read them in %s (re-saving a file can change its digest)", offered, wire.Quote(assent.TermsDigest),
			f.path(termsFile))
	}
	first := r.Acceptance == nil
	if first {
		err = c.signAcceptance(f, r, strings.TrimSpace(assent.Mandate))
	}
	if err == nil && r.Receipt == nil {
		err = c.getReceipt(ctx, f, r, first)
	}
	if err != nil {
		return nil, err
	}
	return c.agreement(f, r), nil
}

// Resume is [Client.Open] for a folder in which the work may have been cut off. It signs nothing, but sends again an
// acceptance that waits for its receipt.
func (c *Client) Resume(ctx context.Context, dir string) (*Agreement, error) {
	f := c.folder(dir)
	if f.has(receiptFile) {
		return c.Open(dir)
	}
	if !f.has(acceptanceFile) {
		return nil, fmt.Errorf("in %s, %w", dir, ErrNotAccepted)
	}
	r, err := c.read(f)
	if err != nil {
		return nil, err
	}
	agreement, err := c.Accept(ctx, dir, Assent{TermsDigest: r.Offer.Body.TermsDigest.String()})
	if err != nil && !f.has(acceptanceFile) {
		return nil, fmt.Errorf("in %s, %w: %w", dir, ErrNotAccepted, err)
	}
	return agreement, err
}

func (c *Client) signAcceptance(f folder, r *records, mandate string) (err error) {
	offer := &r.Offer.Body
	acceptance := wire.Acceptance{
		Binding: r.Binding, ClientID: offer.ClientID, ReporterID: c.service.ID, PrincipalID: offer.PrincipalID,
		OfferDigest: r.Offer.Digest,
		Nonce:       offer.Nonce, IdempotencyKey: wire.ID(rand.Text()), Intent: wire.Accept,
		ReportingProfile: r.Profile.Selector(),
	}
	r.Mandate = nil
	if mandate != "" {
		r.Mandate, err = wire.ParseSigned[wire.Mandate](mandate)
		if err != nil {
			return fmt.Errorf("that is not a mandate: %w", err)
		}
		acceptance.MandateDigest = &r.Mandate.Digest
	} else if price := offer.Price; price != nil {
		return fmt.Errorf(
			"the offer has a price of %s, so it needs a payer's mandate for %s; see `odexa-evidence payment mandate`",
			rules.Money(price.Amount, price.Currency), f.path(offerFile))
	}
	r.Acceptance, err = wire.Sign(c.signer, acceptance)
	if err != nil {
		return err
	}
	if faults := r.Check(); len(faults) > 0 {
		problem := faults[0].Message
		if r.Mandate != nil && r.Mandate.Body.OfferDigest != r.Offer.Digest {
			problem += "; the payer signed another offer, or a re-saved copy of " + f.path(offerFile)
		}
		return fmt.Errorf("the mandate is not one for this offer: %s", problem)
	}
	if err := f.sync(policyFile, termsFile, requestFile, assetFile, offerFile); err != nil {
		return err
	}
	if err := files.SyncDir(filepath.Dir(filepath.Clean(f.dir))); err != nil {
		return err
	}
	if r.Mandate != nil {
		if err := f.write(mandateFile, []byte(mandate)); err != nil {
			return err
		}
	}
	return f.write(acceptanceFile, []byte(r.Acceptance.Token))
}

// getReceipt sends the acceptance. first says that it was never sent before.
func (c *Client) getReceipt(ctx context.Context, f folder, r *records, first bool) error {
	seen, err := api.ObserveOnce(ctx, f.watch)
	if api.AuthorityUnavailable.Matches(err) && !first {
		// An original receipt needs no current authority, so the last one known says where the credential may go.
		// The service makes no new agreement unless it can reach the origin itself.
		seen.At = c.service.Clock()
		seen.Chain, err = f.watch.History.Load(ctx)
	}
	if err != nil {
		return err
	}
	body := api.Accept{Acceptance: r.Acceptance.Token}
	if r.Mandate != nil {
		body.Mandate = &r.Mandate.Token
	}
	// No capability is asked for: a service that has since handed over still owes the original receipt.
	reply, err := api.Ask[api.Receipt](ctx,
		c.service, api.Call{Route: "agreements", Body: wire.Encode(body), WithToken: r.wantsToken, Seen: seen})
	if api.OfferExpired.Matches(err) || api.OfferStale.Matches(err) || api.Final(err) && first {
		// This acceptance made no agreement and never will, so the folder is free again.
		return errors.Join(err, f.remove(acceptanceFile, mandateFile))
	}
	if err != nil {
		return err
	}
	r.Receipt, err = wire.ParseSigned[wire.Receipt](reply.Receipt)
	if err != nil {
		return api.Distrust("receipt", wire.Malformed(wire.KindReceipt, err))
	}
	if err := api.Distrust("receipt", c.check(r, seen.Chain)); err != nil {
		return err
	}
	if reply.Token != nil {
		r.token.Store(&firstToken{reply.Token, seen})
	}
	if err := os.MkdirAll(f.path(outboxDir), 0o700); err != nil {
		return err
	}
	// The kept file must exist even while it is empty, and is never replaced.
	kept, err := os.OpenFile(f.path(keptFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		err = kept.Close()
	}
	if err != nil {
		return err
	}
	return f.write(receiptFile, []byte(reply.Receipt))
}
