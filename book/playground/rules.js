// What is wrong, in words: with a question that is impossible, or with a sampled trajectory.
"use strict";

function makeRules(tables, factors, exact) {
  const [AGENT, KEY, ACTION] = factors.keys();
  const cell = (token) => spell(factors[AGENT].labels[token]);

  function pinsOf({ tokens, returnToGo }) {
    const pins = tokens.flatMap((step, t) =>
      step.flatMap((token, f) => {
        if (token === null) return [];
        const what = f === ACTION ? `move ${factors[f].labels[token]}` : `${factors[f].name} on ${cell(token)}`;
        return [{ t, f, words: `the ${what} at t = ${t}` }];
      }),
    );
    return returnToGo === null ? pins : [...pins, { words: `a return of ${returnToGo}` }];
  }

  function isPossible(question, pins) {
    const has = (t, f) => pins.some((pin) => pin.t === t && pin.f === f);
    const tokens = question.tokens.map((step, t) => step.map((x, f) => (has(t, f) ? x : null)));
    return exact({ tokens, returnToGo: has() ? question.returnToGo : null }).evidence > 0;
  }

  // Drops every pin that the contradiction can do without. The latest edit is blamed if it remains.
  function conflict(question, latest) {
    let pins = pinsOf(question);
    const isLatest = (pin) => latest && pin.t === latest.t && pin.f === latest.f;
    for (const pin of [...pins].sort((a, b) => isLatest(a) - isLatest(b))) {
      const rest = pins.filter((other) => other !== pin);
      if (!isPossible(question, rest)) pins = rest;
    }
    const blamed = pins.find(isLatest) ?? pins.at(-1);
    const others = pins.filter((pin) => pin !== blamed);
    const more = others.length > 1 ? ` and ${others.length - 1} more` : "";
    const beside = others.length ? ` together with ${others.at(-1).words}${more}` : "";
    return `Impossible: no episode has ${blamed.words}${beside}.`;
  }

  // Every broken rule, as {t, words}. After each, the path is judged from wherever it has got to.
  function breaches(tokens, returnToGo) {
    const fits = (state, step) => tables.tokens[state].every((token, f) => token === step[f]);
    const states = tokens.map((step) => tables.tokens.findIndex((_, state) => fits(state, step)));
    const canStart = tables.start.some((p, state) => p > 0 && fits(state, tokens[0]));
    const found = canStart ? [] : [{ t: 0, words: "no episode starts like this" }];
    for (let t = 1; t < tokens.length; t++) {
      const [before, step] = [tokens[t - 1], tokens[t]];
      const reached = tables.next[states[t - 1]]?.[before[ACTION]]; // none, from a state that cannot be
      if (reached !== undefined && !fits(reached, step)) {
        const f = tables.tokens[reached][AGENT] === step[AGENT] ? KEY : AGENT;
        const move = `${factors[ACTION].labels[before[ACTION]]} from ${cell(before[AGENT])}`;
        found.push({ t, words: `moving ${move} cannot put the ${factors[f].name} on ${cell(step[f])}` });
      } else if (states[t] < 0) {
        found.push({ t, words: `the agent cannot be on ${cell(step[AGENT])} with the key on ${cell(step[KEY])}` });
      }
    }
    if (found.length || returnToGo === null) return found; // a broken path has no return to check
    const total = tokens.reduce((sum, step, t) => sum + tables.reward[states[t]][step[ACTION]], 0);
    return total === returnToGo ? [] : [{ t: tokens.length - 1, words: `it has earned ${total}, and not ${returnToGo}` }];
  }

  return { conflict, breaches };
}
