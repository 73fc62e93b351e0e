// Turns each cell tagged "runnable" into a box that can be edited and run. Whatever a program gives
// back goes into the page as text, and never as markup.
(() => {
  const BUNDLE = new URL("python.js", document.currentScript.src);
  const UNAVAILABLE =
    "Python could not be loaded. It comes over the internet, so check your connection and press Run again. " +
    "The output below is the stored one.";
  let worker = null; // one serves every box
  let active = null; // the box whose program is running

  function make(tag, className, ...children) {
    const element = Object.assign(document.createElement(tag), className ? { className } : {});
    element.append(...children);
    return element;
  }

  function loadBundle() {
    return window.RUNNER ?? new Promise((resolve, reject) => {
      const script = Object.assign(make("script"), { src: BUNDLE, onerror: reject });
      script.onload = () => resolve(window.RUNNER);
      document.head.append(script);
    });
  }

  // Ending the worker is the only way to end a loop, so the next Run starts Python again.
  function halt(why) {
    if (!active) return;
    worker?.terminate();
    worker = null;
    active.finish(why);
  }

  // A browser may refuse storage. Then the boxes still work, and only forget their edits.
  function stored(use) {
    try {
      return use(localStorage);
    } catch {
      return null;
    }
  }

  // By its text, each line as the book coloured it. An edited line is shown plain.
  function colouredLines(pre) {
    const lines = [make("div")];
    for (const node of pre.childNodes) {
      node.textContent.split("\n").forEach((part, i) => {
        if (i) lines.push(make("div"));
        if (part) lines.at(-1).append(node.className ? make("span", node.className, part) : part);
      });
    }
    return new Map(lines.map((line) => [line.textContent, line]));
  }

  function chart(title, rows) {
    const table = make("table", "runner-chart", make("caption", "", title));
    for (const [label, text, share] of rows) {
      const cell = make("td", "", make("span", "", text));
      if (share !== null) {
        const bar = make("div", "runner-bar");
        bar.style.width = `${100 * share}%`;
        cell.append(make("div", "runner-track", bar));
      }
      table.append(make("tr", "", Object.assign(make("th", "", label), { scope: "row" }), cell));
    }
    return table;
  }

  function enliven(cell, number) {
    const [input, pre] = [".cell_input", ".cell_input pre"].map((each) => cell.querySelector(each));
    const original = pre.textContent.trimEnd();
    const key = `flexibit ${location.pathname}\n${original}`; // a new edition drops old edits
    const coloured = colouredLines(pre);

    // The text area is clear, and lies over the lines that show its text in colour.
    const editor = Object.assign(make("textarea"), { spellcheck: false, wrap: "off" });
    for (const name of ["autocapitalize", "autocomplete", "autocorrect"]) editor.setAttribute(name, "off");
    editor.ariaLabel = `Program ${number}. Control and Enter runs it.`;
    const lines = Object.assign(make("div", "runner-lines"), { ariaHidden: "true" });
    const [run, stop, reset] = ["Run", "Stop", "Reset"].map((name) => make("button", "", name));
    const status = Object.assign(make("span", "runner-status"), { role: "status" });
    const output = Object.assign(make("div", "runner-output tex2jax_ignore mathjax_ignore"), { ariaLive: "polite" });
    input.replaceChildren(
      make("div", "runner-code highlight", make("div", "runner-sheet", lines, editor)),
      make("div", "runner-controls", run, stop, reset, status),
    );
    input.after(output);
    stop.disabled = true;

    function paint() {
      const each = (text) => coloured.get(text)?.cloneNode(true) ?? make("div", "", text);
      lines.replaceChildren(...editor.value.split("\n").map(each));
      editor.scrollTo(0, 0); // it has grown to fit, and must stay in line with what is beneath
    }

    function setLive(isLive) {
      output.replaceChildren();
      cell.classList.toggle("runner-live", isLive);
    }

    function finish(words) {
      active = null;
      status.textContent = words;
      if (document.activeElement === stop) run.focus();
      stop.disabled = true;
    }

    function receive(message, source) {
      if (message.unavailable) {
        setLive(false);
        halt(UNAVAILABLE);
      } else if (message.crashed) {
        halt(`Python crashed, and the next Run will start it again. ${message.crashed}`);
      } else if (message.began) {
        setLive(true);
        status.textContent = "Running…";
      } else if ("progress" in message) {
        status.textContent = `Running… ${message.progress}`;
      } else if (message.text) {
        if (output.lastChild?.className !== "runner-text") output.append(make("div", "runner-text"));
        output.lastChild.append(message.text);
      } else if (message.chart) {
        output.append(chart(message.title, message.chart));
      } else if (message.error) {
        const text = source.split("\n")[message.line - 1];
        const where = text === undefined ? "" : `Line ${message.line}: ${text.trim()}\n`;
        output.append(make("div", "runner-error", where + message.error));
        if (editor.value === source) lines.children[message.line - 1]?.classList.add("runner-fault");
      } else if (message.done) {
        finish(output.querySelector(".runner-error") ? "It ended with an error." : "Done.");
      }
    }

    async function start() {
      halt("Stopped.");
      const [mine, source] = [(active = { cell, finish }), editor.value];
      paint();
      stop.disabled = false;
      status.textContent = worker ? "Running…" : "Loading Python…";
      try {
        const { worker: script, ...setup } = await loadBundle();
        if (active !== mine) return;
        // A data address works as a module even in a page that was opened from a file.
        worker ??= new Worker(`data:text/javascript,${encodeURIComponent(script)}`, { type: "module" });
        worker.onmessage = ({ data }) => active === mine && receive(data, source);
        worker.onerror = () => active === mine && receive({ unavailable: true });
        worker.postMessage({ ...setup, source });
      } catch {
        if (active === mine) receive({ unavailable: true });
      }
    }

    run.onclick = start;
    stop.onclick = () => halt("Stopped.");
    reset.onclick = () => {
      if (active?.cell === cell) halt("");
      editor.value = original;
      stored((storage) => storage.removeItem(key));
      paint();
      setLive(false);
      status.textContent = "The program is as it was.";
    };
    editor.oninput = () => {
      paint();
      stored((storage) => storage.setItem(key, editor.value));
    };
    // Tab is left to move on, so that the keyboard is never trapped. Enter keeps the indentation.
    editor.onkeydown = (event) => {
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      if (event.ctrlKey || event.metaKey || event.shiftKey) return start();
      const line = editor.value.slice(0, editor.selectionStart).split("\n").at(-1);
      document.execCommand("insertText", false, `\n${line.match(/^ */)[0]}${line.endsWith(":") ? "    " : ""}`);
    };

    editor.value = stored((storage) => storage.getItem(key)) ?? original;
    paint();
    if (editor.value !== original) status.textContent = "Your edits were kept. Press Run to see their output.";
  }

  document.querySelectorAll(".cell.tag_runnable").forEach((cell, i) => enliven(cell, i + 1));
})();
