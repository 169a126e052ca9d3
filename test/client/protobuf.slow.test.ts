import fc from 'fast-check';
import {
  createClient,
  createLogger,
  defineController,
  defineOperator,
  isUnreachable,
} from 'kubeloop';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { describe, expect, onTestFinished, test } from 'vitest';
import { protobufType } from '../../src/client/formats.js';
import { Frames } from '../../src/client/frames.js';
import { decodeEvent, ListReader } from '../../src/client/protobuf/index.js';
import { Memo } from '../../src/client/protobuf/memo.js';
import { builderOf, objectOf } from '../../src/client/protobuf/shapes.js';
import { textOf } from '../../src/client/protobuf/text.js';
import { Undecodable } from '../../src/client/protobuf/wire.js';
import { background } from '../support/operators.js';
import { configMap, frameOf, listOf, part, scriptedServer, type Call } from './scripted-server.js';

/** Runs a controller of ConfigMaps against the script, and gives what it last saw of each. */
async function watching(answer: (call: Call) => void, contentType?: string) {
  const { connection, calls } = await scriptedServer(answer, contentType);
  const seen = {};
  const reconcile = (object) => void (seen[object.metadata.name] = object);
  const controllers = [defineController({ name: 'reader', for: ConfigMap, reconcile })];
  const operator = background(defineOperator({ name: 'test', controllers }), { connection });
  onTestFinished(() => operator.stop());
  return { seen, calls, lines: operator.lines };
}

async function clientOf(answer: (call: Call) => void, contentType?: string) {
  const { connection, calls } = await scriptedServer(answer, contentType);
  const client = createClient({ connection, log: createLogger({ level: 'silent' }) });
  onTestFinished(() => client.close());
  return { client, calls };
}

const [a, b] = [configMap('a', 1, { data: { k: 'v' } }), configMap('b', 2)];
const newer = configMap('c', 3, { future: 'kept' });

describe('a field from a newer server', () => {
  test('in a list sends the kind back to JSON, for good, and nothing is lost', async () => {
    const { client, calls } = await clientOf((call) => call.list([a, newer], 3));
    expect(await client.list(ConfigMap)).toEqual([a, newer]);
    expect(await client.list(ConfigMap)).toEqual([a, newer]);
    expect(calls).toEqual(['list protobuf', 'list json', 'list json']);
  });

  test('in a watch is asked for again in JSON, with no event missed or repeated', async () => {
    const { client, calls } = await clientOf(({ from, event, response }) => {
      for (const object of [a, b, newer].slice(Number(from))) event('ADDED', object);
      response.end();
    });
    const objects: unknown[] = [];
    for await (const event of client.watch(ConfigMap, { resourceVersion: '1' }))
      objects.push(event.object);
    expect(objects).toEqual([b, newer]);
    expect(calls).toEqual(['watch protobuf 1', 'watch json 2']);
  });

  test('in a watch from version 0 loses none of the first objects, which come in any order', async () => {
    const { client } = await clientOf(({ from, event, response }) => {
      const later = configMap('later', 4);
      if (from === '0') for (const object of [later, newer, a]) event('ADDED', object);
      response.end();
    });
    const names: string[] = [];
    for await (const event of client.watch(ConfigMap, { resourceVersion: '0' }))
      names.push(event.object.metadata.name);
    expect(names).toEqual(['later', 'c', 'a']);
  });

  test('in a streamed list is listed again, and logged once', async () => {
    const { seen, lines } = await watching(({ verb, list, event }) => {
      if (verb === 'stream') event('ADDED', newer);
      if (verb === 'list') list([newer], 3);
    });
    await expect.poll(() => seen).toEqual({ c: newer });
    expect(lines.filter(({ msg }) => msg!.includes('as JSON')).map(({ msg }) => msg)).toEqual([
      'reading configmaps as JSON from now on: core.v1.ConfigMap has an unknown field 99',
    ]);
  });
});

test('an item of a list has its fields in one order, by protobuf and by JSON', async () => {
  const { apiVersion: _version, kind: _kind, ...untyped } = a;
  const inJson = await clientOf(({ response }) =>
    response
      .setHeader('content-type', 'application/json')
      .end(JSON.stringify({ metadata: {}, items: [untyped] })),
  );
  const inProtobuf = await clientOf(({ list }) => list([a], 1));
  expect(JSON.stringify(await inJson.client.list(ConfigMap))).toBe(
    JSON.stringify(await inProtobuf.client.list(ConfigMap)),
  );
});

