import { servedSchemaOf } from '../client/openapi.js';
import type { Cluster } from '../cluster/cluster.js';
import { formatPlural, type Resource } from '../objects/resource.js';
import { lackingIn } from '../schema/lacking.js';
import { objectSchema } from '../schema/object.js';
import { withStandardConditions } from '../schema/standard-conditions.js';
import { pause } from '../support/abort.js';
import { messageOf } from '../support/errors.js';

/** A server publishes the schema of a new CRD a moment after it starts to serve the kind. */
const retryDelaysMs = [500, 1000, 3000];
const maxNamed = 5;

/** Warns if the installed CRD is older than the code's kind, and resolves to the warning. It never throws. */
export async function reportOutdatedCrd(
  { channel, log }: Cluster,
  kind: Resource,
  { isStandard, signal }: { readonly isStandard: boolean; readonly signal: AbortSignal },
): Promise<string | undefined> {
  const name = formatPlural(kind);
  try {
    const fetch = () => servedSchemaOf(channel, kind, signal).catch(() => undefined);
    let installed = await fetch();
    for (const delay of retryDelaysMs) {
      if (!installed) installed = await pause(delay, signal).then(fetch);
    }
    // A CRD that keeps all unknown fields is published without its properties.
    const lacking = installed?.properties
      ? lackingIn(installed, objectSchema(isStandard ? withStandardConditions(kind) : kind))
      : [];
    if (lacking.length === 0) return undefined;
    const more = lacking.length > maxNamed ? `, and ${lacking.length - maxNamed} more` : '';
    const warning = `the CRD ${name} in ${channel.label} lacks what this code's ${kind.version} has: ${lacking.slice(0, maxNamed).join(', ')}${more}; install it again with kubeloop crds WHAT | kubectl apply -f -`;
    log.warn(warning);
    return warning;
  } catch (error) {
    log.debug(`cannot compare the CRD ${name} with the code's schema: ${messageOf(error)}`);
    return undefined;
  }
}
