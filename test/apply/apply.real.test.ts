import { startCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, describe } from 'vitest';
import { aggregation } from './aggregation.js';
import { applyAll } from './apply-all.js';
import { drift } from './drift.js';
import {
  bareCel,
  cel,
  exclusiveOnRealServer,
  exclusiveFields,
  labelled,
  oneOf,
} from './exclusive.js';
import { initialFields } from './initial.js';
import { ready } from './ready.js';
import { frozen, recreate, recreateOnRealServer } from './recreate.js';
import { gadget } from './samples.js';
import { Parent, server } from './world.js';

beforeAll(async () => {
  server.cluster = await startCluster({
    crds: [Parent, ...[gadget, oneOf, cel, bareCel, labelled, frozen].map(({ crd }) => crd)],
    controllers: [
      'clusterrole-aggregation-controller',
      'garbage-collector-controller',
      'namespace-controller',
    ],
  });
});
afterAll(() => server.cluster?.stop());

describe('drift', drift);
describe('aggregation', aggregation);
describe('fields that exclude each other', exclusiveFields);
describe('exclusions that only a real server knows', exclusiveOnRealServer);
describe('initial', initialFields);
describe('applyAll', applyAll);
describe('ready', ready);
describe('recreate', recreate);
describe('refusals that only a real server knows', recreateOnRealServer);
