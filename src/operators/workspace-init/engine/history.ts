import type { Tenant } from './plan.js';

/** A tenant that is deleted while it waits is forgotten only when this many have followed it. */
const mostTenants = 10_000;
/** Events expire, so what still holds is said again. */
const reminderInterval = 600_000;

export interface Visit {
  /** Whether an earlier pass, of this process or another, may have created objects. */
  readonly isRepeat: boolean;
  /** False for what was said of this tenant a short while ago. */
  isNews(text: string): boolean;
}

/** The passes over unreleased tenants. It only saves requests and Events: losing it loses nothing. */
export class History {
  readonly #tenants = new Map<string, Map<string, number>>();
  #since: number | undefined;

  visit({ uid, created = 0 }: Tenant, now: number): Visit {
    this.#since ??= now;
    const before = this.#tenants.get(uid);
    const said = new Map<string, number>();
    this.#tenants.delete(uid);
    this.#tenants.set(uid, said);
    if (this.#tenants.size > mostTenants) this.#tenants.delete(this.#tenants.keys().next().value!);
    return {
      isRepeat: before !== undefined || created <= this.#since,
      isNews(text) {
        const last = before?.get(text) ?? -Infinity;
        const isDue = now - last >= reminderInterval;
        said.set(text, isDue ? now : last);
        return isDue;
      },
    };
  }

  forget({ uid }: Tenant): void {
    this.#tenants.delete(uid);
  }
}
