// The benchmark's @kubernetes/client-node peer.
import * as k8s from '@kubernetes/client-node';
import { digest } from './digest.js';
import * as peer from './protocol.js';

const { namespace } = peer;
const config = new k8s.KubeConfig();
config.loadFromFile(peer.kubeconfig);
const core = config.makeApiClient(k8s.CoreV1Api);
const custom = config.makeApiClient(k8s.CustomObjectsApi);
const objects = k8s.KubernetesObjectApi.makeApiClient(config);
const widgetPath = { group: 'bench.example.com', version: 'v1', namespace, plural: 'widgets' };

function inform(prefix, plural, list) {
  const informer = k8s.makeInformer(config, `${prefix}/namespaces/${namespace}/${plural}`, list);
  informer.on('error', (error) => {
    console.error(error);
    setTimeout(() => void informer.start(), 1000);
  });
  return informer;
}

const informOfWidgets = () =>
  inform('/apis/bench.example.com/v1', 'widgets', () =>
    custom.listNamespacedCustomObject(widgetPath),
  );

/** The library has no work queue. This one merges repeats, and runs a name once at a time. */
function workQueue(reconcile) {
  const waiting = new Set();
  const running = new Set();
  function add(name) {
    waiting.add(name);
    dispatch();
  }
  function dispatch() {
    for (const name of waiting) {
      if (running.size >= peer.workers) return;
      if (running.has(name)) continue;
      waiting.delete(name);
      running.add(name);
      void work(name);
    }
  }
  async function work(name) {
    try {
      await reconcile(name);
    } catch (error) {
      console.error(error);
      setTimeout(add, 100, name);
    }
    running.delete(name);
    dispatch();
  }
  return add;
}

function applyChild({ apiVersion, kind, metadata: { name, uid }, spec }) {
  const owner = { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
  const child = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { namespace, name, ownerReferences: [owner] },
    data: { text: spec.text },
  };
  const { ServerSideApply } = k8s.PatchStrategy;
  return objects.patch(child, undefined, undefined, 'widgets', true, ServerSideApply);
}

peer.serve({
  sync() {
    const longestPause = peer.watchPauses();
    const pods = inform('/api/v1', 'pods', () => core.listNamespacedPod({ namespace }));
    const pause = pods.start().then(peer.sayDone).then(longestPause);
    return async () => ({ pauseMs: await pause, digest: digest(pods.list()) });
  },

  converge() {
    const reconciled = peer.tally();
    const widgets = informOfWidgets();
    const children = inform('/api/v1', 'configmaps', () =>
      core.listNamespacedConfigMap({ namespace }),
    );
    const enqueue = workQueue(async (name) => {
      const widget = widgets.get(name, namespace);
      if (!widget) return;
      const { uid, generation } = widget.metadata;
      const child = children.get(name, namespace);
      if (child?.data?.text !== widget.spec.text || child.metadata.ownerReferences?.[0].uid !== uid)
        await applyChild(widget);
      if (widget.status?.configMap !== name || widget.status.observedGeneration !== generation) {
        const body = { status: { configMap: name, observedGeneration: generation } };
        await custom.patchNamespacedCustomObjectStatus(
          { ...widgetPath, name, body },
          k8s.setHeaderOptions('Content-Type', k8s.PatchStrategy.MergePatch),
        );
      }
      reconciled(name);
    });
    void Promise.all([widgets.start(), children.start()]).then(() => {
      const wake = ({ metadata }) => enqueue(metadata.name);
      for (const informer of [widgets, children]) informer.on('change', wake);
      widgets.list().forEach(wake);
    });
    return () => ({});
  },

  latency() {
    const reconciled = peer.tally();
    const starts = [];
    const widgets = informOfWidgets();
    const enqueue = workQueue((name) => {
      starts.push([widgets.get(name, namespace).spec.revision, peer.monotonicMs()]);
      reconciled(name);
    });
    widgets.on('change', ({ metadata }) => enqueue(metadata.name));
    void widgets.start();
    return () => ({ starts });
  },
});
