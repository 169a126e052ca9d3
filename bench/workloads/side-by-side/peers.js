// The programs under comparison: how each is started, and measured from outside.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const peerFile = (name) => fileURLToPath(new URL(`../../peers/${name}`, import.meta.url));

const workers = 16;
const patience = 900_000;
const goProgram = peerFile('controller-runtime/peer');

/** kubeloop on the Node that runs the benchmark, when `kubeloop` itself is on the image's. */
export const onThisNode = `kubeloop-${process.versions.node.split('.')[0]}`;

/** The command of each peer. */
export function commands(nodeFlags, image) {
  const node = image?.program ?? process.execPath;
  const kubeloop = [...nodeFlags, peerFile('kubeloop.js')];
  const go = [goProgram, '--zap-log-level=error'];
  return {
    kubeloop: [node, ...(image?.flags ?? []), ...kubeloop],
    ...(image && { [onThisNode]: [process.execPath, ...kubeloop] }),
    go,
    'go-stripped': [...go, '--strip-managed-fields'],
    'go-consistent': [...go, '--read-your-writes'],
    'go-applies': [...go, '--always-apply'],
    'client-node': [node, peerFile('client-node.js')],
  };
}

/** Builds the Go peer and resolves to its versions, or to `undefined` if there is no Go. */
export async function buildGoPeer() {
  const options = {
    cwd: peerFile('controller-runtime'),
    env: { ...process.env, CGO_ENABLED: '0' },
  };
  const go = async (...args) =>
    (await promisify(execFile)(process.env.GO ?? 'go', args, options)).stdout;
  try {
    await go('build', '-o', goProgram, '.');
  } catch (error) {
    if (error.code === 'ENOENT') return undefined;
    throw error;
  }
  const built = await go('version', '-m', goProgram);
  return `${/controller-runtime\tv\S+/.exec(built)[0].replace('\t', ' ')}, ${/go1\S+/.exec(built)[0]}`;
}

/**
 * Runs a peer until it says that its job is done, and then calls `inspect({cost, usage, report,
 * stop})`, whose result it gives. `cost` covers the process from its start to that moment.
 */
export async function runPeer([program, ...args], job, inspect) {
  const flags = Object.entries({ ...job, workers }).map(([name, value]) => `--${name}=${value}`);
  const started = performance.now();
  // If this process dies, the peer's input ends, and so does the peer.
  const child = spawn(program, [...args, ...flags], {
    stdio: ['pipe', 'pipe', 'inherit'],
    timeout: patience,
    killSignal: 'SIGKILL',
  });
  await once(child, 'spawn');
  const ended = once(child, 'exit').then(([code, signal]) => signal ?? `status ${code}`);
  // A peer that has ended is reported by `read`.
  child.stdin.on('error', () => {});
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();

  async function read() {
    for (let line; !(line = await lines.next()).done;) {
      if (/^("done"|\{".*\}|\{\})$/.test(line.value)) return JSON.parse(line.value);
      // Such as what --trace-gc prints.
      console.error(line.value);
    }
    throw new Error(`${[program, ...args, ...flags].join(' ')} ended with ${await ended}`);
  }
  const usage = () => usageOf(child.pid);
  const report = () => (child.stdin.write('\n'), read());
  const stop = () => (child.stdin.end(), ended);
  try {
    await read();
    const cost = { wallMs: performance.now() - started, ...usage() };
    return await inspect({ cost, usage, report, stop });
  } finally {
    await stop();
  }
}

/** The kernel's counters. `getrusage` will not do: a child's peak there starts at its parent's. */
function usageOf(pid) {
  const msPerTick = 10;
  const stat = readFileSync(`/proc/${pid}/stat`, 'utf8');
  const [user, system] = stat.split(') ').at(-1).split(' ').slice(11, 13).map(Number);
  const status = readFileSync(`/proc/${pid}/status`, 'utf8');
  const megabytes = (name) => Number(new RegExp(`${name}:\\s*(\\d+) kB`).exec(status)[1]) / 1024;
  return {
    cpuMs: (user + system) * msPerTick,
    peakRssMb: megabytes('VmHWM'),
    rssMb: megabytes('VmRSS'),
  };
}
