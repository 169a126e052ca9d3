// OpenAPI does not say which fields vanish when they are zero and which are written as null.
// A mutating webhook sees objects before validation, so it can observe that for every field.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const zeros = { string: '', int32: 0, int64: 0, number: 0, boolean: false, byte: '' };
const configurations = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';

/** Adds the marks `omit`, `null` and `always` to the fields of `types`. */
export async function observeEncoding(client, resources, types) {
  const webhook = await startWebhook(client);
  const echo = (resource, body) => {
    const { apiVersion, kind, path, scope } = resource;
    const collection = `${path}${scope === 'Cluster' ? '' : '/namespaces/default'}/${resource.resource}`;
    const metadata = { ...body.metadata, name: 'probe', managedFields: undefined };
    return webhook.echo(collection, { ...body, apiVersion, kind, metadata });
  };
  const kept = new Set();
  const see = (field, value) => {
    if (!(field.type in zeros)) return;
    if (value === zeros[field.type]) kept.add(field);
    if (kept.has(field)) field.marks.delete('omit');
    else field.marks.add('omit');
  };
  try {
    const configMaps = resources.find(({ kind }) => kind === 'ConfigMap');
    while (!(await echo(configMaps, {}))) await sleep(100);
    // Webhooks are never called for their own group.
    for (const resource of resources.filter(({ path }) => !configurations.startsWith(path))) {
      // One part at a time, since built-in admission refuses some parts before the webhook runs.
      for (const [name, part] of Object.entries(sample(resource.type, types, true))) {
        const echoed = await echo(resource, { [name]: part });
        if (!echoed) continue;
        const field = types[resource.type].fields[name];
        see(field, echoed[name]);
        visit(field.type, echoed[name], types, see);
      }
      // The objects at each depth are sent empty in turn, to see what is written unasked.
      for (let depth = 0; depth < 9; depth++) {
        const empty = await echo(resource, sample(resource.type, types, false, depth));
        visit(resource.type, empty, types, (field, value) => {
          if (value === null) field.marks.add('null');
          if (field.type === 'int-or-string' && value === 0) field.marks.add('always');
          if (field.type === 'quantity' && value === '0') field.marks.add('always');
        });
      }
    }
  } finally {
    await webhook.stop();
  }
}

function sample(type, types, withZeros, depth = Infinity) {
  if (type.startsWith('{}')) return undefined;
  if (type.startsWith('[]')) {
    return types[type.slice(2)] && [sample(type.slice(2), types, withZeros, depth)];
  }
  if (!types[type]) return withZeros ? zeros[type] : undefined;
  const fields = depth > 0 ? Object.entries(types[type].fields) : [];
  return Object.fromEntries(
    fields.map(([name, field]) => [name, sample(field.type, types, withZeros, depth - 1)]),
  );
}

function visit(type, value, types, see) {
  if (!value) return;
  if (type.startsWith('[]')) return visit(type.slice(2), value[0], types, see);
  for (const [name, field] of Object.entries(types[type]?.fields ?? {})) {
    see(field, value[name]);
    if (name !== 'managedFields') visit(field.type, value[name], types, see);
  }
}

async function startWebhook(client) {
  const command =
    'req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=probe -addext subjectAltName=IP:127.0.0.1';
  const pem = execFileSync('openssl', command.split(' '), { stdio: 'pipe', encoding: 'utf8' });
  const cert = pem.slice(pem.indexOf('-----BEGIN CERTIFICATE'));
  let seen;
  const server = createServer({ key: pem, cert }, (request, response) => {
    void json(request).then(({ apiVersion, kind, request: { uid, name, object } }) => {
      if (name === 'probe') seen = object;
      response.setHeader('content-type', 'application/json');
      response.end(JSON.stringify({ apiVersion, kind, response: { uid, allowed: true } }));
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const webhook = {
    name: 'probe.example.com',
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: {
      url: `https://127.0.0.1:${server.address().port}`,
      caBundle: Buffer.from(cert).toString('base64'),
    },
    rules: [{ operations: ['CREATE'], apiGroups: ['*'], apiVersions: ['*'], resources: ['*'] }],
  };
  const body = { metadata: { name: 'probe' }, webhooks: [webhook] };
  await client.request(configurations, { method: 'POST', body });
  return {
    async echo(path, body) {
      seen = undefined;
      // Most samples are invalid, which the server finds only after the webhook has seen them.
      await client
        .request(path, { method: 'POST', query: { dryRun: 'All' }, body })
        .catch(() => {});
      return seen;
    },
    async stop() {
      await client.request(`${configurations}/probe`, { method: 'DELETE' });
      server.close();
      server.closeAllConnections();
    },
  };
}
