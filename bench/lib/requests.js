/** A server's own count of requests: those whose labels, as text, pass the test. */
export async function countRequests(client, test = () => true) {
  const metrics = await client.request('/metrics', { headers: { accept: 'text/plain' } });
  const series = [...metrics.matchAll(/^apiserver_request_total\{(.*)\} (\S+)$/gm)];
  if (series.length === 0) throw new Error('the server has no apiserver_request_total');
  return series.reduce((sum, [, labels, count]) => sum + (test(labels) ? Number(count) : 0), 0);
}
