// A second client of the free exchange, written from docs/format.md and
// docs/exchange-api.md with Node's standard library alone. It agrees, fetches,
// reports, reads the status and revokes, and checks every signature it is sent.
//
//   node client.mjs CREDENTIAL KEY CA RESOURCE PURPOSE TERMS_DIGEST KEPT
import assert from 'node:assert/strict';
import crypto from 'node:crypto';
import fs from 'node:fs';
import https from 'node:https';

const [credentialFile, keyFile, caFile, resource, purpose, termsDigest, keptFile] = process.argv.slice(2);
const me = JSON.parse(fs.readFileSync(credentialFile));
const key = crypto.createPrivateKey(fs.readFileSync(keyFile));
const ca = fs.readFileSync(caFile);

const sha256 = (bytes, encoding) => crypto.createHash('sha256').update(bytes).digest(encoding);
const digest = (bytes) => `sha256:${sha256(bytes, 'hex')}`;
const seconds = (time) => Date.parse(time) / 1000;
const within = (time, start, end) => seconds(start) <= seconds(time) && seconds(time) < seconds(end);

function request(url, { body, headers } = {}) {
  return new Promise((resolve, reject) => {
    https.request(url, { ca, method: body ? 'POST' : 'GET', headers }, async (response) => {
      const bytes = Buffer.concat(await response.toArray());
      if (response.statusCode === 200) resolve(bytes);
      else reject(Object.assign(new Error(`${url}: ${bytes}`), { problem: JSON.parse(bytes), type: response.headers['content-type'] }));
    }).on('error', reject).end(body);
  });
}

const binding = {
  protocol_version: '1.2.0-draft.3', origin: me.origin, service_id: me.service_id, issuer: me.issuer, delegation_id: me.delegation_id ?? null,
};

// The origin, not the service, says who may be sent the credential and whose signature counts.
const authorityBytes = await request(`${me.origin}/odexa-service.json`);
const authority = JSON.parse(authorityBytes);
const service = authority.services.find((listed) => listed.service_id === me.service_id);
assert.deepEqual(
  [authority.origin, service?.issuer, service?.delegation_id, service?.base_url],
  [me.origin, binding.issuer, binding.delegation_id, me.base_url], 'the service is not appointed');
assert(service.resource_prefixes.some((prefix) => resource.startsWith(prefix)), 'the resource is outside the appointment');

const send = (route, body) => request(me.base_url + route, { body, headers: { authorization: `Bearer ${me.secret}` } });
const call = async (route, value) => JSON.parse(await send(route, value && JSON.stringify(value)));

function sign(kind, value) {
  const { crv, kty, x, y } = key.export({ format: 'jwk' });
  const header = { alg: 'ES256', kid: sha256(JSON.stringify({ crv, kty, x, y }), 'base64url'), typ: `odexa-${kind}+jws` };
  const payload = JSON.stringify(value, null, 1); // spacing is free, and is signed
  const input = [JSON.stringify(header), payload].map((part) => Buffer.from(part).toString('base64url')).join('.');
  const signature = crypto.sign('sha256', Buffer.from(input), { key, dsaEncoding: 'ieee-p1363' });
  return { jws: `${input}.${signature.toString('base64url')}`, digest: digest(payload) };
}

function verify(jws, kind, capability, timeMember) {
  const parts = jws.split('.');
  const [header, payload, signature] = parts.map((part) => Buffer.from(part, 'base64url'));
  const listed = service.keys.find(({ kid }) => kid === JSON.parse(header).kid);
  assert(listed && service.capabilities.includes(capability), `the ${kind} has no appointed signer`);
  assert.deepEqual(JSON.parse(header), { alg: 'ES256', kid: listed.kid, typ: `odexa-${kind}+jws` });
  const publicKey = { key: crypto.createPublicKey({ key: listed.jwk, format: 'jwk' }), dsaEncoding: 'ieee-p1363' };
  assert(crypto.verify('sha256', Buffer.from(`${parts[0]}.${parts[1]}`), publicKey, signature), `the ${kind}'s signature does not verify`);
  const record = JSON.parse(payload);
  assert.deepEqual([record.binding, record.authority_digest], [binding, digest(authorityBytes)]);
  const at = record[timeMember];
  assert(within(at, listed.not_before, listed.not_after) && within(at, authority.issued_at, authority.expires_at), `the ${kind} is signed out of time`);
  return { ...record, digest: digest(payload) };
}

