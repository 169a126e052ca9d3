import { setTimeout } from 'node:timers/promises';
import {
  hasDrainEnded,
  markMember,
  readFederatedWorkloads,
  readRemaining,
  type Host,
  type Remaining,
} from '../../operators/federation/tools.js';
import { KubeloopError } from '../../support/errors.js';
import { defineCommand, expectWords } from './command.js';
import { note, print } from './output.js';

const pollMs = 500;
/** How many of the objects that are moving are named in each report of progress. */
const namedAtMost = 5;

export const cordon = defineCommand({
  summary: 'let policies schedule nothing new to a member',
  usage: 'CLUSTER',
  example: 'east',
  flags: {},
  run: ({ host }, words) => markMember(host, expectWords(words, 'CLUSTER')[0], 'cordoned'),
});

export const uncordon = defineCommand({
  summary: 'end a cordon or a drain, and let replicas move back',
  usage: 'CLUSTER',
  example: 'east',
  flags: {},
  run: ({ host }, words) => markMember(host, expectWords(words, 'CLUSTER')[0], 'uncordoned'),
});

export const drain = defineCommand({
  summary: 'move what policies placed in a member to the others, and wait for that',
  usage: 'CLUSTER',
  example: 'east --timeout 10m',
  flags: {
    timeout: { type: 'duration', help: 'Stop waiting after this long. The drain goes on' },
    wait: { type: 'boolean', default: true, help: 'With false, only start the drain' },
  },
  async run({ host }, words, { timeout, wait }) {
    const [member] = expectWords(words, 'CLUSTER');
    await markMember(host, member, 'marked for draining');
    if (host.dryRun || !wait) return;
    const remaining = [
      ...(await waitForDrain(host, member, timeout || Infinity)),
      ...(await readFederatedWorkloads(host, member)),
    ];
    for (const { subject, is, why } of remaining)
      print(`${subject} ${is === 'moving' ? 'has not left yet' : 'stays'}: ${why}`);
    const undo = `kubeloop fed uncordon ${member} ends the drain`;
    if (!hasDrainEnded(remaining))
      throw new KubeloopError(
        `cluster "${member}" is not drained yet; the moves go on, and ${undo}`,
      );
    const { length } = remaining.filter(({ is }) => is === 'stuck');
    if (length > 0) {
      const count = length === 1 ? '1 workload stays' : `${length} workloads stay`;
      throw new KubeloopError(`cluster "${member}" is not drained: ${count}; ${undo}`);
    }
    print(`cluster "${member}" drained`);
  },
});

async function waitForDrain(host: Host, member: string, timeoutMs: number): Promise<Remaining[]> {
  const end = performance.now() + timeoutMs;
  let shown = new Set<string>();
  for (let hadEnded = false; ;) {
    const startedAt = performance.now();
    const remaining = await readRemaining(host, member);
    // A binding's status is written after its spec, so the end must be seen twice.
    const hasEnded = hasDrainEnded(remaining);
    if ((hasEnded && hadEnded) || performance.now() >= end) return remaining;
    hadEnded = hasEnded;
    const lines = progressOf(remaining, member);
    for (const line of lines) if (!shown.has(line)) note(line);
    shown = new Set(lines);
    // A large fleet is asked less often.
    await setTimeout(Math.max(pollMs, 2 * (performance.now() - startedAt)));
  }
}

function progressOf(remaining: readonly Remaining[], member: string): string[] {
  const leaving = remaining.filter(({ is }) => is === 'moving' || is === 'following');
  if (leaving.length === 0) return [];
  const named = (state: Remaining['is'], verb: string): string[] =>
    remaining
      .filter(({ is }) => is === state)
      .slice(0, namedAtMost)
      .map(({ subject, why }) => `  ${subject} ${verb}: ${why}`);
  return [
    `${leaving.length} still to leave "${member}"`,
    ...named('moving', 'waits'),
    ...named('stuck', 'will not move'),
  ];
}
