package history

import (
	"fmt"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// TypedDigest reads a digest as people paste it: in any case, with or without sha256:.
func TypedDigest(text string) (digest string, ok bool) {
	digest = "sha256:" + strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "sha256:")
	_, err := wire.Parse[wire.Digest](digest)
	return digest, err == nil
}

// ReadHead reads a head file. If there is none, the error matches [fs.ErrNotExist].
func ReadHead(path string) (string, error) {
	text, err := files.ReadText(path, 4<<10)
	if err != nil {
		return "", fmt.Errorf("cannot read the head: %w", err)
	}
	head, ok := TypedDigest(string(text))
	if !ok {
		return "", fmt.Errorf("%s does not hold one whole digest and nothing else, as `archive head` prints it; "+
			"restore it, or delete it to start afresh", path)
	}
	return head, nil
}

// WriteHead replaces a head file.
func WriteHead(path, head string) error {
	return files.WriteBytes(path, files.Mode{Replace: true}, []byte(head+"\n"))
}
