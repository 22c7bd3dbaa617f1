package files

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// ErrSecretAsName is the refusal of a secret that stands in place of a file's name.
var ErrSecretAsName = errors.New("what was given looks like a key or a credential itself, so it is not shown; save it in a file, and give that file's path")

var (
	// A private key as PEM, or the secret member of a JWK or a credential. A shell
	// may have taken the quotes away, or escaped them.
	secretText = regexp.MustCompile(`PRIVATE KEY-----|(?s)\{(.*[\s,])?[\\"']*(d|secret)[\\"']*\s*:`)
	// A bare secret, or a whole file in base64 or hex.
	bareToken = regexp.MustCompile(`^[\w+/=\s-]{26,}$`)
	// Words and numbers, as in a path. Random text is next to never so.
	wordsOnly = regexp.MustCompile(`^([A-Z]?[a-z]{0,20}\d{0,8}([/_ -]|$))+$`)
)

// HoldsSecret reports whether text has a private key or a credential in it.
func HoldsSecret(text string) bool { return secretText.MatchString(text) }

// MayBeSecret is for a name that no file has, so it can afford to doubt more.
func MayBeSecret(name string) bool {
	if HoldsSecret(name) {
		return true
	}
	if folder := filepath.Dir(name); len(folder) > 1 {
		if _, err := os.Stat(folder); err == nil {
			return false
		}
	}
	hasMoreThanSmallLetters := strings.ContainsAny(name, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	return bareToken.MatchString(name) && hasMoreThanSmallLetters && !wordsOnly.MatchString(name)
}

// Open is [os.Open], but its error never repeats a secret given in place of path.
// A path that [CheckName] refuses is not taken for a file that is merely absent.
func Open(path string) (*os.File, error) {
	file, err := os.Open(path)
	failure, failed := errors.AsType[*fs.PathError](err)
	if failed && !errors.Is(err, fs.ErrPermission) && MayBeSecret(path) {
		return nil, fmt.Errorf("%w: %w", failure.Err, ErrSecretAsName)
	}
	if errors.Is(err, fs.ErrNotExist) {
		if stray := CheckName(path); stray != nil {
			return nil, fmt.Errorf("the path %q %w", path, stray)
		}
	}
	return file, err
}
