package cli

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

// What the help calls a local path must have been declared as one.
func TestEveryLocalPathRefusesAURL(t *testing.T) {
	t.Chdir(t.TempDir())
	pathFlag := regexp.MustCompile("`(FILE|DB|DIR|FOLDER|BUNDLE|KEY|SITE)`")
	// Any operand that is not named here is held to be a path.
	otherOperands := strings.Fields(`ACTION AGREEMENT CLIENT COMMAND COPY KEY NEW OLD ORIGIN PARTY
		SERVICE SHELL SNAPSHOT URL sqlite|postgres`)
	tried := 0
	wantRefusal := func(name string, args ...string) {
		tried++
		var out strings.Builder
		code := run(t.Context(), args, strings.NewReader(""), &out, &out)
		said := out.String()
		refused := code == cmdutil.ExitUnchecked && strings.Contains(said, name+" cannot be a URL")
		if !refused || strings.Contains(said, "hunter2") {
			t.Errorf("%q exits %d with %s", args, code, said)
		}
	}
	var visit func(words []string, members []*cli.Command)
	visit = func(words []string, members []*cli.Command) {
		for _, command := range members {
			words := append(slices.Clip(words), command.Name)
			visit(words, command.Subcommands)
			operands := strings.Fields(command.ArgsUsage)
			for _, url := range []string{"s3://inbox/tonight", "HTTPS://user:hunter2@127.0.0.1/a"} {
				for _, flag := range command.Flags {
					usage := flag.(cli.DocGenerationFlag).GetUsage()
					readsURL := strings.Contains(usage, "://") || strings.HasPrefix(usage, "the service's store")
					if name := "--" + flag.Names()[0]; pathFlag.MatchString(usage) && !readsURL {
						wantRefusal(name, slices.Concat(words, operands, []string{name, url})...)
					}
				}
				for i, operand := range operands {
					if name := strings.Trim(operand, "[.]"); !slices.Contains(otherOperands, name) {
						wantRefusal(name, slices.Concat(words, operands[:i], []string{url}, operands[i+1:])...)
					}
				}
			}
		}
	}
	visit(nil, commands())
	wantRefusal("BUNDLE", "import", "first", "s3:/inbox", "--archive", "a.db")
	t.Setenv("ODEXA_TRUST", "s3://inbox/trust.json")
	wantRefusal("--trust", "trust", "list")
	t.Setenv("ODEXA_CACHE", "s3://inbox/cache")
	wantRefusal("$ODEXA_CACHE", "archive", "head", "--archive", "s3://")
	if made, err := os.ReadDir("."); len(made) > 0 || err != nil || tried < 200 {
		t.Errorf("%d command lines left %v, %v", tried, made, err)
	}
}
