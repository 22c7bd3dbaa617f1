-- The evidence tables of a provider's store (docs/format.md, section 9).
-- Rows are only ever inserted. meta needs one row, whose key is 'format'.
CREATE TABLE meta       (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE documents  (digest TEXT PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT NULL);  -- authority, policy, terms
CREATE TABLE parties    (party_id TEXT, kid TEXT, role TEXT NOT NULL, jwk TEXT NOT NULL, PRIMARY KEY (party_id, kid));
CREATE TABLE assets     (digest TEXT PRIMARY KEY, jws TEXT NOT NULL);
CREATE TABLE agreements (agreement_id TEXT PRIMARY KEY, request BLOB NOT NULL, offer BLOB NOT NULL,
                         mandate TEXT, acceptance TEXT NOT NULL, receipt TEXT NOT NULL);
CREATE TABLE payments   (agreement_id TEXT, sequence INTEGER, jws TEXT NOT NULL, PRIMARY KEY (agreement_id, sequence));
CREATE TABLE status_attestations (agreement_id TEXT, sequence INTEGER, jws TEXT NOT NULL, PRIMARY KEY (agreement_id, sequence));
CREATE TABLE admissions (agreement_id TEXT, sequence INTEGER, request_id TEXT NOT NULL, gateway_id TEXT NOT NULL,
                         actions TEXT NOT NULL, purposes TEXT NOT NULL,  -- JSON arrays
                         admitted_at TEXT NOT NULL, PRIMARY KEY (agreement_id, sequence));
CREATE TABLE intakes    (agreement_id TEXT, sequence INTEGER, report TEXT NOT NULL, intake TEXT NOT NULL, PRIMARY KEY (agreement_id, sequence));
