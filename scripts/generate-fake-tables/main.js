// Regenerates the built-in tables of the in-memory server. Needs `npm run build` and openssl.
import { startCluster } from 'kubeloop/testing';
import { readTables } from './tables.js';
import { writeTables } from './write.js';

const cluster = await startCluster();
try {
  await writeTables(await readTables(cluster.client));
} finally {
  await cluster.stop();
}
