package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// inQuotes also matches a quoted folder to which a script has joined a name.
var inQuotes = regexp.MustCompile(`(?s)^["“]|^['‘].*['’]($|[/\\])`)

// CheckName refuses a path that still has what an env file leaves in a value. Taken as it is, it would name a
// second, empty archive. A file or a folder that really has such a name passes. The error completes "--flag ...".
func CheckName(path string) error {
	if _, err := os.Lstat(path); err == nil {
		return nil
	}
	typed := path
	if dir, name := filepath.Split(path); dir != "" {
		if _, err := os.Stat(dir); err == nil {
			typed = name
		}
	}
	err := strayText(typed)
	if err != nil && MayBeSecret(path) {
		return fmt.Errorf("%w; %w", err, ErrSecretAsName)
	}
	return err
}

func strayText(path string) error {
	switch {
	case strings.ContainsAny(path, "\r\n"):
		return errors.New("has a carriage return or a line end in it, as from an env file saved on Windows; remove that")
	case strings.TrimSpace(path) != path:
		return errors.New("has a space at its start or end; remove that")
	case inQuotes.MatchString(path):
		return errors.New("still has its quotes, as from an env file; remove them")
	}
	return nil
}