const asked = {
  binding, client_id: me.client_id, principal_id: me.principal_id, resource_url: resource,
  actions: ['retrieve'], purposes: [purpose], access_seconds: 600, use_seconds: 3600,
};
const offerBytes = await send('offers', JSON.stringify(asked));
const offer = JSON.parse(offerBytes);
assert.deepEqual({ ...offer, ...asked }, offer, 'the offer does not repeat the request');
assert.deepEqual(
  [offer.request_digest, offer.authority_digest, offer.policy_digest, offer.terms_digest, offer.price],
  [digest(JSON.stringify(asked)), digest(authorityBytes), digest(await request(`${me.origin}/odexa.json`)), termsDigest, undefined]);
assert.equal(digest(await request(`${me.base_url}contexts/${termsDigest.slice('sha256:'.length)}`)), termsDigest);

const assent = {
  binding, client_id: me.client_id, reporter_id: me.client_id, principal_id: me.principal_id,
  offer_digest: digest(offerBytes), nonce: offer.nonce, idempotency_key: crypto.randomUUID(), intent: 'accept',
};
const acceptance = sign('acceptance', assent);
const { receipt_jws } = await call('agreements', { acceptance_jws: acceptance.jws });
const receipt = verify(receipt_jws, 'receipt', 'issue_agreements', 'issued_at');
const { agreement_id } = receipt;
assert.deepEqual(
  [receipt.offer_digest, receipt.acceptance_digest, seconds(receipt.access_expires_at), seconds(receipt.use_expires_at)],
  [digest(offerBytes), acceptance.digest, seconds(receipt.issued_at) + 600, seconds(receipt.issued_at) + 3600]);
assert.equal((await call('agreements', { acceptance_jws: sign('acceptance', assent).jws })).receipt_jws, receipt_jws);
assert.equal((await call(`agreements/${agreement_id}/receipt`)).receipt_jws, receipt_jws);

const { token } = await call('tokens', { agreement_id });
const fetchResource = () => request(resource, { headers: { authorization: `Bearer ${token}`, 'odexa-purposes': purpose } });
const content = await fetchResource();

const report = sign('report', {
  binding, agreement_id, reporter_id: me.client_id, event_id: crypto.randomUUID(), source: 'client', event_type: 'action.completed',
  occurred_at: new Date().toISOString().replace(/\.\d+/, ''), resource_url: resource,
  policy_id: offer.policy_id, policy_revision: offer.policy_revision, action: 'retrieve', purposes: [purpose], related_events: [],
});
const acknowledgement = await call('events', { report_jws: report.jws });
const intake = verify(acknowledgement.intake_jws, 'intake', 'receive_events', 'received_at');
assert.deepEqual([intake.agreement_id, intake.payload_digest], [agreement_id, report.digest]);
assert.deepEqual(await call('events', { report_jws: report.jws }), acknowledgement);
const kept = [JSON.stringify(acknowledgement)];

for (const [route, body, state] of [['status', undefined, 'active'], ['revoke', { idempotency_key: 'done' }, 'revoked']]) {
  const { status_jws } = await call(`agreements/${agreement_id}/${route}`, body);
  const status = verify(status_jws, 'status', 'issue_status', 'issued_at');
  assert.deepEqual([status.agreement_id, status.receipt_digest, status.state], [agreement_id, receipt.digest, state]);
  kept.push(status_jws);
}
await assert.rejects(fetchResource, ({ problem, type }) => problem.code === 'agreement_revoked' && type === 'application/problem+json');

fs.writeFileSync(keptFile, `${kept.join('\n')}\n`);
console.log(JSON.stringify({ agreement_id, content: content.toString() }));
https.globalAgent.destroy();
