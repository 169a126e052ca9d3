import { createHash } from 'node:crypto';
import { createServer } from 'node:http';
import { closeServer, listen } from '../../support/listen.js';

const text = 'item,price\nanvil,120\nmagnet,35\nrocket skates,480\n';

/** What the tenant's volume is filled with. */
export const catalog = {
  fileName: 'catalog.csv',
  text,
  sha256: createHash('sha256').update(text).digest('hex'),
};

export async function serveCatalog(): Promise<{ url: string; close(): Promise<void> }> {
  const server = createServer((_request, response) => response.end(text));
  const address = await listen(server, '127.0.0.1:0', "the demo's catalog");
  return {
    url: `http://${address}/${catalog.fileName}`,
    close: () => closeServer(server, AbortSignal.abort()),
  };
}
