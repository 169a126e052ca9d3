// The members, apart from the host: under one event loop with them, it is too slow to renew a Lease.
import { startFakeCluster } from 'kubeloop/testing';

let members = [];

/** Gives their ports. */
export async function start(count) {
  members = await Promise.all(Array.from({ length: count }, () => startFakeCluster()));
  return members.map(({ port }) => port);
}

export async function stop() {
  await Promise.all(members.map((member) => member.stop()));
}
