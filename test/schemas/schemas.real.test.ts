import { defineResource } from 'kubeloop';
import { Deployment, StatefulSet } from 'kubeloop/api/apps/v1';
import { CronJob } from 'kubeloop/api/batch/v1';
import { Service } from 'kubeloop/api/core/v1';
import * as schemas from 'kubeloop/schemas';
import { installCrds, startCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { z } from 'zod';

const fields = Object.entries(schemas).map(([name, schema]) => [name, schema.optional()]);
const Holder = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Holder',
  plural: 'holders',
  scope: 'Namespaced',
  spec: z.object(Object.fromEntries(fields)),
});

let cluster;
let count = 0;
const hold = (spec) =>
  cluster.client.create(
    Holder,
    { metadata: { name: `h${++count}` }, spec },
    { fieldValidation: 'Strict' },
  );

beforeAll(async () => {
  cluster = await startCluster();
  await installCrds(cluster.client, [Holder]);
});
afterAll(() => cluster?.stop());

test('a server accepts a CRD that embeds every schema', async () => {
  expect(fields.length).toBeGreaterThan(150);
  expect((await hold({ Quantity: 1 })).spec).toEqual({ Quantity: 1 });
});

const labels = { app: 'web' };
const container = {
  name: 'web',
  image: 'web',
  ports: [{ containerPort: 53 }, { containerPort: 53, protocol: 'UDP' }],
  env: [{ name: 'A', valueFrom: { secretKeyRef: { name: 'a', key: 'a' } } }],
  resources: { limits: { cpu: '500m', memory: 1e9 } },
  readinessProbe: { httpGet: { port: 'http' } },
};
const pod = {
  containers: [container],
  imagePullSecrets: [{ name: 'a' }],
  volumes: [{ name: 'a', configMap: { name: 'a' } }],
};
const workload = {
  selector: { matchLabels: labels },
  template: { metadata: { labels }, spec: pod },
};
const claim = {
  metadata: { name: 'data' },
  spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
};
const job = { template: { spec: { ...pod, restartPolicy: 'Never' } } };

test.each([
  ['DeploymentSpec', Deployment, workload],
  ['StatefulSetSpec', StatefulSet, { ...workload, volumeClaimTemplates: [claim] }],
  ['CronJobSpec', CronJob, { schedule: '@daily', jobTemplate: { spec: job } }],
  ['ServiceSpec', Service, { ports: [{ port: 80 }] }],
])('%s holds all that a server stores, and what it holds is valid', async (name, kind, spec) => {
  const create = (spec) =>
    cluster.client.create(kind, { metadata: { name: 'a' }, spec }, { dryRun: true });
  const stored = (await create((await hold({ [name]: spec })).spec[name])).spec;
  expect((await hold({ [name]: stored })).spec[name]).toEqual(stored);
  expect(Object.fromEntries(fields)[name].parse(stored)).toEqual(stored);
});

test.each([
  [{ Quantity: '1GB' }, 'spec.Quantity'],
  [{ Time: 'today' }, 'spec.Time'],
  [{ Container: { image: 'a' } }, 'spec.Container.name: Required'],
  [{ Container: { name: 'a', imag: 'a' } }, 'unknown field "spec.Container.imag"'],
  [{ Container: { name: 'a', imagePullPolicy: 'always' } }, 'Unsupported value'],
  [{ PodSpec: { containers: [container, container] } }, 'Duplicate value'],
  [{ JobSpec: { ...job, backoffLimit: -1 } }, 'spec.JobSpec.backoffLimit'],
  [{ Condition: { type: 'A', status: 'Yes', reason: 'B' } }, 'spec.Condition.status'],
])('refuses %j', async (spec, message) => {
  await expect(hold(spec)).rejects.toThrow(message);
});

test('takes a template as kubectl and charts print it', async () => {
  const tolerations = [{ operator: 'Exists', effect: '' }];
  const template = { metadata: { creationTimestamp: null, labels }, spec: { ...pod, tolerations } };
  expect((await hold({ PodTemplateSpec: template })).spec.PodTemplateSpec.metadata).toEqual({
    labels,
  });
});

test('two field managers share a list by its keys', async () => {
  const apply = (name) => {
    const spec = { PodSpec: { containers: [{ name }] } };
    return cluster.client.apply(
      Holder,
      { metadata: { name: 'shared' }, spec },
      { fieldManager: name },
    );
  };
  await apply('a');
  expect((await apply('b')).spec.PodSpec.containers).toEqual([{ name: 'a' }, { name: 'b' }]);
});
