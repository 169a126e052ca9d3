// A detached process that removes the webhooks from the user's own cluster if the command is
// killed. Left there, they would make the API server refuse writes.
import { createClient } from '../../client/client.js';
import type { Connection } from '../../client/connection.js';
import { pause } from '../../support/abort.js';
import { unregister, type WebhookRegistration } from './webhook-registration.js';

/** What to remove, and from where. Each message replaces the one before. */
export interface CleanupRequest {
  readonly connection: Connection;
  readonly registrations: readonly WebhookRegistration[];
}

let request: CleanupRequest | undefined;
process.on('message', (message: CleanupRequest) => (request = message));
process.on('disconnect', () => void cleanUp().finally(() => process.exit()));
process.send!('ready', () => {});

async function cleanUp(): Promise<void> {
  if (!request) return;
  // A write of the command's may still be on its way.
  await pause(200);
  const client = createClient({ connection: request.connection });
  const signal = AbortSignal.timeout(10_000);
  await Promise.allSettled(
    request.registrations.map((registration) => unregister(client, registration, { signal })),
  );
}
