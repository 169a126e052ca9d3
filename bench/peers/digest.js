import { createHash } from 'node:crypto';

/** A hash of some fields from every part of each Pod. It must agree with the Go peer's. */
export function digest(pods) {
  return digestOfLines(pods.map(lineOf));
}

export function digestOfLines(lines) {
  return createHash('sha256').update(lines.toSorted().join('')).digest('hex');
}

export function lineOf({ metadata, spec, status }) {
  const [app, sidecar] = spec.containers;
  const running = status.containerStatuses[1];
  const fields = [
    metadata.name,
    metadata.uid,
    metadata.labels['pod-template-hash'],
    metadata.ownerReferences[0].uid,
    spec.nodeName,
    app.env[0].value,
    app.resources.limits.memory,
    app.readinessProbe.httpGet.port,
    sidecar.image,
    sidecar.volumeMounts[0].name,
    status.podIP,
    running.containerID,
    new Date(running.state.running.startedAt).getTime() / 1000,
  ];
  return `${fields.join(' ')}\n`;
}
