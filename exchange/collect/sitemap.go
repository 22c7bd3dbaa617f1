package collect

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const (
	// maxSitemaps is the most that the protocol lets an index name.
	maxSitemaps = 50_000
	// maxExpandedBytes bounds the URLs of all an index's sitemaps together.
	maxExpandedBytes = 256 << 20
	maxRedirects     = 5
	sitemapTimeout   = 2 * time.Minute
)

// isMarkup reports whether a file is XML or HTML. No URL or path begins with <.
func isMarkup(data []byte) bool {
	start, _ := io.ReadAll(io.LimitReader(files.Text(bytes.NewReader(data)), 4096))
	return bytes.HasPrefix(bytes.TrimSpace(start), []byte("<"))
}

// sitemapEntry is a url or a sitemap element. Its loc is its own child's: that of an image or a video lies deeper.
type sitemapEntry struct {
	Loc string `xml:"loc"`
}

// readSitemap reads a sitemap or a sitemap index (sitemaps.org). It reads only the locations, so that a date or a
// priority which a generator has got wrong loses no page.
func readSitemap(data []byte, name string) (found source, err error) {
	decoder := xml.NewDecoder(bytes.NewReader(data))
	decoder.CharsetReader = charset.NewReaderLabel
	// A byte order mark or sound UTF-8 overrules the declaration, which an editor leaves as it was.
	if _, _, hasMark := charset.DetermineEncoding(data, ""); hasMark || utf8.Valid(data) {
		decoder = xml.NewDecoder(files.Text(bytes.NewReader(data)))
		decoder.CharsetReader = func(_ string, decoded io.Reader) (io.Reader, error) { return decoded, nil }
	}
	// Files that were joined end to end have several roots.
	for {
		var root struct {
			XMLName  xml.Name
			URLs     []sitemapEntry `xml:"url"`
			Sitemaps []sitemapEntry `xml:"sitemap"`
		}
		err := decoder.Decode(&root)
		switch kind := root.XMLName.Local; {
		case err == io.EOF:
			return found, nil
		case kind != "" && kind != "urlset" && kind != "sitemapindex":
			return source{}, fmt.Errorf("%s is no sitemap: it begins with the element %s, not urlset or sitemapindex",
				name, wire.Quote(kind))
		case err != nil:
			return source{}, fmt.Errorf("%s is not a whole sitemap: %w", name, err)
		}
		urls, urlErr := locations(root.URLs)
		sitemaps, sitemapErr := locations(root.Sitemaps)
		if err := cmp.Or(urlErr, sitemapErr); err != nil {
			return source{}, fmt.Errorf("in the sitemap %s, %w", name, err)
		}
		found.urls, found.sitemaps = append(found.urls, urls...), append(found.sitemaps, sitemaps...)
	}
}

func locations(entries []sitemapEntry) (urls []string, err error) {
	for i, entry := range entries {
		location := strings.TrimSpace(entry.Loc)
		if location == "" {
			return nil, fmt.Errorf("entry %d has no loc", i+1)
		}
		urls = append(urls, location)
	}
	return urls, nil
}

// ExpandList is [ReadList] that also takes a sitemap index, and fetches its sitemaps from the client's origin. Of config
// it reads Client, Rate and Retry.
func ExpandList(ctx context.Context, r io.Reader, name string, config Config) ([]string, error) {
	found, err := readSource(r, name)
	if err != nil {
		return nil, err
	}
	return expand(ctx, found, name, config)
}

// FetchList is [ExpandList] for the list, sitemap or sitemap index at a public URL of the client's origin.
func FetchList(ctx context.Context, url string, config Config) ([]string, error) {
	return expand(ctx, source{sitemaps: []string{url}}, workspace.WithoutPassword(url), config)
}

// expand fetches each sitemap once. One that fails is an error, since a crawl of the rest would pass for a whole one.
func expand(ctx context.Context, found source, name string, config Config) ([]string, error) {
	origin, _, _ := config.Client.Identity()
	pace := newPacer(config.Rate)
	seen, size := map[wire.URL]bool{}, 0
	for next := 0; next < len(found.sitemaps); next++ {
		typed := found.sitemaps[next]
		url, err := workspace.Spell(wire.Origin(origin), typed)
		if err != nil {
			return nil, fmt.Errorf("cannot fetch the sitemap %s: %w", wire.Quote(workspace.WithoutPassword(typed)), err)
		}
		if seen[url] {
			continue
		}
		seen[url] = true
		var more source
		err = (&retrier{limit: cmp.Or(config.Retry, defaultRetry), running: ctx, outage: new(outage)}).
			retry(ctx, func(ctx context.Context) (err error) {
				if err = pace.wait(ctx); err == nil {
					more, err = fetchSource(ctx, config.Client, url)
				}
				return err
			})
		if err != nil {
			return nil, err
		}
		for _, one := range more.urls {
			size += len(one)
		}
		found.urls, found.sitemaps = append(found.urls, more.urls...), append(found.sitemaps, more.sitemaps...)
		if size > maxExpandedBytes || len(found.sitemaps) > maxSitemaps+1 {
			return nil, fmt.Errorf("%s is over the limit of 50,000 sitemaps or 256 MiB of URLs; give it in parts", name)
		}
	}
	return found.urls, requireURLs(found.urls, name)
}

func fetchSource(ctx context.Context, client *agent.Client, url wire.URL) (source, error) {
	ctx, cancel := context.WithTimeout(ctx, sitemapTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(url), nil)
	if err != nil {
		return source{}, err
	}
	public := client.HTTP()
	public.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if next.URL.Scheme != request.URL.Scheme || next.URL.Host != request.URL.Host || len(via) > maxRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	}
	response, err := public.Do(request)
	if err != nil {
		return source{}, fmt.Errorf("cannot fetch the sitemap: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return readSource(response.Body, string(url))
	}
	err = api.ProblemIn(response)
	if api.InvalidToken.Matches(err) {
		err = errors.New("the gateway guards it, and a sitemap is fetched with no agreement; give it as a file")
	}
	return source{}, fmt.Errorf("cannot fetch the sitemap %s: %w", url, err)
}
