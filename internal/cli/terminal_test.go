package cli

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestTheBarWaitsASecondAndMakesWayForResults(t *testing.T) {
	var screen strings.Builder
	var now time.Time
	m := &meter{terminal: &screen, now: func() time.Time { return now }}
	// visible is the cursor's line, where each carriage return starts to overwrite.
	visible := func() string {
		var line []rune
		for part := range strings.SplitSeq(screen.String()[strings.LastIndexByte(screen.String(), '\n')+1:], "\r") {
			line = append([]rune(part), line[min(len([]rune(part)), len(line)):]...)
		}
		return strings.TrimSpace(string(line))
	}
	step := func(wait time.Duration, found, done int64, want string) {
		t.Helper()
		now = now.Add(wait)
		if m.report(found, done); !strings.Contains(visible(), want) || want == "" && visible() != "" {
			t.Fatalf("the screen shows %q, want %q", visible(), want)
		}
	}
	step(0, 100, 0, "")
	step(patience-1, 0, 10, "")
	step(1, 0, 30, "40%")
	if fmt.Fprint(m.beside(&screen), "OK"); visible() != "OK" {
		t.Fatalf("the screen shows %q", visible())
	}
	screen.WriteString("\n")
	step(0, 0, 10, "")
	step(patience, 0, 10, "60%")
	step(0, 0, 40, "")
	step(0, 10, 5, "50%")
	if m.stop(); visible() != "" {
		t.Fatalf("the screen still shows %q", visible())
	}
}

func TestAPipeGetsNoBar(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer writer.Close()
	if newMeter(writer) != nil {
		t.Error("a pipe has a meter")
	}
}

func TestColourIsForTerminalsWithoutNoColor(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs util-linux's script")
	}
	d := newDesk(t, "script")
	d.putCase("profile-free")
	onTerminal := func(line, pattern string) {
		t.Helper()
		d.expect(d.command("script", "-qec", "env TERM=xterm "+line, os.DevNull), 0, pattern)
	}
	const plain = "^[^\x1b]*OK[^\x1b]*$"
	onTerminal("NO_COLOR= odexa-evidence verify b.zst --junit j.xml", "\x1b\\[1;32mOK\x1b")
	onTerminal("NO_COLOR=1 odexa-evidence verify b.zst", plain)
	onTerminal("NO_COLOR= odexa-evidence verify b.zst | cat", plain)
	if !strings.Contains(d.get("j.xml"), ">OK b.zst") {
		t.Error("colour reached the JUnit file")
	}
}

func TestCompletionInRealShells(t *testing.T) {
	for shell, script := range map[string]string{
		"bash": `source <(odexa-evidence completion bash); COMP_WORDS=(odexa-evidence trust re); COMP_CWORD=2
			_odexa_evidence odexa-evidence re; echo "${COMPREPLY[@]}"`,
		"zsh": `compdef() { complete=$1 }; compadd() { print ${(P)2} }; source <(odexa-evidence completion zsh)
			words=(odexa-evidence trust re) CURRENT=3 PREFIX=re; $complete`,
		"fish": `odexa-evidence completion fish | source; complete -C 'odexa-evidence trust re'`,
	} {
		t.Run(shell, func(t *testing.T) {
			d := newDesk(t, shell)
			d.env = append(d.env, "HOME="+d.dir)
			d.expect(d.command(shell, "-c", script), 0, `(?m)^revoke$`)
		})
	}
}
