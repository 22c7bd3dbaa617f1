package collect_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/odexaevidence/odexa-evidence/exchange/collect"
)

func gzipped(text string) string {
	var packed bytes.Buffer
	packing := gzip.NewWriter(&packed)
	io.WriteString(packing, text)
	packing.Close()
	return packed.String()
}

func TestASitemapIsReadAsGeneratorsWriteIt(t *testing.T) {
	t.Parallel()
	const plain = `<?xml version="1.0" encoding="UTF-8"?><?xml-stylesheet href="s.xsl"?>
		<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:image="urn:image">
		<url><image:image><image:loc>/photo</image:loc></image:image><loc>
			/a?b&amp;c
		</loc><lastmod>yesterday</lastmod></url><!-- <url><loc>/old</loc></url> -->
		<url><loc><![CDATA[/é]]></loc></url></urlset>`
	for _, text := range []string{
		plain, "\uFEFF\r\n" + plain, gzipped(plain), gzipped("/a?b&c\n/é"),
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)),
		strings.NewReplacer("UTF-8", "ISO-8859-1", "é", "\xe9").Replace(plain),
		`<s:urlset xmlns:s="urn:s"><s:url><s:loc>/a?b&amp;c</s:loc></s:url></s:urlset><urlset><url><loc>/é</loc></url></urlset>`,
	} {
		if urls, err := collect.ReadList(strings.NewReader(text), "map"); err != nil ||
			!slices.Equal(urls, []string{"/a?b&c", "/é"}) {
			t.Errorf("%q gives %q, %v", text, urls, err)
		}
	}
	for text, want := range map[string]string{
		plain[:len(plain)-9]: "not a whole sitemap", strings.Replace(plain, "&amp;", "&", 1): "not a whole sitemap",
		"<!doctype html><html><p>Sign in": "is no sitemap", "<rss><channel/></rss>": "is no sitemap",
		"<urlset/>": "names no URL", "<urlset><url/></urlset>": "has no loc", gzipped(plain)[:40]: "cannot unpack",
		strings.Repeat(gzipped(strings.Repeat("\n", 1<<20)), 65): "the limit of 64 MiB",
	} {
		if _, err := collect.ReadList(strings.NewReader(text), "map"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q gives %v, want %q", text, err, want)
		}
	}
}

func TestAnIndexIsFollowedWithinTheOriginOnly(t *testing.T) {
	w := newWorld(t, storage)
	index := func(locations ...string) string {
		return "<sitemapindex><sitemap><loc>" + strings.Join(locations, "</loc></sitemap><sitemap><loc>") +
			"</loc></sitemap></sitemapindex>"
	}
	w.Origin.Intercept(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.URL.Path {
		case "/sitemap.xml":
			http.Redirect(reply, r, "/index.xml", http.StatusMovedPermanently)
		case "/away.xml":
			http.Redirect(reply, r, w.Provider.URL+"/index.xml", http.StatusFound)
		case "/index.xml":
			io.WriteString(reply, index(w.Origin.URL+"/one.xml.gz", "/two.txt", "/index.xml"))
		case "/one.xml.gz":
			io.WriteString(reply, gzipped("<urlset><url><loc>/a</loc></url></urlset>"))
		case "/two.txt":
			io.WriteString(reply, "/b"+r.Header.Get("Authorization"))
		default:
			next.ServeHTTP(reply, r)
		}
	})
	urls := must(collect.FetchList(t.Context(), w.Origin.URL+"/sitemap.xml", w.config))
	equal(w, "the URLs", strings.Join(urls, " "), "/a /b")
	for location, want := range map[string]string{
		w.Provider.URL + "/map.xml": "the credential is for", "/away.xml": "302", "/articles/map.xml": "guards it",
	} {
		_, err := collect.ExpandList(t.Context(), strings.NewReader(index("/two.txt", location)), "index", w.config)
		w.says(err, want)
	}
	equal(w, "requests to another origin", w.Provider.Requests(), 0)
}
