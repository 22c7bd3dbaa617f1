package exchanging

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/cli/cmdutil"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/serving"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
	"github.com/odexaevidence/odexa-evidence/internal/remotekey"
	"github.com/odexaevidence/odexa-evidence/keys"
)

// keeper is a command that goes on when the agent's key or folder is lost.
type keeper struct {
	*cmdutil.Call
	custody.Keeper
	tally *cmdutil.Tally
	// inWorkspace says that the first operand holds many agreements.
	inWorkspace bool
}

func asKeeper(spec cmdutil.Command, run func(keeper) error) *cli.Command {
	spec = withCustodyFlags(spec)
	spec.Flags = append(spec.Flags, agentFlags()...)
	spec.Run = func(c *cmdutil.Call) error {
		wait, err := readWait(c)
		if err != nil {
			return err
		}
		k := keeper{Call: c, tally: c.NewTally("agreement"), inWorkspace: workspace.Is(c.Args().First())}
		if k.inWorkspace && c.IsSet("dir") {
			return c.UsageError("--dir is for one agreement, and %s is a workspace", c.Args().First())
		}
		k.Options = custody.Options{TakeTurns: wait, MustExist: true, Context: c.Ctx()}
		k.Client = sync.OnceValues(func() (*agent.Client, error) { return loadAgentIfNamed(c, keys.Open) })
		return run(k)
	}
	return spec.Build()
}

func loadAgentIfNamed(c *cmdutil.Call, open keyOpener) (*agent.Client, error) {
	if c.String("credential") == "" || c.String("key") == "" {
		return nil, errors.New("--credential and --key are not both given")
	}
	return loadAgent(c, open)
}

// watchAgent returns the agent's client, and loads it again when its key or credential appears or is replaced.
func watchAgent(c *cmdutil.Call, log *slog.Logger) func() (*agent.Client, error) {
	var mu sync.Mutex
	var watched *serving.Watched[*agent.Client]
	open := keys.Open
	if remotekey.IsName(c.String("key")) {
		open = openInBackground(c.Ctx(), c.String("key"))
	}
	load := func() (*agent.Client, error) { return loadAgentIfNamed(c, open) }
	return func() (*agent.Client, error) {
		mu.Lock()
		defer mu.Unlock()
		if watched == nil {
			first, err := serving.Watch(log, load, c.String("credential"), c.String("key"))
			if err != nil {
				return nil, err
			}
			watched = first
		}
		return watched.Current(), nil
	}
}

// openInBackground tries to open a remote key until it succeeds. What it returns tells the latest outcome and never
// waits, so that a silent signer delays no deletion.
func openInBackground(ctx context.Context, name string) keyOpener {
	type outcome struct {
		key crypto.Signer
		err error
	}
	var latest atomic.Pointer[outcome]
	latest.Store(&outcome{err: errors.New("the signer has not answered yet")})
	opening, stop := context.WithCancel(ctx)
	tried, markTried := context.WithTimeout(ctx, time.Second/2)
	go api.Repeat(opening, time.Second, func(ctx context.Context) {
		key, err := keys.Open(ctx, name)
		latest.Store(&outcome{key, err})
		markTried()
		if err == nil {
			stop()
		}
	})
	// A signer that is well has answered by then, which spares the log a false alarm.
	<-tried.Done()
	return func(context.Context, string) (crypto.Signer, error) {
		last := latest.Load()
		return last.key, last.err
	}
}

func (k keeper) place() custody.Place {
	return custody.Place{Agreement: k.Args().First(), Custody: k.String("dir")}
}

// visit is what a command does in one custody folder.
type visit struct {
	use func(custody.Place, *custody.Executor) error
	// refused, if not nil, is told why a folder that exists cannot be opened.
	refused func(custody.Place, error) error
	// bare, if not nil, is called for each agreement of a workspace that has no custody folder.
	bare func(custody.Place) error
	// degraded is the exit code if use could not do all that it should.
	degraded cmdutil.ExitCode
}

func (k keeper) visit(place custody.Place, v visit) error {
	if k.inWorkspace && v.bare != nil && !place.Exists() {
		return v.bare(place)
	}
	executor, err := k.Open(place)
	if err != nil {
		if v.refused != nil && place.Exists() && !errors.Is(err, custody.ErrBusy) {
			return v.refused(place, err)
		}
		return err
	}
	if cause := executor.DegradedCause(); cause != nil {
		k.tally.Warn(place.Agreement, cause.Error())
		k.Raise(v.degraded)
	}
	return errors.Join(v.use(place, executor), executor.Close())
}

// visitAll visits the one folder named, or every folder of a workspace.
func (k keeper) visitAll(v visit) error {
	if !k.inWorkspace {
		return k.visit(k.place(), v)
	}
	folders, err := workspace.Workspace(k.Args().First()).Folders()
	if err != nil {
		return err
	}
	var places []custody.Place
	for _, folder := range folders {
		if place := (custody.Place{Agreement: folder}); v.bare != nil || place.Exists() {
			places = append(places, place)
		}
	}
	return k.visitEach(places, v)
}

// visitURL visits the folders of the URL that is the second operand.
func (k keeper) visitURL(v visit) error {
	places, err := custody.Find(k.Args().First(), k.Args().Get(1))
	if err != nil {
		return err
	}
	if len(places) == 0 {
		return fmt.Errorf("%s has never held a copy of that URL", k.Args().First())
	}
	return k.visitEach(places, v)
}

// visitEach visits several folders. One folder's failure stops no other.
func (k keeper) visitEach(places []custody.Place, v visit) error {
	anyFailed := false
	for _, place := range places {
		if err := k.Ctx().Err(); err != nil {
			return err
		}
		outcome := "done"
		noting := v
		noting.use = func(place custody.Place, executor *custody.Executor) error {
			if executor.DegradedCause() != nil {
				outcome = "hindered"
			}
			return v.use(place, executor)
		}
		if err := k.visit(place, noting); err != nil {
			outcome = "failed"
			k.Raise(cmdutil.ExitUnchecked)
			k.tally.Fail(place.Agreement, err.Error())
		}
		k.tally.Count(outcome)
		anyFailed = anyFailed || outcome != "done"
	}
	if anyFailed {
		k.tally.Finish()
	}
	return nil
}

// whereabouts is what a workspace adds to each result.
type whereabouts struct {
	Folder      string `json:"folder,omitzero"`
	ResourceURL string `json:"resource_url,omitzero"`
}

func (k keeper) whereabouts(place custody.Place) whereabouts {
	if !k.inWorkspace {
		return whereabouts{}
	}
	return whereabouts{place.Agreement, string(workspace.ResourceOf(place.Agreement))}
}

// before puts the URL, if there is one, before a line of text.
func (w whereabouts) before(line string) string {
	if w.Folder == "" {
		return line
	}
	return w.ResourceURL + " " + line
}

type placedCopy struct {
	whereabouts
	custody.Copy
}

func (k keeper) printCopies(place custody.Place, copies ...custody.Copy) {
	for _, one := range copies {
		where := k.whereabouts(place)
		k.Resultf(placedCopy{where, one}, "%s", where.before(copyLine(one)))
	}
}
