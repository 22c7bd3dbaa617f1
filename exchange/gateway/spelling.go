package gateway

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// rawPath returns a request's path as it came. Only a bare # is encoded, since some servers would end the path there.
func rawPath(u *url.URL) string {
	if path, err := url.PathUnescape(u.RawPath); err != nil || path != u.Path {
		return u.EscapedPath()
	}
	return strings.ReplaceAll(u.RawPath, "#", "%23")
}

// segment is a part of a path, rid of the differences that some server or file system overlooks: encoding, case and the
// forms of Unicode.
type segment string

// maxEncodings is how often a path may have been percent-encoded.
const maxEncodings = 3

// segmentsOf splits a percent-encoded path. Its error completes "the path ...".
func segmentsOf(path string) ([]segment, error) {
	plain, err := decodeFully(path)
	if err != nil {
		return nil, err
	}
	plain = strings.Map(foldRune, cases.Fold().String(plain))
	switch {
	case !strings.HasPrefix(path, "/"):
		return nil, errors.New("does not begin with a slash")
	case strings.HasPrefix(plain, "//"):
		return nil, errors.New("begins with two slashes") // to some, a host follows
	case strings.Contains(plain, ";") && strings.Count(plain, "/") != strings.Count(path, "/"):
		return nil, errors.New("has a semicolon and an encoded slash") // either may be read first
	}
	var segments []segment
	for text := range strings.SplitSeq(plain[1:], "/") {
		s := segment(strings.TrimLeft(text, " "))
		if bare := strings.TrimSpace(s.withoutSuffix()); bare == "." || bare == ".." {
			return nil, errors.New("has a dot segment")
		}
		segments = append(segments, s)
	}
	return segments, nil
}

// escapes includes %uXXXX, which IIS reads.
var escapes = regexp.MustCompile(`%[[:xdigit:]]{2}|%[uU][[:xdigit:]]{4}`)

// decodeFully decodes as a chain of servers might, each of them once.
func decodeFully(path string) (string, error) {
	for range maxEncodings + 1 {
		decoded := norm.NFKD.String(escapes.ReplaceAllStringFunc(path, decodeEscape))
		if !utf8.ValidString(decoded) {
			return "", errors.New("is not UTF-8")
		}
		if decoded == path {
			return path, nil
		}
		path = decoded
	}
	return "", errors.New("is percent-encoded again and again")
}

func decodeEscape(escape string) string {
	code, _ := strconv.ParseUint(strings.TrimLeft(escape, "%uU"), 16, 16)
	if len(escape) == len("%00") {
		return string([]byte{byte(code)})
	}
	return string(rune(code))
}

func foldRune(r rune) rune {
	switch {
	case r == '\\':
		return '/'
	case r == '+':
		return ' '
	case r != 0 && unicode.In(r, unicode.Cc, unicode.Cf):
		return -1 // some URL parsers and file systems skip these
	}
	return unicode.ToLower(unicode.ToUpper(r))
}

// suffix begins what some server cuts off: parameters, a query or fragment that was decoded too early, the end of a C
// string, or a stream of NTFS.
var suffix = regexp.MustCompile(`[;?#\x00]|::?\$`)

func (s segment) withoutSuffix() string { return suffix.Split(string(s), 2)[0] }

// name returns the segment without its suffix, and without final dots and spaces, which Windows drops.
func (s segment) name() string { return strings.TrimRight(s.withoutSuffix(), ". ") }

// named returns the segments without those that a server might skip.
func named(segments []segment) []segment {
	return slices.DeleteFunc(slices.Clone(segments), func(s segment) bool { return s.name() == "" })
}

func (s segment) mayBe(other segment) bool {
	return s.name() == other.name() || s.mayAbbreviate(other)
}

func (s segment) mayBeginWith(start segment) bool {
	return strings.HasPrefix(string(s), string(start)) || s.mayAbbreviate(start)
}

// shortName is a name such as ARTICL~1, which Windows makes from a long one. Only its first two letters are sure to be
// the long name's.
var shortName = regexp.MustCompile(`^([^.]{1,2})[^.]{0,4}~\d+(\.[^.]{1,3})?$`)

func (s segment) mayAbbreviate(long segment) bool {
	parts := shortName.FindStringSubmatch(s.name())
	return parts != nil && (strings.HasPrefix(string(long), parts[1]) || strings.HasPrefix(parts[1], string(long)))
}
