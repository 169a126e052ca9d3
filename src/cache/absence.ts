import type { Channel } from '../client/channel.js';
import type { Discovery } from '../client/discovery.js';
import type { Resource } from '../objects/resource.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import type { FeedState } from './feed.js';

/**
 * What the 404 of a list or watch means. A proxy can answer so too, and so does a server that has
 * the objects in another version. Only discovery can tell that the kind, and its objects, are gone.
 */
export async function stateAfter404(
  error: Error,
  kind: Resource,
  ask: { channel: Channel; discovery: Discovery; signal: AbortSignal },
): Promise<FeedState> {
  const { channel, discovery, signal } = ask;
  const unexplained = (cause: string): FeedState => ({
    name: 'failed',
    error: new KubeloopError(
      `cannot list ${kind.kind} (${kind.apiVersion}) in ${channel.label}: it answers 404, ${cause}`,
    ),
  });
  try {
    const served = await discovery.kind(channel, { group: kind.group, kind: kind.kind }, signal);
    if (!served) return { name: 'missing', error };
    const isSame = served.version === kind.version && served.plural === kind.plural;
    return unexplained(
      isSame
        ? 'though it lists the kind'
        : `and serves the kind as ${served.plural} in ${served.apiVersion}; use that`,
    );
  } catch (cause) {
    return unexplained(`and ${messageOf(cause)}`);
  }
}
