// Copies `data.want` of ConfigMaps into an annotation, and keeps a journal of its runs.
import { appendFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { defineController, defineOperator } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';

const { REPLICA: replica, JOURNAL: journal, NAMESPACE: namespace } = process.env;

const copier = defineController({
  name: 'copier',
  for: { kind: ConfigMap, namespaces: [namespace] },
  async reconcile(object, ctx) {
    const { want, fail, hold = '0', repeat } = object.data;
    const note = (what) => {
      // This clock is the same for all processes.
      const at = Number(process.hrtime.bigint()) / 1e6;
      appendFileSync(
        journal,
        `${JSON.stringify({ what, replica, key: object.metadata.name, at })}\n`,
      );
    };
    note('start');
    try {
      if (fail) throw new Error(fail);
      await setTimeout(Number(hold), undefined, { signal: ctx.signal });
      if (repeat) ctx.requeueAfter(Number(repeat));
      else if (object.metadata.annotations?.got === want) return;
      const annotations = { got: want, by: replica, at: `${Date.now()}` };
      await ctx.patch(ConfigMap, object, { metadata: { annotations } });
      note('write');
      if (!repeat) ctx.event('Normal', 'Copied', `copied ${want}`);
    } finally {
      note('end');
    }
  },
});

export default defineOperator({ name: 'shop', controllers: [copier] });
