package demo

import (
	"errors"
	"path/filepath"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange/custody"
	"github.com/odexaevidence/odexa-evidence/internal/text"
)

// keepCopies is the live demo's step for an agreement with storage.
func (r *liveRun) keepCopies() error {
	if !r.scene.options.Profile.Storage {
		return nil
	}
	var root, child custody.Copy
	err := r.withExecutor(func(executor *custody.Executor) (err error) {
		if root, err = executor.Store([]byte(r.body.String()), r.content.AcquiredAt, custody.Disk); err != nil {
			return err
		}
		if child, err = executor.Copy(root.ID, custody.Disk); err != nil {
			return err
		}
		r.say("the agent stored the article and copied it; both must be gone by %s",
			child.Deadline.Format(time.RFC3339))
		return nil
	})
	if err != nil {
		return err
	}
	return r.withExecutor(func(executor *custody.Executor) error {
		third, err := executor.Copy(child.ID, custody.Memory)
		if err != nil {
			return err
		}
		r.say("after a restart it made a third copy, in memory, whose deadline is still %s",
			third.Deadline.Format(time.RFC3339))
		for _, id := range []string{root.ID, child.ID, third.ID} {
			if _, err := executor.Release(id); err != nil {
				return err
			}
		}
		sent, err := executor.Flush(r.Ctx())
		if err == nil {
			r.say("it released all three, and verified %s of their writes, starts and ends",
				text.Count(len(sent), "signed acknowledgement"))
		}
		return err
	})
}

func (r *liveRun) withExecutor(use func(*custody.Executor) error) error {
	executor, err := custody.Open(filepath.Join(r.scene.name, "agent", "custody"), r.agreement, custody.Options{})
	if err != nil {
		return err
	}
	return errors.Join(use(executor), executor.Close())
}
