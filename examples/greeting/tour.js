// Runs the greeter on a local cluster, edits its settings, and shows the result following.
import { createLogger, run } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { ControlPlaneUnavailableError, startCluster, startFakeCluster } from 'kubeloop/testing';
import greeter, { Greeting } from './greeter.js';

const cluster = await startAnyCluster({ crds: [Greeting] });
const { client, kubeconfig } = cluster;
const stop = new AbortController();
const log = createLogger({ level: 'warn' });
const running = run(greeter, { kubeconfig, log, signal: stop.signal });

try {
  console.log('Creating the Greeting "ada". Its settings ConfigMap does not exist yet.');
  await client.create(Greeting, {
    metadata: { name: 'ada' },
    spec: { name: 'Ada', settings: 'settings' },
  });
  await show('Hello, Ada');

  console.log('Creating the settings, with the salutation "Welcome".');
  await client.create(ConfigMap, {
    metadata: { name: 'settings' },
    data: { salutation: 'Welcome' },
  });
  await show('Welcome, Ada');

  console.log('Editing the salutation to "Good morning".');
  await client.patch(ConfigMap, 'settings', { data: { salutation: 'Good morning' } });
  await show('Good morning, Ada');

  console.log('Deleting the ConfigMap that the controller made.');
  await client.delete(ConfigMap, 'ada');
  await show('Good morning, Ada');
} finally {
  stop.abort();
  await running;
  await cluster.stop();
}

async function startAnyCluster(options) {
  try {
    const real = await startCluster(options);
    console.log('Started a real control plane: etcd and kube-apiserver.');
    return real;
  } catch (error) {
    if (!(error instanceof ControlPlaneUnavailableError)) throw error;
    console.log(`${error.message}\nUsing the in-memory API server instead.`);
    return startFakeCluster(options);
  }
}

async function show(text) {
  const started = performance.now();
  const child = await until(ConfigMap, ({ data }) => data?.text === text);
  const greeting = await until(Greeting, ({ status }) => status?.text === text);
  const ms = Math.round(performance.now() - started);
  console.log(`  ${ms} ms later: ConfigMap "${child.data.text}", status "${greeting.status.text}"`);
}

async function until(kind, test) {
  const options = { namespace: 'default', fields: { 'metadata.name': 'ada' } };
  for await (const event of client.watch(kind, {
    ...options,
    signal: AbortSignal.timeout(30_000),
  })) {
    if (event.type !== 'BOOKMARK' && event.type !== 'DELETED' && test(event.object))
      return event.object;
  }
  throw new Error(`the watch of ${kind.kind} ended too soon`);
}
