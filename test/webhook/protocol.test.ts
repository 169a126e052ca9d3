import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { request } from 'node:https';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { ApiError, createClient, defineOperator, parseJson, stringifyJson } from 'kubeloop';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import {
  defineConversionWebhook,
  defineMutatingWebhook,
  defineValidatingWebhook,
} from 'kubeloop/webhook';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { createAuthority } from '../../src/support/certificates.js';
import { closeServer, listen } from '../../src/support/listen.js';
import { outlineJson, Part } from '../../src/webhook/json-outline.js';
import { createJsonPatch } from '../../src/webhook/json-patch.js';
import { never, sample } from '../runtime-services/helpers.js';
import { serve, volumes, writePair } from './fixtures.js';

let certDir, authority;
beforeAll(async () => {
  certDir = await mkdtemp(join(tmpdir(), 'kubeloop-webhook-'));
  authority = await createAuthority({ commonName: 'test' });
  await writePair(certDir, authority, 'server');
});
afterAll(() => rm(certDir, { recursive: true }));

const operatorOf = (...webhooks) => defineOperator({ name: 'guard', controllers: [], webhooks });
const validating = (validate, options = {}) =>
  defineValidatingWebhook({ for: ConfigMap, validate, ...options });

const start = (...webhooks) => startWith(undefined, ...webhooks);

async function startWith(client, ...webhooks) {
  const server = await serve(operatorOf(...webhooks), client, { certDir });
  const post = async (body, { path = webhooks[0].path, headers = {}, signal = never } = {}) => {
    const call = request(`https://${server.address}${path}?timeout=10s`, {
      method: 'POST',
      ca: authority.certificate,
      headers: { 'content-type': 'application/json', ...headers },
      signal,
    });
    const [reply] = await once(
      call.end(typeof body === 'string' ? body : stringifyJson(body)),
      'response',
    );
    const text = Buffer.concat(await reply.toArray()).toString();
    return { http: reply.statusCode, text, ...(text[0] === '{' && parseJson(text)) };
  };
  return { ...server, post };
}

const object = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a', namespace: 'b' } };
const review = (request = {}, apiVersion = 'admission.k8s.io/v1') => ({
  apiVersion,
  kind: 'AdmissionReview',
  request: { uid: 'u-1', operation: 'CREATE', object, ...request },
});
const large = review({ object: { ...object, data: { a: 'x'.repeat(7 * 2 ** 20) } } });

const wide = `[${'{},'.repeat(250_000)}{}]`;
const deep = '['.repeat(9000) + ']'.repeat(9000);
const withData = (body, json) => stringifyJson(body).replace('"$"', json);

