// Package ship exports a night of a provider's store as one shipment: the snapshots that
// are owed, less the bytes that the receiver has. Start with [Run].
package ship

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cache"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/shipment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/files"
	"github.com/odexaevidence/odexa-evidence/internal/store/export"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
	"github.com/odexaevidence/odexa-evidence/verify"
)

// Options say what to ship, and where.
type Options struct {
	// Store is as in [bundle.OpenStore].
	Store string
	// State is the file that remembers what was shipped. Keep one for each receiver.
	State string
	// Out is a folder or s3://BUCKET/PREFIX.
	Out string
	// At is the shipment's time, which may not be in the future. Zero means now.
	At time.Time
	// Origin is needed only if the key signs for several.
	Origin string
	// Full starts a new chain, with every agreement whole.
	Full bool
	// DryRun checks everything and writes nothing.
	DryRun bool
	// ReferenceCrypto is as in [verify.Options].
	ReferenceCrypto bool
}

// Result describes a shipment.
type Result struct {
	verify.Statement
	// Path is the shipment's file or URL. It is empty in a dry run.
	Path  string
	Bytes int64
	// Recovered is that of an earlier shipment which a crash had left behind, if there was one.
	Recovered string
	// NoState says that there was no state, so that this is the first of a chain.
	NoState bool

	// Settled counts the agreements that were owed nothing. OtherServices counts those that
	// the shipment says nothing of, since another origin or service made them.
	Settled, OtherServices int
	// Refused has the agreements whose export failed.
	Refused []Refusal
	// Rewritten has the agreements of which the store has lost or changed a row that was shipped, and
	// Vanished those that it has lost whole. The receiver holds the proof.
	Rewritten, Vanished []string
	// Warnings has, by agreement, what [bundle.Exported] would warn of.
	Warnings map[string]string
	Strays   []bundle.Stray
}

// Refusal is an agreement that was owed a snapshot, and has none in the shipment.
type Refusal struct {
	AgreementID string
	// Err is a [verify.Faults] if an auditor would refuse the snapshot.
	Err error
	// Table holds the row at fault, and Sequence is that row's. Either may be empty.
	Table, Sequence string
}

// Run makes and publishes the next shipment of a chain. One bad agreement is no error: it is in
// Result.Refused. After an error, or a crash, the next run leaves the chain unbroken. A second
// run on one state waits for the first.
func Run(ctx context.Context, key crypto.Signer, options Options) (*Result, error) {
	if options.At.After(time.Now()) {
		return nil, errors.New("a shipment cannot be dated in the future, since it says that it holds every row up to then")
	}
	source, err := export.OpenSource(ctx, options.Store)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	n := &night{options: options, exporter: export.New(source), storeName: source.Name()}
	n.result.Warnings = map[string]string{}
	n.order = export.Order{Key: key, ReferenceCrypto: options.ReferenceCrypto, SpoolFolder: os.TempDir()}
	if n.states, err = cache.OpenStates(options.State); err != nil {
		return nil, err
	}
	if !options.DryRun {
		if n.outbox, err = openOutbox(ctx, options); err != nil {
			return nil, err
		}
		defer n.outbox.close()
		n.order.SpoolFolder = filepath.Dir(options.State)
	}
	if err := n.run(ctx); err != nil {
		return nil, err
	}
	return &n.result, nil
}

// night is one run.
type night struct {
	options   Options
	exporter  *export.Exporter
	storeName string
	order     export.Order
	outbox    *outbox // nil in a dry run
	states    *cache.States

	// state is as it was read. Workers read it while next is filled.
	state, next *state
	// sent has the last snapshot of each agreement, also if that was in the chain before this one.
	sent   map[string]*shipped
	marks  map[string]tables.Mark
	writer *shipment.Writer
	result Result
}

func (n *night) run(ctx context.Context) (err error) {
	if err := n.readState(ctx); err != nil {
		return err
	}
	if err := n.chooseTime(ctx); err != nil {
		return err
	}
	signer, err := n.chooseSigner(ctx)
	if err != nil {
		return err
	}
	owed, err := n.findOwed(ctx)
	if err != nil {
		return err
	}
	body, err := files.CreateNameless(n.order.SpoolFolder)
	if err != nil {
		return err
	}
	defer body.Close()
	if n.writer, err = shipment.NewWriter(body); err != nil {
		return err
	}
	if err := n.exportAll(ctx, owed); err != nil {
		return err
	}
	statement, err := n.signStatement(signer)
	if err != nil {
		return err
	}
	n.result.Statement = shipment.Describe(statement)
	n.next.Last = statement.Digest
	return n.send(ctx, func(w io.Writer) error { return n.writer.Finish(w, statement, signer.authority) })
}

// readState also publishes what the last run left behind.
func (n *night) readState(ctx context.Context) (err error) {
	n.state, err = readState(n.options.State)
	if errors.Is(err, errDamagedState) && n.options.Full {
		n.state, err = new(state), nil
	}
	if err != nil {
		return err
	}
	n.result.NoState = n.state.Sequence == 0
	if n.outbox != nil {
		n.result.Recovered, err = n.outbox.publish(ctx, n.state.Last)
	}
	n.sent = n.state.Agreements
	if n.options.Full {
		n.state = &state{ShippedAt: n.state.ShippedAt}
	}
	return err
}

// chooseTime comes before any row is read, so that a row which is missed is not older.
func (n *night) chooseTime(ctx context.Context) error {
	var now time.Time
	err := n.exporter.Read(ctx, func(r *tables.Reader) (err error) {
		now, err = r.Earlier(time.Now())
		return err
	})
	if !n.options.At.IsZero() && n.options.At.Before(now) {
		now = n.options.At
	}
	n.order.At = wire.TimeOf(now)
	if err == nil && n.order.At < n.state.ShippedAt && !(n.options.Full && wire.InFuture(n.state.ShippedAt.Std())) {
		return fmt.Errorf("a shipment at %s would be older than the last, of %s; check the time that was given, "+
			"and the clock", n.order.At, n.state.ShippedAt)
	}
	return err
}

// send makes the file durable, saves the state, and then publishes. So no crash breaks or forks the chain.
func (n *night) send(ctx context.Context, write func(io.Writer) error) (err error) {
	counted := func(w io.Writer) error { return write(io.MultiWriter(w, (*byteCount)(&n.result.Bytes))) }
	if n.outbox == nil {
		return counted(io.Discard)
	}
	if err := files.Write(n.outbox.waiting, files.Mode{Replace: true}, counted); err != nil {
		return err
	}
	if err := n.next.save(n.options.State); err != nil {
		return err
	}
	if n.result.Path, err = n.outbox.publish(ctx, n.next.Last); err != nil {
		return fmt.Errorf("%w; the shipment waits in %s, and the next run publishes it", err, n.outbox.waiting)
	}
	return nil
}

type byteCount int64

func (c *byteCount) Write(data []byte) (int, error) {
	*c += byteCount(len(data))
	return len(data), nil
}
