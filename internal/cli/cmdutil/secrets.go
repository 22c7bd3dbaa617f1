package cmdutil

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

const notShown = "(not shown, since it may be a secret)"

// refuseSecrets keeps a private key or a credential from any code that might
// repeat it. A shell may have split one into several arguments.
func refuseSecrets(line commandLine, args []string) error {
	if !files.HoldsSecret(strings.Join(args, " ")) {
		return nil
	}
	for _, flag := range line.flags {
		if flagName.MatchString(flag.name) && files.HoldsSecret(flag.value) {
			return fmt.Errorf("--%s: %w", flag.name, files.ErrSecretAsName)
		}
	}
	return files.ErrSecretAsName
}

var flagName = regexp.MustCompile(`^[a-z-]{1,20}$`)

// IsSecretAsName says that no file has this name, and that it looks like a bare secret.
func IsSecretAsName(name string) bool {
	return files.MayBeSecret(name) && isMissing(name)
}

// passwordInURL finds user:PASSWORD@, whatever the password holds, and password=PASSWORD
// in any case and spacing. The end of that depends on the syntax, so it takes all that follows.
var passwordInURL = regexp.MustCompile(`(?is):/+[^:/]*(:.+@)|(password\s*=.+)`)

// HoldsPassword says that no file has this name, and that it is a URL with a password.
func HoldsPassword(name string) bool {
	return passwordInURL.MatchString(name) && isMissing(name)
}

func isMissing(name string) bool {
	_, err := os.Lstat(name)
	return err != nil
}

// passwordsIn lists the passwords of the arguments' URLs, each with the
// punctuation that tells it from the same word elsewhere in a message.
func passwordsIn(args []string) (passwords []string) {
	for _, arg := range args {
		for _, match := range passwordInURL.FindAllStringSubmatch(arg, -1) {
			password := match[1] + match[2]
			quoted := strconv.Quote(password)
			passwords = append(passwords, password, quoted[1:len(quoted)-1])
		}
	}
	return passwords
}

// hideSecrets takes out of a message any URL's password, and any bare secret that
// was given for a path.
func (s *session) hideSecrets(message string) string {
	for _, password := range s.passwords {
		hidden := "password=…"
		if password[0] == ':' {
			hidden = ":…@"
		}
		message = strings.ReplaceAll(message, password, hidden)
	}
	for _, typed := range s.paths {
		if path := typed.path; IsSecretAsName(path) {
			message = strings.NewReplacer(strconv.Quote(path), notShown,
				strings.TrimSpace(path), notShown).Replace(message)
		}
	}
	return message
}

// quoteTyped quotes an argument that makes no sense in its place.
func quoteTyped(arg string) string {
	if IsSecretAsName(arg) {
		return notShown
	}
	return strconv.Quote(arg)
}
