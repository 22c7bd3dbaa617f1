package export

import (
	"context"

	"github.com/odexaevidence/odexa-evidence/internal/store"
	"github.com/odexaevidence/odexa-evidence/internal/store/postgres"
	"github.com/odexaevidence/odexa-evidence/internal/store/tables"
)

// OpenSource opens a SQLite file or a postgres:// URL.
func OpenSource(ctx context.Context, name string) (tables.Source, error) {
	if postgres.IsURL(name) {
		return postgres.Open(ctx, name)
	}
	return store.OpenSource(ctx, name)
}
