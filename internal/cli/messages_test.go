package cli

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

var (
	codeSpan  = regexp.MustCompile("`([^`]+)`|<(?:code|pre)[^>]*>([^<]+)<")
	namedFlag = regexp.MustCompile("(?:^|[\\s(`\"'>])(--[a-z][a-z0-9-]*[a-z0-9])")
	// afterProgram finds a command line outside a code span, which runs to the end of its line.
	afterProgram = regexp.MustCompile("(?m)(?:^|[\\s(\"'>])" + cmdutil.Name + " ([a-z][^`|<#;&)\n]*)")
	styles       = regexp.MustCompile(`(?s)<style.*?</style>|var\(--[a-z0-9-]+\)|--[a-z0-9-]+:\S|<!--.*?-->`)
	plainWord    = regexp.MustCompile(`^[a-z][a-z-]*$`)
	// otherPrograms are those whose command lines a message may show.
	otherPrograms = []string{
		"openssl", "go", "zstd", "tar", "sha256sum", "shasum", "sqlite3", "chmod", "curl", "nginx", "aws",
		"ssh-add", "vault",
	}
)

// wrongNames returns the commands and flags in a text that do not exist. A flag that
// stands with no command must be one of flags.
func wrongNames(root *cli.Command, text string, flags []string) (wrong []string) {
	text = styles.ReplaceAllString(text, " ")
	text = codeSpan.ReplaceAllStringFunc(text, func(span string) string {
		match := codeSpan.FindStringSubmatch(span)
		words := strings.Fields(match[1] + match[2])
		switch {
		case len(words) == 0 || slices.Contains(otherPrograms, words[0]):
		case words[0] == cmdutil.Name:
			wrong = append(wrong, wrongInLine(root, words[1:])...)
		case root.Command(words[0]) != nil || len(words) > 1 && plainWord.MatchString(words[0]) && plainWord.MatchString(strings.TrimLeft(words[1], "-")):
			wrong = append(wrong, wrongInLine(root, words)...)
		default:
			return span
		}
		return " "
	})
	text = afterProgram.ReplaceAllStringFunc(text, func(line string) string {
		words := strings.Fields(afterProgram.FindStringSubmatch(line)[1])
		if root.Command(words[0]) == nil { // a sentence about the program
			return line
		}
		wrong = append(wrong, wrongInLine(root, words)...)
		return " "
	})
	for _, match := range namedFlag.FindAllStringSubmatch(text, -1) {
		if !slices.Contains(flags, match[1]) {
			wrong = append(wrong, match[1])
		}
	}
	return wrong
}

// wrongInLine takes the words of a command line, after the program's name.
func wrongInLine(command *cli.Command, words []string) (wrong []string) {
	for _, word := range words {
		flag := namedFlag.FindStringSubmatch(word)
		switch {
		case flag != nil && !slices.Contains(flagsUnder(command), flag[1]):
			wrong = append(wrong, flag[1]+" in "+strconv.Quote(strings.Join(words, " ")))
		case len(command.Subcommands) > 0 && plainWord.MatchString(word):
			if command = command.Command(word); command == nil {
				return append(wrong, word+" in "+strconv.Quote(strings.Join(words, " ")))
			}
		}
	}
	return wrong
}

func flagsUnder(commands ...*cli.Command) (flags []string) {
	for _, command := range commands {
		flags = slices.Concat(flags, cmdutil.FlagNames(command), flagsUnder(command.Subcommands...))
	}
	return flags
}

func TestTheSearchForWrongNamesFindsThem(t *testing.T) {
	root := &cli.Command{Subcommands: commands()}
	for text, want := range map[string]int{
		"run `archive check --kept FILE`, or add --json":    0,
		"run `archive check --stamped-within 48h`":          1,
		"run `archive verify`":                              1,
		"run `archiv check`":                                1,
		"<code>odexa-evidence trust list --dry-run</code>":  1,
		"  odexa-evidence verify b.zst --known known.txt\n": 1,
		"add --out": 1,
	} {
		if wrong := wrongNames(root, text, []string{"--json"}); len(wrong) != want {
			t.Errorf("%q gave %q", text, wrong)
		}
	}
}

