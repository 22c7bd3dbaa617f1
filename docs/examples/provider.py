"""Fills a new provider's store with one agreement and one copy's custody.

usage: provider.py SCHEMA.sql

Run it beside service.pem, service.jwk, agent.pem and agent.jwk. It writes
store.db and odexa-service.json, and needs only Python and the openssl command.
It signs the agent's records too; a real service receives those from the agent.
"""
import base64, hashlib, json, sqlite3, subprocess, sys, time
from pathlib import Path

ORIGIN, VERSION, STORAGE = "https://news.example", "1.2.0-draft.3", "storage_sessions_v1"
DAY = 86400
START = int(time.time()) - 3600


def at(seconds): return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + seconds))
def encode(record): return json.dumps(record).encode()
def digest(data): return "sha256:" + hashlib.sha256(data).hexdigest()
def base64url(data): return base64.urlsafe_b64encode(data).decode().rstrip("=")


def sign(signer, kind, record):
    """Returns the compact JWS, and the record's digest, which is its payload's."""
    payload = encode(record)
    signed = base64url(encode({"alg": "ES256", "kid": signer + "-1", "typ": f"odexa-{kind}+jws"})) + "." + base64url(payload)
    der = subprocess.check_output(["openssl", "dgst", "-sha256", "-sign", signer + ".pem"], input=signed.encode())
    r, s = der[4:4 + der[3]], der[6 + der[3]:]  # JWS wants 32 bytes each, not DER
    return signed + "." + base64url(r.rjust(33, b"\0")[1:] + s.rjust(33, b"\0")[1:]), digest(payload)


db = sqlite3.connect("store.db")
db.executescript("PRAGMA journal_mode = WAL;" + Path(sys.argv[1]).read_text())


def insert(table, *row): db.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)


def document(kind, body):
    insert("documents", digest(body), kind, body)
    return digest(body)


insert("meta", "format", "storage-agreement-1")
insert("parties", "agent", "agent-1", "agent", Path("agent.jwk").read_text())

# What the origin publishes.
Path("odexa-service.json").write_bytes(encode({
    "protocol_version": VERSION, "origin": ORIGIN, "revision": 1, "previous_digest": None, "issued_at": at(0), "expires_at": at(365 * DAY),
    "services": [{
        "service_id": "agreements", "issuer": ORIGIN, "base_url": ORIGIN + "/agreements/", "delegation_id": None,
        "capabilities": ["issue_agreements", "issue_status", "receive_events", "export_evidence"], "resource_prefixes": [ORIGIN + "/"],
        "keys": [{"kid": "service-1", "jwk": json.loads(Path("service.jwk").read_text()), "not_before": at(0), "not_after": at(365 * DAY)}]}]}))
authority = document("authority", Path("odexa-service.json").read_bytes())
policy = document("policy", encode({"protocol_version": VERSION, "origin": ORIGIN, "policy_id": "articles", "revision": 1}))
terms = document("terms", b"Delete every copy within a week.\n")

# The agreement: request, offer, acceptance, receipt.
binding = {"protocol_version": VERSION, "origin": ORIGIN, "service_id": "agreements", "issuer": ORIGIN, "delegation_id": None}
common = {"binding": binding, "client_id": "crawler", "reporting_profile": STORAGE}
request = {**common, "principal_id": "search-engine", "resource_url": ORIGIN + "/articles/42", "actions": ["retrieve", "store"],
           "purposes": ["search"], "access_seconds": DAY, "use_seconds": 30 * DAY}
offer = encode({**request, "offer_id": "offer-1", "nonce": "nonce-1", "request_digest": digest(encode(request)), "authority_digest": authority,
                "policy_id": "articles", "policy_revision": 1, "policy_digest": policy, "terms_digest": terms, "issued_at": at(0), "expires_at": at(60),
                "retention_seconds": 7 * DAY, "report_usage": [{"endpoint": ORIGIN + "/agreements/events", "deadline_seconds": 300}]})
acceptance, accepted = sign("agent", "acceptance", {**common, "reporter_id": "agent", "principal_id": "search-engine", "offer_digest": digest(offer),
                                                    "nonce": "nonce-1", "idempotency_key": "first-try", "intent": "accept"})
receipt, _ = sign("service", "receipt", {**common, "authority_digest": authority, "agreement_id": "agreement-1", "offer_digest": digest(offer),
                                         "acceptance_digest": accepted, "issued_at": at(0), "access_expires_at": at(DAY), "use_expires_at": at(30 * DAY)})
insert("agreements", "agreement-1", encode(request), offer, None, acceptance, receipt)

intakes = []  # their digests: each names the one before


def take_in(event_id, event_type, seconds, **detail):
    """Stores a report with the service's intake, and returns a ref to it."""
    about = {"binding": binding, "agreement_id": "agreement-1"}
    report, reported = sign("agent", "report", {
        **about, "reporter_id": "agent", "event_id": event_id, "source": "client", "event_type": event_type, "occurred_at": at(seconds),
        "resource_url": request["resource_url"], "policy_id": "articles", "policy_revision": 1, "action": "store", "purposes": ["search"],
        "related_events": [], "event_profile": STORAGE, **detail})
    ref = {"reporter_id": "agent", "event_id": event_id, "payload_digest": reported}
    intake, taken = sign("service", "intake", {**about, **ref, "authority_digest": authority, "sequence": len(intakes) + 1,
                                               "previous_digest": intakes[-1] if intakes else None, "received_at": at(seconds)})
    intakes.append(taken)
    insert("intakes", "agreement-1", len(intakes), report, intake)
    return ref


write = take_in("write-1", "action.completed", 10, copy_context={
    "copy_id": "copy-1", "parent_write": None, "acquired_at": at(10), "content_digest": digest(b"the article"), "bytes": 11, "medium": "disk"})
take_in("start-1", "storage.started", 10, session={"session_id": "session-1", "write": write})
take_in("end-1", "storage.ended", 1800, session={"session_id": "session-1", "write": write})
db.commit()
db.close()
