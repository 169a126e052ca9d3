import { createLogger, defineController, defineOperator, run } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { kubeconfigSecrets } from 'kubeloop/clusters';
import { Widget } from '../side-by-side/widgets.js';

const stopper = new AbortController();
let running;

// A Widget's text names a kind, which is watched, and has a controller, while such Widgets exist.
const widgets = defineController({
  name: 'widgets',
  for: Widget,
  uses: [{ kind: 'dynamic', clusters: 'hub' }],
  async reconcile({ metadata: { name, generation }, spec }, ctx) {
    const kind = await ctx.kind({ group: Widget.group, kind: spec.text });
    if (!kind) return;
    await ctx.list(kind);
    ctx.start(defineController({ name: kind.plural, for: kind, reconcile() {} }));
    await ctx.apply(ConfigMap, {
      metadata: { name },
      data: { revision: JSON.stringify(spec.revision) },
    });
    await ctx.status({ configMap: name, observedGeneration: generation });
  },
});

const copier = defineController({
  name: 'copier',
  for: { kind: ConfigMap, clusters: 'members', labels: 'original' },
  uses: [{ kind: ConfigMap, clusters: 'members' }],
  async reconcile({ metadata, data }, ctx) {
    await ctx.apply(ConfigMap, { metadata: { name: `${metadata.name}-copy` }, data });
  },
});

export function start(kubeconfig) {
  const clusters = kubeconfigSecrets({ namespace: 'default' });
  const operator = defineOperator({ name: 'soak', controllers: [widgets, copier], clusters });
  const log = createLogger({ level: 'warn' });
  running = run(operator, { kubeconfig, log, signal: stopper.signal });
}

export async function stop() {
  stopper.abort();
  await running;
}
