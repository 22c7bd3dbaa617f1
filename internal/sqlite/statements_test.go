package sqlite

import (
	"database/sql"
	"path/filepath"
	"sync"
	"testing"
)

func TestConcurrentCallersShareOnePreparedStatement(t *testing.T) {
	db, err := Open(filepath.Join(t.TempDir(), "a.db"), Options{Access: Create})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	const query = `SELECT ? + 1`
	statements := NewStatements(db)
	if statements.Cached(query) != nil {
		t.Error("a query is cached before it is prepared")
	}
	var got [8]*sql.Stmt
	var callers sync.WaitGroup
	for i := range got {
		callers.Go(func() { got[i], _ = statements.Prepare(t.Context(), query) })
	}
	callers.Wait()
	for i, statement := range got {
		if statement == nil || statement != statements.Cached(query) {
			t.Fatalf("caller %d got another statement than the cached one", i)
		}
	}
	var sum int
	if err := got[0].QueryRow(1).Scan(&sum); err != nil || sum != 2 {
		t.Errorf("got %d, %v", sum, err)
	}
	statements.Close()
	if got[0].QueryRow(1).Scan(&sum) == nil {
		t.Error("a statement still runs after Close")
	}
}
