-- The service's own tables, beside the evidence tables. No export reads them.
-- They index the logs, so that no operation's cost grows with an agreement.
CREATE TABLE credentials (
    client_id    TEXT PRIMARY KEY,
    role         TEXT NOT NULL,
    principal_id TEXT NOT NULL,   -- of an agent
    prefixes     TEXT NOT NULL,   -- of a gateway: a JSON array
    secret_hash  TEXT UNIQUE      -- NULL once disabled
);
CREATE TABLE barred_parties (party_id TEXT PRIMARY KEY);  -- the origin listed one of their keys as a service's
CREATE TABLE policies (policy_id TEXT PRIMARY KEY, revision INTEGER NOT NULL, digest TEXT NOT NULL);
CREATE TABLE offers (digest TEXT PRIMARY KEY, client_id TEXT NOT NULL, request BLOB NOT NULL, offer BLOB NOT NULL);
CREATE TABLE ledgers (
    agreement_id      TEXT PRIMARY KEY,
    client_id         TEXT NOT NULL,
    idempotency_key   TEXT NOT NULL,
    acceptance_digest TEXT NOT NULL,
    offer_digest      TEXT NOT NULL UNIQUE,
    summary           TEXT NOT NULL,  -- JSON: the latest time, the size of each log, the last intake
    UNIQUE (client_id, idempotency_key)
);
CREATE TABLE status_history (agreement_id TEXT, version INTEGER, jws TEXT NOT NULL, PRIMARY KEY (agreement_id, version));
CREATE TABLE revocations (agreement_id TEXT, client_id TEXT, idempotency_key TEXT, jws TEXT NOT NULL,
                          PRIMARY KEY (agreement_id, client_id, idempotency_key));
CREATE TABLE tokens (hash TEXT PRIMARY KEY, agreement_id TEXT NOT NULL, authority_digest TEXT NOT NULL, expires_at INTEGER NOT NULL);
CREATE INDEX tokens_by_expiry ON tokens (expires_at);
CREATE TABLE decisions (
    request_id       TEXT PRIMARY KEY,
    agreement_id     TEXT NOT NULL,
    authority_digest TEXT NOT NULL,
    admission        TEXT,            -- JSON; NULL if it was refused
    reported         INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE events (
    agreement_id TEXT, reporter_id TEXT, event_id TEXT,
    payload_digest TEXT NOT NULL,
    sequence       INTEGER NOT NULL,
    lineage        INTEGER NOT NULL,  -- the length of a write's chain; 0 for any other report
    PRIMARY KEY (agreement_id, reporter_id, event_id)
) WITHOUT ROWID;
CREATE TABLE payment_ids (agreement_id TEXT, payment_id TEXT, sequence INTEGER NOT NULL, PRIMARY KEY (agreement_id, payment_id));
CREATE TABLE asset_versions (asset_id TEXT, version_id TEXT, digest TEXT NOT NULL, published_at INTEGER NOT NULL,
                             PRIMARY KEY (asset_id, version_id));
CREATE INDEX assets_by_time ON asset_versions (published_at);
