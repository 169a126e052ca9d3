import { isRecord, type Fields } from '../../../objects/json.js';
import { fieldError, unsupportedValue, type FieldError } from '../model/field-errors.js';
import type { FakeFeatureGates } from '../model/kind.js';
import { badRequest, invalid } from '../model/status.js';
import type { Deletion } from '../verbs/delete.js';
import { readObject, type Request } from './request.js';

/** A boolean parameter: anything but `false` and `0` is true. */
export function flag(query: URLSearchParams, name: string): boolean | undefined {
  const value = query.get(name)?.toLowerCase();
  return value === undefined ? undefined : value !== 'false' && value !== '0';
}

export function integer(query: URLSearchParams, name: string): number | undefined {
  const text = query.get(name);
  if (!text) return undefined;
  if (!/^[+-]?\d+$/.test(text)) throw badRequest(`${name} must be an integer`);
  return Number(text);
}

function refuse(kind: string, errors: readonly (FieldError | false | undefined)[]): void {
  const found = errors.filter((entry) => !!entry);
  if (found.length > 0) throw invalid({ group: 'meta.k8s.io', kind }, '', found);
}

function oneOf(
  name: string,
  value: string | undefined,
  choices: readonly string[],
): FieldError | false {
  return value !== undefined && !choices.includes(value) && unsupportedValue(name, value, choices);
}

function checkDryRun(values: readonly string[] | undefined): FieldError | false {
  return !!values?.some((value) => value !== 'All') && unsupportedValue('dryRun', values, ['All']);
}

export interface WriteOptions extends Fields {
  readonly dryRun?: readonly string[];
  readonly fieldManager?: string;
  readonly fieldValidation?: string;
}

export function writeOptions(query: URLSearchParams, kind: string, isApply = false): WriteOptions {
  const dryRun = query.has('dryRun') ? query.getAll('dryRun') : undefined;
  const fieldManager = query.get('fieldManager') || undefined;
  const fieldValidation = query.get('fieldValidation') || undefined;
  const forcesInVain = kind === 'PatchOptions' && !isApply && query.has('force');
  refuse(kind, [
    isApply &&
      !fieldManager &&
      fieldError('Required', 'fieldManager', 'is required for apply patch'),
    forcesInVain && fieldError('Forbidden', 'force', 'may not be specified for non-apply patch'),
    Buffer.byteLength(fieldManager ?? '') > 128 &&
      fieldError('TooLong', 'fieldManager', 'may not be more than 128 bytes'),
    checkDryRun(dryRun),
    oneOf('fieldValidation', fieldValidation, ['', 'Ignore', 'Strict', 'Warn']),
  ]);
  return { dryRun, fieldManager, fieldValidation };
}

export async function deleteOptions(request: Request): Promise<Deletion & WriteOptions> {
  const { query } = request;
  // With a body, the parameters are not read.
  const given =
    request.body.length > 0
      ? await readObject(request)
      : {
          dryRun: query.has('dryRun') ? query.getAll('dryRun') : undefined,
          propagationPolicy: query.get('propagationPolicy'),
          orphanDependents: flag(query, 'orphanDependents'),
          gracePeriodSeconds: integer(query, 'gracePeriodSeconds'),
        };
  if (!isRecord(given) || !Array.isArray(given.dryRun ?? [])) {
    throw badRequest('the body cannot be handled as DeleteOptions');
  }
  const set = Object.entries(given).filter(
    ([name, value]) => value !== null && name !== 'apiVersion',
  );
  const options = Object.fromEntries(set) as Deletion & WriteOptions;
  const { propagationPolicy, orphanDependents } = options;
  refuse('DeleteOptions', [
    propagationPolicy !== undefined &&
      orphanDependents !== undefined &&
      fieldError(
        'Invalid',
        'propagationPolicy',
        'orphanDependents and deletionPropagation cannot be both set',
      ),
    oneOf('propagationPolicy', propagationPolicy, ['Foreground', 'Background', 'Orphan']),
    checkDryRun(options.dryRun),
  ]);
  return options;
}

export function checkListOptions(
  query: URLSearchParams,
  isWatch: boolean,
  gates: FakeFeatureGates,
): void {
  const match = query.get('resourceVersionMatch') || undefined;
  const version = query.get('resourceVersion');
  const streams = query.has('sendInitialEvents');
  const forbid = (wrong: unknown, name: string, why: string): FieldError | false =>
    !!wrong && fieldError('Forbidden', name, `${name} ${why}`);
  const ofWatch = [
    forbid(
      streams && match !== 'NotOlderThan',
      'resourceVersionMatch',
      'must be NotOlderThan with sendInitialEvents',
    ),
    forbid(
      streams && gates.WatchList === false,
      'sendInitialEvents',
      'is forbidden for watch unless the WatchList feature gate is enabled',
    ),
    forbid(
      match && !streams,
      'resourceVersionMatch',
      'is forbidden for watch unless sendInitialEvents is provided',
    ),
    oneOf('resourceVersionMatch', match, ['NotOlderThan']),
  ];
  const ofList = [
    forbid(
      match && !version,
      'resourceVersionMatch',
      'is forbidden unless resourceVersion is provided',
    ),
    forbid(
      match && query.get('continue'),
      'resourceVersionMatch',
      'is forbidden when continue is provided',
    ),
    oneOf('resourceVersionMatch', match, ['Exact', 'NotOlderThan', '']),
    forbid(
      match === 'Exact' && version === '0',
      'resourceVersionMatch',
      '"exact" is forbidden for resourceVersion "0"',
    ),
    forbid(streams, 'sendInitialEvents', 'is forbidden for list'),
  ];
  refuse('ListOptions', isWatch ? ofWatch : ofList);
}
