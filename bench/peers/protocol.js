// What the Node peers share. bench/README.md describes the jobs and the protocol.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { parseArgs } from 'node:util';

const text = { type: 'string' };
const { values } = parseArgs({
  options: { job: text, kubeconfig: text, namespace: text, count: text, workers: text },
});

export const kubeconfig = String(values.kubeconfig);
export const namespace = String(values.namespace);
export const workers = Number(values.workers);

export const monotonicMs = () => Number(process.hrtime.bigint()) / 1e6;

export const sayDone = () => console.log('"done"');

/** Gives a function that says "done" once it has had the name of every object. */
export function tally() {
  const names = new Set();
  return (name) => {
    if (!names.has(name) && names.add(name).size === Number(values.count)) sayDone();
  };
}

/** Gives a function that ends the watch and returns the event loop's longest pause. */
export function watchPauses() {
  const resolution = 10;
  const delays = monitorEventLoopDelay({ resolution });
  delays.enable();
  return async () => {
    // A pause is recorded at the first tick after it.
    await new Promise((resolve) => setTimeout(resolve, 2 * resolution));
    delays.disable();
    return delays.max / 1e6;
  };
}

/** Starts the chosen job, which returns what gives its report, and ends with the input. */
export function serve(jobs) {
  const report = jobs[values.job]();
  const answer = async () => console.log(JSON.stringify(await report()));
  process.stdin.on('data', () => void answer()).on('end', () => process.exit());
}
