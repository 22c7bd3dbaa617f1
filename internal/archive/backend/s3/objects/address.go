package objects

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const scheme = "s3://"

var bucketName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$`)

// IsAddress reports whether a name is meant as a bucket's, even if it is mistyped.
// A mistyped one must not become a file that vanishes with a CI runner.
func IsAddress(name string) bool { return files.IsURL(name) }

// address is a bucket, and a prefix that is empty or ends in a slash.
type address struct{ bucket, prefix string }

func (a address) String() string { return strings.TrimSuffix(scheme+a.bucket+"/"+a.prefix, "/") }

func parseAddress(name string) (address, error) {
	name = strings.TrimSpace(name)
	// Neither is repeated, since it may hold a key.
	if strings.ContainsAny(name, "@?") {
		return address{}, errors.New("a bucket's name takes no credentials or options; " +
			"give s3://BUCKET/PREFIX, and set the rest in the AWS_* variables")
	}
	if !strings.HasPrefix(strings.ToLower(name), scheme) {
		return address{}, fmt.Errorf("%s is not of the form s3://BUCKET/PREFIX; a server's address goes in AWS_ENDPOINT_URL",
			wire.Quote(name))
	}
	bucket, prefix, _ := strings.Cut(strings.TrimRight(name[len(scheme):], "/"), "/")
	if strings.Contains(bucket, ":") { // it may be a key and its secret
		return address{}, errors.New("a bucket's name has no colon; " +
			"give s3://BUCKET/PREFIX, and put a server's address in AWS_ENDPOINT_URL")
	}
	if !bucketName.MatchString(bucket) || net.ParseIP(bucket) != nil {
		const message = "%s is not the name of a bucket; " +
			"give s3://BUCKET/PREFIX, and put a server's address in AWS_ENDPOINT_URL"
		return address{}, fmt.Errorf(message, wire.Quote(bucket))
	}
	if prefix == "" {
		return address{bucket: bucket}, nil
	}
	const longestPrefix = 900 // of a key's 1,024 bytes
	if len(prefix) > longestPrefix {
		return address{}, fmt.Errorf("the prefix has more than %d bytes", longestPrefix)
	}
	if !utf8.ValidString(prefix) || slices.ContainsFunc(strings.Split(prefix, "/"), isAmbiguous) {
		const message = `the prefix %s has a backslash, a control character, or a part that is empty, "." or ".."; ` +
			`servers differ on what those mean`
		return address{}, fmt.Errorf(message, wire.Quote(prefix))
	}
	return address{bucket, prefix + "/"}, nil
}

func isAmbiguous(part string) bool {
	return part == "" || part == "." || part == ".." ||
		strings.Contains(part, `\`) || strings.ContainsFunc(part, unicode.IsControl)
}
