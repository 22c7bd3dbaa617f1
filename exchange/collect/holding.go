package collect

import "github.com/odexaevidence/odexa-evidence/exchange/agent"

// holding is the URL's last fetch, under whichever of its agreements, and where the bytes still are.
type holding struct {
	*record
	whereabouts
	folder, agreementID string
}

// lastFetch returns the URL's last fetch, or nil if that is no longer held, or was under an earlier agreement with
// other terms or whose time for use is over. current is the record of the agreement in use, which has that number.
func (p *page) lastFetch(current *record, number int) *holding {
	if current.Last != nil {
		return holdingIn(p.destination, &holding{record: current, folder: p.Folder, agreementID: p.AgreementID})
	}
	for number--; number > 0; number-- {
		folder := p.space.FolderOf(p.resource, number)
		earlier, err := openRecord(folder)
		if err != nil {
			return nil
		}
		if earlier.Last == nil {
			continue
		}
		agreement, err := p.Client.Open(folder)
		if err != nil || !p.fits(agreement.Details().Terms) || !p.Clock().Before(agreement.Details().UseExpiresAt) {
			return nil
		}
		return p.holdingUnder(agreement, earlier)
	}
	return nil
}

func (p *page) holdingUnder(agreement *agent.Agreement, earlier *record) *holding {
	destination := p.destinationFor(agreement)
	defer destination.close()
	if destination.open() != nil {
		return nil
	}
	return holdingIn(destination,
		&holding{record: earlier, folder: agreement.Dir(), agreementID: agreement.Details().AgreementID})
}

// holdingIn completes h, or returns nil if the destination does not have its bytes. A page that was too large has none,
// and is remembered all the same.
func holdingIn(destination destination, h *holding) *holding {
	var found bool
	if h.whereabouts, found = destination.find(h.Last); !found && !h.TooLarge {
		return nil
	}
	return h
}

// keep gives the last fetch as the URL's result.
func (p *page) keep(last *holding) error {
	if last.TooLarge {
		return p.errTooLarge()
	}
	p.Outcome, p.Content, p.Copy, p.File = Kept, last.Last, last.copy, last.file
	p.Folder, p.AgreementID = last.folder, last.agreementID
	return nil
}
