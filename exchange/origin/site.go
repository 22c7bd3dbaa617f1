// Package origin keeps a publisher's side of the exchange as a folder of static files: its authority with every
// revision, its policy and its signed assets. Start with [Create]. Nothing takes effect until a web server hosts the
// folder at the root of the origin, over HTTPS; the folder holds no secret.
package origin

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Options apply to what a [Site] writes.
type Options struct {
	// Validity is how long a new authority revision or policy lasts; 365 days if zero.
	Validity time.Duration
	Clock    func() time.Time // time.Now if nil
	// Context, if not nil, can end a wait for another process's change.
	Context context.Context
	// Warn, if not nil, is told what a new revision or policy will end, before that is written.
	Warn func(consequence string)
	// DryRun writes no revision and no policy, and returns what would have been published.
	DryRun bool
}

// Site is the folder. Changes from several processes take turns.
type Site struct {
	dir      string
	origin   wire.Origin
	started  bool // it has a first revision
	validity wire.Seconds
	clock    func() time.Time
	waiting  context.Context
	warn     func(string)
	dryRun   bool
}

// Published describes a document that was just written.
type Published struct {
	URL      string `json:"url"`
	Digest   string `json:"digest"`
	Revision int64  `json:"revision,omitzero"` // not of an asset
	// ExpiresAt is when the document must have been renewed. An asset does not expire.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Services is every appointment in a revision of the authority.
	Services []Rights `json:"services,omitzero"`
	// UploadBy is set if a revision takes a right away. It counts from when it was written, so until the origin serves
	// it, whatever a service agrees or exports under that right after this time is void.
	UploadBy time.Time `json:"upload_by,omitzero"`
	// Warnings say what the document ends for agreements that exist.
	Warnings []string `json:"warnings,omitzero"`
}

func newSite(dir string, options Options) (*Site, error) {
	validity := cmp.Or(options.Validity, 365*24*time.Hour)
	if validity < time.Second {
		return nil, errors.New("the validity must be at least a second")
	}
	if options.Clock == nil {
		options.Clock = time.Now
	}
	options.Context = cmp.Or(options.Context, context.Background())
	return &Site{
		dir: dir, validity: wire.Seconds(validity / time.Second), clock: options.Clock, waiting: options.Context,
		warn: options.Warn, dryRun: options.DryRun,
	}, nil
}

// Create starts a site for an origin such as https://news.example, with an authority that appoints no one and a policy
// that allows nothing. dir may hold other files, but no site.
func Create(dir, origin string, options Options) (*Site, error) {
	s, err := newSite(dir, options)
	if err != nil {
		return nil, err
	}
	s.origin, err = wire.Parse[wire.Origin](origin)
	if err != nil {
		return nil, fmt.Errorf("the origin %w", err)
	}
	for _, path := range []string{wire.AuthorityURLPath, wire.RevisionURLPath(1), wire.PolicyURLPath} {
		if _, err := os.Lstat(s.path(path)); err == nil {
			return nil, fmt.Errorf(
				"%s already exists, and an origin's history is never started again; revise it instead", s.path(path))
		}
	}
	if err := files.MkdirPublic(dir); err != nil {
		return nil, err
	}
	if _, err := s.Renew(); err != nil {
		return nil, err
	}
	s.started = true
	_, err = s.setPolicy(nil, "policy")
	return s, err
}

// Open opens a site that [Create] made.
func Open(dir string, options Options) (*Site, error) {
	s, err := newSite(dir, options)
	if err != nil {
		return nil, err
	}
	current, err := s.current()
	if err != nil {
		return nil, err
	}
	if current == nil {
		return nil, fmt.Errorf("%s is not an origin's site: it has no %s; make one with `odexa-evidence origin init`",
			dir, wire.RevisionURLPath(1)[1:])
	}
	s.origin = current.Body.Origin
	s.started = true
	return s, nil
}

func (s *Site) path(urlPath string) string { return filepath.Join(s.dir, filepath.FromSlash(urlPath)) }

// publish writes one of the site's files. A new one can be read by everyone, whatever the umask, since the web server
// is seldom the same user.
func (s *Site) publish(urlPath string, body []byte) error {
	if err := files.MkdirPublic(filepath.Dir(s.path(urlPath))); err != nil {
		return err
	}
	return files.WriteBytes(s.path(urlPath), files.Mode{Replace: true, Public: true}, body)
}

// revisions returns the folder of numbered revisions. It is a new value each time, since the site may be swapped.
func (s *Site) revisions() *watch.Folder {
	return &watch.Folder{Dir: filepath.Dir(s.path(wire.RevisionURLPath(1))), Public: true}
}

// history loads the revisions from the numbered files, which are written first and never replaced.
func (s *Site) history() (*rules.Chain, error) {
	// This is read first, so that a revision which another process adds meanwhile is among the numbered ones.
	served, servedErr := files.Read(s.path(wire.AuthorityURLPath), wire.MaxFileBytes)
	folder := s.revisions()
	chain, err := folder.Load(context.Background())
	if err != nil {
		return nil, err
	}
	// Going on from a folder that has lost or re-saved a revision would fork the history.
	if servedErr == nil && chain.Revision(wire.DigestOf(served)) == nil {
		return nil, fmt.Errorf(
			"%s is none of the revisions in %s: a file was lost, edited or re-saved; restore it from the web server",
			s.path(wire.AuthorityURLPath), folder.Dir)
	}
	return chain, nil
}