func TestHelpNamesOnlyItsOwnFlagsAndRealCommands(t *testing.T) {
	root := &cli.Command{Subcommands: commands()}
	eachLeaf("", root.Subcommands, func(name string, leaf *cli.Command) {
		texts := []string{leaf.Usage, leaf.Description}
		for _, flag := range leaf.Flags {
			texts = append(texts, flag.(cli.DocGenerationFlag).GetUsage())
		}
		for _, text := range texts {
			for _, wrong := range wrongNames(root, text, cmdutil.FlagNames(leaf)) {
				t.Errorf("the help of %q names %s", name, wrong)
			}
		}
	})
}

// A flag in a family's package must be one of that family's, unless its command is named.
func TestMessagesAndPagesNameOnlyRealCommandsAndFlags(t *testing.T) {
	root := &cli.Command{Subcommands: commands()}
	families := map[string]string{"auditing": "Auditing", "archiving": "Archiving", "exporting": "Exporting", "exchanging": "Running the exchange"}
	texts := 0
	err := filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if slices.Contains([]string{".git", ".ci", "docs", "fixtures", "scripts", "testdata", "testutil"}, entry.Name()) && entry.IsDir() {
			return fs.SkipDir
		}
		family := families[filepath.Base(filepath.Dir(path))]
		members := slices.DeleteFunc(slices.Clone(root.Subcommands), func(c *cli.Command) bool { return family != "" && c.Category != family })
		flags := flagsUnder(members...)
		for _, text := range textsIn(t, path) {
			texts++
			for _, wrong := range wrongNames(root, text, flags) {
				t.Errorf("%s names %s", path, wrong)
			}
		}
		return nil
	})
	if err != nil || texts < 1000 {
		t.Fatalf("read %d texts: %v", texts, err)
	}
}

// textsIn returns a page or a script whole, and the strings of a Go file.
func textsIn(t *testing.T, path string) (texts []string) {
	switch extension := filepath.Ext(path); {
	case extension == ".html" || extension == ".js" || extension == ".txt":
		return []string{readPage(t, strings.TrimPrefix(filepath.ToSlash(path), "../../"))}
	case extension != ".go" || strings.HasSuffix(path, "_test.go"):
		return nil
	}
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	seen := map[ast.Node]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		if expression, ok := node.(ast.Expr); ok && !seen[node] {
			if text := joined(expression, seen); strings.Trim(text, unknownText) != "" {
				texts = append(texts, strings.ReplaceAll(text, "`%s ", "`"+cmdutil.Name+" "))
			}
		}
		return true
	})
	return texts
}

// unknownText stands for what is known only when the program runs.
const unknownText = "…"

// joined returns the text of a sum of strings, and marks its parts as seen.
func joined(expression ast.Expr, seen map[ast.Node]bool) string {
	seen[expression] = true
	switch e := expression.(type) {
	case *ast.BinaryExpr:
		return joined(e.X, seen) + joined(e.Y, seen)
	case *ast.BasicLit:
		text, _ := strconv.Unquote(e.Value) // a number has no text
		return text
	case *ast.SelectorExpr:
		if owner, ok := e.X.(*ast.Ident); ok && owner.Name == "cmdutil" && e.Sel.Name == "Name" {
			return cmdutil.Name
		}
	}
	return unknownText
}

func TestAPortfolioReportAdvisesOnlyACommandThatHasTheFlag(t *testing.T) {
	d := newDesk(t)
	root := &cli.Command{Subcommands: commands()}
	for _, flag := range []string{"--stamp=b.ers", "--stamped-within=48h", "--reference-crypto"} {
		output := d.run(2, "is for one snapshot", "report", "--archive", "a.db", "--out", "page.html", flag)
		for _, advice := range codeSpan.FindAllStringSubmatch(output, -1) {
			words := strings.Fields(strings.TrimPrefix(advice[1], cmdutil.Name))
			if wrong := wrongInLine(root, append(words, flag)); len(wrong) > 0 {
				t.Errorf("%s advises %q", output, wrong)
			}
		}
	}
}
