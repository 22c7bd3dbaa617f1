package archiving

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

func knownFlag(what string) cli.Flag {
	return frame.PathFlag("known", "a `FILE` of snapshot ids, one a line, whose "+what+" is acknowledged")
}

// readKnownIDs reads --known. A # starts a comment.
func readKnownIDs(c *frame.Call) (ids []string, err error) {
	if !c.IsSet("known") {
		return nil, nil
	}
	var mistake error
	err = files.ReadLines(c.String("known"), 64<<20, func(number int, line string) error {
		line, _, _ = strings.Cut(line, "#")
		if strings.TrimSpace(line) == "" {
			return nil
		}
		id, ok := typedDigest(line)
		if !ok {
			mistake = fmt.Errorf("%s, line %d: %s is not a whole snapshot id; copy it from `archive check`, and start any comment with #", c.String("known"), number, wire.Quote(line))
		}
		ids = append(ids, id)
		return mistake
	})
	if err != nil && mistake == nil {
		return nil, fmt.Errorf("cannot read the known snapshots: %w", err)
	}
	return ids, mistake
}

// typedDigest reads a digest as people paste it: in any case, with or without sha256:.
func typedDigest(text string) (digest string, ok bool) {
	digest = "sha256:" + strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:")
	_, err := wire.Parse[wire.Digest](digest)
	return digest, err == nil
}

// firstHead is the head of an archive before its first import.
var firstHead = wire.Digest{}.String()

// readHeadFile returns [firstHead], with a warning, if there is no such file yet.
func readHeadFile(c *frame.Call, path string) (string, error) {
	text, err := files.ReadText(path, 4<<10)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := files.Resolve(path); err != nil {
			return "", fmt.Errorf("cannot find the folder of the head file: %w", err)
		}
		c.Warn("warning: there is no %s, so this is taken for the first night; a removed snapshot would not show", path)
		return firstHead, nil
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the head: %w", err)
	}
	head, ok := typedDigest(string(text))
	if !ok {
		return "", fmt.Errorf("%s does not hold one whole digest and nothing else, as `archive head` prints it; restore it, or delete it to start afresh", path)
	}
	return head, nil
}

// partOfADigest keeps a digest that was cut short from passing for a file that is not there yet.
var partOfADigest = regexp.MustCompile(`(?i)^\s*(sha256:.*|[0-9a-f]{8,}|)\s*$`)

// readSince reads --since as a head, or as a file that holds one.
func readSince(c *frame.Call) (string, error) {
	text := c.String("since")
	if head, ok := typedDigest(text); ok {
		return head, nil
	}
	if partOfADigest.MatchString(text) {
		return "", c.UsageError("--since %q is not a whole digest, as `archive head` prints it; for a file of that name, put ./ before it", text)
	}
	return readHeadFile(c, text)
}
