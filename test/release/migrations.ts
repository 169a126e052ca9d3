import type { OperatorRequest } from 'kubeloop/testing';

/**
 * The writes by which today's code moves an earlier release's objects to a newer format. Any other
 * write to an object that was already right fails the tests as needless.
 *
 * Match each as narrowly as possible, and say which format it leaves. The tests still check that
 * the object keeps its UID and content, and that a second start writes no child or parent.
 */
export const migrations: readonly ((write: OperatorRequest) => boolean)[] = [];
