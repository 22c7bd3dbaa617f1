// Package scripts holds the tests of the shell scripts.
package scripts

import (
	"archive/zip"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Compiling for three systems twice takes minutes, so a stand-in for Go writes
// its target, its flags and the source that it was given. Git does the packing.
const releaseTwice = `
mkdir -p bin one/{scripts,docs,internal/store}
cat > bin/go <<'END'
#!/usr/bin/env bash
while (($#)); do case $1 in -C) source=$2; shift;; -o) out=$2; shift;; *) flags+=" $1";; esac; shift; done
{ echo "$GOOS/$GOARCH cgo=$CGO_ENABLED$flags"; cat "$source/README.md"; } > "$out"; chmod +x "$out"
[[ ! -v MEANWHILE ]] || git commit -qam meanwhile --allow-empty
END
chmod +x bin/go; PATH=$PWD/bin:$PATH
cp "$1" one/scripts/release
for file in LICENSE README.md docs/format.md internal/store/schema.sql; do echo committed > "one/$file"; done
git -C one init -q; git -C one add .; git -C one commit -qm first; git -C one tag v1.0.0
git clone -q one two; echo uncommitted > two/README.md

one/scripts/release first
(umask 077; TZ=Pacific/Chatham MEANWHILE=1 two/scripts/release second)
cmp first/SHA256SUMS second/SHA256SUMS
if one/scripts/release first; then exit 1; fi
grep 'browser/page -version v1.0.0' second/verify.html
grep ' .verify.html$' first/SHA256SUMS
tar -xzf second/odexa-evidence_v1.0.0_darwin_arm64.tar.gz
test -x odexa-evidence_v1.0.0_darwin_arm64/odexa-evidence
grep 'darwin/arm64 cgo=0.* -trimpath.*release=v1.0.0' odexa-evidence_v1.0.0_darwin_arm64/odexa-evidence
`

func TestReleaseArchivesAreReproducible(t *testing.T) {
	for _, tool := range []string{"bash", "git", "openssl"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("needs %s", tool)
		}
	}
	script, err := filepath.Abs("release")
	if err != nil {
		t.Fatal(err)
	}
	shell := exec.Command("bash", "-euxo", "pipefail", "-c", releaseTwice, "bash", script)
	shell.Dir = t.TempDir()
	shell.Env = []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "EMAIL=test@example.com",
		"GIT_COMMITTER_DATE=2026-03-01T12:00:00Z",
	}
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	sums, _ := os.ReadFile(filepath.Join(shell.Dir, "first", "SHA256SUMS"))
	for _, target := range []string{"linux_amd64.tar.gz", "darwin_arm64.tar.gz", "windows_amd64.zip"} {
		name := "odexa-evidence_v1.0.0_" + target
		data, err := os.ReadFile(filepath.Join(shell.Dir, "first", name))
		if line := fmt.Sprintf("%x *%s\n", sha256.Sum256(data), name); err != nil || !strings.Contains(string(sums), line) {
			t.Errorf("no %q (%v) in:\n%s", line, err, sums)
		}
	}
	packed, err := zip.OpenReader(filepath.Join(shell.Dir, "first", "odexa-evidence_v1.0.0_windows_amd64.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer packed.Close()
	if last := packed.File[len(packed.File)-1]; !strings.HasSuffix(last.Name, "/odexa-evidence.exe") || last.Modified.Format("2006-01-02") != "2026-03-01" {
		t.Errorf("the zip ends with %s of %s", last.Name, last.Modified)
	}
}
