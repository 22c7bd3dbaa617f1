// Package exporting has the commands with which a provider makes bundles.
package exporting

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/frame"
	"github.com/odexaevidence/odexa-evidence/internal/cli/inputs"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/claims"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/keyfile"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
)

func BuildCommand() *cli.Command {
	return frame.Command{
		Name:  "build",
		Usage: "export an agreement from a provider's store as a signed bundle",
		About: "The bundle passes through the verifier as it is written, so evidence that an\nauditor would refuse leaves no file. The service may keep running.",
		Examples: []string{
			"build --store store.db --key service.pem --agreement agreement-1 --out march.odexa.tar.zst",
			"build --store store.db --key service.pem --all --out outbox",
		},
		Flags: []cli.Flag{
			frame.TextFlag("store", "the provider's store, a SQLite `DB`"),
			frame.TextFlag("key", "the service's private `KEY`"),
			frame.TextFlag("agreement", "the `ID` of the agreement to export"),
			frame.SwitchFlag("all", "export every agreement, into the folder --out"),
			frame.TextFlag("active-since", "with --all, only agreements that have a row from this `TIME` on, or whose use window was still open then; none is no error"),
			frame.TextFlag("out", "the `FILE` to write, or with --all the folder"),
			frame.TextFlag("at", "the snapshot's `TIME`, instead of now"),
			inputs.ProfileFlag(), frame.SwitchFlag("dry-run", "check everything, and write nothing"), frame.ForceFlag(), inputs.ReferenceFlag(),
		},
		Required: []string{"store", "key"},
		Run:      runBuild,
	}.Build()
}

type builder struct {
	*frame.Call
	exporter    *export.Exporter
	key         *ecdsa.PrivateKey
	options     export.Options
	activeSince time.Time
}

func newBuilder(c *frame.Call) (b *builder, err error) {
	switch {
	case c.Bool("all") == c.IsSet("agreement"):
		return nil, c.UsageError("give either --agreement or --all")
	case c.IsSet("active-since") && !c.Bool("all"):
		return nil, c.UsageError("--active-since goes with --all")
	case !c.IsSet("out") && !c.Bool("dry-run"):
		return nil, c.Require("out")
	}
	if err := errors.Join(inputs.CheckProfileFlag(c), c.CheckOutput("out", c.String("store"), c.String("key"))); err != nil {
		return nil, err
	}
	b = &builder{Call: c, options: export.Options{Profile: c.String("profile"), ReferenceCrypto: c.Bool("reference-crypto")}}
	if b.options.At, err = c.TimeValue("at"); err != nil {
		return nil, err
	}
	if b.activeSince, err = c.TimeValue("active-since"); err != nil {
		return nil, err
	}
	if b.key, err = keyfile.Private(c.String("key")); err != nil {
		return nil, err
	}
	b.exporter, err = export.Open(c.Ctx(), c.String("store"))
	return b, err
}

func runBuild(c *frame.Call) error {
	b, err := newBuilder(c)
	if err != nil {
		return err
	}
	defer b.exporter.Close()
	if wire.InFuture(b.options.At) {
		c.Warn("warning: --at is in the future; an archive refuses such a snapshot, and rows added before then will look omitted")
	}
	if !c.Bool("all") {
		result, err := b.build(c.Ctx(), c.String("agreement"))
		return b.print(result, frame.OfferForce(err))
	}
	ids, err := b.exporter.Agreements(c.Ctx())
	if err == nil && len(ids) == 0 {
		err = fmt.Errorf("the store %s has no agreement, so nothing was built", c.String("store"))
	}
	if err == nil && !c.Bool("dry-run") {
		err = os.MkdirAll(c.String("out"), 0o777)
	}
	if err != nil {
		return err
	}
	return b.buildAll(ids)
}

