import type { MemberReport, MembersReport } from '../reports.js';
import { el, keyed, withAttributes, type Child } from './dom.js';
import { firstOf } from './more.js';
import { badge, link, toneOf } from './parts.js';

const maxCards = 12;

/** One card for each member. `subject` is the text of the object whose page this is. */
export function membersView(id: string, subject: string, report: MembersReport): Child {
  const { source, error, total } = report;
  const [shown, more] = firstOf(`${id} members`, report, maxCards);
  return keyed(
    'members',
    el(
      'div.members',
      el('h3', 'Members', source.text !== subject && [', from ', link(source)]),
      error ? el('p.bad', error) : total === 0 && el('p.faint', 'none'),
      el('div.cards', shown.map(card)),
      more,
    ),
  );
}

function card(member: MemberReport): HTMLElement {
  const { cluster, role, isUnused, health, replicas, facts, message } = member;
  const row = (label: string, content: Child): Child => [
    keyed(label, el('dt', label)),
    keyed(label, el('dd', content)),
  ];
  const article = el(
    `article.member.${toneOf(health)}${isUnused ? '.absent' : ''}`,
    el('h4', cluster, health && badge(toneOf(health), health)),
    el(
      'dl',
      row('Role', role),
      replicas && row('Replicas', replicasView(replicas)),
      facts.map(({ label, text }) => row(label, text)),
    ),
    message && el('p', message),
  );
  return keyed(cluster, article);
}

function replicasView({ wanted, ready }: NonNullable<MemberReport['replicas']>): Child {
  if (ready === undefined) return [wanted, ' wanted'];
  const bar = withAttributes(el('progress'), { value: ready, max: wanted, 'aria-hidden': 'true' });
  return [el('b', ready, ' of ', wanted), ' ready', wanted > 0 && bar];
}
