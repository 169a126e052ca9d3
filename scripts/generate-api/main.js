// Writes src/api from the OpenAPI documents and the discovery of a real API server.
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createJiti } from 'jiti';
import { format, resolveConfig } from 'prettier';
import { describeServer, everyApi } from './describe.js';
import { renderModules } from './render.js';

// From the source, as a build would need the files that are about to be written.
const { startCluster } = await createJiti(import.meta.url).import(
  '../../src/testing/control-plane/start.ts',
);

const cluster = await startCluster({ apiServerFlags: everyApi });
const modules = renderModules(await describeServer(cluster).finally(() => cluster.stop()));

const folder = fileURLToPath(new URL('../../src/api/', import.meta.url));
await rm(folder, { recursive: true, force: true });
for (const [name, source] of modules) {
  const filepath = `${folder}${name}.ts`;
  await mkdir(dirname(filepath), { recursive: true });
  await writeFile(filepath, await format(source, { ...(await resolveConfig(filepath)), filepath }));
}
console.error(`wrote ${modules.size} modules to src/api`);
