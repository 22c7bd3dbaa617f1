package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// A restored service may have lost reports that it acknowledged. Its answer to a later report can show that, but an
// agreement that has ended has no later report. A restore also ends every credential, though. So under a new one, the
// agent asks whether the service still has what it acknowledged under the old.
const (
	// resendFile is there from when a loss is seen until every kept report has been sent again.
	resendFile = "resend"
	// confirmedPrefix and a credential's fingerprint name an empty file, which says that the agent has asked under it.
	confirmedPrefix = "confirmed-"
)

// keptReports returns the lines of the kept file that hold a report, oldest first. Whatever else is wrong with the file
// is for its writer to tell.
func (f folder) keptReports() (lines []api.KeptReport, err error) {
	text, err := os.ReadFile(f.path(keptFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range bytes.Lines(text) {
		var kept api.KeptReport
		if json.Unmarshal(line, &kept) == nil && kept.Report != "" {
			lines = append(lines, kept)
		}
	}
	return lines, err
}

// unconfirmed returns the last report that was acknowledged under each earlier credential, unless the agent has asked
// for them under this one. A service that has such a report has all before it.
func (c *Client) unconfirmed(f folder) ([]api.KeptReport, error) {
	current := c.service.Fingerprint()
	if f.has(confirmedPrefix + current) {
		return nil, nil
	}
	lines, err := f.keptReports()
	var last []api.KeptReport
	seen := map[string]bool{current: true}
	for _, line := range slices.Backward(lines) {
		if !seen[line.Credential] {
			seen[line.Credential], last = true, append(last, line)
		}
	}
	return last, err
}

// NeedsFlush reports whether [Agreement.Flush] has anything to do in an agreement's folder. It verifies nothing.
func (c *Client) NeedsFlush(dir string) bool {
	f := folder{dir: dir}
	names, listErr := f.listOutbox()
	doubted, keptErr := c.unconfirmed(f)
	return len(names)+len(doubted) > 0 || listErr != nil || keptErr != nil || f.has(resendFile)
}

// resendIfLost is [Agreement.Resend] if a loss has been seen, or the service turns out to lack a report that it
// acknowledged under an earlier credential.
func (a *Agreement) resendIfLost(ctx context.Context) (restored []Acknowledgement, err error) {
	isLost := a.folder.has(resendFile)
	if a.confirmed.Load() && !isLost {
		return nil, nil
	}
	doubted, err := a.client.unconfirmed(a.folder)
	if err != nil {
		return nil, err
	}
	for _, kept := range doubted {
		if isLost {
			break
		}
		// A service that has the report repeats its original intake.
		answer, _, err := a.publish(ctx, kept.Report)
		if err != nil && !api.AboutAgreement(err) {
			return nil, err
		}
		isLost = answer.IntakeJWS != kept.Intake
		if isLost && err == nil {
			restored = append(restored, answer)
		}
	}
	if isLost {
		var more []Acknowledgement
		more, err = a.Resend(ctx)
		restored = append(restored, more...)
		if err != nil && !api.AboutAgreement(err) {
			return restored, err
		}
	}
	if len(doubted) > 0 {
		// Without this file, the service is only asked again.
		os.WriteFile(a.folder.path(confirmedPrefix+a.client.service.Fingerprint()), nil, 0o600)
	}
	a.confirmed.Store(true)
	return restored, err
}

// Resend sends every kept report again, in order, and returns the acknowledgements of those that the service had lost.
// For any other, the service repeats its original intake. It goes on past a report that is refused, and stops at an
// outage; [Agreement.Flush] then takes it up again.
func (a *Agreement) Resend(ctx context.Context) (restored []Acknowledgement, err error) {
	ctx = api.Operation(ctx)
	lines, err := a.folder.keptReports()
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(a.folder.path(resendFile), nil, 0o600); err != nil {
		return nil, err
	}
	known, sent := map[string]bool{}, map[wire.Digest]bool{}
	for _, kept := range lines {
		known[kept.Intake] = true
	}
	var refusal error
	for _, kept := range lines {
		if sent[kept.PayloadDigest] {
			continue
		}
		sent[kept.PayloadDigest] = true
		acknowledgement, _, err := a.publish(ctx, kept.Report)
		switch {
		case err == nil && !known[acknowledgement.IntakeJWS]:
			restored = append(restored, acknowledgement)
		case api.AboutAgreement(err):
			refusal = fmt.Errorf("the service has lost a report that it acknowledged, and does not take it back: %w", err)
		case err != nil:
			workspace.Announce(a.folder.dir)
			return restored, fmt.Errorf("cannot send the kept reports again: %w", err)
		}
	}
	// A file that stays only has them sent once more.
	os.Remove(a.folder.path(resendFile))
	return restored, refusal
}

// namesKeptReport reports whether a refusal is for the lack of a report that the service has acknowledged.
func (a *Agreement) namesKeptReport(report *wire.Report, refusal error) bool {
	lines, _ := a.folder.keptReports() // what cannot be read cannot be sent again
	return slices.ContainsFunc(rules.LinksOf(report), func(link rules.Link) bool {
		isNamed := func(kept api.KeptReport) bool { return kept.PayloadDigest == link.Ref.PayloadDigest }
		return api.Refusal{Code: string(link.Missing)}.Matches(refusal) && slices.ContainsFunc(lines, isNamed)
	})
}
