import { defineController, defineOperator, TerminalError } from 'kubeloop';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { checkConvergence, ConvergenceError, type ConvergenceOptions } from 'kubeloop/testing';
import { describe, expect, test } from 'vitest';
import { copier, Note, note, operatorOf, spreader, textIn } from './support.js';

const createNote = async ({ client }) => {
  await client.create(Note, note('a'));
};

async function editNote({ client, settled }) {
  await client.create(Note, note('a'));
  await settled();
  await client.patch(Note, 'a', { spec: { text: 'two' } });
}

async function failureOf<Outside>(options: ConvergenceOptions<Outside>) {
  const error = await checkConvergence(options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(ConvergenceError);
  const { message, report } = error as ConvergenceError;
  return { message, failed: report.runs.filter(({ outcome }) => outcome !== 'converged') };
}

const outcomes = ({ runs }) => [...new Set(runs.map(({ outcome }) => outcome))];

describe('catches', () => {
  test('a child that generateName makes twice, and replays the run', async () => {
    const operator = operatorOf(async ({ status }, ctx) => {
      if (status?.child) return;
      const child = await ctx.create(ConfigMap, { metadata: { generateName: 'child-' } });
      await ctx.status({ child: child.metadata.name });
    });
    const { message, failed } = await failureOf({ operator, scenario: createNote, seed: 7 });
    const problems = ['ConfigMap default/child-* (2) is extra'];
    expect(failed[0]).toMatchObject({ id: 'crash-1', outcome: 'differs', problems });
    expect(message).toContain('fault: the operator crashes after: create ConfigMap in default');
    expect(message).toContain("replay it with { seed: 7, only: 'crash-1' }");

    const replay = await failureOf({ operator, scenario: createNote, seed: 7, only: 'crash-1' });
    expect(replay.message).toContain('1 of 2 runs');
    expect(replay.failed).toMatchObject([{ id: 'crash-1', problems }]);
  });

  test.each([
    ['milliseconds', () => new Date().toISOString()],
    ['seconds', () => `${new Date().toISOString().slice(0, 19)}Z`],
  ])('a timestamp in %s that every run writes', async (_, now) => {
    const operator = operatorOf(async (_, ctx) => {
      await ctx.status({ at: now() });
    });
    const { failed } = await failureOf({ operator, scenario: createNote });
    const problems = [
      expect.stringMatching(/nothing changed, Note default\/a: \/status\/at is "2/),
    ];
    expect(failed).toMatchObject([{ id: 'clean', outcome: 'restless', problems }]);
  });

  test('success that is recorded before its side effect', async () => {
    const { failed } = await failureOf({
      outside: () => ({ mailed: new Set<string>() }),
      operator: ({ outside }) =>
        operatorOf(async ({ metadata, status }, ctx) => {
          if (status?.sent) return;
          await ctx.status({ sent: true });
          outside.mailed.add(metadata.name);
        }),
      scenario: createNote,
    });
    const problems = ['the state outside: /mailed/a is absent, not true'];
    expect(failed[0]).toMatchObject({ id: 'crash-1', outcome: 'differs', problems });
  });

  test('clean-up that depends on seeing a state', async () => {
    const operator = operatorOf(async ({ spec: { text } }, ctx) => {
      await ctx.apply(ConfigMap, { metadata: { name: text } });
    });
    const { failed } = await failureOf({
      operator,
      scenario: editNote,
      faultRuns: 0,
      maxCrashes: 0,
    });
    expect(failed).toMatchObject([
      { id: 'unseen-1', problems: ['ConfigMap default/one is missing'] },
    ]);
  });

  test('a decision that a lagging cache makes final', async () => {
    const operator = operatorOf(async ({ status }, ctx) => {
      if (!status?.text)
        await ctx.status({ text: (await ctx.get(ConfigMap, 'x')) ? 'found' : 'not' });
    });
    const scenario = async (world) => {
      await world.client.create(ConfigMap, { metadata: { name: 'x' } });
      await createNote(world);
    };
    const { failed } = await failureOf({ operator, scenario, only: 'lag-ConfigMap' });
    expect(failed[0]?.problems).toEqual(['Note default/a: /status/text is "not", not "found"']);
  });

  test('giving up at a passing error, with the same faults for the same seed', async () => {
    const operator = operatorOf(async (_, ctx) => {
      for (const name of ['x', 'y', 'z'])
        await ctx
          .apply(ConfigMap, { metadata: { name } })
          .catch(() => Promise.reject(new TerminalError('no')));
    });
    const options = { operator, scenario: createNote, maxCrashes: 0 };
    const [first] = (await failureOf(options)).failed;
    expect(first?.id).toMatch(/^faults-/);
    const [again] = (await failureOf({ ...options, only: first!.id })).failed;
    const faultsOf = (run) => run.steps.filter((step) => step.includes(': apply '));
    expect(faultsOf(first)).not.toEqual([]);
    expect([again?.problems, faultsOf(again)]).toEqual([first?.problems, faultsOf(first)]);
  });

  test('a fight with another controller', async () => {
    const reconcile = async (map, ctx) => {
      if (map.data.text !== 'mine') await ctx.patch(ConfigMap, map, { data: { text: 'mine' } });
    };
    const controllers = [defineController({ name: 'rival', for: ConfigMap, reconcile })];
    const standIns = [defineOperator({ name: 'rival', controllers })];
    const { message, failed } = await failureOf({
      operator: copier,
      standIns,
      scenario: createNote,
    });
    expect(failed).toMatchObject([{ id: 'clean', outcome: 'restless' }]);
    expect(message).toMatch(/200 times the write ".* ConfigMap default\/a"/);
    expect(message.split('\n').length).toBeLessThan(50);
  });

  test('a key that fails to the end, unless that is allowed', async () => {
    const operator = operatorOf(async (_, ctx) => {
      await ctx.status({ text: 'waiting' });
      throw new Error('no disk');
    });
    const options = { operator, scenario: createNote, only: 'crash-1' };
    expect((await failureOf(options)).message).toMatch(/never goes quiet\n.*no disk/);
    expect(outcomes(await checkConvergence({ ...options, allowFailures: true }))).toEqual([
      'converged',
    ]);
  });

  test("a difference in a member, and keeps a Secret's values out of the report", async () => {
    let lives = 0;
    const operator = () => {
      const stringData = { password: `hunter${++lives}` };
      const reconcile = async (_, ctx) => {
        const east = ctx.cluster('east');
        if (!(await east.get(Secret, 's')))
          await east.create(Secret, { metadata: { name: 's' }, stringData }, { owner: false });
      };
      return operatorOf(reconcile, { uses: [Secret] });
    };
    const { message } = await failureOf({
      operator,
      members: { east: {} },
      scenario: createNote,
      only: 'lag',
    });
    expect(message).toContain('Secret default/s in cluster "east": /data/password differs');
    expect(message).not.toMatch(/hunter|aHVudGVy/);
  });
});

describe('passes', () => {
  test('a sound operator with members, and crashes it after each write', async () => {
    const report = await checkConvergence({
      operator: spreader,
      members: { east: {}, west: {}, north: { labels: { skip: 'yes' } } },
      async scenario(world) {
        await world.client.create(Note, note('b'));
        await editNote(world);
        await world.client.delete(Note, 'b');
        await world.settled();
        expect(await textIn(world.cluster('west'), 'a')).toBe('two');
        expect(await textIn(world.cluster('north'), 'a')).toBeUndefined();
      },
    });
    const writes = report.runs[0]!.steps.filter((step) => step.startsWith(' ')).length;
    const crashed = report.runs.filter(
      ({ id, steps }) => id.startsWith('crash') && steps.join().includes('crashes'),
    );
    expect(crashed.length).toBeGreaterThanOrEqual(writes);
    // The assertion after the second step cannot hold when that step is hidden.
    const others = report.runs.filter(({ outcome }) => outcome !== 'converged');
    expect(others).toMatchObject([{ id: 'unseen-2', outcome: 'inconclusive' }]);
  }, 180_000);

  test('UIDs, generated names, addresses and times that differ by chance', async () => {
    const report = await checkConvergence({
      operator: ({ hub }) =>
        operatorOf(async ({ metadata: { uid }, status }, ctx) => {
          const labels = { note: uid };
          const data = { server: hub.connection.server };
          const [found] = await ctx.list(ConfigMap, { labels });
          const child =
            found ??
            (await ctx.create(ConfigMap, { metadata: { generateName: `${uid}-`, labels }, data }));
          await ctx.status({
            child: child.metadata.name,
            at: status?.at ?? new Date().toISOString(),
          });
        }),
      scenario: editNote,
    });
    expect(outcomes(report)).toEqual(['converged']);
  });

  test('an operator that answers errors with requeueAfter', async () => {
    const operator = operatorOf((object, ctx) =>
      Promise.resolve(copier.controllers[0]!.reconcile(object, ctx as never)).catch(() =>
        ctx.requeueAfter(60_000),
      ),
    );
    const report = await checkConvergence({ operator, scenario: editNote, maxCrashes: 1 });
    expect(outcomes(report)).toEqual(['converged']);
    expect(report.runs.filter(({ id }) => id.startsWith('crash'))).toHaveLength(1);
  });

  test('an operator that acts only outside, and undoes it before the end', async () => {
    const report = await checkConvergence({
      outside: () => new Set<string>(),
      operator: ({ outside }) =>
        operatorOf(async ({ metadata }) => void outside.add(metadata.name), {
          gone: ({ name }) => void outside.delete(name),
        }),
      async scenario(world) {
        await editNote(world);
        await world.client.delete(Note, 'a');
      },
      only: 'lag',
    });
    expect(report.runs.map(({ outcome }) => outcome)).toEqual(['converged', 'converged']);
  });

  test('a heartbeat, whose timer is fired only while another field changes too', async () => {
    let runs = 0;
    const operator = operatorOf(async ({ status }, ctx) => {
      runs++;
      const text = `${status?.text ?? ''}.`.slice(0, 3);
      await ctx.status({ text, at: `${Math.random()}` });
      ctx.requeueAfter(1000);
    });
    await checkConvergence({
      operator,
      exempt: [{ kind: Note, fields: ['/status/at'] }],
      only: 'clean',
      async scenario({ client, settled }) {
        await client.create(Note, note('a'));
        await settled();
        expect((await client.get(Note, 'a')).status.text).toBe('...');
        expect(runs).toBeLessThan(8);
      },
    });
  });

  test('exempt fields and objects', async () => {
    const operator = operatorOf(async ({ spec }, ctx) => {
      await ctx.apply(ConfigMap, { metadata: { name: 'beat' }, data: { at: `${Math.random()}` } });
      await ctx.status({ text: spec.text, at: `${Math.random()}` });
    });
    const exempt = [
      { kind: Note, fields: ['/*/at'] },
      { kind: ConfigMap, name: 'beat' },
    ];
    const report = await checkConvergence({ operator, scenario: createNote, exempt, faultRuns: 0 });
    expect(outcomes(report)).toEqual(['converged']);
    expect(report.runs.filter(({ id }) => id.startsWith('crash'))).toHaveLength(1);
  });
});

test('a check that could not fail, or that is wrong itself, is refused', async () => {
  const check = (options) =>
    checkConvergence({ operator: copier, scenario: createNote, ...options });
  await expect(check({ scenario() {} })).rejects.toThrow('nothing to compare');
  const idle = { operator: operatorOf(async () => {}), outside: () => ({ mailed: new Set() }) };
  await expect(check(idle)).rejects.toThrow('changed nothing outside');
  await expect(check({ outside: () => ({ url: new URL('a:b') }) })).rejects.toThrow(
    'cannot compare outside.url, which is a URL',
  );
  await expect(check({ scenario: () => Promise.reject(new RangeError('mine')) })).rejects.toThrow(
    RangeError,
  );
  await expect(check({ setup: ({ settled }) => settled() })).rejects.toThrow('nothing runs yet');
  await expect(check({ exempt: [{ fields: ['status.at'] }] })).rejects.toThrow('JSON pointer');
  await expect(check({ faultRuns: -1 })).rejects.toThrow('whole number');
  await expect(check({ only: 'crash-9' })).rejects.toThrow(
    'this scenario has crash-1, crash-2, lag',
  );
});
