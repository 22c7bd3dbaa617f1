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

	"github.com/odexaevidence/odexa-evidence/internal/testutil/rounds"
)

// buildTwice releases this repository's HEAD for the machine's own system, from two clones under different
// settings. They share Go's build cache, which keys on every input, and each links its own binary.
const buildTwice = `
root=$(dirname "$1")/..
export TARGETS=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
for clone in one elsewhere/two; do git clone -q "$root" $clone; cp "$1" $clone/scripts/release; done
git -C elsewhere/two checkout -q "$(git -C one rev-parse HEAD)"

one/scripts/release first
(umask 077; TZ=Pacific/Chatham CGO_ENABLED=1 GOFLAGS=-gcflags=-N elsewhere/two/scripts/release second)
diff -r first second
tar -xzf first/odexa-evidence_*.tar.gz
odexa-evidence_*/odexa-evidence --version | grep -F "$(git -C one describe --tags --always --abbrev=12)"
`

func TestReleaseIsReproducible(t *testing.T) {
	if rounds.Of(0, 1) == 0 {
		t.Skip("builds the program twice; set ODEXA_TEST_FULL")
	}
	runWithRelease(t, buildTwice, append(os.Environ(), "GOPROXY=off"))
}

// packTwice tests the packing for every system. Compiling for all would take minutes, so a stand-in for Go
// writes its target, its flags and the source that it was given.
const packTwice = `
mkdir -p bin one/{scripts,docs,internal/store}
cat > bin/go <<'END'
#!/usr/bin/env bash
while (($#)); do case $1 in -C) source=$2; shift;; -o) out=$2; shift;; *) flags+=" $1";; esac; shift; done
{ echo "$GOOS/$GOARCH cgo=$CGO_ENABLED$flags"; cat "$source/README.md"; } > "$out"; chmod +x "$out"
[[ ! -v MEANWHILE ]] || git commit -qam meanwhile --allow-empty
END
chmod +x bin/go; PATH=$PWD/bin:$PATH
cp "$1" one/scripts/release
for file in LICENSE {README,CHANGELOG,SECURITY,CONTRIBUTING}.md docs/format.md internal/store/schema.sql; do
	echo committed > "one/$file"
done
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

// runWithRelease runs commands in a new folder, which it returns, with the path of scripts/release as $1.
func runWithRelease(t *testing.T, commands string, env []string) string {
	t.Helper()
	for _, tool := range []string{"bash", "git", "openssl"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("needs %s", tool)
		}
	}
	script, err := filepath.Abs("release")
	if err != nil {
		t.Fatal(err)
	}
	shell := exec.CommandContext(t.Context(), "bash", "-euxo", "pipefail", "-c", commands, "bash", script)
	shell.Dir, shell.Env = t.TempDir(), env
	if output, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return shell.Dir
}

func TestReleasePacksTheCommitForEverySystem(t *testing.T) {
	dir := runWithRelease(t, packTwice, []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "EMAIL=test@example.com",
		"GIT_AUTHOR_NAME=test", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_DATE=2026-03-01T12:00:00Z",
	})
	sums, _ := os.ReadFile(filepath.Join(dir, "first", "SHA256SUMS"))
	for _, target := range []string{"linux_amd64.tar.gz", "darwin_arm64.tar.gz", "windows_amd64.zip"} {
		name := "odexa-evidence_v1.0.0_" + target
		data, err := os.ReadFile(filepath.Join(dir, "first", name))
		if line := fmt.Sprintf("%x *%s\n", sha256.Sum256(data), name); err != nil || !strings.Contains(string(sums), line) {
			t.Errorf("no %q (%v) in:\n%s", line, err, sums)
		}
	}
	packed, err := zip.OpenReader(filepath.Join(dir, "first", "odexa-evidence_v1.0.0_windows_amd64.zip"))
	if err != nil {
		t.Fatal(err)
	}
	defer packed.Close()
	if last := packed.File[len(packed.File)-1]; !strings.HasSuffix(last.Name, "/odexa-evidence.exe") || last.Modified.Format("2006-01-02") != "2026-03-01" {
		t.Errorf("the zip ends with %s of %s", last.Name, last.Modified)
	}
}
