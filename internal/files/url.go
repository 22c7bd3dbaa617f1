package files

import "regexp"

// A scheme has two letters or more, since C://a is a path on Windows.
var urlStart = regexp.MustCompile(`(?i)^\s*(s3:|[a-z][a-z0-9+.-]+://)`)

// IsURL reports whether a name is meant as a URL, even as a mistyped one of a
// bucket. Taken as a path, s3://inbox would be a local folder called "s3:".
func IsURL(name string) bool { return urlStart.MatchString(name) }
