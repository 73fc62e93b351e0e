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

  // The first broken rule, as {t, words}, or null.
  function breach(tokens, returnToGo) {
    const fits = (state, step) => tables.tokens[state].every((token, f) => token === step[f]);
    let state = tables.start.findIndex((p, each) => p > 0 && fits(each, tokens[0]));
    if (state < 0) return { t: 0, words: "starts where no episode does" };
    let total = 0;
    for (const [t, step] of tokens.entries()) {
      const after = tokens[t + 1];
      total += tables.reward[state][step[ACTION]];
      state = tables.next[state][step[ACTION]];
      if (!after || fits(state, after)) continue;
      const f = tables.tokens[state][AGENT] === after[AGENT] ? KEY : AGENT;
      const move = `${factors[ACTION].labels[step[ACTION]]} from ${cell(step[AGENT])}`;
      const words = `breaks a rule at t = ${t + 1}: moving ${move} cannot put the ${factors[f].name} on ${cell(after[f])}`;
      return { t: t + 1, words };
    }
    if (returnToGo === null || total === returnToGo) return null;
    return { t: tokens.length - 1, words: `earns ${total}, and not ${returnToGo}` };
  }

  return { conflict, breach };
}
