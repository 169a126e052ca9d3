/** Reads a server's metrics. Gives the sum of one's series: those whose labels, as text, pass the test. */
export async function readMetrics(client) {
  const metrics = await client.request('/metrics', { headers: { accept: 'text/plain' } });
  return (name, test = () => true) => {
    const series = [...metrics.matchAll(new RegExp(`^${name}(?:\\{(.*)\\})? (\\S+)$`, 'gm'))];
    if (series.length === 0) throw new Error(`the server has no ${name}`);
    return series.reduce((sum, [, labels, value]) => sum + (test(labels) ? Number(value) : 0), 0);
  };
}

/** A server's own count of requests: those whose labels, as text, pass the test. */
export async function countRequests(client, test) {
  return (await readMetrics(client))('apiserver_request_total', test);
}
