// The playground's controls and pictures. The numbers come from network.js and exact.js.
"use strict";

document.addEventListener("DOMContentLoaded", () => {
  const { model, tables, layout, presets } = PLAYGROUND;
  const { factors, returns } = model.description.schema;
  const steps = [...Array(model.description.context).keys()];
  const network = makeNetwork(model);
  const exact = makeExact(tables, factors);
  const predictors = { network, exact: (asked) => exact(asked).answer };
  const [AGENT, KEY, ACTION] = factors.keys();
  const ARROWS = { right: "→", down: "↓", left: "←", up: "↑" };
  const byId = (id) => document.getElementById(`playground-${id}`);

  let question;
  let viewed = AGENT;
  let samples = {};
  const squares = [];

  function make(tag, parent, properties = {}) {
    return parent.appendChild(Object.assign(document.createElement(tag), properties));
  }

  const spell = (label) => (Array.isArray(label) ? `(${label.join(", ")})` : `"${label}"`);

  function ask(next) {
    question = structuredClone(next);
    samples = {};
    draw();
  }

  // A board is one stop for the Tab key; the arrow keys move about inside it.
  function board(card, source, t) {
    const grid = make("div", card, { className: "board", role: "group" });
    grid.setAttribute("aria-label", `${source}, timestep ${t}`);
    grid.style.setProperty("--columns", layout.width);
    const cells = [...factors[AGENT].labels.entries()].sort(([, a], [, b]) => a[1] - b[1]);
    const buttons = [...cells, ...factors[ACTION].labels.entries()].map(([token, label], place) => {
      const isCell = Array.isArray(label);
      const kind = isCell ? (layout.marks[token] ?? "") : "move";
      const button = make("button", grid, { type: "button", className: kind });
      Object.assign(button.dataset, { source, t, token, role: isCell ? "cell" : "move" });
      button.tabIndex = place ? -1 : 0;
      // Editing these in place is far faster than replacing 800 nodes on every click.
      const [value, badge] = ["span", "b"].map((tag) => make(tag, button).appendChild(new Text()));
      squares.push({ button, value, badge, source, t, token, isCell, kind });
      button.addEventListener("click", () => {
        const f = isCell ? viewed : ACTION;
        question.tokens[t][f] = question.tokens[t][f] === token ? null : token;
        ask(question);
      });
      button.addEventListener("focus", () => {
        for (const other of buttons) other.tabIndex = other === button ? 0 : -1;
      });
      button.addEventListener("keydown", (event) => {
        const { width } = layout;
        const jump = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -width, ArrowDown: width }[event.key];
        if (jump === undefined || event.altKey) return;
        event.preventDefault();
        event.stopPropagation(); // the book itself turns the page on left and right
        buttons[place + jump]?.focus();
      });
      return button;
    });
  }

  function drawSquare({ button, value, badge, source, t, token, isCell, kind }, answers) {
    const f = isCell ? viewed : ACTION;
    const { name, labels } = factors[f];
    const p = answers[source]?.[name][t][token] ?? null;
    const percent = p === null ? "" : Math.round(100 * p);
    const pinned = (g) => question.tokens[t][g] === token;
    button.dataset.p = p ?? "";
    button.style.backgroundColor = percent
      ? `color-mix(in srgb, var(--full) ${percent}%, var(--empty))`
      : "";
    button.classList.toggle("strong", p > 0.7);
    button.classList.toggle("sampled", samples[source]?.[t][f] === token);
    button.setAttribute("aria-pressed", pinned(f));
    const place = isCell && kind ? `, the ${kind}` : "";
    const chance = p === null ? "no answer" : `${percent}%`;
    button.title = `${name} ${spell(labels[token])}${place}: ${chance}`;
    button.setAttribute("aria-label", button.title);
    value.data = isCell && pinned(f) ? "" : percent || "";
    badge.data = isCell
      ? (pinned(AGENT) ? "A" : "") + (pinned(KEY) ? "K" : "")
      : ARROWS[labels[token]];
  }

  function meanDivergence({ network: belief, exact: truth }) {
    const each = steps.flatMap((t) =>
      factors
        .filter((_, f) => question.tokens[t][f] === null)
        .map(({ name }) =>
          truth[name][t].reduce((kl, p, i) => kl + (p && p * Math.log(p / belief[name][t][i])), 0),
        ),
    );
    return each.reduce((a, b) => a + b, 0) / Math.max(each.length, 1);
  }

  function python() {
    const parts = factors.flatMap(({ name, labels }, f) => {
      const pins = steps.filter((t) => question.tokens[t][f] !== null);
      const listed = pins.map((t) => `${t}: ${spell(labels[question.tokens[t][f]])}`);
      return pins.length ? [`${name}={${listed.join(", ")}}`] : [];
    });
    if (question.returnToGo !== null) parts.push(`return_to_go=${question.returnToGo}`);
    const inside = parts.length ? `\n${parts.map((part) => `    ${part},\n`).join("")}` : "";
    return `query = fb.Query(${inside})\nfb.marginals(fb.load("${model.name}"), query)`;
  }

  function draw() {
    const { evidence, answer } = exact(question);
    const answers = { network: network(question), exact: answer };
    for (const square of squares) drawSquare(square, answers);
    const odds = Math.round(1 / evidence).toLocaleString("en");
    const rarity = evidence > 0.01 ? `${Math.round(100 * evidence)}% of` : `1 in ${odds}`;
    byId("status").textContent = answer
      ? `${rarity} episodes fit these pins. The network is ` +
        `${meanDivergence(answers).toFixed(3)} nats from exact, per hidden token.`
      : "These pins are impossible: no episode fits them, so there is no exact answer. " +
        "The network cannot tell, and answers anyway.";
    byId("status").classList.toggle("impossible", !answer);
    byId("sample").disabled = !answer;
    byId("return").value = question.returnToGo ?? "";
    byId("python").textContent = python();
    byId("drawn").replaceChildren();
    for (const [source, tokens] of Object.entries(samples)) {
      const path = tokens.map((step) => ARROWS[factors[ACTION].labels[step[ACTION]]]).join(" ");
      const fine = exact({ ...question, tokens }).evidence > 0;
      const verdict = fine ? "obeys the rules and the pins" : "breaks a rule or misses the return";
      const start = spell(factors[AGENT].labels[tokens[0][AGENT]]);
      make("div", byId("drawn"), { textContent: `${source}: from ${start} ${path} ${verdict}.` });
    }
  }

  // One token at a time, each given all those before it, as in fb.sample.
  function sample(predict) {
    const known = structuredClone(question);
    for (const t of steps) {
      factors.forEach(({ name }, f) => {
        if (known.tokens[t][f] !== null) return;
        const belief = predict(known)[name][t];
        let left = Math.random();
        const token = belief.findIndex((p) => (left -= p) < 0);
        known.tokens[t][f] = token < 0 ? belief.indexOf(Math.max(...belief)) : token;
      });
    }
    return known.tokens;
  }

  for (const t of steps) {
    const card = make("div", byId("steps"), { className: "step" });
    make("div", card, { className: "when", textContent: `t = ${t}` });
    for (const source of Object.keys(predictors)) {
      make("div", card, { className: "source", textContent: source });
      board(card, source, t);
    }
  }
  for (const [name, preset] of Object.entries(presets)) {
    make("button", byId("presets"), { type: "button", textContent: name, onclick: () => ask(preset) });
  }
  for (const value of returns) make("option", byId("return"), { value, textContent: value });
  byId("return").addEventListener("change", ({ target: { value } }) => {
    ask({ ...question, returnToGo: value === "" ? null : Number(value) });
  });
  byId("viewed").addEventListener("change", ({ target: { value } }) => {
    viewed = Number(value);
    draw();
  });
  byId("sample").addEventListener("click", () => {
    samples = { network: sample(predictors.network), exact: sample(predictors.exact) };
    draw();
  });
  ask(presets["Figure 5"]);
});