// buildAll runs small agreements side by side, and a large one alone.
func (b *builder) buildAll(ids []string) error {
	const together = 64 * wire.SegmentLines // reports
	inactive := 0
	err := parallel.Ordered(b.Ctx(), together, func(ctx context.Context, queue *parallel.Queue) error {
		for _, id := range ids {
			err := queue.Go(b.exporter.Reports(ctx, id), func() func() error {
				result, err := b.build(ctx, id)
				return func() error {
					if err == errInactive {
						inactive++
						return nil
					}
					return b.print(result, frame.OfferForce(err))
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if inactive > 0 {
		b.Warn("left out %s not active since %s", report.Count(inactive, "agreement"), b.activeSince.Format(time.RFC3339))
	}
	return err
}

var errInactive = errors.New("the agreement is not active")

type buildResult struct {
	AgreementID string       `json:"agreement_id"`
	Bundle      *string      `json:"bundle"` // null unless a file was written
	SnapshotID  *wire.Digest `json:"snapshot_id"`
	Profile     *string      `json:"profile"`
	SnapshotAt  *wire.Time   `json:"snapshot_at"`
	Reports     *int         `json:"reports"`
	frame.Failure

	shortProfile wire.Profile
}

func (b *builder) build(ctx context.Context, id string) (buildResult, error) {
	result := buildResult{AgreementID: id}
	var facts *claims.Facts
	path := b.String("out")
	err := b.exporter.With(ctx, id, b.options, func(snapshot *export.Snapshot) error {
		if since := wire.TimeOf(b.activeSince); snapshot.Latest < since && snapshot.Receipt.UseExpiresAt <= since {
			return errInactive
		}
		write := func(w io.Writer) (err error) {
			facts, err = snapshot.Write(ctx, w, b.key)
			return err
		}
		if b.Bool("dry-run") {
			return write(io.Discard)
		}
		if b.Bool("all") {
			path = filepath.Join(path, bundleName(snapshot.Receipt, snapshot.At))
		}
		return files.Write(path, b.OutputMode(), write)
	})
	if err != nil {
		return result, err
	}
	if !b.Bool("dry-run") {
		result.Bundle = &path
	}
	result.SnapshotID, result.Profile, result.SnapshotAt = facts.Snapshot, new(facts.Manifest.Profile), new(facts.Manifest.SnapshotAt)
	result.Reports, result.shortProfile = new(facts.Reports.Len()), facts.Agreement.Profile
	return result, nil
}

var unsafeInName = regexp.MustCompile(`^-|[^A-Za-z0-9_-]`)

// bundleName is safe on every system whatever the id holds. The digest keeps
// apart ids that differ only in case or in what was replaced, and other stores'.
func bundleName(receipt *wire.Receipt, at wire.Time) string {
	readable := unsafeInName.ReplaceAllString(string(receipt.AgreementID), "_")
	distinct := wire.DigestOf(fmt.Appendln(nil, receipt.AgreementID, receipt.OfferDigest))
	return fmt.Sprintf("%.64s-%.24s-%s%s", readable, distinct.Hex(), at.Std().Format("20060102T150405Z"), bundle.Extension)
}

func (b *builder) print(result buildResult, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	if result.Failure = b.Judge(err); result.Error != nil {
		b.Warn("agreement %q: %v", result.AgreementID, err)
	}
	b.Result(result, func(w io.Writer) {
		switch {
		case len(result.Faults) > 0:
			fmt.Fprintf(w, "FAIL agreement %q: %s, so nothing was written\n", result.AgreementID, report.Count(len(result.Faults), "fault"))
			report.Faults(w, result.Faults)
		case err == nil:
			did := "would build"
			if result.Bundle != nil {
				did = "built " + report.Plain(*result.Bundle) + ":"
			}
			fmt.Fprintf(w, "%s %s agreement %q, %s, at %s\n  snapshot %s\n",
				did, result.shortProfile, result.AgreementID, report.Count(*result.Reports, "report"), result.SnapshotAt, result.SnapshotID)
		}
	})
	return nil
}