describe('admission', () => {
  test.each([
    ['no body', '', {}, 400],
    ['broken JSON', '{"token": "hunter2', {}, 400],
    ['JSON that is no object', 'null', {}, 400],
    ['endless nesting', '['.repeat(500_000) + ']'.repeat(500_000), {}, 400],
    ['another content type', review(), { 'content-type': 'text/plain' }, 400],
    ['an unknown version', review({}, 'admission.k8s.io/v9'), {}, 400],
    ['no request', { ...review(), request: null }, {}, 400],
    ['no uid', review({ uid: 7 }), {}, 400],
    ['an unknown operation', review({ operation: 'READ' }), {}, 400],
    ['no object', review({ object: null }), {}, 400],
    ['an update with no old object', review({ operation: 'UPDATE' }), {}, 400],
    ['another kind', review({ object: { ...object, kind: 'Pod' } }), {}, 400],
    ['7 MiB', large, {}, 413],
    ['7 MiB in chunks', large, { 'transfer-encoding': 'chunked' }, 413],
  ])('%s is denied over HTTP 200, and the server goes on', async (_, body, headers, code) => {
    const { post, lines } = await start(validating(() => {}));
    const reply = await post(body, { headers });
    expect(reply).toMatchObject({
      http: 200,
      kind: 'AdmissionReview',
      response: { allowed: false, status: { code } },
    });
    expect(reply.text + JSON.stringify(lines)).not.toContain('hunter2');
    expect((await post(review())).response.allowed).toBe(true);
  });

  test.each([
    [wide, 413, 'has more than 500000 values'],
    [deep, 400, 'nests more than 1000 levels deep'],
  ])('an object past a limit is denied by name, with the uid (%#)', async (json, code, cause) => {
    const { post } = await start(validating(() => {}));
    const { response } = await post(withData(review({ object: { data: '$', ...object } }), json));
    expect(response).toMatchObject({
      uid: 'u-1',
      allowed: false,
      status: { code, message: `the review of ConfigMap b/a ${cause}` },
    });
  });

  test('large reviews take turns, and a small one does not wait for them', async () => {
    const waiting: (() => void)[] = [];
    const { post, metrics } = await start(
      validating(({ data }) => data && new Promise<void>((resolve) => waiting.push(resolve))),
    );
    const body = withData(
      review({ object: { ...object, data: '$' } }),
      `[${'1,'.repeat(300_000)}1]`,
    );
    const replies = Promise.all([post(body), post(body)]);
    await expect
      .poll(async () =>
        sample(await metrics.render(), 'controller_runtime_webhook_requests_in_flight'),
      )
      .toBe(2);
    await expect.poll(() => waiting.length).toBe(1);
    expect((await post(review())).response.allowed).toBe(true);
    expect(waiting).toHaveLength(1);
    waiting[0]!();
    await expect.poll(() => waiting.length).toBe(2);
    waiting[1]!();
    expect(await replies).toMatchObject(Array(2).fill({ response: { allowed: true } }));
  });

  test('an outline has a part for each deeper value, with its exact text', () => {
    const whole = (value, bytes) =>
      JSON.stringify(value, (_, it) =>
        it instanceof Part ? JSON.parse(String(it.in(bytes))) : it,
      );
    fc.assert(
      fc.property(
        fc.jsonValue({ stringUnit: 'binary' }),
        fc.integer({ min: 1, max: 3 }),
        (value, levels) => {
          const bytes = Buffer.from(JSON.stringify([value, '"]\\', value], undefined, 1));
          expect(whole(outlineJson(bytes, levels, 1000).parse(), bytes)).toBe(
            JSON.stringify(JSON.parse(String(bytes))),
          );
        },
      ),
    );
  });

  test('a Secret from ctx.live, or under review, is in neither the answer nor the log', async () => {
    const secret = (value) => ({ ...object, kind: 'Secret', data: { a: btoa(value) } });
    const { post, lines } = await startWith(
      { get: async () => secret('stored') },
      defineValidatingWebhook({
        for: Secret,
        async validate({ data }, { live, log, warn }) {
          const message = `${atob(data!.a!)} is not ${atob((await live.get(Secret, 'a'))!.data!.a!)}`;
          log.info(message);
          warn(message);
          throw new ApiError(message, { code: 422, reason: 'Invalid', causes: [{ message }] });
        },
      }),
    );
    const { text, response } = await post(review({ object: secret('offered') }));
    expect(response.status.message).toBe('[redacted] is not [redacted]');
    expect(text + JSON.stringify(lines)).not.toMatch(/stored|offered/);
  });

  test('the answer has the version and uid of the question', async () => {
    const { post } = await start(validating(() => {}));
    const apiVersion = 'admission.k8s.io/v1beta1';
    expect(await post(review({}, apiVersion))).toMatchObject({
      apiVersion,
      response: { uid: 'u-1', allowed: true },
    });
    expect((await post(review(), { path: '/other' })).http).toBe(404);
  });

  test("the operator's finalizer change is judged until the server names its user", async () => {
    const named = (username) => async () => ({ status: { userInfo: { username, uid: '1' } } });
    const answers = [
      () => Promise.reject(new ApiError('no such API', { code: 404, reason: 'NotFound' })),
      named('system:anonymous'),
      named(''),
      named('guard'),
    ];
    const deny = validating(() => Promise.reject(new Error('no')));
    const { post, lines } = await startWith({ request: () => answers.shift()!() }, deny);
    const isAllowed = async (username, uid = '1') => {
      const update = review({
        operation: 'UPDATE',
        oldObject: { ...object, metadata: { ...object.metadata, finalizers: ['example.com/a'] } },
        options: { fieldManager: 'guard/maps' },
        userInfo: { username, uid },
      });
      return (await post(update)).response.allowed;
    };
    for (const username of ['guard', 'system:anonymous', ''])
      expect(await isAllowed(username)).toBe(false);
    expect(await isAllowed('guard')).toBe(true);
    expect(await isAllowed('guard', '2')).toBe(false);
    expect(await isAllowed('guard')).toBe(true);
    expect(lines.filter(({ level }) => level === 'warn')).toMatchObject([{ error: 'no such API' }]);
  });

  test('a bug in a handler is logged with its place', async () => {
    const { post, find } = await start(validating((object) => object.data.a));
    await post(review());
    expect(find('Webhook failed')).toMatchObject([
      { stack: expect.stringContaining('protocol.test.ts') },
    ]);
  });

  const causes = [{ field: 'data', message: 'bad' }];
  test.each([
    ['an Error', () => Promise.reject(new Error('too big')), { code: 403, message: 'too big' }, 0],
    ['a string', () => Promise.reject('no'), { code: 403, message: 'no' }, 0],
    [
      'an ApiError',
      () => Promise.reject(new ApiError('bad', { code: 422, reason: 'Invalid', causes })),
      { code: 422, reason: 'Invalid', details: { causes } },
      0,
    ],
    [
      'a bug',
      (object) => object.data.a,
      { code: 500, message: expect.stringContaining("reading 'a'") },
      1,
    ],
    ['an edit', (object) => void (object.data = {}), { code: 500 }, 1],
    [
      'a returned false',
      () => false,
      { code: 500, message: expect.stringContaining('must throw') },
      1,
    ],
  ])('%s in a validator is a denial with its reason', async (_, validate, status, panics) => {
    const warning = validating((object, ctx) => (ctx.warn('two\nlines'), validate(object)));
    const { post, metrics } = await start(warning);
    expect((await post(review())).response).toMatchObject({
      allowed: false,
      status,
      warnings: ['two lines'],
    });
    const text = await metrics.render();
    const labels = { webhook: '/validate--v1-configmap' };
    expect(sample(text, 'controller_runtime_webhook_panics_total')).toBe(panics);
    expect(
      sample(text, 'controller_runtime_webhook_requests_total', { ...labels, code: '200' }),
    ).toBe(1);
    expect(
      sample(text, 'controller_runtime_webhook_requests_total', { ...labels, code: '500' }),
    ).toBe(0);
    expect(sample(text, 'controller_runtime_webhook_latency_seconds_count', labels)).toBe(1);
    expect(sample(text, 'controller_runtime_webhook_requests_in_flight', labels)).toBe(0);
  });

  test('a handler that hangs is aborted when its caller leaves, or at its timeout', async () => {
    const signals = [];
    const { post } = await start(
      validating((_, ctx) => new Promise(() => signals.push(ctx.signal)), { timeout: 1000 }),
    );
    const caller = new AbortController();
    const abandoned = post(review(), { signal: caller.signal }).catch(() => {});
    await expect.poll(() => signals.length).toBe(1);
    caller.abort();
    await abandoned;
    await expect.poll(() => signals[0].reason?.message).toMatch(/stopped waiting/);
    expect((await post(review())).response).toMatchObject({
      allowed: false,
      status: { code: 504 },
    });
  });

  test('closing lets a request finish', async () => {
    let finish;
    const { post, close } = await start(
      validating(() => new Promise((resolve) => (finish = resolve))),
    );
    const reply = post(review());
    await expect.poll(() => finish).toBeDefined();
    const closed = close(never);
    finish();
    expect((await reply).response.allowed).toBe(true);
    await closed;
  });

  test('a patch holds the edits alone, and is left out when there are none', async () => {
    const mutate = (draft) => {
      if (draft.data) return { ...draft, data: { 'a/~': 'b' }, copy: draft.unknown };
      draft.absent = undefined;
    };
    const { post } = await start(defineMutatingWebhook({ for: ConfigMap, mutate }));
    const unknown = { big: 2n ** 63n - 1n };
    const { response } = await post(review({ object: { ...object, data: {}, unknown } }));
    expect(response.patchType).toBe('JSONPatch');
    expect(parseJson(Buffer.from(response.patch, 'base64').toString())).toEqual([
      { op: 'add', path: '/data/a~1~0', value: 'b' },
      { op: 'add', path: '/copy', value: unknown },
    ]);
    expect(Object.keys((await post(review())).response)).toEqual(['uid', 'allowed', 'status']);
  });

  test('a part of the object, returned by mutate, does not replace it', async () => {
    const { post } = await start(
      defineMutatingWebhook({ for: ConfigMap, mutate: () => ({ data: {} }) }),
    );
    expect((await post(review())).response.status.message).toMatch(/whole object/);
  });

  test('any patch turns the one value into the other', () => {
    const { value } = fc.letrec((tie) => ({
      value: fc.oneof(
        { maxDepth: 3 },
        fc.constantFrom(null, 0, 1, 'a', false),
        fc.array(tie('value'), { maxLength: 4 }),
        fc.dictionary(fc.constantFrom('a', 'b', '', '~', '/', '~1', '0', '-'), tie('value')),
      ),
    }));
    fc.assert(
      fc.property(value, value, (a, b) => {
        const [from, to] = structuredClone([{ value: a }, { value: b }]);
        expect(
          jsonPatch.applyPatch(from, createJsonPatch(from, to), true, false).newDocument,
        ).toEqual(to);
        expect(createJsonPatch(from, structuredClone(from))).toEqual([]);
      }),
      { numRuns: 500 },
    );
  });
});

