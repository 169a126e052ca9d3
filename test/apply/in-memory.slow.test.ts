// The in-memory server must give what the real one gives in `apply.real.test.ts`.
import { startFakeCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, describe } from 'vitest';
import { applyAll } from './apply-all.js';
import { exclusiveFields, oneOf } from './exclusive.js';
import { initialFields } from './initial.js';
import { ready } from './ready.js';
import { recreate } from './recreate.js';
import { Parent, server } from './world.js';

beforeAll(async () => {
  server.cluster = await startFakeCluster({ crds: [Parent, oneOf.crd] });
});
afterAll(() => server.cluster.stop());

describe('fields that exclude each other', exclusiveFields);
describe('initial', initialFields);
describe('applyAll', applyAll);
describe('ready', ready);
describe('recreate', recreate);
