export const labels = { app: 'a' };

export function workload(spec = {}, image = 'a:1', podSpec = {}) {
  const template = {
    metadata: { labels },
    spec: { containers: [{ name: 'a', image }], ...podSpec },
  };
  return {
    metadata: { name: 'a' },
    spec: { selector: { matchLabels: labels }, template, ...spec },
  };
}

export function job(name, spec = {}, image = 'a:1') {
  const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'a', image }] } };
  return { metadata: { name }, spec: { template, ...spec } };
}
