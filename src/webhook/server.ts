import { createServer } from 'node:https';
import { isIP } from 'node:net';
import { isDnsSubdomain } from '../objects/names.js';
import type { Operator, WebhookHost, WebhookServer } from '../runtime/operator.js';
import { KubeloopError } from '../support/errors.js';
import { closeServer, listen } from '../support/listen.js';
import { serveCertificate } from '../support/serving-certificate.js';
import { SelfIssuedCertificate } from './certificates/self-issued.js';
import { webhookHandler } from './handler.js';
import { OwnUpdates } from './own-updates.js';
import { webhooksOf } from './registry.js';

/** Serves an operator's webhooks. It does not wait for the API server. */
export async function serveWebhooks(operator: Operator, host: WebhookHost): Promise<WebhookServer> {
  const { options, log, metrics } = host;
  const webhooks = webhooksOf(operator);
  for (const name of options.hosts ?? []) {
    if (isIP(name) || isDnsSubdomain(name.toLowerCase())) continue;
    throw new KubeloopError(
      `webhooks.hosts has ${JSON.stringify(name)}; give a DNS name or an IP address, with no port`,
    );
  }
  for (const { type, path, kinds } of operator.webhooks ?? []) {
    const message = type === 'conversion' ? 'Conversion webhook enabled' : 'Registering webhook';
    for (const { group, version, kind } of kinds) log.info({ path, group, version, kind }, message);
  }
  const server = createServer(
    // Longer than the API server keeps an idle connection, so that it never sends on a closing one.
    { headersTimeout: 32_000, requestTimeout: 60_000, keepAliveTimeout: 120_000 },
    webhookHandler(webhooks, host, new OwnUpdates(operator, host)),
  );
  const { certDir: directory } = options;
  const files = directory ? await serveCertificate(server, { directory, log, metrics }) : undefined;
  try {
    log.info(
      { address: await listen(server, options.address, 'webhooks') },
      'Serving webhook server',
    );
  } catch (error) {
    files?.close();
    throw error;
  }
  const issued = files ? undefined : new SelfIssuedCertificate(operator, host, server);
  return {
    problem: () => issued?.problem(),
    async close(signal) {
      files?.close();
      await Promise.all([issued?.close(), closeServer(server, signal)]);
    },
  };
}
