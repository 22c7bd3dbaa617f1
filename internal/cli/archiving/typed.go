package archiving

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"

	"github.com/odexaevidence/odexa-evidence/internal/archive/history"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// firstHead is the head of an archive before its first import.
var firstHead = wire.Digest{}.String()

// readHeadFile returns [firstHead], with a warning, if there is no such file yet.
func readHeadFile(c *cmdutil.Call, path string) (string, error) {
	head, err := history.ReadHead(path)
	if errors.Is(err, fs.ErrNotExist) {
		if !mayNameFile(path) {
			return "", c.UsageError("there is no head file %q, and that reads as a time, a digest or a slip; "+
				"for a file that is not there yet, put ./ before its name", path)
		}
		if _, err := files.Resolve(path); err != nil {
			return "", fmt.Errorf("cannot find the folder of the head file: %w", err)
		}
		c.Warn("warning: there is no %s, so this is taken for the first night; a removed snapshot would not show", path)
		return firstHead, nil
	}
	return head, err
}

// What people and scripts put where a head belongs, other than a file's name.
var (
	partOfADigest = regexp.MustCompile(`(?i)^\s*(sha-?256[:=\s].*|[0-9a-f]{8,}(\.\.\.|…)?|[0-9a-z]{40,}|)\s*$`)
	// A wildcard or a variable that no shell expanded, or standard input.
	unexpanded = regexp.MustCompile(`[*?]|^[$%{<]|^-$`)
	// A time, a duration or a count starts with a digit, or has a space or one of these words.
	likeAValue = regexp.MustCompile(`^[-+@#]?\d|^[^/\\]*\s[^/\\]*$|^P(T?\d+[A-Z])+$|^HEAD([~^]\d*)?$|(?i)^(` +
		`now|today|tonight|yesterday|last(.?(night|week|month|year))?|latest|null|nil|none|undefined|true|false|` +
		`(mon|tues|wednes|thurs|fri|satur|sun)day|` +
		`(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)` +
		`[-/.,\d]*)$`)
	fileExtension = regexp.MustCompile(`\.[A-Za-z][A-Za-z0-9]*$`)
)

// mayNameFile keeps a mistyped value from passing for a head file that is not there
// yet, since the first night checks no head.
func mayNameFile(text string) bool {
	if partOfADigest.MatchString(text) || unexpanded.MatchString(text) {
		return false
	}
	return fileExtension.MatchString(text) || !likeAValue.MatchString(text)
}

// readSince reads --since as a head, or as a file that holds one.
func readSince(c *cmdutil.Call) (string, error) {
	text := c.String("since")
	if head, ok := history.TypedDigest(text); ok {
		return head, nil
	}
	if partOfADigest.MatchString(text) {
		return "", c.UsageError(
			"--since %q is not a whole digest, as `archive head` prints it; for a file of that name, put ./ before it",
			text)
	}
	return readHeadFile(c, text)
}
