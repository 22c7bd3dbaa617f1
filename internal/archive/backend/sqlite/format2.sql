CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE pieces (
  id INTEGER PRIMARY KEY,
  kind INTEGER NOT NULL,
  digest BLOB NOT NULL,
  base BLOB,
  keep INTEGER NOT NULL,
  frame BLOB,
  envelope TEXT,
  seal BLOB NOT NULL
);

CREATE TABLE subjects (
  id INTEGER PRIMARY KEY,
  agreement_hash INTEGER NOT NULL,
  origin TEXT,
  service_id TEXT,
  agreement_id TEXT,
  offer BLOB NOT NULL,
  profile TEXT,
  client_id TEXT,
  principal_id TEXT,
  resource_url TEXT,
  use_expires_at INTEGER NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE details (
  id INTEGER PRIMARY KEY,
  subject INTEGER NOT NULL,
  retires INTEGER NOT NULL,
  class TEXT,
  kind TEXT,
  about TEXT,
  copy_id TEXT,
  reasons TEXT,
  seconds INTEGER NOT NULL,
  count INTEGER NOT NULL,
  acquired_at INTEGER NOT NULL,
  deadline INTEGER NOT NULL,
  ended_at INTEGER NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE imports (
  id INTEGER PRIMARY KEY,
  number INTEGER NOT NULL,
  previous_head BLOB NOT NULL,
  snapshot BLOB NOT NULL,
  imported_at INTEGER NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE summaries (
  id INTEGER PRIMARY KEY,
  number INTEGER NOT NULL,
  previous_head BLOB NOT NULL,
  snapshot BLOB NOT NULL,
  subject INTEGER NOT NULL,
  snapshot_at INTEGER NOT NULL,
  records INTEGER NOT NULL,
  reports INTEGER NOT NULL,
  derivation INTEGER NOT NULL,
  state TEXT,
  retention TEXT,
  copies INTEGER NOT NULL,
  not_ended INTEGER NOT NULL,
  byte_seconds TEXT,
  unresolved INTEGER NOT NULL,
  findings INTEGER NOT NULL,
  gaps INTEGER NOT NULL,
  signer TEXT,
  receipt_at INTEGER NOT NULL,
  report_deadline INTEGER NOT NULL,
  amount INTEGER NOT NULL,
  currency TEXT,
  payment_state TEXT,
  footing BLOB,
  dates BLOB,
  last_detail INTEGER NOT NULL,
  departs INTEGER NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE stamps (
  id INTEGER PRIMARY KEY,
  number INTEGER NOT NULL,
  covers BLOB NOT NULL,
  token BLOB NOT NULL,
  proof BLOB NOT NULL,
  leaf INTEGER NOT NULL,
  other_key INTEGER NOT NULL,
  seal BLOB NOT NULL
);

CREATE TABLE set_aside (
  id INTEGER PRIMARY KEY,
  table_name TEXT,
  row_id INTEGER NOT NULL,
  reason TEXT,
  fingerprint BLOB NOT NULL,
  set_aside_at INTEGER NOT NULL,
  remains BLOB,
  seal BLOB NOT NULL
);

CREATE INDEX pieces_by_digest ON pieces (substr(digest, 1, 7));

CREATE INDEX subjects_by_agreement ON subjects (agreement_hash);

CREATE INDEX subjects_by_offer ON subjects (substr(offer, 1, 7));

CREATE INDEX details_by_subject ON details (subject, retires);

CREATE INDEX imports_by_number ON imports (number);

CREATE INDEX imports_by_snapshot ON imports (substr(snapshot, 1, 7));

CREATE INDEX summaries_by_number ON summaries (number);

CREATE INDEX summaries_by_snapshot ON summaries (substr(snapshot, 1, 7));

CREATE INDEX summaries_by_subject ON summaries (subject, snapshot_at, number, departs);

CREATE INDEX stamps_by_number ON stamps (number);

CREATE VIEW ignored_rows AS
SELECT table_name, row_id FROM set_aside
WHERE id NOT IN (SELECT row_id FROM set_aside WHERE table_name = 'set_aside');

CREATE VIEW current_summaries AS
SELECT s.*, 'sha256:' || lower(hex(s.snapshot)) AS snapshot_id, a.origin, a.service_id, a.agreement_id,
  a.profile, a.client_id, a.principal_id, a.resource_url, a.use_expires_at
FROM summaries s JOIN subjects a ON a.id = s.subject
WHERE s.id NOT IN (SELECT row_id FROM ignored_rows WHERE table_name = 'summaries');

CREATE VIEW newest_summaries AS
SELECT * FROM current_summaries WHERE id IN (
  SELECT first_value(id) OVER (
    PARTITION BY origin, service_id, agreement_id ORDER BY snapshot_at DESC, records DESC, snapshot DESC)
  FROM current_summaries);

CREATE VIEW summary_details AS
SELECT s.id AS summary, d.* FROM summaries s CROSS JOIN details d
WHERE d.subject = s.subject AND +d.id <= s.last_detail AND d.class IS NOT NULL
AND d.id NOT IN (SELECT row_id FROM ignored_rows WHERE table_name = 'details')
AND NOT EXISTS (
  SELECT 1 FROM details r WHERE r.subject = d.subject AND r.retires = d.id AND r.id <= s.last_detail
  AND r.id NOT IN (SELECT row_id FROM ignored_rows WHERE table_name = 'details'));

CREATE VIEW conflicts AS
SELECT id, coalesce(kind, class) AS kind, about AS subject, copy_id, reasons, seconds, count
FROM details WHERE class IN ('unresolved', 'finding');

CREATE VIEW snapshots AS
SELECT number, snapshot_id, origin, service_id, agreement_id,
  strftime('%Y-%m-%dT%H:%M:%SZ', snapshot_at, 'unixepoch') AS snapshot_at, profile, client_id, principal_id, resource_url,
  strftime('%Y-%m-%dT%H:%M:%SZ', use_expires_at, 'unixepoch') AS use_expires_at,
  records, reports, state, retention, copies, not_ended, byte_seconds, unresolved, findings,
  (SELECT json_group_array(json_array(d.id, d.id)) FROM summary_details d
    WHERE d.summary = s.id AND d.class IN ('unresolved', 'finding')) AS conflict_ids
FROM current_summaries s;

CREATE VIEW agreements AS
SELECT * FROM snapshots WHERE number IN (SELECT number FROM newest_summaries);

CREATE VIEW findings AS
SELECT s.snapshot_id, s.origin, s.agreement_id, d.kind, d.about AS subject, nullif(d.seconds, 0) AS seconds, nullif(d.count, 0) AS count
FROM current_summaries s CROSS JOIN summary_details d WHERE d.summary = s.id AND d.class = 'finding';

CREATE VIEW unresolved_copies AS
SELECT s.snapshot_id, s.origin, s.agreement_id, d.about AS event_id, d.copy_id, d.reasons
FROM current_summaries s CROSS JOIN summary_details d WHERE d.summary = s.id AND d.class = 'unresolved';

CREATE VIEW gaps AS
SELECT s.snapshot_id, s.origin, s.agreement_id, d.kind, nullif(d.seconds, 0) AS seconds, nullif(d.count, 0) AS count
FROM current_summaries s CROSS JOIN summary_details d WHERE d.summary = s.id AND d.class = 'gap';

CREATE VIEW copies AS
SELECT s.snapshot_id, s.origin, s.service_id, s.agreement_id, s.principal_id, s.client_id, s.signer, s.resource_url,
  d.about AS event_id, d.copy_id, d.kind AS state,
  strftime('%Y-%m-%dT%H:%M:%SZ', nullif(d.acquired_at, 0), 'unixepoch') AS acquired_at,
  strftime('%Y-%m-%dT%H:%M:%SZ', nullif(d.deadline, 0), 'unixepoch') AS deadline,
  strftime('%Y-%m-%dT%H:%M:%SZ', nullif(d.ended_at, 0), 'unixepoch') AS ended_at,
  d.seconds AS seconds_over
FROM newest_summaries s CROSS JOIN summary_details d WHERE d.summary = s.id AND d.class = 'copy';
