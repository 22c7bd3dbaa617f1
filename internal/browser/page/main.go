// Command page builds verify.html: the verifier as WebAssembly, with its script
// and style, in one file. Run it from the repository's root:
//
//	go run ./internal/browser/page -o verify.html
package main

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"html"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

var (
	//go:embed verify.html
	pageSource string
	//go:embed verify.css
	style string
	//go:embed verify.js
	script string
	//go:embed worker.js
	worker string
)

func main() {
	out := flag.String("o", "verify.html", "the file to write")
	version := flag.String("version", "devel", "the release that the page names")
	flag.Parse()
	if err := build(*out, *version); err != nil {
		fmt.Fprintln(os.Stderr, "page:", err)
		os.Exit(1)
	}
}

func build(out, version string) error {
	verifier, err := compileVerifier(version)
	if err != nil {
		return err
	}
	runtime, err := goRuntime()
	if err != nil {
		return err
	}
	return files.Write(out, files.Mode{Replace: true}, func(w io.Writer) error {
		return assemble(w, version, runtime, verifier)
	})
}

func compileVerifier(version string) ([]byte, error) {
	folder, err := os.MkdirTemp("", "verify-html")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(folder)
	binary := filepath.Join(folder, "verifier.wasm")
	compile := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags",
		"-s -w -X main.version="+version, "-o", binary, "./internal/browser/wasm")
	compile.Env = append(os.Environ(), "GOOS=js", "GOARCH=wasm", "GOWASM=")
	compile.Stderr = os.Stderr
	if err := compile.Run(); err != nil {
		return nil, fmt.Errorf("cannot compile the verifier: %w", err)
	}
	return os.ReadFile(binary)
}

// goRuntime returns the JavaScript that goes with this release of Go's WebAssembly.
func goRuntime() (string, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "lib", "wasm", "wasm_exec.js"))
	return string(text), err
}

func assemble(w io.Writer, version, runtime string, verifier []byte) error {
	if strings.Contains(runtime+worker+script, "</script") {
		return errors.New("a script holds </script, which would end it early")
	}
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression) // the level is valid
	packer.Write(verifier)
	if err := packer.Close(); err != nil {
		return err
	}
	// A browser reads CRLF as LF before it takes the hash, and Git may have written CRLF.
	pageScript := strings.ReplaceAll(script, "\r\n", "\n")
	hash := sha256.Sum256([]byte(pageScript))
	return template.Must(template.New("").Parse(pageSource)).Execute(w, struct {
		Version, Style, Script, ScriptHash, Worker, Verifier string
		Profiles                                             []wire.Profile
	}{
		Version:    html.EscapeString(version),
		Style:      report.Style + style,
		Script:     pageScript,
		ScriptHash: "sha256-" + base64.StdEncoding.EncodeToString(hash[:]),
		Worker:     runtime + worker,
		Verifier:   base64.StdEncoding.EncodeToString(packed.Bytes()),
		Profiles:   wire.Profiles(),
	})
}
