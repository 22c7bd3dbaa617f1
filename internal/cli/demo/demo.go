// Package demo plays every party, with the real commands.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// Runner runs one command line of the program.
type Runner func(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) cmdutil.ExitCode

func Command(run Runner) *cli.Command {
	return cmdutil.Command{
		Name:     "demo",
		Usage:    "play a provider and an auditor end to end, and leave the files",
		Operands: "[DIR]",
		About:    "DIR is odexa-demo unless given. Running it again replaces the demo's own files,\nand no others.",
		Examples: []string{"demo", "demo --live"},
		Flags: []cli.Flag{
			cmdutil.SwitchFlag("live",
				"run the real exchange over HTTPS on this machine, and audit what its service stored"),
		},
		Run: func(c *cmdutil.Call) error {
			dir := cmp.Or(c.Args().First(), "odexa-demo")
			if c.Bool("live") {
				return playDemo(c, run, dir, liveDemoFiles(), playLiveDemo)
			}
			return playDemo(c, run, dir, offlineDemoFiles, playOfflineDemo)
		},
	}.Build()
}

// demoMarker lists, one a line, the names in a folder that a demo made.
const demoMarker = ".odexa-demo"

// demo runs real commands in its folder, and shows them as they would be typed.
type demo struct {
	*cmdutil.Call
	runLine Runner
	err     error
}

// playDemo calls play inside dir, where it may make the files and folders in names.
func playDemo(c *cmdutil.Call, run Runner, dir string, names []string, play func(*demo) error) error {
	if err := clearDemo(dir, names); err != nil {
		return err
	}
	// The user's own trust file, archive and decisions must stay out of it.
	err := errors.Join(os.Chdir(dir), os.Unsetenv("ODEXA_TRUST"), os.Unsetenv("ODEXA_ARCHIVE"), os.Unsetenv("ODEXA_KNOWN"))
	if err != nil {
		return err
	}
	d := &demo{Call: c, runLine: run}
	d.say("$ cd %s", text.Plain(dir))
	if err := play(d); err != nil {
		return err
	}
	return d.err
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
	if !d.JSON && d.err == nil {
		d.Printf(format+"\n", args...)
	}
}

// show runs a command line, which must exit with want. After a failure it does nothing.
func (d *demo) show(want cmdutil.ExitCode, line string) { d.exec(want, line, d.Stdout) }

// showQuietly is show without the command's own output.
func (d *demo) showQuietly(line string) { d.exec(cmdutil.ExitSound, line, io.Discard) }

// save is show with the command's text going to a new file.
func (d *demo) save(line, path string) {
	if d.err != nil {
		return
	}
	d.say("$ %s %s > %s", cmdutil.Name, line, path)
	d.err = files.Write(path, files.Mode{}, func(w io.Writer) error { return d.run(cmdutil.ExitSound, line, w) })
}

func (d *demo) exec(want cmdutil.ExitCode, line string, stdout io.Writer) {
	if d.err != nil {
		return
	}
	d.say("$ %s %s", cmdutil.Name, line)
	if d.JSON {
		line += " --json"
	}
	d.err = d.run(want, line, stdout)
}

func (d *demo) run(want cmdutil.ExitCode, line string, stdout io.Writer) error {
	if got := d.runLine(d.Ctx(), strings.Fields(line), d.Stdin, stdout, d.Stderr); got != want {
		return fmt.Errorf("the demo's `%s` exited %d, not %d", line, got, want)
	}
	return nil
}
