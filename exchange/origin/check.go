package origin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path"
	"time"

	"github.com/odexaevidence/odexa-evidence/internal/authority"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/policy"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/watch"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// Checked is the result of [Site.Check]. All is well if it has no findings.
type Checked struct {
	Origin   string    `json:"origin"`
	Files    int       `json:"files"` // were compared
	Findings []Finding `json:"findings"`
}

// Finding is one thing wrong with what the origin serves.
type Finding struct {
	// Kind is stable. docs/operator.md lists every one.
	Kind   string `json:"kind"`
	Path   string `json:"path"` // of the URL
	Detail string `json:"detail"`
}

// The kinds of finding.
const (
	notUploaded = "not_uploaded"
	uploadLate  = "upload_late"
	differs     = "differs"
	notServed   = "not_served"
	cached      = "cached"
	clockSkewed = "clock"
	expiring    = "expiring"
)

// Check fetches each of the site's files from the origin as a service would, and names those that are stale, changed,
// missing or open to a cache, a clock that differs from this one, and documents near their end. It changes nothing. An
// error means that the origin could not be asked. client may be nil.
func (s *Site) Check(ctx context.Context, client *http.Client) (*Checked, error) {
	client = cmp.Or(client, http.DefaultClient)
	chain, err := s.history()
	if err != nil {
		return nil, err
	}
	if chain.Newest() == nil {
		return nil, s.errGone()
	}
	c := &checker{Checked: Checked{Origin: string(s.origin)}, site: s, chain: chain}
	c.client, c.answer = watch.RecordLast(client)
	for _, check := range []func(context.Context) error{c.checkAuthority, c.checkPolicy, c.checkAssets} {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	return &c.Checked, nil
}

type checker struct {
	Checked
	site   *Site
	chain  *rules.Chain
	client *http.Client
	answer *watch.Last
}

func (c *checker) add(kind, urlPath, format string, args ...any) {
	c.Findings = append(c.Findings, Finding{kind, urlPath, fmt.Sprintf(format, args...)})
}

// fetch gets one file from the origin. If the origin answers but does not serve it, fetch adds a finding and returns
// nil.
func (c *checker) fetch(ctx context.Context, urlPath string) ([]byte, error) {
	c.Files++
	body, err := authority.Document(ctx, c.client, c.Origin+urlPath)
	if err == nil {
		return body, nil
	}
	if c.answer.Status == 0 || ctx.Err() != nil {
		return nil, fmt.Errorf("cannot ask the origin: %w", err)
	}
	c.add(notServed, urlPath, "%v; upload it, and let everyone read it without a credential", err)
	return nil, nil
}

func (c *checker) checkAuthority(ctx context.Context) error {
	served, err := c.fetch(ctx, wire.AuthorityURLPath)
	if err != nil {
		return err
	}
	c.checkClock()
	revisions, newest := c.chain.Revisions(), c.chain.Newest()
	if served != nil {
		c.checkUncached(wire.AuthorityURLPath)
		switch current := c.chain.Revision(wire.DigestOf(served)); current {
		case nil:
			c.addDiffers(wire.AuthorityURLPath)
		case newest:
		default:
			c.addUnserved(current)
			revisions = revisions[:current.Body.Revision]
		}
	}
	for _, revision := range revisions {
		if err := c.compare(ctx, wire.RevisionURLPath(revision.Body.Revision), revision.Bytes); err != nil {
			return err
		}
	}
	c.checkEnd(wire.AuthorityURLPath, newest.Body.IssuedAt, newest.Body.ExpiresAt, "origin renew")
	return nil
}

// addUnserved names the revisions after the one that is served, by the first that takes a right away.
func (c *checker) addUnserved(served *wire.Revision) {
	revisions := c.chain.Revisions()
	behind := fmt.Sprintf("the origin serves revision %d, and the site has %d", served.Body.Revision, len(revisions))
	for i := int(served.Body.Revision); i < len(revisions); i++ {
		deadline := uploadBy(revisions[i-1], revisions[i])
		switch {
		case deadline.IsZero():
			continue
		case wire.TimeOf(c.site.clock()) > wire.TimeOf(deadline):
			c.add(uploadLate, wire.AuthorityURLPath, "%s; revision %d takes a right away and was due by %s, "+
				"so serving it now voids every agreement made under that right since; "+
				"if it was never served, discard it as docs/operator.md says under \"Uploading in time\"",
				behind, i+1, wire.TimeOf(deadline))
		default:
			c.add(notUploaded, wire.AuthorityURLPath,
				"%s; revision %d takes a right away, so upload the site, and purge any cache, by %s",
				behind, i+1, wire.TimeOf(deadline))
		}
		return
	}
	c.add(notUploaded, wire.AuthorityURLPath, "%s; upload the site, and purge any cache", behind)
}

func (c *checker) addDiffers(urlPath string) {
	c.add(differs, urlPath, "the origin serves other bytes than the site has: "+
		"an upload or the web server changed them, as by converting line ends or minifying, "+
		"or this is not the newest copy of the site")
}

func (c *checker) compare(ctx context.Context, urlPath string, local []byte) error {
	served, err := c.fetch(ctx, urlPath)
	if served != nil && !bytes.Equal(served, local) {
		c.addDiffers(urlPath)
	}
	return err
}

func (c *checker) checkPolicy(ctx context.Context) error {
	text, err := files.Read(c.site.path(wire.PolicyURLPath), wire.MaxFileBytes)
	if err != nil {
		return err
	}
	local, err := wire.ParseDoc[policy.Document](text)
	if err != nil {
		return fmt.Errorf("%s is not a policy: %w; publish it again with `odexa-evidence origin policy`",
			c.site.path(wire.PolicyURLPath), err)
	}
	served, err := c.fetch(ctx, wire.PolicyURLPath)
	if err != nil {
		return err
	}
	if served != nil {
		c.checkUncached(wire.PolicyURLPath)
		c.comparePolicy(served, local)
	}
	c.checkEnd(wire.PolicyURLPath, local.Body.IssuedAt, local.Body.ExpiresAt, "origin policy")
	return nil
}

func (c *checker) comparePolicy(served []byte, local *wire.Doc[policy.Document]) {
	if bytes.Equal(served, local.Bytes) {
		return
	}
	other, err := wire.ParsePolicy(served)
	if err != nil || other.Body.PolicyID != local.Body.PolicyID || other.Body.Revision >= local.Body.Revision {
		c.addDiffers(wire.PolicyURLPath)
		return
	}
	c.add(notUploaded, wire.PolicyURLPath,
		"the origin serves revision %d, and the site has %d; upload the site, and purge any cache",
		other.Body.Revision, local.Body.Revision)
}

const currentAssets = "/odexa-assets/current"

func (c *checker) checkAssets(ctx context.Context) error {
	for _, folder := range []string{path.Dir(currentAssets), currentAssets} {
		entries, err := os.ReadDir(c.site.path(folder))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			if err := c.checkAsset(ctx, folder+"/"+entry.Name()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *checker) checkAsset(ctx context.Context, urlPath string) error {
	if !IsSitePath(urlPath) {
		return nil
	}
	local, err := files.Read(c.site.path(urlPath), wire.MaxFileBytes)
	if err != nil {
		return err
	}
	if err := c.compare(ctx, urlPath, local); err != nil {
		return err
	}
	if path.Dir(urlPath) == currentAssets && c.answer.Status == http.StatusOK {
		c.checkUncached(urlPath)
	}
	return nil
}

// checkClock compares this clock with the Date of the last answer. A revision is dated by this clock, and services keep
// to the web server's.
func (c *checker) checkClock() {
	date := watch.DateOf(c.answer.Header)
	if date.IsZero() {
		c.add(clockSkewed, wire.AuthorityURLPath,
			"the origin's answer has no Date, so no service can check its clock against it")
		return
	}
	if ahead := c.site.clock().Sub(date).Truncate(time.Second); ahead.Abs() > time.Duration(wire.Skew)*time.Second {
		c.add(clockSkewed, wire.AuthorityURLPath, "this clock is %s the web server's; "+
			"correct whichever is wrong before the next change, since a revision counts from the time that it is "+
			"given here", watch.DescribeSkew(ahead))
	}
}

// checkEnd adds a finding for a document in the last tenth of its validity.
func (c *checker) checkEnd(urlPath string, issued, expires wire.Time, command string) {
	if wire.TimeOf(c.site.clock()) >= expires-(expires-issued)/10 {
		c.add(expiring, urlPath,
			"it is valid until %s, and no agreement can be made after that; run `odexa-evidence %s`", expires, command)
	}
}

// checkUncached adds a finding if the last answer, for a file that changes under its name, may be cached.
func (c *checker) checkUncached(urlPath string) {
	if cause := cachingOf(c.answer.Header); cause != "" {
		c.add(cached, urlPath, "%s; a stale copy delays a withdrawal or looks like a rollback, "+
			"so serve it with Cache-Control: no-cache", cause)
	}
}
