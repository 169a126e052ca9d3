import { createLogger, defineController, defineOperator, run } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { fixedClusters } from 'kubeloop/clusters';

const stopper = new AbortController();
const runs = { first: 0, second: 0 };
const logged = [];
let running;

const reader = defineController({
  name: 'reader',
  for: { kind: ConfigMap, clusters: 'members' },
  uses: [{ kind: ConfigMap, clusters: 'members', readOnly: true }],
  async reconcile(object, ctx) {
    if (await ctx.get(ConfigMap, 'absent')) throw new Error('it should be absent');
    runs[object.data.revision]++;
  },
});

export function start([connection, ...members]) {
  const clusters = fixedClusters(members.map((it, at) => ({ name: `m${at}`, connection: it })));
  const operator = defineOperator({ name: 'fleet', controllers: [reader], clusters });
  const log = createLogger({ level: 'warn', output: { write: (line) => logged.push(line) } });
  running = run(operator, { connection, log, signal: stopper.signal });
}

export const counts = () => runs;

export const complaints = () => logged;

export async function stop() {
  stopper.abort();
  await running;
}
