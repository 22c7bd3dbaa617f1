package inputs

import (
	"context"
	"errors"
	"runtime"
	"sync"

	"github.com/odexaevidence/odexa-evidence/bundle"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/parallel"
	"github.com/odexaevidence/odexa-evidence/internal/report"
)

// EachBundle calls check for the operands side by side, prints the verdicts in
// order, and ends with the totals. It hands each verdict to printed, and keeps none.
func EachBundle(c *cmdutil.Call, operands []Operand, printed func(report.Verdict), check func(ctx context.Context, name string) (report.Verdict, error)) error {
	printer := NewPrinter(c)
	// The queue bounds the number of tasks, and [turns] their memory.
	const cost, budget = 0, 1
	err := parallel.Ordered(c.Ctx(), budget, func(ctx context.Context, queue *parallel.Queue) error {
		for _, next := range operands {
			err := queue.Go(cost, func() func() error {
				var verdict report.Verdict
				err := next.Err
				if err == nil {
					verdict, err = check(ctx, next.Name)
				}
				return func() error {
					if errors.Is(err, context.Canceled) {
						return err
					}
					printed(printer.Print(next.Name, verdict, err))
					return c.Stdout.Err
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	if failure := printer.Finish(); failure != nil {
		printed(*failure)
	}
	return nil
}

// sideBySide bounds the unpacked bytes of the small bundles that are checked at once.
const sideBySide = 32 << 20

// turns lets one large bundle run at a time. It fills the cores by itself, and
// memory then stays that of one.
type turns struct{ large sync.Mutex }

// pacedSource waits for its turn once it has proved large. A small file can hold
// much, and a look at each manifest beforehand would slow small bundles down.
type pacedSource struct {
	*bundle.Reader
	turns   *turns
	room    int64
	hasTurn bool
}

func (t *turns) pace(src *bundle.Reader) *pacedSource {
	return &pacedSource{Reader: src, turns: t, room: sideBySide / int64(runtime.GOMAXPROCS(0))}
}

func (p *pacedSource) Next() (path string, size int64, err error) {
	path, size, err = p.Reader.Next()
	p.room -= size
	if p.room < 0 && !p.hasTurn {
		p.turns.large.Lock()
		p.hasTurn = true
	}
	return path, size, err
}

func (p *pacedSource) done() {
	if p.hasTurn {
		p.turns.large.Unlock()
	}
}