test('a watch is read as its Content-Type says, whatever was asked for and whatever comes first', async () => {
  const firstEventOf = async (body: string) => {
    const { client } = await clientOf(({ response }) => response.end(body), 'application/json');
    return client.watch(ConfigMap, { resourceVersion: '1' })[Symbol.asyncIterator]().next();
  };
  const event = { type: 'ADDED', object: b };
  expect((await firstEventOf(`${JSON.stringify(event)}\n`)).value).toEqual(event);
  await expect(firstEventOf('\0\n')).rejects.toThrow('a line that is not JSON');
});

describe('a damaged frame', () => {
  const whole = frameOf('ADDED', b);
  const withLength = (length: number) => {
    const frame = Buffer.from(whole);
    frame.writeUInt32BE(length);
    return frame;
  };
  const damages: Record<string, (response: Call['response']) => unknown> = {
    'cut short': (response) => response.end(whole.subarray(0, -3)),
    'of 100 MiB': (response) => response.write(withLength(100 * 2 ** 20)),
    'longer than its content': (response) => response.write(withLength(2 ** 20)),
    'whose length starts like JSON': (response) => response.write(withLength(0x7b000000)),
    'of no length': (response) => response.write(withLength(0)),
    'full of noise': (response) => response.write(Buffer.from(whole).fill(0xff, 30)),
  };

  test.each(Object.keys(damages))('%s is an error, and a cache reconnects', async (name) => {
    const { client } = await clientOf(({ response }) => damages[name]!(response));
    const events = client.watch(ConfigMap, { resourceVersion: '1' })[Symbol.asyncIterator]();
    await expect(events.next()).rejects.toSatisfy(isUnreachable);

    let watches = 0;
    const { seen } = await watching(({ verb, list, event, refuse, response }) => {
      if (verb === 'stream') refuse(422);
      else if (verb === 'list') list([a], 1);
      else if (watches++ === 0) damages[name]!(response);
      else event('ADDED', b);
    });
    await expect.poll(() => seen).toEqual({ a, b });
  });

  test('whose rest never comes is given up', async () => {
    const { client } = await clientOf(({ response }) => response.write(whole.subarray(0, -3)));
    const events = client.watch(ConfigMap, { resourceVersion: '1' })[Symbol.asyncIterator]();
    await expect(events.next()).rejects.toThrow('a protobuf frame was cut short');
  });

  test('in a list is an error, and never a shorter list', async () => {
    const { client } = await clientOf(({ response }) =>
      response.end(listOf([a, b], 2).subarray(0, -9)),
    );
    await expect(client.list(ConfigMap)).rejects.toThrow(/cannot list .* corrupt protobuf/);
  });

  test('of any sort throws nothing but a refusal', () => {
    const edits = fc.array(fc.tuple(fc.nat(2 * whole.length - 1), fc.nat(255)), { minLength: 1 });
    let refused = 0;
    fc.assert(
      fc.property(edits, (edits) => {
        const bytes = Buffer.concat([whole, whole]);
        for (const [at, byte] of edits) bytes[at] = byte;
        try {
          for (const frame of new Frames(protobufType).push(bytes))
            decodeEvent(frame.subarray(4), {});
        } catch (error) {
          if (!(error instanceof Undecodable)) throw error;
          refused++;
        }
      }),
      { numRuns: 5000 },
    );
    expect(refused).toBeGreaterThan(1000);
  });
});

