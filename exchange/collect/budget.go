package collect

import (
	"crypto"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/odexaevidence/odexa-evidence/exchange"
	"github.com/odexaevidence/odexa-evidence/exchange/agent"
	"github.com/odexaevidence/odexa-evidence/exchange/payment"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/rules"
	"github.com/odexaevidence/odexa-evidence/internal/evidence/wire"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/api"
	"github.com/odexaevidence/odexa-evidence/internal/exchange/workspace"
)

// Payer allows prices. Amounts are in minor units of Currency.
type Payer struct {
	Credential exchange.Credential
	Key        crypto.Signer
	Currency   string
	// MaxPrice is the most for one agreement.
	MaxPrice int64
	// Budget is the most for all the workspace's agreements in that currency, those of earlier runs included, whether or
	// not they have been paid.
	Budget int64
}

// mandateValidity is the least time that a mandate leaves for the payment.
const mandateValidity = 30 * 24 * time.Hour

// budget adds up the prices that a workspace has accepted. It keeps no file of its own: an acceptance is on disk before
// it is sent, so no kill can leave a debt that the folders do not show.
type budget struct {
	*Payer

	mu       sync.Mutex
	byFolder map[string]int64
	total    int64
}

// openBudget checks the payer, and reads what the workspace has accepted. The caller holds the workspace's lock.
func openBudget(space workspace.Workspace, payer *Payer, origin, service string) (*budget, error) {
	if _, err := api.NewClient(payer.Credential, nil, nil, exchange.Payer); err != nil {
		return nil, err
	}
	if _, err := api.HolderSigner(payer.Credential, payer.Key); err != nil {
		return nil, err
	}
	if payer.Credential.Origin != origin || payer.Credential.ServiceID != service {
		return nil, fmt.Errorf("the payer's credential is for service %q of %s, and the agent's for %q of %s",
			payer.Credential.ServiceID, payer.Credential.Origin, service, origin)
	}
	if _, err := wire.Parse[wire.Currency](payer.Currency); err != nil {
		return nil, fmt.Errorf("the currency %w", err)
	}
	if payer.MaxPrice < 0 || payer.Budget < 0 {
		return nil, errors.New("the highest price and the budget must not be negative")
	}
	b := &budget{Payer: payer, byFolder: map[string]int64{}}
	folders, err := space.Folders()
	for _, folder := range folders {
		err = errors.Join(err, b.recount(folder))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot tell how much of the budget is spent: %w", err)
	}
	return b, nil
}

// recount takes a folder's share from its files. After an error, the share stays as it was.
func (b *budget) recount(folder string) error {
	price, err := agent.PriceAccepted(folder)
	if err != nil {
		return err
	}
	var amount int64
	if price != nil && price.Currency == b.Currency {
		amount = price.Amount
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.set(folder, amount)
	return nil
}

// set replaces a folder's share. The caller holds the lock.
func (b *budget) set(folder string, amount int64) {
	b.total += amount - b.byFolder[folder]
	b.byFolder[folder] = amount
}

// reserve sets a price aside for a folder, or refuses it.
func (b *budget) reserve(folder string, price agent.Price) error {
	asked := rules.Money(price.Amount, price.Currency)
	if price.Currency != b.Currency || price.Amount > b.MaxPrice {
		return fmt.Errorf("the price is %s, and the most allowed is %s, so nothing was signed",
			asked, rules.Money(b.MaxPrice, b.Currency))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if left := b.Budget - (b.total - b.byFolder[folder]); price.Amount > left {
		return fmt.Errorf("the price is %s, and of the workspace's budget %s is left, so nothing was signed",
			asked, rules.Money(max(left, 0), b.Currency))
	}
	b.set(folder, price.Amount)
	return nil
}

// mandate reserves an offer's price, and has the payer allow exactly that. Call recount once it is accepted, or is not.
func (b *budget) mandate(folder string, offer *agent.Offer, now time.Time) (string, error) {
	if err := b.reserve(folder, *offer.Price); err != nil {
		return "", err
	}
	validity := max(mandateValidity, time.Duration(offer.AccessSeconds)*time.Second)
	limit := payment.Limit{Amount: offer.Price.Amount, Currency: b.Currency, ExpiresAt: now.Add(validity)}
	return payment.Mandate(b.Credential, b.Key, offer.Document, limit)
}