describe('conversion', () => {
  const [ours, theirs] = [volumes('a.example.com'), volumes('b.example.com')];
  const volume = (name, size, group = 'a') => ({
    apiVersion: `${group}.example.com/v1`,
    kind: 'Volume',
    metadata: { namespace: 'shop', name },
    spec: { size },
    status: { seen: 2n ** 62n },
  });
  const ask = (desiredAPIVersion, ...objects) => ({
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'ConversionReview',
    request: { uid: 'u-1', desiredAPIVersion, objects },
  });

  test('goes through the hub, keeps order and other fields, and shares its path', async () => {
    const { post, find } = await start(ours.conversion, theirs.conversion);
    const { response } = await post(ask('a.example.com/v3', volume('x', '1G'), volume('y', '2G')));
    expect(response).toEqual({
      uid: 'u-1',
      result: { status: 'Success' },
      convertedObjects: ['x', 'y'].map((name, at) => ({
        ...volume(name),
        apiVersion: 'a.example.com/v3',
        metadata: { namespace: 'shop', name, annotations: { unit: 'MB' } },
        spec: { megabytes: 1000 * (at + 1) },
      })),
    });
    expect(
      (await post(ask('b.example.com/v2', volume('x', '1G', 'b')))).response.result.status,
    ).toBe('Success');
    expect(find('Conversion webhook enabled')).toContainEqual(
      expect.objectContaining({
        path: '/convert',
        group: 'b.example.com',
        version: 'v3',
        kind: 'Volume',
      }),
    );
  });

  test('a list may be larger than any one object, which is refused by name', async () => {
    const { post } = await start(ours.conversion);
    const big = { ...volume('x', '1G'), status: Array(60_000).fill(1) };
    const { response } = await post(ask('a.example.com/v2', ...Array(10).fill(big)));
    expect(response.convertedObjects.map(({ status }) => status.length)).toEqual(
      Array(10).fill(60_000),
    );
    for (const json of [wide, deep, `"${'x'.repeat(7 * 2 ** 20)}"`]) {
      const reply = await post(withData(ask('a.example.com/v2', big, volume('y', '$')), json));
      expect(reply.response).toEqual({
        uid: 'u-1',
        result: {
          status: 'Failure',
          message: expect.stringMatching(/^cannot convert to a.example.com.v2: Volume shop.y /),
        },
      });
    }
  });

  test('a body with too many parts is refused before it is parsed', async () => {
    const { post } = await start(ours.conversion);
    expect(await post(`[${'{},'.repeat(1e6)}{}]`)).toMatchObject({ http: 413 });
    expect(await post(withData(ask('v', '$'), `${'{},'.repeat(1e6)}{}`))).toMatchObject({
      http: 413,
    });
    expect(await post(withData(ask('v', '$'), '{}'.repeat(1e6)))).toMatchObject({ http: 400 });
    expect(await post(withData(ask('v', '$'), '{"a":}'))).toMatchObject({ http: 400 });
  });

  test('one failure fails the batch, and is logged by kind with no object', async () => {
    const { post, find } = await start(ours.conversion);
    const reply = await post(ask('a.example.com/v2', volume('x', '1G'), volume('y', 'big')));
    const message =
      'cannot convert Volume shop/y from a.example.com/v1 to a.example.com/v2: big is not a size';
    expect(reply).toMatchObject({
      http: 200,
      response: { result: { status: 'Failure', message } },
    });
    expect(find('Conversion failed')).toMatchObject([
      { group: 'a.example.com', version: 'v1', kind: 'Volume', name: 'y' },
    ]);
    expect(JSON.stringify(find('Conversion failed'))).not.toContain('seen');
    expect((await post(ask('a.example.com/v4', volume('x', '1G')))).text).toMatch(
      /add it to spokes/,
    );
    expect((await post(ask('b.example.com/v2', volume('x', '1G', 'b')))).text).toMatch(
      /no webhook/,
    );
  });

  test.each(['', '{', '{"request": 1}', ask('a.example.com/v2', null)])(
    '%j gets HTTP 400',
    async (body) => {
      expect((await (await start(ours.conversion)).post(body)).http).toBe(400);
    },
  );
});

