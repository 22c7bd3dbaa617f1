-- The evidence tables of a provider's store in PostgreSQL (docs/format.md, section 9).
-- Rows are only ever inserted. meta needs one row, whose key is 'format'.
-- Keep signed records as TEXT or BYTEA: JSONB would rewrite them.
CREATE TABLE meta       (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE documents  (digest TEXT PRIMARY KEY, kind TEXT NOT NULL, body BYTEA NOT NULL);  -- authority, policy, terms
CREATE TABLE parties    (party_id TEXT, kid TEXT, role TEXT NOT NULL, jwk TEXT NOT NULL, PRIMARY KEY (party_id, kid));
CREATE TABLE assets     (digest TEXT PRIMARY KEY, jws TEXT NOT NULL);
CREATE TABLE agreements (agreement_id TEXT PRIMARY KEY, request BYTEA NOT NULL, offer BYTEA NOT NULL,
                         mandate TEXT, acceptance TEXT NOT NULL, receipt TEXT NOT NULL);
CREATE TABLE payments   (agreement_id TEXT, sequence BIGINT, jws TEXT NOT NULL, PRIMARY KEY (agreement_id, sequence));
CREATE TABLE status_attestations (agreement_id TEXT, sequence BIGINT, jws TEXT NOT NULL, PRIMARY KEY (agreement_id, sequence));
CREATE TABLE admissions (agreement_id TEXT, sequence BIGINT, request_id TEXT NOT NULL, gateway_id TEXT NOT NULL,
                         actions TEXT NOT NULL, purposes TEXT NOT NULL,  -- JSON arrays
                         admitted_at TEXT NOT NULL, PRIMARY KEY (agreement_id, sequence));
CREATE TABLE intakes    (agreement_id TEXT, sequence BIGINT, report TEXT NOT NULL, intake TEXT NOT NULL, PRIMARY KEY (agreement_id, sequence));
