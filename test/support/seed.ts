import fc from 'fast-check';

// Property tests are repeatable. Set SEED to explore other inputs.
fc.configureGlobal({ seed: Number(process.env.SEED ?? 20240229) });