describe('a streamed list', () => {
  const end = (version: number) => ({
    metadata: {
      resourceVersion: String(version),
      annotations: { 'k8s.io/initial-events-end': 'true' },
    },
  });
  const line = (type: string, object) => `${JSON.stringify({ type, object })}\n`;

  test.each([
    ['JSON', 'application/json', line],
    ['protobuf', `${protobufType};stream=watch`, frameOf],
  ])(
    'in %s fills the cache and goes on as its watch, in one request',
    async (_format, type, encode) => {
      let stream!: Call['response'];
      const gone = configMap('gone', 1);
      const { seen, calls } = await watching(({ response }) => {
        stream = response;
        for (const object of [a, gone]) stream.write(encode('ADDED', object));
        stream.write(encode('DELETED', gone));
        stream.write(encode('BOOKMARK', end(1)));
      }, type);
      await expect.poll(() => seen).toEqual({ a });
      stream.write(encode('ADDED', b));
      await expect.poll(() => seen).toEqual({ a, b });
      expect(calls).toEqual(['stream protobuf']);
    },
  );

  test('goes on in JSON from its last bookmark, if a later event has a newer field', async () => {
    const { seen, calls } = await watching(({ verb, event }) => {
      if (verb === 'stream') {
        for (const object of [b, a]) event('ADDED', object);
        event('BOOKMARK', end(2));
      }
      event('ADDED', newer);
    });
    await expect.poll(() => seen).toEqual({ a, b, c: newer });
    expect(calls).toEqual(['stream protobuf', 'watch json 2']);
  });

  test('keeps objects that have the same UID, as a list does', async () => {
    const twin = { ...b, metadata: { ...b.metadata, uid: a.metadata.uid } };
    const { seen } = await watching(
      ({ response }) =>
        response.write(line('ADDED', a) + line('ADDED', twin) + line('BOOKMARK', end(2))),
      'application/json',
    );
    await expect.poll(() => seen, { timeout: 3000 }).toEqual({ a, b: twin });
  });

  const fail = ({ event, response }: Call, code: number) => {
    event('ERROR', { code });
    response.end();
  };
  const failures: Record<string, (call: Call) => unknown> = {
    'is refused': ({ refuse }) => refuse(422),
    'fails after it was accepted': (call) => fail(call, 500),
    'never gets its last bookmark, while objects are being created,': ({ event, response }) => {
      const creating = setInterval(() => event('ADDED', configMap('c', 3)), 500);
      response.once('close', () => clearInterval(creating));
    },
  };
  test.each(Object.keys(failures))('that %s gives way to lists, for good', async (name) => {
    let lists = 0;
    const { seen, calls } = await watching((call) => {
      if (call.verb === 'stream') failures[name]!(call);
      else if (call.verb === 'list') call.list([a, b].slice(0, ++lists), lists);
      else if (call.from === '1') fail(call, 410);
    });
    await expect.poll(() => seen).toEqual({ a, b });
    expect(calls.slice(0, 4)).toEqual([
      'stream protobuf',
      'list protobuf',
      'watch protobuf 1',
      'list protobuf',
    ]);
  });
});

describe('a first list of more than a page, where lists are not streamed,', () => {
  const paging = (fromCache) => (call: Call) => {
    if (call.verb === 'stream') call.refuse(422);
    else if (call.verb === 'watch') return;
    else if (call.from === '0') fromCache(call);
    else if (call.token) call.list([a], 9);
    else call.list([b], 9, 'next');
  };

  test("comes from the server's cache in one reply, and is watched from its version", async () => {
    const { seen, calls } = await watching(paging(({ list }) => list([a, b], 2)));
    await expect.poll(() => seen).toEqual({ a, b });
    expect(calls).toEqual([
      'stream protobuf',
      'list protobuf',
      'list protobuf 0',
      'watch protobuf 2',
    ]);
  });

  const failures: Record<string, (call: Call) => unknown> = {
    'is older than the first page': ({ list }) => list([a], 1),
    'has pages too': ({ list }) => list([b], 9, 'other'),
    'is cut short': ({ response }) => response.end(listOf([a, b], 2).subarray(0, -9)),
    'is refused': ({ refuse }) => refuse(429),
  };
  test.each(Object.keys(failures))('goes on in pages if that reply %s', async (name) => {
    const { seen, calls } = await watching(paging(failures[name]));
    await expect.poll(() => seen).toEqual({ a, b });
    expect(calls.at(-1)).toBe('watch protobuf 9');
  });

  test('stays in pages once the process has written the kind, as that write must show', async () => {
    const { connection, calls } = await scriptedServer(paging(({ list }) => list([b], 2)));
    let names: string[] = [];
    const controller = defineController({
      name: 'writer',
      for: { kind: Namespace, readOnly: true },
      uses: 'dynamic',
      async reconcile(_object, ctx) {
        await ctx.live.delete(ConfigMap, { namespace: 'default', name: 'other' });
        names = (await ctx.list(ConfigMap)).map(({ metadata }) => metadata.name);
      },
    });
    const operator = background(defineOperator({ name: 'test', controllers: [controller] }), {
      connection,
    });
    onTestFinished(() => operator.stop());
    await expect.poll(() => names).toEqual(['a', 'b']);
    expect(calls).not.toContain('list protobuf 0');
  });
});

