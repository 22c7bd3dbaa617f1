package cli

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md and the recorded outputs")

const referenceMarker = "<!-- The rest is generated: go test ./internal/cli -run TestCommandReference -update -->\n"

func TestCommandReference(t *testing.T) {
	page := readPage(t, "docs/commands.md")
	written, _, _ := strings.Cut(page, referenceMarker)
	want := written + referenceMarker + commandReference()
	if *update {
		if err := os.WriteFile("../../docs/commands.md", []byte(want), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if page != want {
		t.Error("docs/commands.md is out of date; run: go test ./internal/cli -run TestCommandReference -update")
	}
}

var placeholder = regexp.MustCompile("`([^`]*)`")

// flagWords returns a flag as it is typed, and what it does.
func flagWords(f cli.Flag) (typed, usage string) {
	typed, usage = "--"+f.Names()[0], f.(cli.DocGenerationFlag).GetUsage()
	if value := placeholder.FindStringSubmatch(usage); value != nil {
		typed, usage = typed+" "+value[1], strings.Replace(usage, value[0], value[1], 1)
	}
	if text, ok := f.(*cli.StringFlag); ok && text.Value != "" {
		usage += " (default `" + text.Value + "`)"
	}
	return "`" + typed + "`", usage
}

// commandReference has a row a command. A flag that three or more commands
// take in the same sense is explained once, at the end.
func commandReference() string {
	uses := map[string]int{}
	eachLeaf("", commands(), func(_ string, leaf *cli.Command) {
		for _, f := range leaf.Flags {
			typed, usage := flagWords(f)
			uses[typed+" | "+usage]++
		}
	})
	var text strings.Builder
	var category string
	var shared []string
	for _, top := range commands() {
		if top.Category != category && !top.Hidden {
			category = top.Category
			fmt.Fprintf(&text, "\n### %s\n\n| Command | Flags |\n|---|---|\n", category)
		}
		eachLeaf("", []*cli.Command{top}, func(name string, leaf *cli.Command) {
			var own, common []string
			for _, f := range leaf.Flags {
				typed, usage := flagWords(f)
				row := typed + " | " + usage
				if uses[row] < 3 {
					own = append(own, typed+": "+usage)
					continue
				}
				shared = append(shared, row)
				if typed != "`--json`" {
					common = append(common, typed)
				}
			}
			if len(common) > 0 {
				own = append(own, strings.Join(common, ", "))
			}
			escape := strings.NewReplacer("|", `\|`).Replace
			fmt.Fprintf(&text, "| `%s`<br>%s | %s |\n", escape(strings.TrimSpace(name+" "+leaf.ArgsUsage)), escape(leaf.Usage), escape(strings.Join(own, "<br>")))
		})
	}
	slices.Sort(shared)
	return text.String() + "\n### Shared flags\n\n| Flag | Meaning |\n|---|---|\n| " + strings.Join(slices.Compact(shared), " |\n| ") + " |\n"
}
