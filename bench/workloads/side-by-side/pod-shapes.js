// Pods as a ReplicaSet and a kubelet would write them. The same numbers give the same Pods.
import { createHash } from 'node:crypto';

const hex = (seed, length = 64) =>
  createHash('sha256').update(String(seed)).digest('hex').slice(0, length);
const pick = (seed, choices) => parseInt(hex(seed, 8), 16) % choices;
const uuid = (seed) => hex(seed, 32).replace(/(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
const nodeOf = (index) => pick(`node ${index}`, 500);

/** The Pod numbered `index`, a replica of the workload numbered `template`. */
export function podOf(index, template) {
  const app = `service-${template}`;
  const revision = hex(`revision ${template}`, 10);
  const owner = `${app}-${revision}`;
  const port = 8000 + pick(`port ${template}`, 1000);
  const resources = (name) => ({
    requests: { cpu: `${10 + pick(`${name} cpu ${template}`, 900)}m` },
    limits: { memory: `${64 + pick(`${name} memory ${template}`, 900)}Mi` },
  });
  const image = (name) => `registry.example.com/${app}/${name}:${hex(`${name} ${template}`, 7)}`;
  const config = `config-${hex(`config ${template}`, 6)}`;
  const token = { secretKeyRef: { name: `${app}-credentials`, key: 'token' } };
  const securityContext = {
    allowPrivilegeEscalation: false,
    readOnlyRootFilesystem: true,
    runAsUser: 1000 + template,
    capabilities: { drop: ['ALL'] },
  };
  return {
    metadata: {
      // The multiplier is odd, so suffixes look random and never repeat.
      name: `${owner}-${((index * 0x9e3779) % 2 ** 24).toString(36).padStart(5, '0')}`,
      generateName: `${owner}-`,
      labels: { app, team: `team-${template % 40}`, 'pod-template-hash': revision },
      annotations: { 'example.com/config-hash': hex(`settings ${template}`, 32) },
      ownerReferences: [
        {
          apiVersion: 'apps/v1',
          kind: 'ReplicaSet',
          name: owner,
          uid: uuid(`owner ${template}`),
          controller: true,
          blockOwnerDeletion: true,
        },
      ],
    },
    spec: {
      nodeName: `node-${nodeOf(index)}`,
      containers: [
        {
          name: 'app',
          image: image('app'),
          ports: [{ name: 'http', containerPort: port }],
          env: [
            { name: 'DATABASE_URL', value: `postgres://${app}-db.example.com:5432/${revision}` },
            { name: 'SERVICE_NAME', value: app },
            { name: 'LOG_LEVEL', value: ['debug', 'info', 'warn'][template % 3] },
            { name: 'CACHE_URL', value: `redis://${app}-cache.example.com:6379` },
            { name: 'OTEL_RESOURCE_ATTRIBUTES', value: `service.version=${revision}` },
            { name: 'API_TOKEN', valueFrom: token },
            { name: 'POD_NAME', valueFrom: { fieldRef: { fieldPath: 'metadata.name' } } },
          ],
          resources: resources('app'),
          readinessProbe: { httpGet: { path: '/readyz', port } },
          livenessProbe: { httpGet: { path: '/healthz', port }, initialDelaySeconds: 15 },
          volumeMounts: [
            { name: config, mountPath: `/etc/${app}`, readOnly: true },
            { name: 'scratch', mountPath: '/tmp' },
          ],
          securityContext,
        },
        {
          name: 'proxy',
          image: image('proxy'),
          args: [`--upstream=127.0.0.1:${port}`, `--service=${app}`],
          ports: [{ name: 'proxy', containerPort: port + 1000 }],
          env: [
            { name: 'POD_IP', valueFrom: { fieldRef: { fieldPath: 'status.podIP' } } },
            { name: 'CLUSTER_ID', value: `${app}.${revision}` },
          ],
          resources: resources('proxy'),
          readinessProbe: { httpGet: { path: '/ready', port: port + 1000 } },
          securityContext,
        },
      ],
      volumes: [
        { name: config, configMap: { name: `${app}-${config}` } },
        { name: 'scratch', emptyDir: {} },
      ],
    },
  };
}

/** The status of that Pod, once it is `stored` and running. */
export function statusOf(index, stored) {
  const start = Date.UTC(2025, 0, 1) + 1000 * pick(`start ${index}`, 30 * 86_400);
  const after = (seconds) => new Date(start + 1000 * seconds).toISOString().replace('.000', '');
  const node = nodeOf(index);
  const hostIP = `192.168.${node >> 8}.${node & 255}`;
  const podIP = `10.${64 + (index >> 16)}.${(index >> 8) & 255}.${index & 255}`;
  const conditions = {
    PodReadyToStartContainers: 2,
    Initialized: 0,
    Ready: 12,
    ContainersReady: 12,
    PodScheduled: 0,
  };
  return {
    phase: 'Running',
    qosClass: stored.status.qosClass,
    conditions: Object.entries(conditions).map(([type, seconds]) => ({
      type,
      status: 'True',
      lastTransitionTime: after(seconds),
    })),
    hostIP,
    hostIPs: [{ ip: hostIP }],
    podIP,
    podIPs: [{ ip: podIP }],
    startTime: after(0),
    containerStatuses: stored.spec.containers.map(({ name, image, ...container }, at) => ({
      name,
      image,
      imageID: `${image.split(':')[0]}@sha256:${hex(image)}`,
      containerID: `containerd://${hex(`container ${name} ${index}`)}`,
      ready: true,
      started: true,
      restartCount: 0,
      state: { running: { startedAt: after(3 + at) } },
      allocatedResources: container.resources.requests,
      resources: container.resources,
      volumeMounts: container.volumeMounts.map((mount) =>
        mount.readOnly ? { ...mount, recursiveReadOnly: 'Disabled' } : mount,
      ),
    })),
  };
}
