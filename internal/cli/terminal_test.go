package cli

import (
	"os"
	"runtime"
	"strings"
	"testing"
)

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
