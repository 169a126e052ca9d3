import { serveMany } from './many-clusters/measure.js';

export const description =
  'one process serves 1,000 clusters of 100 objects each, over TLS and HTTP/2';

export default (bench) => serveMany(bench, { http2: true });
