import { installCrds } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { serveWebhook } from '../support/webhook.js';
import { crdOf, versionOf } from '../support/widget.js';

const patchOf = (...operations) => ({
  allowed: true,
  patchType: 'JSONPatch',
  patch: btoa(JSON.stringify(operations)),
});

export function webhooks(site) {
  /** Registers webhooks for the test's namespace, and waits until they are in force. */
  async function register(phase, ...hooks) {
    const { api, namespace } = site;
    const common = {
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
      namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
      rules: [
        { apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['*'] },
      ],
    };
    const beacon = {
      clientConfig: await serveWebhook(() => ({ allowed: false })),
      rules: [{ ...common.rules[0], resources: ['secrets'] }],
    };
    const webhooks = [...hooks, beacon].map((hook, i) => ({
      name: `hook${i}.example.com`,
      ...common,
      ...hook,
    }));
    const path = `/apis/admissionregistration.k8s.io/v1/${phase}webhookconfigurations`;
    await api.post(path, { metadata: { name: namespace }, webhooks });
    await expect
      .poll(
        async () =>
          (await api.post(site.at('secrets?dryRun=All'), { metadata: { name: 'a' } })).code,
      )
      .toBe(400);
  }
  const make = (metadata, query = '') =>
    site.api.post(site.at(`configmaps${query}`), { metadata, data: { a: '1' } });

  test('a validator sees each write, and can warn or deny', async () => {
    const seen = [];
    const clientConfig = await serveWebhook((request) => {
      seen.push(request);
      const status = { code: 403, message: 'keep it' };
      return request.operation === 'DELETE'
        ? { allowed: false, status }
        : { allowed: true, warnings: ['mind "this"'] };
    });
    await register('validating', { clientConfig });
    expect((await make({ name: 'a' })).headers.warning).toBe('299 - "mind \\"this\\""');
    await site.api.patch(site.at('configmaps/a?dryRun=All'), { data: { a: '2' } });
    expect((await site.api.delete(site.at('configmaps/a'))).body).toMatchObject({
      code: 403,
      message: 'admission webhook "hook0.example.com" denied the request: keep it',
    });
    const about = {
      name: 'a',
      namespace: site.namespace,
      kind: { group: '', version: 'v1', kind: 'ConfigMap' },
      resource: { group: '', version: 'v1', resource: 'configmaps' },
    };
    expect(seen).toMatchObject([
      {
        ...about,
        operation: 'CREATE',
        dryRun: false,
        oldObject: null,
        object: { metadata: { uid: expect.any(String) } },
      },
      {
        ...about,
        operation: 'UPDATE',
        dryRun: true,
        oldObject: { data: { a: '1' } },
        object: { data: { a: '2' } },
      },
      { ...about, operation: 'DELETE', object: null, options: { kind: 'DeleteOptions' } },
    ]);
  });

  test('mutators run in order, again if they ask, and own nothing', async () => {
    const count = await serveWebhook(({ object }) =>
      patchOf({ op: 'add', path: '/data/keys', value: Object.keys(object.data).join() }),
    );
    const add = await serveWebhook(() => patchOf({ op: 'add', path: '/data/b', value: '2' }));
    await register(
      'mutating',
      { clientConfig: count, reinvocationPolicy: 'IfNeeded' },
      { clientConfig: add, objectSelector: { matchLabels: { add: 'yes' } } },
    );
    expect((await make({ name: 'plain' })).body.data).toEqual({ a: '1', keys: 'a' });
    const { body } = await make({ generateName: 'x-', labels: { add: 'yes' } });
    expect(body.data).toEqual({ a: '1', b: '2', keys: 'a,b,keys' });
    expect(body.metadata.managedFields[0].fieldsV1['f:data']).toEqual({ '.': {}, 'f:a': {} });
  });

  test('a webhook that is untrusted or slow fails the write, unless failures are ignored', async () => {
    const slow = await serveWebhook(() => new Promise(() => {}));
    const untrusted = {
      ...(await serveWebhook(() => ({ allowed: true }))),
      caBundle: slow.caBundle,
    };
    const when = (name) => ({ objectSelector: { matchLabels: { name } } });
    await register(
      'validating',
      { clientConfig: untrusted, ...when('untrusted') },
      { clientConfig: slow, timeoutSeconds: 1, ...when('slow') },
      { clientConfig: untrusted, failurePolicy: 'Ignore', ...when('ignored') },
    );
    const codes = ['untrusted', 'slow', 'ignored'].map(
      async (name) => (await make({ name, labels: { name } })).code,
    );
    expect(await Promise.all(codes)).toEqual([500, 500, 201]);
  });

  test('a patch is made again on top of a write that overtook it', async () => {
    let overtake = () => site.api.patch(site.at('configmaps/a'), { data: { fast: '1' } });
    const clientConfig = await serveWebhook(async ({ object }) => {
      if (object.data.slow) await overtake();
      if (object.data.slow) overtake = () => {};
      return { allowed: true };
    });
    await register('validating', { clientConfig });
    await make({ name: 'a' });
    const { body } = await site.api.patch(site.at('configmaps/a'), { data: { slow: '1' } });
    expect(body.data).toEqual({ a: '1', fast: '1', slow: '1' });
  });

  test('a conversion webhook serves reads, watches and ownership across versions', async () => {
    const { api } = site;
    const clientConfig = await serveWebhook(({ desiredAPIVersion: apiVersion, objects }) => {
      if (objects.some(({ title }) => title === 'bad'))
        return { result: { status: 'Failure', message: 'no good' } };
      const convertedObjects = objects.map(({ name, title, ...rest }) => ({
        ...rest,
        apiVersion,
        [apiVersion.endsWith('v1') ? 'name' : 'title']: name ?? title,
      }));
      return { convertedObjects, result: { status: 'Success' } };
    });
    const versions = [
      versionOf('v1', { name: { type: 'string' } }),
      versionOf('v2', { title: { type: 'string' } }),
    ];
    const conversion = {
      strategy: 'Webhook',
      webhook: { clientConfig, conversionReviewVersions: ['v1'] },
    };
    await installCrds(site.cluster.client, [crdOf('Book', versions, { conversion })]);
    const books = (version) => site.at('books', `/apis/example.com/${version}`);
    // A kind whose webhook is gone would stall the real controllers.
    onTestFinished(() => site.cluster.client.request(`${books('v1')}/a`, { method: 'DELETE' }));
    const apply = (version, manager, content) =>
      api.patch(
        `${books(version)}/a?fieldManager=${manager}`,
        { apiVersion: `example.com/${version}`, kind: 'Book', metadata: { name: 'a' }, ...content },
        'apply',
      );

    await apply('v2', 'one', { title: 'first' });
    expect((await api.get(books('v1'))).body.items).toMatchObject([
      { apiVersion: 'example.com/v1', name: 'first' },
    ]);
    const watch = await api.watch(`${books('v2')}?resourceVersion=0`);
    expect(await watch.next()).toMatchObject({ object: { title: 'first' } });
    expect((await apply('v1', 'two', { name: 'second' })).body.details.causes).toMatchObject([
      { field: '.title' },
    ]);
    expect((await apply('v2', 'one', { title: 'bad' })).body).toMatchObject({
      code: 500,
      message: expect.stringContaining('no good'),
    });
    const emptied = await apply('v1', 'one', {});
    expect([emptied.code, emptied.body.name]).toEqual([200, undefined]);
  });
}
