package objects

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/odexaevidence/odexa-evidence/internal/files"
)

// profileFile is the config file or the credentials file. It need not exist.
type profileFile struct {
	path    string
	sdkPath string // the same, or that of a private copy in the one encoding that the SDK reads
	text    string
}

// open refuses a file or a line that the SDK would skip in silence. The caller must call close.
func (f *profileFile) open(path string) error {
	f.path, f.sdkPath = path, path
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return fmt.Errorf("%s is a pipe, which can be read only once; give a file", path)
	}
	data, err := files.Read(path, 16<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	text, err := io.ReadAll(files.Text(bytes.NewReader(data)))
	if err != nil {
		return err
	}
	f.text = string(text)
	if err := f.checkLines(); err != nil || bytes.Equal(text, data) {
		return err
	}
	plain, err := os.CreateTemp("", "odexa-aws-") // with mode 0600
	if err != nil {
		return fmt.Errorf("%w; save %s as UTF-8 with no byte order mark", err, path)
	}
	f.sdkPath = plain.Name()
	_, err = plain.Write(text)
	return errors.Join(err, plain.Close())
}

// close removes the copy, if there is one.
func (f *profileFile) close() {
	if f.sdkPath != f.path {
		os.Remove(f.sdkPath)
	}
}

var (
	blankLine   = regexp.MustCompile(`^\s*([#;][^\r]*\r?)?$`)
	sectionLine = regexp.MustCompile(`^\s*\[[^]\x00]+\]\s*([#;].*)?$`)
	settingLine = regexp.MustCompile(`^([\w.-]+\s*[=:]|[ \t])`) // an indented line continues a setting
)

// checkLines does not repeat a bad line, which may hold a key.
func (f *profileFile) checkLines() error {
	inSection := false
	for i, line := range strings.Split(f.text, "\n") {
		switch {
		case sectionLine.MatchString(line):
			inSection = true
		case blankLine.MatchString(line), inSection && settingLine.MatchString(line):
		default:
			const message = "line %d of %s is neither a [section] nor a name = value below one; if it looks right, " +
				"save the file as UTF-8 with no byte order mark, and with ordinary spaces and line ends"
			return fmt.Errorf(message, i+1, f.path)
		}
	}
	return nil
}
