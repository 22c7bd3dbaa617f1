package cli

import (
	"cmp"
	"context"
	"encoding"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// textFlag takes a value, whose placeholder stands in back quotes in usage.
func textFlag(name, usage string) cli.Flag { return &cli.StringFlag{Name: name, Usage: usage} }

// listFlag may be given several times.
func listFlag(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, KeepSpace: true}
}

func switchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

const defaultTrustFile = "trust.json"

func trustFlag() cli.Flag {
	return &cli.StringFlag{Name: "trust", Usage: "the trust `FILE`", Value: defaultTrustFile, EnvVars: []string{"ODEXA_TRUST"}}
}

func caFlag() cli.Flag {
	return textFlag("ca", "trust only the certificate authorities in this PEM `FILE`, not the system's")
}

func forceFlag() cli.Flag { return switchFlag("force", "replace an output file that exists") }

func (c *call) trustPath() string { return cmp.Or(c.String("trust"), defaultTrustFile) }

func (c *call) roots() (*trust.Roots, error) { return trust.Load(c.trustPath()) }

func (c *call) outputMode() files.Mode { return files.Mode{Replace: c.Bool("force")} }

// ctx is cancelled by an interrupt.
func (c *call) ctx() context.Context { return c.Context.Context }

func (c *call) require(flags ...string) error {
	for _, name := range flags {
		if !c.IsSet(name) || c.String(name) == "" {
			return c.usageError("--%s is required", name)
		}
	}
	return nil
}

// timeValue reads a TIME flag, and returns the zero time if it is not given.
func (c *call) timeValue(name string) (time.Time, error) {
	if !c.IsSet(name) {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		// RFC 3339 allows a space for the T, and either letter in lower case.
		text := strings.Replace(strings.ToUpper(c.String(name)), " ", "T", 1)
		if t, err := time.Parse(layout, text); err == nil && t.Unix() >= 0 && t.UTC().Year() <= 9999 {
			return t.UTC(), nil
		}
	}
	return time.Time{}, c.usageError("--%s %q is not a time from 1970 to 9999; write 2026-03-01, 2026-03-01T12:00:00Z or 2026-03-01T13:00:00+01:00", name, c.String(name))
}

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(.*)$`)

// period reads a flag such as 90s, 12h or 30d, and returns 0 if it is not given.
func (c *call) period(name string) (time.Duration, error) {
	text := c.String(name)
	if text == "" {
		return 0, nil
	}
	if parts := leadingDays.FindStringSubmatch(text); parts != nil {
		days, _ := strconv.Atoi(parts[1])
		text = strconv.Itoa(days*24) + "h" + parts[2]
	}
	period, err := time.ParseDuration(text)
	if err != nil || period < 0 || period%time.Second != 0 {
		return 0, c.usageError("--%s %q is not a duration in whole seconds; write 90s, 15m, 12h or 30d", name, c.String(name))
	}
	return period, nil
}

// valueOf reads a flag as a value of the format, such as an id or a digest.
func valueOf[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](c *call, name string) (T, error) {
	value, err := wire.Parse[T, P](c.String(name))
	if err != nil {
		return value, c.usageError("--%s %v", name, err)
	}
	return value, nil
}

// originOf reads an origin as people type it: any case, with or without a final slash.
func (c *call) originOf(text string) (wire.Origin, error) {
	origin, err := wire.Parse[wire.Origin](strings.TrimSuffix(strings.ToLower(text), "/"))
	if err != nil {
		return "", c.usageError("the origin %v", err)
	}
	return origin, nil
}

// checkOutput refuses an output flag that names one of the command's own
// inputs, which --force would otherwise destroy.
func (c *call) checkOutput(flag string, inputs ...string) error {
	if c.String(flag) == stdinName {
		return c.usageError("--%s must name a file, since only a file can appear whole or not at all", flag)
	}
	output, err := os.Stat(c.String(flag))
	if err != nil {
		return nil
	}
	for _, input := range inputs {
		if info, err := os.Stat(input); err == nil && os.SameFile(info, output) {
			return c.usageError("--%s names %s, which this command reads", flag, input)
		}
	}
	return nil
}
