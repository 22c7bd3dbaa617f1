package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// These guides run servers, and have tests of their own.
var guidesTestedElsewhere = []string{
	"exchange.md", "exchange-api.md", "gateway.md", "operator.md", "custody.md", "crawler.md", "paywall.md",
}

// preludes make the files that a page takes for granted.
var preludes = map[string]string{
	"docs/archive.md": "odexa-evidence demo .; mkdir inbox; cp breach.odexa.tar.zst inbox\n",
}

var (
	shellBlock   = regexp.MustCompile("(?ms)^```sh\n(.*?)^```$")
	outputBlock  = regexp.MustCompile("(?ms)^```output\n(.*?)^```$")
	expectedExit = regexp.MustCompile(`(?m)^(.*\S) +# exits (\d)\b.*$`)
	// shownCommand finds a command line in a code span or any kind of block.
	shownCommand = regexp.MustCompile("(?m)(?:^|[` (])" + cmdutil.Name + " ([a-z][^`|>#;&)\n]*)")
)

func readPage(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func manualPages(t *testing.T) []string {
	guides, err := filepath.Glob("../../docs/*.md")
	if err != nil || len(guides) == 0 {
		t.Fatalf("found no guides: %v", err)
	}
	pages := []string{"README.md"}
	for _, guide := range guides {
		pages = append(pages, "docs/"+filepath.Base(guide))
	}
	return pages
}

// A page's sh blocks run in order in one shell, in a scratch folder that links
// to the clone's docs, fixtures and internal. Every command must succeed, but
// for a line that ends in "# exits N". Other kinds of block are not run,
// but the commands must print each output block, in which … is any text.
func TestShellBlocksInTheManualRun(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		script := preludes[page]
		for _, block := range shellBlock.FindAllStringSubmatch(readPage(t, page), -1) {
			script += expectedExit.ReplaceAllString(block[1], `status=0; $1 || status=$$?; test $$status = $2`)
		}
		if script == "" || slices.Contains(guidesTestedElsewhere, filepath.Base(page)) {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			for _, tool := range []string{"bash", "jq", "openssl", "python3", "sqlite3", "zstd"} {
				if _, err := exec.LookPath(tool); err != nil && (tool == "bash" || strings.Contains(script, tool+" ")) {
					t.Skipf("needs %s", tool)
				}
			}
			shell := exec.CommandContext(t.Context(), "bash", "-euxo", "pipefail", "-c", script)
			shell.Dir, shell.Env = t.TempDir(), append(os.Environ(), "GORACE=atexit_sleep_ms=0", "ODEXA_TRUST=", "ODEXA_ARCHIVE=", "ODEXA_KNOWN=")
			for _, folder := range []string{"docs", "fixtures", "internal"} {
				target, err := filepath.Abs(filepath.Join("..", "..", folder))
				if err == nil {
					err = os.Symlink(target, filepath.Join(shell.Dir, folder))
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			output, err := shell.CombinedOutput()
			if err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			for _, block := range outputBlock.FindAllStringSubmatch(readPage(t, page), -1) {
				pattern := "(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(block[1]), "…", ".*")
				if !regexp.MustCompile(pattern).Match(output) {
					t.Errorf("the page shows\n%s\nbut the commands print\n%s", block[1], output)
				}
			}
		})
	}
}

// eachLeaf visits the commands that do something.
func eachLeaf(prefix string, members []*cli.Command, visit func(name string, leaf *cli.Command)) {
	for _, member := range members {
		if len(member.Subcommands) > 0 {
			eachLeaf(prefix+member.Name+" ", member.Subcommands, visit)
		} else if !member.Hidden {
			visit(prefix+member.Name, member)
		}
	}
}

// checkNamesExist compares a command line that cannot be run with the command tree.
func checkNamesExist(t *testing.T, where, line string) {
	t.Helper()
	found := &cli.Command{Subcommands: commands()}
	for word := range strings.FieldsSeq(line) {
		flag, _, _ := strings.Cut(word, "=")
		if strings.HasPrefix(word, "--") && word != "--" && !slices.Contains(cmdutil.FlagNames(found), flag) {
			t.Errorf("%s shows %q, which has no flag %s", where, line, flag)
		} else if len(found.Subcommands) > 0 && !strings.HasPrefix(word, "-") {
			if found = found.Command(word); found == nil {
				t.Errorf("%s shows %q, but there is no command %q", where, line, word)
				return
			}
		}
	}
}

func TestEveryCommandHasAnExampleOfItself(t *testing.T) {
	eachLeaf("", commands(), func(name string, leaf *cli.Command) {
		_, examples, _ := strings.Cut(leaf.Description, "Example:\n")
		if !strings.Contains(examples, cmdutil.Name+" "+name) {
			t.Errorf("the help of %q has no example of it", name)
		}
		for _, match := range shownCommand.FindAllStringSubmatch(examples, -1) {
			checkNamesExist(t, "the help of "+name, match[1])
		}
	})
}

func TestRecipesThatCannotRunHereNameRealFlags(t *testing.T) {
	for _, page := range []string{"docs/auditor.md", "docs/provider.md", "docs/ci.md", "docs/bucket.md"} {
		for _, match := range shownCommand.FindAllStringSubmatch(readPage(t, page), -1) {
			checkNamesExist(t, page, match[1])
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	heading := regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, page := range append(manualPages(t), "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md") {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(readPage(t, page), ""), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			isAnchor := func(title []string) bool {
				return anchor == strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")
			}
			if _, err := os.Stat(filepath.Join("..", "..", target)); err != nil {
				t.Errorf("%s links to %s, which is not there", page, target)
			} else if anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(readPage(t, target), -1), isAnchor) {
				t.Errorf("%s links to #%s, which %s does not have", page, anchor, target)
			}
		}
	}
}

func TestFaultsPageIsComplete(t *testing.T) {
	page := strings.ToLower(readPage(t, "docs/faults.md"))
	rows := 0
	want := func(code, words string) {
		rows++
		if !regexp.MustCompile("(?m)^\\| `" + code + "` \\|.* " + regexp.QuoteMeta(strings.ToLower(words)) + " \\|").MatchString(page) {
			t.Errorf("docs/faults.md needs a row for %s with: %s", code, words)
		}
	}
	for code, hint := range wire.Hints {
		want(string(code), hint)
	}
	for reason, meaning := range report.Reasons {
		want(reason, meaning)
	}
	for _, words := range report.Findings {
		want(string(words.Kind), words.Meaning)
	}
	for kind, words := range report.Gaps {
		want(string(kind), words.Meaning)
	}
	if got := strings.Count(page, "\n| `"); got != rows {
		t.Errorf("docs/faults.md has %d codes, and the program %d", got, rows)
	}
}

func TestTheCheckByHandDoesNotCallThisProgram(t *testing.T) {
	_, section, found := strings.Cut(readPage(t, "docs/auditor.md"), "## Check a digest and a signature by hand")
	section, _, _ = strings.Cut(section, "\n## ")
	if !found || strings.Contains(section, cmdutil.Name+" ") {
		t.Error("the section is gone, or runs the program that it is to check")
	}
}

// Some builds of openssl write explicit parameters unless they are told, and Go refuses those.
func TestEveryCertificateInTheManualHasANamedCurve(t *testing.T) {
	for _, page := range manualPages(t) {
		for line := range strings.Lines(readPage(t, page)) {
			if strings.Contains(line, "ec_paramgen_curve") && !strings.Contains(line, "ec_param_enc:named_curve") {
				t.Errorf("%s: %s", page, line)
			}
		}
	}
}

func TestTheCIGuidePinsNoActionThatRunsOnNode20(t *testing.T) {
	firstOnNode24 := map[string]int{"actions/checkout": 5, "actions/setup-go": 6, "actions/upload-artifact": 6}
	pins := regexp.MustCompile(`uses: (\S+)@v(\d+)`).FindAllStringSubmatch(readPage(t, "docs/ci.md"), -1)
	if len(pins) == 0 {
		t.Fatal("the guide pins no action")
	}
	for _, pin := range pins {
		version, err := strconv.Atoi(pin[2])
		first, known := firstOnNode24[pin[1]]
		if err != nil || !known || version < first {
			t.Errorf("%q is not known to run on Node 24", pin[0])
		}
	}
}
