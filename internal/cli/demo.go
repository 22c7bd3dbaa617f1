package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

func demoCommand() *cli.Command {
	return command{
		name:     "demo",
		usage:    "play a provider and an auditor end to end, and leave the files",
		operands: "[DIR]",
		about:    "DIR is odexa-demo unless given. Running it again replaces the demo's own files,\nand no others.",
		examples: []string{"demo", "demo --live"},
		flags:    []cli.Flag{switchFlag("live", "run the real exchange over HTTPS on this machine, and audit what its service stored")},
		run: func(c *call) error {
			dir := cmp.Or(c.Args().First(), "odexa-demo")
			if c.Bool("live") {
				return c.playDemo(dir, liveDemoFiles(), playLiveDemo)
			}
			return c.playDemo(dir, offlineDemoFiles, playOfflineDemo)
		},
	}.build()
}

// demoMarker lists, one a line, the names in a folder that a demo made.
const demoMarker = ".odexa-demo"

// demo runs real commands in its folder, and shows them as they would be typed.
type demo struct {
	*call
	err error
}

// playDemo calls play inside dir, where it may make the files and folders in names.
func (c *call) playDemo(dir string, names []string, play func(*demo) error) error {
	if err := clearDemo(dir, names); err != nil {
		return err
	}
	// The user's own trust file and archive must stay out of it.
	if err := errors.Join(os.Chdir(dir), os.Unsetenv("ODEXA_TRUST"), os.Unsetenv("ODEXA_ARCHIVE")); err != nil {
		return err
	}
	d := &demo{call: c}
	d.say("$ cd %s", report.Plain(dir))
	return cmp.Or(play(d), d.err)
}

// clearDemo removes what an earlier demo made, and refuses to touch anything else.
func clearDemo(dir string, names []string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	marker := filepath.Join(dir, demoMarker)
	earlier, err := files.ReadText(marker, 1<<20)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	ours := strings.Fields(string(earlier))
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil && !slices.Contains(ours, name) {
			return fmt.Errorf("%s already holds %s, which no demo made; name a new or empty folder", dir, name)
		}
	}
	for _, name := range ours {
		if name != filepath.Base(name) || strings.HasPrefix(name, ".") {
			continue
		}
		if err := os.RemoveAll(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return files.WriteBytes(marker, files.Mode{Replace: true}, []byte(strings.Join(names, "\n")+"\n"))
}

// say narrates, except in JSON.
func (d *demo) say(format string, args ...any) {
	if !d.json && d.err == nil {
		d.printf(format+"\n", args...)
	}
}

// show runs a command line, which must exit with want. After a failure it does nothing.
func (d *demo) show(want exitCode, line string) { d.exec(want, line, d.stdout) }

// showQuietly is show without the command's own output.
func (d *demo) showQuietly(line string) { d.exec(exitSound, line, io.Discard) }

func (d *demo) exec(want exitCode, line string, stdout io.Writer) {
	if d.err != nil {
		return
	}
	d.say("$ %s %s", program, line)
	args := strings.Fields(line)
	if d.json {
		args = append(args, "--json")
	}
	if got := run(d.ctx(), args, d.stdin, stdout, d.stderr); got != want {
		d.err = fmt.Errorf("the demo's `%s` exited %d, not %d", line, got, want)
	}
}
