package cmdutil

import (
	"cmp"
	"context"
	"encoding"
	"regexp"
	"strconv"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/internal/authority/address"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/trust"
)

// TextFlag takes a value, whose placeholder is in back quotes in usage.
func TextFlag(name, usage string) cli.Flag { return &cli.StringFlag{Name: name, Usage: usage} }

// ListFlag may be given several times.
func ListFlag(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, KeepSpace: true}
}

func SwitchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

const defaultTrustFile = "trust.json"

func TrustFlag() cli.Flag {
	flag := PathFlag("trust", "the trust `FILE`", "ODEXA_TRUST")
	flag.Value = defaultTrustFile
	return flag
}

func CAFlag() cli.Flag {
	return PathFlag("ca", "trust only the certificate authorities in this PEM `FILE`, not the system's")
}

func ForceFlag() cli.Flag { return SwitchFlag("force", "replace an output file that exists") }

func (c *Call) TrustPath() string { return cmp.Or(c.String("trust"), defaultTrustFile) }

// Roots reads the trust file.
func (c *Call) Roots() (*trust.Roots, error) { return trust.Load(c.TrustPath()) }

func (c *Call) OutputMode() files.Mode { return files.Mode{Replace: c.Bool("force")} }

// Ctx is cancelled by an interrupt.
func (c *Call) Ctx() context.Context { return c.Context.Context }

func (c *Call) Require(flags ...string) error {
	for _, name := range flags {
		if !c.IsSet(name) || c.String(name) == "" {
			return c.UsageError("--%s is required", name)
		}
	}
	return nil
}

var leadingDays = regexp.MustCompile(`^(\d{1,5})d(.*)$`)

// Period reads a flag such as 90s, 12h or 30d, and returns 0 if it is not given.
func (c *Call) Period(name string) (time.Duration, error) {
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
		return 0, c.UsageError("--%s %q is not a duration in whole seconds; write 90s, 15m, 12h or 30d",
			name, c.String(name))
	}
	return period, nil
}

// ValueOf reads a flag as a value of the format, such as an id or a digest.
func ValueOf[T any, P interface {
	*T
	encoding.TextUnmarshaler
}](c *Call, name string) (T, error) {
	value, err := wire.Parse[T, P](c.String(name))
	if err != nil {
		return value, c.UsageError("--%s %v", name, err)
	}
	return value, nil
}

// OriginOf reads an origin as people type it, and prefers the spelling of a known one.
func (c *Call) OriginOf(text string, known ...wire.Origin) (wire.Origin, error) {
	origin, err := address.Among(text, known...)
	if err != nil {
		return "", c.UsageError("the origin %v", err)
	}
	return origin, nil
}
