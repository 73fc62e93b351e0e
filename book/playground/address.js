// A question, to and from the page's address: ?agent=0.2-4_9.4-2&action=4.right&return=7
// and from there to Python.
"use strict";

function makeAddress({ schema: { factors, returns }, context }) {
  const word = (label) => (Array.isArray(label) ? label.join("-") : label);
  const blank = () => ({
    tokens: Array.from({ length: context }, () => factors.map(() => null)),
    returnToGo: null,
  });
  const pinsOf = ({ tokens }, f) =>
    tokens.flatMap((step, t) => (step[f] === null ? [] : [[t, factors[f].labels[step[f]]]]));

  function write(question) {
    const search = new URLSearchParams();
    factors.forEach(({ name }, f) => {
      const pins = pinsOf(question, f).map(([t, label]) => `${t}.${word(label)}`);
      if (pins.length) search.set(name, pins.join("_"));
    });
    if (question.returnToGo !== null) search.set("return", question.returnToGo);
    return search;
  }

  // Null if the address is damaged.
  function read(search) {
    const question = blank();
    for (const [f, { name, labels }] of factors.entries()) {
      for (const pin of search.getAll(name).flatMap((pins) => pins.split("_"))) {
        const [, t, value] = /^(\d+)\.(.+)$/.exec(pin) ?? [];
        const token = labels.map(word).indexOf(value);
        if (token < 0 || question.tokens[Number(t)]?.[f] !== null) return null;
        question.tokens[Number(t)][f] = token;
      }
    }
    if (!search.has("return")) return question;
    question.returnToGo = returns.find((each) => String(each) === search.get("return"));
    return question.returnToGo === undefined ? null : question;
  }

  function python(question, model) {
    const parts = factors.flatMap(({ name }, f) => {
      const pins = pinsOf(question, f).map(([t, label]) => `${t}: ${spell(label)}`);
      return pins.length ? [`${name}={${pins.join(", ")}}`] : [];
    });
    if (question.returnToGo !== null) parts.push(`return_to_go=${question.returnToGo}`);
    const inside = parts.length ? `\n${parts.map((part) => `    ${part},\n`).join("")}` : "";
    return [
      "import flexibit as fb\n",
      `query = fb.Query(${inside})`,
      `network = fb.marginals(fb.load("${model}"), query)`,
      "exact = fb.marginals(fb.Exact(fb.DoorKey()), query)",
    ].join("\n");
  }

  return { blank, read, write, python };
}

const spell = (label) => (Array.isArray(label) ? `(${label.join(", ")})` : `"${label}"`);
