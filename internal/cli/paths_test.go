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

func TestEveryLocalPathRefusesAURL(t *testing.T) {
	wantEveryPathToRefuse(t, "cannot be a URL", "s3://inbox/tonight", "HTTPS://user:hunter2@127.0.0.1/a")
	wantRefusal(t, "BUNDLE cannot be a URL", "import", "first", "s3:/inbox", "--archive", "a.db")
	t.Setenv("ODEXA_TRUST", "s3://inbox/trust.json")
	wantRefusal(t, "--trust cannot be a URL", "trust", "list")
	t.Setenv("ODEXA_CACHE", "s3://inbox/cache")
	wantRefusal(t, "$ODEXA_CACHE cannot be a URL", "archive", "head", "--archive", "s3://")
}

func TestEveryPathRefusesWhatAnEnvFileLeaves(t *testing.T) {
	wantEveryPathToRefuse(t, "still has its quotes", `"a.db"`, `'data'/a.db`)
	wantEveryPathToRefuse(t, "has a carriage return", "a.db\r", "data\r/a.db")
	for value, cause := range map[string]string{
		`"a.db"`: "still has its quotes", `"s3://inbox/a"`: "still has its quotes",
		"a.db\r": "has a carriage return", "a.db ": "has a space",
	} {
		t.Setenv("ODEXA_ARCHIVE", value)
		wantRefusal(t, "$ODEXA_ARCHIVE "+cause, "import", "inbox")
	}
	t.Setenv("ODEXA_ARCHIVE", "a.db")
	wantRefusal(t, "still has its quotes", "archive", "changes", "--since", `"head.txt"`)
	t.Setenv("ODEXA_CACHE", `"cache"`)
	wantRefusal(t, "$ODEXA_CACHE still has its quotes", "archive", "head", "--archive", "s3://")
}

// wantRefusal runs a command line in an empty folder, which must stay empty.
func wantRefusal(t *testing.T, want string, args ...string) {
	t.Helper()
	var out strings.Builder
	code := run(t.Context(), args, strings.NewReader(""), &out, &out)
	said := out.String()
	if code != cmdutil.ExitUnchecked || !strings.Contains(said, want) || strings.Contains(said, "hunter2") {
		t.Errorf("%q exits %d with %s", args, code, said)
	}
	if made, err := os.ReadDir("."); len(made) > 0 || err != nil {
		t.Fatalf("%q left %v, %v", args, made, err)
	}
}

// What the help calls a local path must have been declared as one.
func wantEveryPathToRefuse(t *testing.T, cause string, values ...string) {
	t.Chdir(t.TempDir())
	pathFlag := regexp.MustCompile("`(FILE|DB|DIR|FOLDER|BUNDLE|KEY|SITE)`")
	// Any operand that is not named here is held to be a path.
	otherOperands := strings.Fields(`ACTION AGREEMENT CASE CLIENT COMMAND COPY KEY NEW OLD ORIGIN PARTY
		SERVICE SHELL SNAPSHOT URL sqlite|postgres`)
	tried := 0
	try := func(name string, args ...string) {
		tried++
		wantRefusal(t, name+" "+cause, args...)
	}
	var visit func(words []string, members []*cli.Command)
	visit = func(words []string, members []*cli.Command) {
		for _, command := range members {
			words := append(slices.Clip(words), command.Name)
			visit(words, command.Subcommands)
			operands := strings.Fields(command.ArgsUsage)
			for _, value := range values {
				for _, flag := range command.Flags {
					usage := flag.(cli.DocGenerationFlag).GetUsage()
					readsURL := strings.Contains(strings.ReplaceAll(usage, "hashivault://", ""), "://") ||
						strings.HasPrefix(usage, "the service's store")
					if name := "--" + flag.Names()[0]; pathFlag.MatchString(usage) && !readsURL {
						try(name, slices.Concat(words, operands, []string{name, value})...)
					}
				}
				for i, operand := range operands {
					isRead := command.Name == "import" && strings.HasPrefix(value, "s3://")
					if name := strings.Trim(operand, "[.]"); !slices.Contains(otherOperands, name) && !isRead {
						try(name, slices.Concat(words, operands[:i], []string{value}, operands[i+1:])...)
					}
				}
			}
		}
	}
	visit(nil, commands())
	if tried < 200 {
		t.Errorf("only %d command lines were tried", tried)
	}
}
