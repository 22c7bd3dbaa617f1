//go:build unix

package files

import (
	"os"
	"testing"
)

func TestANameThatIsReallyOddPasses(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir(`"old"`, 0o777), os.WriteFile("a\r", nil, 0o666))
	for _, name := range []string{"", `"old"`, `"old"/new.db`, "a\r", "'tis.db", "publishers'", `the "best".db`} {
		if err := CheckName(name); err != nil {
			t.Errorf("%q %v", name, err)
		}
	}
	for _, name := range []string{`"new"/a.db`, `"old"/a.db` + "\r", `./"a.db"`, "“a.db”"} {
		if CheckName(name) == nil {
			t.Errorf("%q passes", name)
		}
	}
}
