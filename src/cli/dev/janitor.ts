// A process that takes the webhooks out of someone's cluster if the command is killed.
import { createClient } from '../../client/client.js';
import type { Connection } from '../../client/connection.js';
import { pause } from '../../support/abort.js';
import { erase, type Trace } from './traces.js';

/** The last one that arrives counts. */
export interface Chores {
  readonly connection: Connection;
  readonly traces: readonly Trace[];
}

let chores: Chores | undefined;
process.on('message', (message: Chores) => (chores = message));
process.on('disconnect', () => void cleanUp().finally(() => process.exit()));
process.send!('ready', () => {});

async function cleanUp(): Promise<void> {
  if (!chores) return;
  // A write of the command's may still be on its way.
  await pause(200);
  const client = createClient({ connection: chores.connection });
  const signal = AbortSignal.timeout(10_000);
  await Promise.allSettled(chores.traces.map((trace) => erase(client, trace, { signal })));
}
