import { setTimeout } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { diceFor } from './dice.js';
import { kinds, pathOf } from './kinds.js';
import { nextRequest } from './requests.js';
import { sideOf } from './side.js';

const maxAttempts = 5;
/** No request is sent this close to the end of a second. */
const marginMs = 100;

/**
 * Gives the first difference that `compare(attempt)` finds. Times in managedFields are whole seconds,
 * so two servers that handle a write in different seconds may rightly disagree on whether it, or a
 * later one, changes anything. Only an attempt in which that could have happened is repeated.
 */
export async function findDifference(compare) {
  for (let attempt = 1; ; attempt++) {
    const difference = await compare(attempt);
    if (!difference?.crossedSecond || attempt === maxAttempts) return difference;
  }
}

/** `crossedSecond` says that a second ended while the request was under way. */
export async function sendToBoth(sides, request) {
  while (Date.now() % 1000 >= 1000 - marginMs) await setTimeout(1000 - (Date.now() % 1000));
  const second = Math.floor(Date.now() / 1000);
  const [real, fake] = await Promise.all(sides.map((side) => side.send(request)));
  return { real, fake, crossedSecond: Math.floor(Date.now() / 1000) !== second };
}

/** Sends one seed's requests to both servers, and gives the first difference, if there is one. */
export async function compareSequence(apis, seed, namespace, length, tally = () => {}) {
  const dice = diceFor(seed);
  const kind = kinds[seed % kinds.length];
  const collection = pathOf(kind, namespace);
  const sides = apis.map(sideOf);
  const watches = await Promise.all(
    sides.map(({ api }) => startWatches(api, namespace, collection)),
  );
  const seen = new Map();
  const steps = [];
  let generated = false;
  let crossedSecond = false;
  try {
    while (steps.length < length) {
      const request = nextRequest(dice, kind, namespace, seen);
      // Two generated names would sort differently on the two servers.
      if (request.body?.metadata?.generateName && generated) continue;
      generated ||= Boolean(request.body?.metadata?.generateName);
      const { real, fake, ...timing } = await sendToBoth(sides, request);
      crossedSecond ||= timing.crossedSecond;
      steps.push({ ...request, code: real.code });
      if (!isDeepStrictEqual({ ...real, message: '' }, { ...fake, message: '' }))
        return { seed, steps, real, fake, crossedSecond };
      tally(`${kind.kind} ${real.code}`);
      if (real.code >= 300 || real.body.kind !== kind.kind || request.query?.dryRun) continue;
      const path = `${collection}/${real.body.metadata.name}`;
      seen.set(path, [...(seen.get(path) ?? []), real.body]);
    }
    const [real, fake] = await Promise.all(
      sides.map((side, i) => readEvents(side, kind, collection, watches[i])),
    );
    for (const { type } of real.flat()) tally(`${kind.kind} ${type}`);
    return isDeepStrictEqual(real, fake) ? undefined : { seed, steps, real, fake, crossedSecond };
  } finally {
    for (const watch of watches.flat()) watch.close();
  }
}

async function startWatches(api, namespace, collection) {
  await api.post('/api/v1/namespaces', { metadata: { name: namespace } });
  const { resourceVersion } = (await api.get(collection)).body.metadata;
  const path = `${collection}?resourceVersion=${resourceVersion}`;
  return Promise.all([api.watch(path), api.watch(`${path}&labelSelector=app%3Dx`)]);
}

/** The events of each watch, up to that of an object made to mark the end. */
async function readEvents({ api, normalize }, kind, collection, watches) {
  const { apiVersion } = kind;
  const metadata = { name: 'end', labels: { app: 'x' } };
  const plain = { ...diceFor(0), maybe: () => undefined, mostly: (usual) => usual };
  const made = await api.post(collection, {
    apiVersion,
    kind: kind.kind,
    metadata,
    ...kind.content(plain),
  });
  if (made.code !== 201) throw new Error(made.body.message);
  const streams = [];
  for (const watch of watches) {
    const events = [];
    for (
      let event = await watch.next();
      event.object.metadata.name !== 'end';
      event = await watch.next()
    ) {
      events.push(normalize(event));
    }
    streams.push(events);
  }
  return streams;
}
