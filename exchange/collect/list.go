package collect

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const maxListBytes = 64 << 20

// ReadList reads the URLs of a sitemap, or one URL or path a line. Either may be gzipped, and may be UTF-16 with a byte
// order mark. It skips blank lines, those that begin with #, and a note that a space and # set off from a URL. name is
// what an error calls the input. A sitemap index needs [ExpandList].
func ReadList(r io.Reader, name string) (urls []string, err error) {
	found, err := readSource(r, name)
	if err == nil && len(found.sitemaps) > 0 {
		return nil, fmt.Errorf("%s is a sitemap index, whose sitemaps must be fetched", name)
	}
	return found.urls, cmp.Or(err, requireURLs(found.urls, name))
}

func requireURLs(urls []string, name string) error {
	if len(urls) == 0 {
		return fmt.Errorf("%s names no URL", name)
	}
	return nil
}

// source is what one list or sitemap names.
type source struct{ urls, sitemaps []string }

func readSource(r io.Reader, name string) (source, error) {
	data, err := files.ReadAll(r, name, maxListBytes)
	if err == nil && bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		data, err = gunzip(data, name)
	}
	if err != nil {
		return source{}, err
	}
	if isMarkup(data) {
		return readSitemap(data, name)
	}
	urls, err := readLines(bytes.NewReader(data), name)
	return source{urls: urls}, err
}

func gunzip(packed []byte, name string) ([]byte, error) {
	unpacking, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("cannot unpack %s: %w", name, err)
	}
	data, err := files.ReadAll(unpacking, name, maxListBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot unpack %s: %w", name, err)
	}
	return data, nil
}

func readLines(r io.Reader, name string) (urls []string, err error) {
	err = files.Lines(r, name, maxListBytes, func(number int, line string) error {
		// To guess the encoding would be to agree for another URL than was meant.
		if strings.ContainsAny(line, "\x00\uFFFD") || !utf8.ValidString(line) {
			return fmt.Errorf("line %d of %s is not UTF-8 text; save the list as UTF-8, with one URL a line",
				number, name)
		}
		// Each line is repeated in its result.
		if files.HoldsSecret(line) && !strings.HasPrefix(line, "/") && !strings.HasPrefix(line, "https://") {
			return fmt.Errorf("%s holds a key or a credential, and is no list of URLs", name)
		}
		if !strings.HasPrefix(line, "#") {
			urls = append(urls, workspace.WithoutNote(line))
		}
		return nil
	})
	return urls, err
}
