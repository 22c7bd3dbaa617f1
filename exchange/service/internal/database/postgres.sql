-- The tables of sqlite.sql, in PostgreSQL. A column called rowid stands for SQLite's own, where its order has a meaning.
CREATE TABLE credentials (
    client_id    TEXT PRIMARY KEY,
    role         TEXT NOT NULL,
    principal_id TEXT NOT NULL,
    prefixes     TEXT NOT NULL,
    secret_hash  TEXT UNIQUE
);
CREATE TABLE barred_parties (party_id TEXT PRIMARY KEY);
CREATE TABLE revisions (revision BIGINT PRIMARY KEY, body BYTEA NOT NULL);
CREATE TABLE policies (policy_id TEXT PRIMARY KEY, revision BIGINT NOT NULL, digest TEXT NOT NULL,
                       rowid BIGINT GENERATED ALWAYS AS IDENTITY);
CREATE TABLE offers (digest TEXT PRIMARY KEY, client_id TEXT NOT NULL, request BYTEA NOT NULL, offer BYTEA NOT NULL);
-- Each write changes a summary. With room on its page, that touches no index.
CREATE TABLE ledgers (
    agreement_id      TEXT PRIMARY KEY,
    client_id         TEXT NOT NULL,
    idempotency_key   TEXT NOT NULL,
    acceptance_digest TEXT NOT NULL,
    offer_digest      TEXT NOT NULL UNIQUE,
    summary           TEXT NOT NULL,
    rowid             BIGINT GENERATED ALWAYS AS IDENTITY,
    UNIQUE (client_id, idempotency_key)
) WITH (fillfactor = 70);
CREATE TABLE status_history (agreement_id TEXT, version BIGINT, jws TEXT NOT NULL, PRIMARY KEY (agreement_id, version));
CREATE TABLE status_limits (agreement_id TEXT PRIMARY KEY, rested_at BIGINT NOT NULL);
CREATE TABLE revocations (agreement_id TEXT, client_id TEXT, idempotency_key TEXT, jws TEXT NOT NULL,
                          PRIMARY KEY (agreement_id, client_id, idempotency_key));
CREATE TABLE tokens (hash TEXT PRIMARY KEY, agreement_id TEXT NOT NULL, authority_digest TEXT NOT NULL, expires_at BIGINT NOT NULL);
CREATE INDEX tokens_by_expiry ON tokens (expires_at);
CREATE TABLE decisions (
    request_id       TEXT PRIMARY KEY,
    agreement_id     TEXT NOT NULL,
    authority_digest TEXT NOT NULL,
    admission        TEXT,
    reported         BIGINT NOT NULL DEFAULT 0
);
CREATE TABLE events (
    agreement_id TEXT, reporter_id TEXT, event_id TEXT,
    payload_digest TEXT NOT NULL,
    sequence       BIGINT NOT NULL,
    lineage        BIGINT NOT NULL,
    PRIMARY KEY (agreement_id, reporter_id, event_id)
);
CREATE TABLE payment_ids (agreement_id TEXT, payment_id TEXT, sequence BIGINT NOT NULL, PRIMARY KEY (agreement_id, payment_id));
CREATE TABLE asset_versions (asset_id TEXT, version_id TEXT, digest TEXT NOT NULL, published_at BIGINT NOT NULL,
                             rowid BIGINT NOT NULL UNIQUE, PRIMARY KEY (asset_id, version_id));
CREATE INDEX assets_by_time ON asset_versions (published_at);
-- A report's row is just over the size at which the server would try to compress it, and then store it apart.
ALTER TABLE intakes SET (toast_tuple_target = 8160);
