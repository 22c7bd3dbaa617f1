package gateway

import (
	"math/rand/v2"
	"net/url"
	"path"
	"strings"
	"testing"
)

func mustParsePrefixes(t *testing.T, typed ...string) prefixes {
	t.Helper()
	parsed, err := parsePrefixes("https://news.example", typed)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestNoSpellingOfAGuardedPathIsPublic(t *testing.T) {
	guarded := mustParsePrefixes(t, "/articles/", "https://news.example/café/paid-")
	for want, paths := range map[string][]string{
		"guarded": {
			"/articles/a", "/articles", "/ARTICLES/a", "/%61rticles/a", "/%2561rticles/a", "/articles%2Fa",
			"/articles%5Ca", "/articles;v=1/a",
			"/;x/articles/a", "/articles./a", "/articles%20/a", "/articles%00/a", "/ARTICL~1/a", "/%EF%BD%81rticles/a",
			"/art%E2%80%8Cicles/a",
			"/caf%C3%A9/paid-1", "/cafe%CC%81/paid-1", "/caf%C3%A9//PAID-1",
		},
		"refused": {
			"//articles/a", "/./articles/a", "/about/../articles/a", "/about/%2e%2e/articles/a",
			"/about/..;/articles/a", "/about%5C..%5Carticles/a",
			"/%C0%AFarticles/a", "/%2525252561rticles/a", "*",
		},
		"public": {
			"/", "/robots.txt", "/articles-list", "/about/articles/a", "/caf%C3%A9/", "/caf%C3%A9/free-1",
			"/Tide_(physics).html", "/100%25", "/a;v=2", "/.well-known/x",
		},
	} {
		for _, path := range paths {
			got := "public"
			if covered, err := guarded.cover(path); err != nil {
				got = "refused"
			} else if covered {
				got = "guarded"
			}
			if got != want {
				t.Errorf("%s is %s, want %s", path, got, want)
			}
		}
	}
}

func TestAPathThatAServerCleansToAGuardedOneIsNeverPublic(t *testing.T) {
	guarded := mustParsePrefixes(t, "/a/b/")
	pieces := []string{"/", "/", "/", "a", "A", "%61", "b", "%62", "x", ".", "..", "%2e", "%2F", "%5C", "/a/", "/b/"}
	random := rand.New(rand.NewPCG(1, 6))
	reached := 0
	for range 20_000 {
		spelt := "/"
		for range 2 + random.IntN(7) {
			spelt += pieces[random.IntN(len(pieces))]
		}
		decoded, _ := url.PathUnescape(spelt)
		served := path.Clean(strings.ToLower(strings.ReplaceAll(decoded, `\`, "/")))
		if !strings.HasPrefix(served, "/a/b/") {
			continue
		}
		reached++
		if covered, err := guarded.cover(spelt); !covered && err == nil {
			t.Fatalf("%s is public, and a server reads it as %s", spelt, served)
		}
	}
	if reached < 50 {
		t.Fatalf("only %d paths were under the prefix", reached)
	}
}

func TestAPrefixThatWouldGuardLessThanItSeemsToIsRefused(t *testing.T) {
	for _, typed := range []string{
		"", "articles/", "/articles/*", "/articles/ ", "/articles/\r", "/a?b", "https://other.example/a/",
		"https://news.example.org/a/", "/a/../b/",
	} {
		if _, err := parsePrefixes("https://news.example", []string{typed}); err == nil {
			t.Errorf("%q was taken", typed)
		}
	}
}

func TestAPrefixMayNameItsOriginAsPeopleTypeIt(t *testing.T) {
	parsed, err := parsePrefixes("https://xn--bcher-kva.example", []string{"https://Bücher.example:443/articles/"})
	if err != nil || !parsed.begin("/articles/a") {
		t.Errorf("got %v, %v", parsed, err)
	}
}