// current is the newest revision, or nil before the first.
func (s *Site) current() (*wire.Revision, error) {
	chain, err := s.history()
	if err != nil {
		return nil, err
	}
	newest := chain.Newest()
	if s.started && (newest == nil || newest.Body.Origin != s.origin) {
		return nil, s.errGone()
	}
	return newest, nil
}

func (s *Site) errGone() error {
	return fmt.Errorf("%s no longer holds the site of %s", s.dir, s.origin)
}

func (s *Site) locked(change func() (Published, error)) (Published, error) {
	lock := flock.New(filepath.Join(s.dir, ".odexa.lock"), flock.SetPermissions(0o644))
	if err := files.Lock(s.waiting, lock, "the site "+s.dir); err != nil {
		return Published{}, fmt.Errorf("cannot change the site %s: %w", s.dir, err)
	}
	defer lock.Close()
	return change()
}

// readable encodes a document with indentation, and refuses it if a reader would.
func readable[T any](body T) (*wire.Doc[T], error) {
	text := jsontext.Value(wire.Encode(body))
	if err := text.Indent(jsontext.WithIndent("  ")); err != nil {
		return nil, err
	}
	if len(text) >= wire.MaxFileBytes {
		return nil, errors.New("the document would be over the limit of 1 MiB")
	}
	return wire.ParseDoc[T](append(text, '\n'))
}

// SetPolicy publishes the next revision of the policy, from the JSON text {"rules": [...]} that docs/exchange-api.md
// describes. Any new revision stops access under every agreement made before it. If the site has lost its policy, this
// is revision 1 of one with a new id, which no service takes for a rollback.
func (s *Site) SetPolicy(text []byte) (Published, error) {
	if _, err := wire.ParsePolicy(text); err == nil {
		return Published{}, errors.New(
			`it is a whole policy, and only {"rules": [...]} is taken; extract that with: jq '{rules}'`)
	}
	given, err := wire.Decode[struct {
		Rules []policy.Rule `json:"rules"`
	}](text)
	if shape, ok := errors.AsType[*wire.ShapeError](err); ok {
		return Published{}, fmt.Errorf("line %d: %w", shape.Line(text), err)
	} else if err != nil {
		return Published{}, err
	}
	return s.setPolicy(given.Rules, wire.ID("policy-"+rand.Text()))
}

// setPolicy publishes the next policy. It uses id only if there is no earlier policy.
func (s *Site) setPolicy(list []policy.Rule, id wire.ID) (Published, error) {
	return s.locked(func() (Published, error) {
		path, now := s.path(wire.PolicyURLPath), wire.TimeOf(s.clock())
		head := wire.Policy{ProtocolVersion: wire.ProtocolVersion, Origin: s.origin, PolicyID: id}
		var replaced *policy.Document
		if body, err := files.ReadText(path, wire.MaxFileBytes); err == nil {
			replaced, _ = wire.Decode[policy.Document](body) // one that no service could read has no agreements
			previous, err := wire.ParsePolicy(body)
			if err != nil {
				return Published{}, fmt.Errorf("cannot tell the revision of %s: %w; "+
					"restore it from the web server, or delete it to start a new policy", path, err)
			}
			head = previous.Body
		} else if !errors.Is(err, fs.ErrNotExist) {
			return Published{}, err
		}
		head.Revision++
		next, err := readable(policy.Document{Policy: head, IssuedAt: now, ExpiresAt: now.Add(s.validity), Rules: list})
		if err != nil {
			return Published{}, err
		}
		published := Published{
			URL: string(s.origin) + wire.PolicyURLPath, Digest: next.Digest.String(), Revision: int64(head.Revision),
			ExpiresAt: next.Body.ExpiresAt.Std(), Warnings: policyWarnings(replaced, &next.Body),
		}
		if !s.announce(published) {
			return published, nil
		}
		return published, s.publish(wire.PolicyURLPath, next.Bytes)
	})
}

var sitePaths = regexp.MustCompile(
	`^/odexa(\.json|-service\.json|-service/\d{6}\.json|-assets/(current/)?[0-9a-f]{64}\.jws)$`)

// IsSitePath reports whether a URL's path is one of a site's own, which must be public.
func IsSitePath(path string) bool { return sitePaths.MatchString(path) }

// Host serves the site's own files, and passes every other request to next.
func (s *Site) Host(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !IsSitePath(r.URL.Path) {
			next.ServeHTTP(w, r)
			return
		}
		body, err := files.Read(s.path(r.URL.Path), wire.MaxFileBytes)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			api.WriteRefusal(w, r, api.NotFound.Because("the origin has published no such document"))
		case err != nil:
			api.WriteRefusal(w, r, err)
		case filepath.Ext(r.URL.Path) == ".jws":
			api.Write(w, http.StatusOK, "application/jose", body)
		default:
			api.Write(w, http.StatusOK, "application/json", body)
		}
	})
}
