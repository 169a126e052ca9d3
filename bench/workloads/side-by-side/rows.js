import { converge } from './converge.js';
import { idle, importTime } from './footprint.js';
import { latency } from './latency.js';
import { restartLarge } from './restart.js';
import { steady } from './steady.js';
import { sync, syncDistinct } from './sync.js';

// The Pods come last: they make the server's heap large, and its collections long.
export const rows = {
  import: importTime,
  idle,
  latency,
  converge,
  steady,
  'restart-large': restartLarge,
  sync,
  'sync-distinct': syncDistinct,
};
