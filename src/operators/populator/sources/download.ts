import { PersistentVolume, Secret } from '../../../api/core/v1.js';
import {
  parseQuantity,
  TerminalError,
  type BaseContext,
  type Controller,
  type Resource,
} from '../../../index.js';
import { definePopulator } from '../engine/define.js';
import { claimIndexes, claimMark, listFormer } from '../engine/former-claims.js';
import { namesOf, podNameOf } from '../engine/names.js';
import type { PodRequest, PopulatorOptions, PopulatorPod } from '../engine/options.js';
import { wasMadeForItsClaim } from '../engine/rules.js';
import { confinement } from './confinement.js';
import type { HttpSource, OciSource, S3Source } from './kinds.js';

type Download = HttpSource | S3Source | OciSource;

export interface PopulatorOperatorOptions extends Pick<
  PopulatorOptions<Download>,
  'namespace' | 'retry' | 'keepFailedPods'
> {
  /** An image whose entry point is the `kubeloop` command. */
  readonly image: string;
  /** A Secret beside the Pods, with `HTTPS_PROXY` and perhaps `HTTP_PROXY` and `NO_PROXY`. */
  readonly proxySecret?: string;
}

/** How a source's own fields reach `kubeloop populate`. */
interface Invocation {
  readonly protocol: 'http' | 's3' | 'oci';
  readonly flags?: Readonly<Record<string, string | true | undefined>>;
  readonly env?: Readonly<Record<string, string>>;
}

interface PodSettings extends Pick<PopulatorOperatorOptions, 'image' | 'proxySecret'> {
  readonly secretName: string | undefined;
  readonly clean: boolean;
}

const consentLabels = { 'kubeloop.dev/source-credentials': 'true' };
const copyLabels = { 'kubeloop.dev/copied-credentials': 'true' };
const names = namesOf('kubeloop.dev');
const secretPath = '/etc/kubeloop/source';
/** Where a zip or a disk image is stored on its way. The command bounds its use by the claim's size. */
const scratchPath = '/var/lib/kubeloop/scratch';

/** A populator whose Pods run `kubeloop populate`. The controller itself fetches nothing. */
export function downloadPopulator<Source extends Download>(
  source: Resource<Source>,
  invoke: (spec: Source['spec']) => Invocation,
  { image, proxySecret, namespace, retry, keepFailedPods }: PopulatorOperatorOptions,
): Controller {
  return definePopulator({
    source,
    namespace,
    retry,
    keepFailedPods,
    crossNamespace: true,
    uses: [
      ...(namespace
        ? [
            {
              kind: Secret,
              namespaces: [namespace],
              labels: copyLabels,
              indexes: claimIndexes(names),
            },
          ]
        : []),
      { kind: Secret, labels: consentLabels, readOnly: true },
    ],
    pod: async (request, ctx) =>
      downloadPod(request, invoke(request.source.spec), {
        image,
        proxySecret,
        secretName: await secretFor(request, ctx),
        clean: await mayEmpty(request, ctx),
      }),
    async cleanup({ claim }, ctx) {
      if (!namespace) return;
      const own = await ctx.get(Secret, { namespace, name: podNameOf(claim) });
      const former = await listFormer(ctx, Secret, { namespace, claim, labels: copyLabels });
      for (const copy of [...(own ? [own] : []), ...former]) await ctx.delete(Secret, copy);
    },
  });
}

/** Whether the Pod may delete the volume's files: yes if it was provisioned for the prime claim, as they are then an earlier try's. */
async function mayEmpty(
  { prime, block }: PodRequest<Download>,
  ctx: BaseContext,
): Promise<boolean> {
  const name = prime.spec?.volumeName;
  const volume = name && !block ? await ctx.get(PersistentVolume, name) : undefined;
  return volume !== undefined && wasMadeForItsClaim(volume);
}