describe('starting', () => {
  const operator = operatorOf(validating(() => {}));

  test('a port in use, or a folder with no certificate, fails in one line', async () => {
    const { address } = await serve(operator, undefined, { certDir });
    await expect(serve(operator, undefined, { certDir, address })).rejects.toThrow(
      /^cannot serve webhooks on .*in use.*$/,
    );
    await expect(serve(operator, undefined, { certDir: join(certDir, 'none') })).rejects.toThrow(
      /^cannot read .*tls\.crt.*$/,
    );
  });

  test('a host that no certificate can name is refused', async () => {
    await expect(serve(operator, undefined, { hosts: ['localhost:9443'] })).rejects.toThrow(
      /no port/,
    );
  });

  test('does not wait for the API server, and says that it is missing', async () => {
    const dead = createServer((socket) => socket.destroy());
    const server = `https://${await listen(dead, '127.0.0.1:0', 'a dead server')}`;
    const client = createClient({ connection: { server } });
    onTestFinished(() => (client.close(), closeServer(dead, never)));
    const { problem, find } = await serve(operator, client, {});
    expect(problem()).toMatch(/Secret default\/guard-webhook-cert.*not answered yet/);
    expect(find('Registering webhook')).toMatchObject([
      { path: '/validate--v1-configmap', group: '', version: 'v1', kind: 'ConfigMap' },
    ]);
    await expect.poll(problem).toContain(server);
  });

  const { V1, V2, conversion } = volumes('example.com');
  const spoke = { kind: V1, toHub: Object, fromHub: Object };
  test.each([
    [
      () => validating(undefined),
      /defineValidatingWebhook\(ConfigMap\): validate must be a function/,
    ],
    [() => validating(Object, { for: 'ConfigMap' }), /for must be a descriptor/],
    [() => validating(Object, { operations: ['create'] }), /CREATE, UPDATE/],
    [() => validating(Object, { timeout: 10 }), /milliseconds/],
    [() => validating(Object, { path: 'Check' }), /path must/],
    [() => validating(Object, { namespaces: [] }), /namespaces/],
    [() => validating(Object, { labels: 'a>1' }), /< or >/],
    [
      () => defineMutatingWebhook({ for: ConfigMap, operations: ['DELETE'], mutate() {} }),
      /CREATE, UPDATE$/,
    ],
    [() => defineConversionWebhook({ hub: V1, spokes: [spoke] }), /v1 is given twice/],
    [() => defineConversionWebhook({ hub: ConfigMap, spokes: [spoke] }), /version of the hub/],
    [() => defineConversionWebhook({ hub: V2, spokes: [{ kind: V1 }] }), /toHub and fromHub/],
    [() => start(validating(Object), validating(Object)), /two webhooks have the path/],
    [() => start(conversion, conversion), /two webhooks convert Volume.example.com/],
  ])('a mistake is named: %#', async (define, message) => {
    await expect(async () => define()).rejects.toThrow(message);
  });
});
