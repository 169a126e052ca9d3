// The benchmark's kubeloop peer.
import { createLogger, defineController, defineOperator, defineResource, run } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Pod, Service } from 'kubeloop/api/core/v1';
import { digest } from './digest.js';
import * as peer from './protocol.js';

const { kubeconfig, namespace } = peer;
const namespaces = [namespace];

const Widget = defineResource({
  group: 'bench.example.com',
  version: 'v1',
  kind: 'Widget',
  plural: 'widgets',
  scope: 'Namespaced',
});

function start(definition) {
  const controller = defineController({ name: 'bench', concurrency: peer.workers, ...definition });
  const operator = defineOperator({ name: 'peer', controllers: [controller] });
  void run(operator, { kubeconfig, log: createLogger({ level: 'warn' }) });
}

function deploymentOf(name, labels) {
  const container = {
    name: 'app',
    image: 'registry.example.com/widget:1.0',
    ports: [{ name: 'http', containerPort: 8080, protocol: 'TCP' }],
    env: [
      { name: 'WIDGET', value: name },
      { name: 'PORT', value: '8080' },
    ],
    envFrom: [{ configMapRef: { name } }],
    resources: { requests: { cpu: '100m', memory: '128Mi' } },
  };
  const template = { metadata: { labels }, spec: { containers: [container] } };
  return {
    metadata: { name, labels },
    spec: { replicas: 3, selector: { matchLabels: labels }, template },
  };
}

peer.serve({
  // A cache is read only from a run, so one object, the namespace, is reconciled.
  sync() {
    const longestPause = peer.watchPauses();
    let pause;
    let readPods;
    const asked = new Promise((resolve) => (readPods = resolve));
    const pods = new Promise((resolve) => {
      start({
        for: { kind: Namespace, fields: { 'metadata.name': namespace }, readOnly: true },
        uses: [{ kind: Pod, namespaces, readOnly: true }],
        async reconcile(_, ctx) {
          // Only a synced cache can say that an object is absent.
          await ctx.get(Pod, { namespace, name: 'absent' });
          peer.sayDone();
          pause = longestPause();
          await asked;
          resolve(await ctx.list(Pod, { namespace }));
        },
      });
    });
    return async () => {
      const pauseMs = await pause;
      readPods();
      return { pauseMs, digest: digest(await pods) };
    };
  },

  converge() {
    const reconciled = peer.tally();
    start({
      for: { kind: Widget, namespaces },
      uses: [{ kind: ConfigMap, namespaces }],
      async reconcile({ metadata: { name, generation }, spec }, ctx) {
        await ctx.apply(ConfigMap, { metadata: { name }, data: { text: spec.text } });
        await ctx.status({ configMap: name, observedGeneration: generation });
        reconciled(name);
      },
    });
    return () => ({});
  },

  steady() {
    const reconciled = peer.tally();
    start({
      for: { kind: Widget, namespaces },
      uses: [ConfigMap, Service, Deployment].map((kind) => ({ kind, namespaces })),
      async reconcile({ metadata: { name, generation }, spec }, ctx) {
        const shared = await ctx.get(ConfigMap, 'shared');
        const labels = { app: name };
        const metadata = { name, labels };
        const data = { text: spec.text, level: shared.data.level };
        await ctx.apply(ConfigMap, { metadata, data });
        const ports = [{ name: 'http', port: 80, protocol: 'TCP', targetPort: 'http' }];
        await ctx.apply(Service, {
          metadata,
          spec: { clusterIP: 'None', selector: labels, ports },
        });
        const { status } = await ctx.apply(Deployment, deploymentOf(name, labels));
        const readyReplicas = status?.readyReplicas ?? 0;
        await ctx.status({ configMap: name, observedGeneration: generation, readyReplicas });
        reconciled(name);
      },
    });
    return () => ({});
  },

  latency() {
    const reconciled = peer.tally();
    const starts = [];
    start({
      for: { kind: Widget, namespaces },
      reconcile({ metadata, spec }) {
        starts.push([spec.revision, peer.monotonicMs()]);
        reconciled(metadata.name);
      },
    });
    return () => ({ starts });
  },
});