/** The name of a Secret that the Pod can mount: the source's own, or a copy beside the Pod. */
async function secretFor(
  { source, claim, prime }: PodRequest<Download>,
  ctx: BaseContext,
): Promise<string | undefined> {
  if (!source.spec.secretRef) return undefined;
  const [{ name }, { namespace }] = [source.spec.secretRef, source.metadata];
  // A list, so that the author of a source cannot learn which other Secrets exist.
  const [secret] = await ctx.list(Secret, {
    namespace,
    labels: consentLabels,
    fields: { 'metadata.name': name },
  });
  if (!secret) {
    throw new TerminalError(
      `waiting for Secret ${namespace}/${name}, with the label kubeloop.dev/source-credentials=true that lets a source send it`,
    );
  }
  // Kubernetes fills this type in, so whoever labelled it need not be able to read it.
  if (secret.type === 'kubernetes.io/service-account-token') {
    throw new TerminalError(
      `Secret ${namespace}/${name} is a service account's token, which no source may send`,
    );
  }
  const podNamespace = prime.metadata.namespace;
  if (podNamespace === namespace) return name;
  if (podNamespace === claim.metadata.namespace) {
    throw new TerminalError(
      `Secret ${namespace}/${name} would be readable in ${podNamespace}; run the populator with --namespace`,
    );
  }
  const metadata = {
    namespace: podNamespace,
    name: podNameOf(claim),
    labels: copyLabels,
    annotations: claimMark(claim, names),
  };
  await ctx.apply(Secret, { metadata, data: secret.data }, { owner: false });
  return metadata.name;
}

function downloadPod(
  { source: { spec }, claim, block, path }: PodRequest<Download>,
  { protocol, flags, env = {} }: Invocation,
  { image, proxySecret, secretName, clean }: PodSettings,
): PopulatorPod {
  const size = claim.spec?.resources?.requests?.storage;
  const allFlags = {
    [block ? 'device' : 'folder']: path,
    'max-bytes': size && BigInt(Math.ceil(parseQuantity(size))).toString(),
    'secret-dir': secretName && secretPath,
    'message-file': '/dev/termination-log',
    ...flags,
  };
  const args = Object.entries(allFlags)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => literal(value === true ? `--${name}` : `--${name}=${value}`));
  const variables = Object.entries({
    ...env,
    TMPDIR: scratchPath,
    ...(spec.caBundle && { KUBELOOP_POPULATE_CA: spec.caBundle }),
  }).map(([name, value]) => ({ name, value: literal(value) }));
  const { container, pod } = confinement(spec.runAsUser ?? (block ? 0 : 1000));
  return {
    image,
    args: ['populate', protocol, ...(clean ? ['--clean'] : []), ...args],
    env: [...variables, ...(proxySecret ? proxyVariables(proxySecret) : [])],
    resources: { requests: { cpu: '100m', memory: '128Mi' }, limits: { cpu: '2', memory: '1Gi' } },
    securityContext: { ...container, readOnlyRootFilesystem: true },
    volumeMounts: [
      ...(secretName ? [{ name: 'secret', mountPath: secretPath, readOnly: true }] : []),
      { name: 'scratch', mountPath: scratchPath },
    ],
    pod: {
      spec: {
        ...pod,
        volumes: [
          ...(secretName ? [{ name: 'secret', secret: { secretName } }] : []),
          { name: 'scratch', emptyDir: {} },
        ],
      },
    },
  };
}

/** `HTTPS_PROXY` is required, so that a Pod waits for a missing Secret and does not go around the proxy. */
function proxyVariables(name: string): NonNullable<PopulatorPod['env']> {
  return ['HTTPS_PROXY', 'HTTP_PROXY', 'NO_PROXY'].map((key) => ({
    name: key,
    valueFrom: { secretKeyRef: { name, key, optional: key !== 'HTTPS_PROXY' } },
  }));
}

/** A kubelet expands `$(NAME)`, and turns `$$` into `$`. */
function literal(text: string): string {
  return text.replaceAll('$', () => '$$');
}
