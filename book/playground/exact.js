// Forward-backward as in flexibit/chains.py, for a deterministic world with whole-number rewards.
// It takes the same questions as the network, and gives {evidence, answer}.
// The answer is null where the evidence has probability zero.
"use strict";

function makeExact(tables, factors) {
  // Calls visit(state, action, next node, probability) for each move from a node that fits step t.
  // A node is a state together with the reward so far, packed into one number.
  function moves(node, shown, visit) {
    const count = tables.start.length;
    const total = Math.floor(node / count);
    const state = node - total * count;
    if (tables.tokens[state].some((token, f) => shown[f] !== null && shown[f] !== token)) return;
    tables.policy[state].forEach((p, action) => {
      if (shown.at(-1) !== null && shown.at(-1) !== action) return;
      const next = (total + tables.reward[state][action]) * count + tables.next[state][action];
      visit(state, action, next, p);
    });
  }

  const add = (map, key, value) => map.set(key, (map.get(key) ?? 0) + value);

  return function posterior({ tokens, returnToGo }) {
    const alpha = [new Map([...tables.start.entries()].filter(([, p]) => p > 0))];
    for (const shown of tokens) {
      const reached = new Map();
      for (const [node, before] of alpha.at(-1)) {
        moves(node, shown, (state, action, next, p) => add(reached, next, before * p));
      }
      alpha.push(reached);
    }

    let beta = new Map();
    let evidence = 0;
    for (const [node, p] of alpha.at(-1)) {
      if (returnToGo === null || Math.floor(node / tables.start.length) === returnToGo) {
        beta.set(node, 1);
        evidence += p;
      }
    }
    if (evidence === 0) return { evidence, answer: null };

    const out = factors.map(({ labels }) => tokens.map(() => labels.map(() => 0)));
    for (let t = tokens.length - 1; t >= 0; t--) {
      const earlier = new Map();
      for (const [node, before] of alpha[t]) {
        moves(node, tokens[t], (state, action, next, p) => {
          const onward = p * (beta.get(next) ?? 0);
          add(earlier, node, onward);
          [...tables.tokens[state], action].forEach((token, f) => {
            out[f][t][token] += (before * onward) / evidence;
          });
        });
      }
      beta = earlier;
    }
    return { evidence, answer: Object.fromEntries(factors.map(({ name }, f) => [name, out[f]])) };
  };
}
