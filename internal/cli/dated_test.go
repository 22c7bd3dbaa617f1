package cli

import (
	"encoding/json"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
)

func TestEveryAuditingCommandGivesADatedCaseItsResult(t *testing.T) {
	runCases(t, "fixtures/dated")
	runCases(t, "fixtures/rules")
}

func runCases(t *testing.T, folder string) {
	var cases []struct {
		Name, Bundle, Trust, Fault string
		Flags                      []string
		Exit                       int
		Verify                     map[string]any
		Gaps                       any
	}
	if err := json.Unmarshal([]byte(readPage(t, folder+"/cases.json")), &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) {
			d := newDesk(t)
			page := filepath.Join(d.dir, "page.html")
			d.dir = "../../" + folder
			args := slices.Concat([]string{c.Bundle, "--trust", c.Trust}, c.Flags)
			d.run(c.Exit, c.Fault, slices.Concat([]string{"inspect"}, args)...)
			d.run(c.Exit, c.Fault, slices.Concat([]string{"report", "--out", page}, args)...)
			for command, want := range map[string]map[string]any{"verify": c.Verify, "metrics": {"gaps": c.Gaps}} {
				cmd := d.command(cmdutil.Name, slices.Concat([]string{command, "--json"}, args)...)
				output, _ := cmd.Output()
				var got map[string]any
				d.must(json.Unmarshal(output, &got))
				if code := cmd.ProcessState.ExitCode(); code != c.Exit {
					t.Errorf("%s exited %d, want %d", command, code, c.Exit)
				}
				for member, value := range want {
					isStated := command == "verify" || value != nil
					if isStated && !reflect.DeepEqual(got[member], value) {
						t.Errorf("%s gave %s as %v, want %v", command, member, got[member], value)
					}
				}
			}
		})
	}
}
