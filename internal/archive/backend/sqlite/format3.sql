CREATE TABLE shipments (
  id INTEGER PRIMARY KEY,
  digest BLOB NOT NULL,
  statement TEXT,
  lists BLOB,
  notes INTEGER NOT NULL,
  recorded_at INTEGER NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE shipped (
  id INTEGER PRIMARY KEY,
  shipment BLOB NOT NULL,
  snapshot BLOB NOT NULL,
  agreement_id TEXT,
  note TEXT,
  seal BLOB NOT NULL
);

CREATE TABLE ledger (
  id INTEGER PRIMARY KEY,
  number INTEGER NOT NULL,
  previous BLOB NOT NULL,
  kind TEXT,
  digest BLOB NOT NULL,
  count INTEGER NOT NULL,
  imports INTEGER NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE renewals (
  id INTEGER PRIMARY KEY,
  token BLOB NOT NULL,
  proof BLOB NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE discards (
  id INTEGER PRIMARY KEY,
  number INTEGER NOT NULL,
  previous_head BLOB NOT NULL,
  snapshot BLOB NOT NULL,
  seal BLOB NOT NULL
);

CREATE INDEX stamps_by_token ON stamps (substr(token, 1, 7));

CREATE INDEX shipped_by_snapshot ON shipped (substr(snapshot, 1, 7));

CREATE INDEX ledger_by_kind ON ledger (kind, substr(digest, 1, 7));

CREATE INDEX discards_by_number ON discards (number);

CREATE INDEX discards_by_snapshot ON discards (substr(snapshot, 1, 7));
