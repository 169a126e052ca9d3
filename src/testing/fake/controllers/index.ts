import type { Change } from '../model/store.js';
import { GarbageCollector } from './garbage-collector.js';
import { observeNamespaces } from './namespaces.js';
import { observeClaims, observeVolumes } from './protection.js';
import type { Worker } from './worker.js';

type Starter = (worker: Worker) => (change: Change) => void;

/** The controllers of kube-controller-manager that have a counterpart in memory. */
export type FakeController =
  | 'garbage-collector-controller'
  | 'namespace-controller'
  | 'persistentvolumeclaim-protection-controller'
  | 'persistentvolume-protection-controller';

export const builtInControllers: Readonly<Record<FakeController, Starter>> = {
  'garbage-collector-controller': (worker) => {
    const collector = new GarbageCollector(worker);
    return (change) => collector.observe(change);
  },
  'namespace-controller': (worker) => (change) => observeNamespaces(worker, change),
  'persistentvolumeclaim-protection-controller': (worker) => (change) =>
    observeClaims(worker, change),
  'persistentvolume-protection-controller': (worker) => (change) => observeVolumes(worker, change),
};