test('a list split anywhere gives the same items, and one that is cut short is refused', () => {
  const texts = fc.array(fc.string({ unit: 'binary', maxLength: 200 }));
  fc.assert(
    fc.property(texts, fc.array(fc.nat()), fc.nat(), (texts, splits, cut) => {
      const items = texts.map((k) => configMap('a', 1, { data: { k } }));
      const read = (bytes: Buffer) => {
        const ends = [...splits.map((at) => at % (bytes.length + 1)), bytes.length].sort(
          (x, y) => x - y,
        );
        const reader = new ListReader({});
        return ends.flatMap((end, at) => [
          ...reader.push(bytes.subarray(ends[at - 1] ?? 0, end), at === splits.length),
        ]);
      };
      const whole = listOf(items, 1);
      expect(read(whole)).toEqual(items);
      expect(() => read(whole.subarray(0, cut % whole.length))).toThrow(Undecodable);
    }),
  );
});

test('a cache passes over managedFields without decoding them', async () => {
  const unreadable = { ...a, metadata: { ...a.metadata, managedFields: part(99, 'unknown') } };
  const { seen, calls } = await watching(({ verb, list, refuse }) => {
    if (verb === 'stream') refuse(422);
    if (verb === 'list') list([unreadable], 1);
  });
  await expect.poll(() => seen).toEqual({ a });
  expect(calls).not.toContain('list json');
});

test('frames split anywhere are the same frames', () => {
  const texts = fc.array(fc.string({ unit: 'binary', maxLength: 200 }), { minLength: 1 });
  fc.assert(
    fc.property(texts, fc.array(fc.nat()), (texts, splits) => {
      const sent = texts.map((k) => frameOf('ADDED', configMap('a', 1, { data: { k } })));
      const bytes = Buffer.concat(sent);
      const ends = [...splits.map((at) => at % bytes.length), bytes.length].sort((x, y) => x - y);
      const frames = new Frames(protobufType);
      const cut = ends.flatMap((end, at) => [
        ...frames.push(bytes.subarray(ends[at - 1] ?? 0, end)),
      ]);
      expect(cut).toEqual(sent);
    }),
  );
});

test('a memo gives the right values through collisions, and after its budget is spent', () => {
  // In pairs, since a memo stops trying where nothing repeats. The last pair is as the first.
  const items = Array.from({ length: 12_002 }, (_, at) =>
    configMap(`n${at}`, at, { data: { k: `${(at >> 1) % 6000}`.padEnd(1000) } }),
  );
  const decoded = [...new ListReader({ memo: new Memo() }).push(listOf(items, 1), true)];
  expect(
    decoded.findIndex((it, at) => it.data.k !== items[at].data.k || it.metadata.name !== `n${at}`),
  ).toBe(-1);
  expect(decoded.at(-1).data).toBe(decoded.at(-2).data);
  expect(decoded.at(-1).data).not.toBe(decoded[0].data);
});

test('a compiled shape builds what the plain way does', () => {
  const names = Array.from({ length: 12 }, (_, at) => `"field\\${at}`);
  const build = builderOf(names);
  const value = fc.option(fc.jsonValue({ maxDepth: 0 }), { nil: undefined, freq: 3 });
  fc.assert(
    fc.property(fc.array(value, { minLength: 12, maxLength: 12 }), (values) => {
      for (let uses = 0; uses < 20; uses++) build(values);
      expect(Object.entries(build(values))).toEqual(Object.entries(objectOf(names, values)));
      expect(Object.isFrozen(build(values))).toBe(true);
    }),
    { numRuns: 500 },
  );
});

test.each([
  ['e282', '\uFFFD\uFFFD'],
  ['61f09f9862', 'a\uFFFD\uFFFD\uFFFDb'],
  ['efbfbd80c3a9', '\uFFFD\uFFFDé'],
  ['eda080', '\uFFFD\uFFFD\uFFFD'],
])('the bytes %s have each bad one replaced, as in the server’s JSON', (hex, text) => {
  expect(textOf(Buffer.from(`00${hex}80`, 'hex'), 1, 1 + hex.length / 2)).toBe(text);
});
