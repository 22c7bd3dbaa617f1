package collect

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const maxListBytes = 64 << 20

// ReadList reads one URL or path a line, from UTF-8 or UTF-16 with a byte order mark. It skips blank lines, those that
// begin with #, and a note that a space and # set off from a URL. name is what an error calls the input.
func ReadList(r io.Reader, name string) (urls []string, err error) {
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
	if err == nil && len(urls) == 0 {
		return nil, fmt.Errorf("%s names no URL", name)
	}
	return urls, err
}
