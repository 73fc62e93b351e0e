// The pictures: the large board with its paths, and the small ones. They hold no state.
"use strict";

function make(tag, parent, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function percent(p) {
  if (!(p > 5e-5)) return "";
  return p < 0.005 ? "<1" : p > 0.995 && p < 1 - 1e-9 ? ">99" : String(Math.round(100 * p));
}

// A group of buttons is one stop for the Tab key; the arrow keys move about inside it.
function rove(buttons, columns) {
  buttons.forEach((button, place) => {
    button.tabIndex = place ? -1 : 0;
    button.addEventListener("focus", () => {
      for (const other of buttons) other.tabIndex = other === button ? 0 : -1;
    });
    button.addEventListener("keydown", (event) => {
      const jump = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
      if (jump === undefined || event.altKey) return;
      event.preventDefault();
      event.stopPropagation(); // the book itself turns the page on left and right
      buttons[place + jump]?.focus();
    });
  });
}

function makeBoards(layout, factors) {
  const [AGENT, KEY, ACTION] = factors.keys();
  const ARROWS = { right: "→", down: "↓", left: "←", up: "↑" };
  const cells = [...factors[AGENT].labels.entries()].sort(([, a], [, b]) => a[1] - b[1]);

  // Gives the function that redraws it. `sources` are the answers that each square shows.
  function board(grid, sources, withMoves, onClick) {
    grid.classList.add("board");
    grid.style.setProperty("--columns", layout.width);
    const entries = withMoves ? [...cells, ...factors[ACTION].labels.entries()] : cells;
    const squares = entries.map(([token, label]) => {
      const isCell = Array.isArray(label);
      const kind = isCell ? (layout.marks[token] ?? "") : "move";
      const button = make("button", grid, { type: "button", className: kind });
      Object.assign(button.dataset, { token, role: isCell ? "cell" : "move" });
      button.addEventListener("click", () => kind === "wall" || onClick(token, isCell));
      // Editing these in place is far faster than replacing 800 nodes on every click.
      const text = (tag, className) => make(tag, button, { className }).appendChild(new Text());
      const values = sources.map((source) => text("span", source));
      return { button, values, badge: text("b", ""), token, label, isCell, kind };
    });
    rove(squares.map(({ button }) => button), layout.width);

    return function draw({ tokens }, answers, viewed, t, badgeAt) {
      for (const { button, values, badge, token, label, isCell, kind } of squares) {
        const f = isCell ? viewed : ACTION;
        const chances = sources.map((source) => answers[source]?.[factors[f].name][t][token] ?? null);
        const shade = Math.round((withMoves ? 100 : 45) * chances[0]);
        Object.assign(button.dataset, { t, p: chances[0] ?? "", source: sources.join() });
        button.style.backgroundColor = shade ? `color-mix(in srgb, var(--full) ${shade}%, var(--empty))` : "";
        button.classList.toggle("strong", shade > 70);
        button.setAttribute("aria-pressed", tokens[t][f] === token);
        const said = sources.map((source, i) =>
          `${source} ${chances[i] === null ? "has no answer" : `${percent(chances[i]) || 0}%`}`,
        );
        const place = isCell && kind ? `, the ${kind === "goal" ? "exit" : kind}` : "";
        button.title = `${factors[f].name} ${spell(label)}${place}, t = ${t}: ${said.join(", ")}`;
        button.setAttribute("aria-label", button.title);
        values.forEach((value, i) => (value.data = kind === "wall" ? "" : percent(chances[i])));
        badge.data = isCell ? badgeAt(token) : ARROWS[label];
      }
    };
  }

  // Each path runs a little to one side of the cells' centres, so that neither hides the other.
  function drawPaths(svg, samples, upTo) {
    svg.setAttribute("viewBox", `0.5 0.5 ${layout.width} ${cells.length / layout.width}`);
    svg.replaceChildren();
    function add(tag, attributes) {
      const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
      for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    }
    for (const [source, { tokens, breach }] of Object.entries(samples)) {
      const shift = source === "network" ? -0.07 : 0.07;
      const at = (t, f) => factors[f].labels[tokens[t][f]].map((x) => x + shift);
      const points = tokens.slice(0, upTo + 1).map((_, t) => at(t, AGENT));
      const [[x, y], [keyX, keyY], [x0, y0]] = [points.at(-1), at(upTo, KEY), points[0]];
      add("polyline", { class: `path ${source}`, points: points.join(" ") });
      add("rect", { class: `mark ${source}`, x: x0 - 0.05, y: y0 - 0.05, width: 0.1, height: 0.1 });
      add("circle", { class: `mark ${source}`, cx: x, cy: y, r: 0.09 });
      const key = `M${keyX - 0.2} ${keyY + 0.22} a.045 .045 0 1 0 0 .001 h.2 v.06 m-.07 0 v-.06`;
      add("path", { class: `key ${source}`, d: key });
      if (breach && breach.t <= upTo) {
        const [badX, badY] = at(breach.t, AGENT);
        add("path", { class: "breach", d: `M${badX - 0.15} ${badY - 0.15} l.3 .3 m0 -.3 l-.3 .3` });
      }
    }
  }

  return { board, drawPaths };
}
