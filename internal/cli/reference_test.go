package cli

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

var update = flag.Bool("update", false, "rewrite docs/commands.md and the recorded outputs")

const referenceTop = `# Commands

<!-- Generated: go test ./internal/cli -run TestCommandReference -update -->

Every command takes ` + "`--json`, and `--help`" + ` for more detail and an example.
[Scripts and CI](ci.md#exit-codes) has the exit codes, the conventions and the files that are accepted.
`

const outputTop = `
## Output

These are the members and columns that each command line prints for the demo's files.
[Portfolio](portfolio.md) explains those of an archive's questions, and [the format](format.md#8-metrics) the metrics.
Believe nothing that ` + "`inspect` prints unless `verified`" + ` is true.

| Command | Members or columns |
|---|---|
`

func TestCommandReference(t *testing.T) {
	want := referenceTop + flagReference() + outputReference(newDesk(t))
	if t.Failed() {
		return
	}
	if *update {
		if err := os.WriteFile("../../docs/commands.md", []byte(want), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if readPage(t, "docs/commands.md") != want {
		t.Error("docs/commands.md is out of date; run: go test ./internal/cli -run TestCommandReference -update")
	}
}

// flagReference has a section for each command, and in it a row for each flag.
func flagReference() string {
	var text strings.Builder
	var category string
	for _, top := range commands() {
		if top.Category != category && !top.Hidden {
			category = top.Category
			fmt.Fprintf(&text, "\n## %s\n", category)
		}
		eachLeaf("", []*cli.Command{top}, func(name string, leaf *cli.Command) {
			typed := strings.TrimSpace(name + " " + leaf.ArgsUsage)
			fmt.Fprintf(&text, "\n### %s\n\n`%s`: %s.\n", name, typed, leaf.Usage)
			header := "\n| Flag | Meaning | Default |\n|---|---|---|\n"
			for _, f := range leaf.Flags {
				if f.Names()[0] != "json" {
					text.WriteString(header + flagRow(f.(cli.DocGenerationFlag)))
					header = ""
				}
			}
		})
	}
	return text.String()
}

var placeholder = regexp.MustCompile("`([^`]*)`")

// flagRow gives a flag as it is typed, what it does, and where its value otherwise comes from.
func flagRow(f cli.DocGenerationFlag) string {
	typed, usage := "--"+f.Names()[0], f.GetUsage()
	if value := placeholder.FindStringSubmatch(usage); value != nil {
		typed, usage = typed+" "+value[1], strings.Replace(usage, value[0], value[1], 1)
	}
	var defaults []string
	for _, variable := range f.GetEnvVars() {
		defaults = append(defaults, "`$"+variable+"`")
	}
	if value := f.GetValue(); value != "" && value != "0" {
		defaults = append(defaults, "`"+value+"`")
	}
	usage = strings.ReplaceAll(usage, "|", `\|`)
	return fmt.Sprintf("| `%s` | %s | %s |\n", typed, usage, strings.Join(defaults, ", or else "))
}

// outputReference lists the JSON members and CSV columns that the commands print for the demo's files.
func outputReference(d *desk) string {
	d.run(0, "", "demo", ".")
	var text strings.Builder
	text.WriteString(outputTop)
	row := func(label string, names []string) {
		fmt.Fprintf(&text, "| %s | `%s` |\n", label, strings.Join(names, "`, `"))
	}
	for _, line := range []string{
		"verify breach.odexa.tar.zst --json",
		"report breach.odexa.tar.zst --out page.html --json",
		"import breach.odexa.tar.zst --archive new.db --json",
		"metrics breach.odexa.tar.zst --json",
		"metrics breach.odexa.tar.zst --csv copies",
		"metrics breach.odexa.tar.zst --csv findings",
		"metrics breach.odexa.tar.zst --csv gaps",
		"inspect breach.odexa.tar.zst --json",
	} {
		first := d.firstLine(0, line)
		if strings.HasSuffix(line, "--json") {
			row("`"+line+"`", d.members(first))
		} else {
			row("`"+line+"`", strings.Split(string(first), ","))
		}
	}
	failure := d.firstLine(1, "metrics tampered.odexa.tar.zst --json")
	var failed struct{ Faults []json.RawMessage }
	d.must(json.Unmarshal(failure, &failed))
	row("A command that fails, with `--json`", d.members(failure))
	row("Each of `faults`", d.members(failed.Faults[0]))
	return text.String()
}

// firstLine runs a command line that must exit with code, and returns the first line of its standard output.
func (d *desk) firstLine(code int, line string) []byte {
	cmd := d.command(cmdutil.Name, strings.Fields(line)...)
	output, err := cmd.Output()
	if cmd.ProcessState.ExitCode() != code {
		d.Fatalf("%s: %v, want exit %d", line, err, code)
	}
	first, _, _ := bytes.Cut(output, []byte("\n"))
	return bytes.TrimSpace(first)
}

// members returns the names in a JSON object, in their order.
func (d *desk) members(object []byte) (names []string) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, err := decoder.Token()
	d.must(err)
	for decoder.More() {
		name, err := decoder.Token()
		d.must(err)
		d.must(decoder.Decode(new(json.RawMessage)))
		names = append(names, name.(string))
	}
	return names
}
