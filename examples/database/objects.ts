// What a Database consists of. These functions do no I/O.
import { randomBytes } from 'node:crypto';
import type { Draft } from 'kubeloop';
import type { StatefulSet } from 'kubeloop/api/apps/v1';
import type { Job } from 'kubeloop/api/batch/v1';
import type { PersistentVolumeClaim, Secret, Service } from 'kubeloop/api/core/v1';
import type { PodDisruptionBudget } from 'kubeloop/api/policy/v1';
import type { Database } from './database.js';

/** On the servers' Pods and claims, with the Database's name. */
export const label = 'example.com/database';

const startServer = `set -e
if [ "\${HOSTNAME##*-}" != 0 ] && [ ! -s "$PGDATA/PG_VERSION" ]; then
  rm -rf "$PGDATA.part"
  pg_basebackup --host="$PRIMARY" --pgdata="$PGDATA.part" --write-recovery-conf
  mv "$PGDATA.part" "$PGDATA"
fi
printf 'local all all trust\\nhost all,replication all all scram-sha-256\\n' >/tmp/hba
exec docker-entrypoint.sh postgres -c hba_file=/tmp/hba`;

// A file for each Pod, since that of a replaced Job may still be writing.
const dump = `set -e
part="/backups/$HOSTNAME.part"
trap 'rm -f "$part"' EXIT
pg_dumpall --host="$PRIMARY" --file="$part"
mv "$part" "/backups/$BACKUP-$(date -u +%Y%m%dT%H%M%SZ).sql"`;

/** Does nothing the second time. */
export const createAppDatabase = `select 'create database app'
where not exists (select from pg_database where datname = 'app') \\gexec`;

export function password({ metadata: { name } }: Database): Draft<Secret> {
  return { metadata: { name }, stringData: { password: randomBytes(24).toString('base64url') } };
}

export function service({ metadata: { name } }: Database): Draft<Service> {
  return {
    metadata: { name },
    spec: { clusterIP: 'None', selector: { [label]: name }, ports: [{ port: 5432 }] },
  };
}

export function budget({ metadata: { name } }: Database): Draft<PodDisruptionBudget> {
  const selector = { matchLabels: { [label]: name } };
  return {
    metadata: { name },
    spec: { selector, maxUnavailable: 1, unhealthyPodEvictionPolicy: 'AlwaysAllow' },
  };
}

export function servers(database: Database): Draft<StatefulSet> {
  const {
    metadata: { name },
    spec,
  } = database;
  const labels = { [label]: name };
  const container = {
    name: 'postgres',
    image: spec.image,
    command: ['bash', '-c', startServer],
    env: [...credentials(name), { name: 'PGDATA', value: '/data/postgres' }],
    resources: spec.resources,
    readinessProbe: { exec: { command: ['pg_isready', '--host=127.0.0.1'] } },
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
  };
  return {
    metadata: { name },
    spec: {
      replicas: spec.replicas,
      serviceName: name,
      selector: { matchLabels: labels },
      // A rolling update would delete Pods whatever the budget says, so the controller evicts them.
      updateStrategy: { type: 'OnDelete' },
      template: { metadata: { labels }, spec: { containers: [container] } },
      volumeClaimTemplates: [{ metadata: { name: 'data' }, spec: volume(database) }],
    },
  };
}

export function backups(database: Database): Draft<PersistentVolumeClaim> {
  return { metadata: { name: `${database.metadata.name}-backups` }, spec: volume(database) };
}

export function backupJob({ metadata: { name }, spec }: Database): Draft<Job> {
  const container = {
    name: 'dump',
    image: spec.image,
    command: ['bash', '-c', dump],
    env: [...credentials(name), { name: 'BACKUP', value: String(spec.backup) }],
    volumeMounts: [{ name: 'backups', mountPath: '/backups' }],
  };
  const volumes = [{ name: 'backups', persistentVolumeClaim: { claimName: `${name}-backups` } }];
  return {
    metadata: { name: `${name}-backup` },
    spec: { template: { spec: { restartPolicy: 'Never', containers: [container], volumes } } },
  };
}

function volume({ spec: { storage } }: Database) {
  return { accessModes: ['ReadWriteOnce'], resources: { requests: { storage } } } as const;
}

function credentials(name: string) {
  const valueFrom = { secretKeyRef: { name, key: 'password' } };
  return [
    { name: 'PRIMARY', value: `${name}-0.${name}` },
    { name: 'PGUSER', value: 'postgres' },
    { name: 'PGPASSWORD', valueFrom },
    { name: 'POSTGRES_PASSWORD', valueFrom },
  ];
}
