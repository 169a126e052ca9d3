import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Namespace } from 'kubeloop/api/core/v1';
import { createClient, createLogger } from 'kubeloop';
import {
  startCluster,
  startFakeCluster,
  startOperator,
  storageStandIns,
  workloadStandIns,
} from 'kubeloop/testing';
import { afterAll, beforeAll, beforeEach, describe } from 'vitest';
import { startContainer } from './container.js';
import { access } from './suites/access.js';
import { calls } from './suites/calls.js';
import { context } from './suites/context.js';
import { evictions } from './suites/evictions.js';
import { workloads } from './suites/workloads.js';

const clusters = {};
let container;
let namespaces = 0;

beforeAll(async () => {
  container = await startContainer();
  clusters.real = await startCluster({ controllers: ['garbage-collector-controller'] });
  clusters.fake = await startFakeCluster();
});
afterAll(async () => {
  container.close();
  await Promise.all(Object.values(clusters).map((cluster) => cluster.stop()));
});

describe.each(['real', 'fake'])('through the %s server', (name) => {
  const site = {};
  beforeAll(async () => {
    const folder = await mkdtemp(join(tmpdir(), 'kubeloop-pods-'));
    const storage = storageStandIns({ folder, binder: true, images: { program: () => {} } });
    const standIns = workloadStandIns({
      ...container.answers,
      storage,
      outcome: ({ spec }) => (spec.containers[0].image === 'broken' ? 'failed' : undefined),
    });
    const cluster = clusters[name];
    const running = await startOperator(standIns.operator, cluster);
    Object.assign(site, { cluster, container, standIns, storage, settled: running.settled });
    Object.assign(site, { kubectl: clusters.real.kubectl, fake: clusters.fake });
    return async () => {
      await running.stop();
      await rm(folder, { recursive: true });
    };
  });

  // Each test has a namespace of its own, which is that of its client.
  beforeEach(async () => {
    const namespace = `test-${++namespaces}`;
    await site.cluster.client.create(Namespace, { metadata: { name: namespace } });
    const warnings = [];
    const log = { ...createLogger({ level: 'error' }), warn: (it) => warnings.push(it) };
    const client = createClient({ connection: { ...site.cluster.connection, namespace }, log });
    Object.assign(site, { namespace, client, warnings });
    return () => client.close();
  });

  // What `context` tests happens in the runtime, whichever server answers.
  for (const suite of [calls, evictions, workloads, name === 'real' ? access : context])
    describe(`${suite.name}`, () => suite(site));
});
