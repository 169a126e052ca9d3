import { serveMany } from './many-clusters/measure.js';

export const description =
  'one process serves 1,000 clusters of 100 objects each, over plain HTTP/1.1';

export default (bench) => serveMany(bench, { http2: false });
