package cli

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
	"github.com/odexaevidence/odexa-evidence/internal/testutil/s3test"
)

func TestEveryShipmentCaseGivesItsResult(t *testing.T) {
	var cases []struct {
		Name  string
		Holds []string
		Steps []struct {
			Run   []string
			Exit  int
			Fault string
		}
	}
	if err := json.Unmarshal([]byte(readPage(t, "fixtures/shipments/cases.json")), &cases); err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	for i, c := range cases {
		for _, way := range []string{"with a cache", "with none", "in a bucket"} {
			if way != "with a cache" && (testing.Short() || !rounds.Full() && i%4 > 0) {
				continue
			}
			t.Run(c.Name+" "+way, func(t *testing.T) {
				d := newDesk(t)
				db := filepath.Join(d.dir, "a.db")
				if way == "in a bucket" {
					db, d.env = s3test.New(s3test.Plain).URL(), append(d.env, s3test.Env()...)
				}
				d.dir = "../../fixtures/shipments"
				for _, step := range c.Steps {
					if way == "with none" {
						d.env = append(d.env, "ODEXA_CACHE="+t.TempDir())
					}
					d.run(step.Exit, step.Fault, append(step.Run, "--archive", db)...)
				}
				listed, _ := d.command(cmdutil.Name, "archive", "list", "--json", "--archive", db).Output()
				var holds []string
				for _, match := range regexp.MustCompile(`"snapshot_id":"([^"]+)"`).FindAllSubmatch(listed, -1) {
					holds = append(holds, string(match[1]))
				}
				if !slices.Equal(slices.Sorted(slices.Values(holds)), slices.Sorted(slices.Values(c.Holds))) {
					t.Errorf("the archive holds %v, want %v", holds, c.Holds)
				}
			})
		}
	}
}
