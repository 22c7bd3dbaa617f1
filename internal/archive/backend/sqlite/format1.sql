CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE blobs (
  id INTEGER PRIMARY KEY,
  kind TEXT NOT NULL,
  digest TEXT NOT NULL,
  zstd BLOB NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE imports (
  id INTEGER PRIMARY KEY,
  number INTEGER NOT NULL,
  previous_head TEXT NOT NULL,
  snapshot_id TEXT NOT NULL,
  imported_at TEXT NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE summaries (
  id INTEGER PRIMARY KEY,
  number INTEGER NOT NULL,
  previous_head TEXT NOT NULL,
  snapshot_id TEXT NOT NULL,
  origin TEXT NOT NULL,
  service_id TEXT NOT NULL,
  agreement_id TEXT NOT NULL,
  offer_digest TEXT NOT NULL,
  snapshot_at TEXT NOT NULL,
  profile TEXT NOT NULL,
  client_id TEXT NOT NULL,
  principal_id TEXT NOT NULL,
  resource_url TEXT NOT NULL,
  use_expires_at TEXT NOT NULL,
  records INTEGER NOT NULL,
  reports INTEGER NOT NULL,
  derivation INTEGER NOT NULL,
  state TEXT NOT NULL,
  retention TEXT,
  copies INTEGER NOT NULL,
  not_ended INTEGER NOT NULL,
  byte_seconds TEXT NOT NULL,
  unresolved INTEGER NOT NULL,
  findings INTEGER NOT NULL,
  conflict_ids TEXT NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE conflicts (
  id INTEGER PRIMARY KEY,
  kind TEXT NOT NULL,
  subject TEXT NOT NULL,
  copy_id TEXT,
  reasons TEXT,
  seconds INTEGER NOT NULL,
  count INTEGER NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE set_aside (
  id INTEGER PRIMARY KEY,
  table_name TEXT NOT NULL,
  row_id INTEGER NOT NULL,
  fingerprint TEXT NOT NULL,
  set_aside_at TEXT NOT NULL,
  seal BLOB NOT NULL
);

CREATE INDEX blobs_by_digest ON blobs (kind, digest);

CREATE INDEX imports_by_number ON imports (number);

CREATE INDEX imports_by_snapshot ON imports (snapshot_id);

CREATE INDEX summaries_by_number ON summaries (number);

CREATE INDEX summaries_by_snapshot ON summaries (snapshot_id);

CREATE INDEX summaries_by_agreement ON summaries (agreement_id, origin, service_id);

CREATE INDEX summaries_by_offer ON summaries (offer_digest);

CREATE VIEW snapshots AS
SELECT number, snapshot_id, origin, service_id, agreement_id, snapshot_at, profile, client_id, principal_id, resource_url,
  use_expires_at, records, reports, state, retention, copies, not_ended, byte_seconds, unresolved, findings, conflict_ids
FROM summaries WHERE id IN (
  SELECT max(id) FROM summaries WHERE id NOT IN (
    SELECT row_id FROM set_aside WHERE table_name = 'summaries'
    AND id NOT IN (SELECT row_id FROM set_aside WHERE table_name = 'set_aside'))
  GROUP BY snapshot_id);

CREATE VIEW agreements AS
SELECT * FROM snapshots WHERE snapshot_id IN (
  SELECT first_value(snapshot_id) OVER (
    PARTITION BY origin, service_id, agreement_id ORDER BY snapshot_at DESC, records DESC, snapshot_id DESC)
  FROM snapshots);

CREATE VIEW findings AS
SELECT s.snapshot_id, s.origin, s.agreement_id, c.kind, c.subject, nullif(c.seconds, 0) AS seconds, nullif(c.count, 0) AS count
FROM snapshots s CROSS JOIN json_each(s.conflict_ids) r CROSS JOIN conflicts c
WHERE c.id BETWEEN json_extract(r.value, '$[0]') AND json_extract(r.value, '$[1]') AND c.kind <> 'unresolved';

CREATE VIEW unresolved_copies AS
SELECT s.snapshot_id, s.origin, s.agreement_id, c.subject AS event_id, c.copy_id, c.reasons
FROM snapshots s CROSS JOIN json_each(s.conflict_ids) r CROSS JOIN conflicts c
WHERE c.id BETWEEN json_extract(r.value, '$[0]') AND json_extract(r.value, '$[1]') AND c.kind = 'unresolved';
