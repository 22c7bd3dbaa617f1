package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const folderFormat = "odexa-agent-1\n"

// The files of an agreement's folder. Those of the agreement hold exact bytes, under the names that they have in a
// bundle.
const (
	formatFile     = "format"
	policyFile     = "policy.json"
	termsFile      = "terms.txt"
	requestFile    = "request.json"
	assetFile      = "asset.jws"
	offerFile      = "offer.json"
	mandateFile    = "mandate.jws"
	acceptanceFile = "acceptance.jws"
	receiptFile    = "receipt.jws"
	keptFile       = "kept.jsonl"
)

// folder is where one agreement is made and kept.
type folder struct {
	dir   string
	watch *watch.Watch
}

func (c *Client) folder(dir string) folder {
	history, shared := workspace.HistoryDir(dir)
	w := c.service.Watch(&watch.Folder{Dir: history})
	if shared {
		first, _ := c.sharedWatches.LoadOrStore(history, w)
		w = first.(*watch.Watch)
	}
	return folder{dir, w}
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}

func (f folder) write(name string, data []byte) error {
	return files.WriteBytes(f.path(name), files.Mode{Replace: true, Private: true}, data)
}

// sync makes the bytes of those files durable that exist. Their names are durable after the next write.
func (f folder) sync(names ...string) error {
	for _, name := range names {
		if err := files.Sync(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// remove reports no error for a file that is not there.
func (f folder) remove(names ...string) error {
	removed := false
	for _, name := range names {
		if !f.has(name) {
			continue
		}
		if err := os.Remove(f.path(name)); err != nil {
			return err
		}
		removed = true
	}
	if !removed {
		return nil
	}
	return files.SyncDir(f.dir)
}

// lock takes the folder's lock, which processes and goroutines share.
func (f folder) lock(ctx context.Context) (unlock func() error, err error) {
	lock := flock.New(f.path(".lock"))
	return lock.Close, files.Lock(ctx, lock, "the agreement in "+f.dir)
}

// create makes an agreement's folder, or checks one that exists. It refuses one with other files, since it replaces
// files by name.
func (f folder) create() error {
	if f.has(formatFile) {
		return f.checkFormat()
	}
	if files.HoldsOthers(f.dir) {
		return fmt.Errorf("%s holds other files; give each agreement a new or empty folder", f.dir)
	}
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(f.path(formatFile), []byte(folderFormat), 0o600)
}

func (f folder) checkFormat() error {
	format, err := files.Read(f.path(formatFile), 1024)
	if err != nil {
		return fmt.Errorf("%s is not an agreement's folder: %w; make one with `odexa-evidence agent agree`", f.dir, err)
	}
	// The file is not synced, so a crash can leave it empty, or zeros. A later format must sync its own.
	if len(bytes.Trim(format, "\x00")) > 0 && string(format) != folderFormat {
		return fmt.Errorf("%s has the format %s, not %q: it was re-saved, or made by a later release",
			f.dir, wire.Quote(string(format)), folderFormat)
	}
	return nil
}

// records is an agreement as far as it has got.
type records struct {
	rules.Agreement
	terms []byte
	asset *wire.Signed[wire.Asset]
	// wantsToken has the acceptance ask for token, which is never on disk.
	wantsToken bool
	token      atomic.Pointer[firstToken]
}

// loader remembers its first error, so that a run of reads needs one check.
type loader struct {
	folder
	err error
}

func load[T any](l *loader, name string, parse func([]byte) (T, error)) (value T) {
	if l.err != nil {
		return value
	}
	data, err := files.Read(l.path(name), wire.MaxFileBytes)
	if err == nil {
		value, err = parse(data)
	}
	if err != nil {
		l.err = fmt.Errorf("%s is lost or changed; restore it from a copy: %w", l.path(name), err)
	}
	return value
}

// loadSigned returns nil for a record that has not been made yet.
func loadSigned[T wire.Record](l *loader, name string) *wire.Signed[T] {
	if !l.has(name) {
		return nil
	}
	return load(l, name, parseSigned[T])
}

func parseSigned[T wire.Record](data []byte) (*wire.Signed[T], error) {
	return wire.ParseSigned[T](string(data))
}

// read verifies the folder's records against each other and its own history.
func (c *Client) read(f folder) (*records, error) {
	if err := f.checkFormat(); err != nil {
		return nil, err
	}
	if !f.has(offerFile) {
		return nil, fmt.Errorf("%s holds no offer; ask for one first", f.dir)
	}
	chain, err := f.watch.History.Load(context.Background())
	l, r := &loader{f, err}, new(records)
	r.Policy = load(l, policyFile, wire.ParsePolicy)
	r.terms = load(l, termsFile, func(data []byte) ([]byte, error) { return data, nil })
	r.Request = load(l, requestFile, wire.ParseDoc[wire.Request])
	r.Offer = load(l, offerFile, wire.ParseDoc[wire.Offer])
	r.Mandate = loadSigned[wire.Mandate](l, mandateFile)
	r.Acceptance = loadSigned[wire.Acceptance](l, acceptanceFile)
	r.Receipt = loadSigned[wire.Receipt](l, receiptFile)
	r.asset = loadSigned[wire.Asset](l, assetFile)
	if l.err != nil {
		return nil, l.err
	}
	if err := c.checkOwner(f, &r.Offer.Body); err != nil {
		return nil, err
	}
	if chain.Newest() == nil {
		return nil, api.Distrust("agreement in "+f.dir, wire.Faultf(wire.UntrustedAuthority,
			"it has none of the origin's revisions; if it came from a workspace, copy that one's authority/ into it"))
	}
	return r, api.Distrust("agreement in "+f.dir, c.check(r, chain))
}

func (c *Client) checkOwner(f folder, offer *wire.Offer) error {
	if offer.Binding.Equal(c.service.Binding) && offer.ClientID == c.service.ID {
		return nil
	}
	return fmt.Errorf("%s belongs to client %q at service %q of %s; use that credential",
		f.dir, offer.ClientID, offer.Binding.ServiceID, offer.Binding.Origin)
}

func (c *Client) profileOf(offer *wire.Offer) wire.Profile {
	return wire.Profile{Storage: c.kind.Storage, Paid: c.kind.Paid, Asset: offer.AssetDigest != nil}
}

// check fills in the rest of r from its records, and checks them against each other and the chain.
func (c *Client) check(r *records, chain *rules.Chain) wire.Faults {
	offer := &r.Offer.Body
	r.Binding, r.Terms, r.Authority = c.service.Binding, new(wire.DigestOf(r.terms)),
		chain.Revision(offer.AuthorityDigest)
	r.Profile = c.profileOf(offer)
	if r.Authority == nil {
		return wire.Faultf(wire.UntrustedAuthority, "the offer cites authority %s, which the origin has not shown",
			offer.AuthorityDigest)
	}
	if r.Receipt != nil {
		r.ID = r.Receipt.Body.AgreementID
	}
	faults := r.Check()
	switch {
	case r.Receipt != nil && (r.Acceptance == nil || r.Profile.Paid && r.Mandate == nil):
		faults = append(faults,
			wire.Faultf(wire.RecordMismatch, "the acceptance or mandate that the receipt names is missing")...)
	case r.Receipt != nil:
		faults = append(faults, api.Authentic(chain, r.Receipt, r.Scope())...)
	}
	switch {
	case !r.Profile.Asset:
	case r.asset == nil || r.asset.Digest != *offer.AssetDigest:
		faults = append(faults,
			wire.Faultf(wire.MissingAsset, "the offer's asset %s is not the one at hand", offer.AssetDigest)...)
	default:
		faults = append(faults, r.CheckOfferedAsset(r.asset.Body)...)
	}
	return faults
}

// PriceAccepted returns the price of the offer in dir, if there is one and it has been accepted, with or without a
// receipt yet. It verifies nothing.
func PriceAccepted(dir string) (*Price, error) {
	l := &loader{folder: folder{dir: dir}}
	if !l.has(acceptanceFile) && !l.has(receiptFile) {
		return nil, nil
	}
	offer := load(l, offerFile, wire.ParseDoc[wire.Offer])
	if l.err != nil {
		return nil, l.err
	}
	return termsOf(wire.Profile{}, &offer.Body).Price, nil
}
