package cmdutil

import (
	"fmt"
	"os"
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
		m.report(found, done)
		if !strings.Contains(visible(), want) || want == "" && visible() != "" {
			t.Fatalf("the screen shows %q, want %q", visible(), want)
		}
	}
	step(0, 100, 0, "")
	step(barDelay-1, 0, 10, "")
	step(1, 0, 30, "40%")
	fmt.Fprint(m.beside(&screen), "OK")
	if visible() != "OK" {
		t.Fatalf("the screen shows %q", visible())
	}
	screen.WriteString("\n")
	step(0, 0, 10, "")
	step(barDelay, 0, 10, "60%")
	step(0, 0, 40, "")
	step(0, 10, 5, "50%")
	m.stop()
	if visible() != "" {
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
